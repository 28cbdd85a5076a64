"""What every way of training a classifier shares: its scores, and the choice of its best epoch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rbm_engine.core.arrays import Floats, map_chunks
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.model.classifiers import Classifier, Network
from rbm_engine.model.outputs import CLASS_OUTPUT
from rbm_engine.training.loop.batches import Batches
from rbm_engine.training.loop.epochs import Learner, Trainer
from rbm_engine.training.loop.state import Record
from rbm_engine.training.recipe.holdout import FEWEST_TO_DECIDE
from rbm_engine.training.recipe.options import ClassifierOptions
from rbm_engine.training.supervised.calibration import Calibration, calibrate
from rbm_engine.training.supervised.distortion import distort


@dataclass
class BestEpoch:
    """The epoch with the lowest loss or, to `allow_for_noise`, the latest within a standard error of it.

    The lowest of many noisy scores is often mere luck, and a later epoch has had a finer rate.
    """

    allow_for_noise: bool
    count: int = 0
    best: int = 0
    lowest_loss: float = math.inf

    def add(self, score: Record) -> None:
        self.count += 1
        if (loss := score["validation_loss"]) is None:
            return
        if loss < self.lowest_loss:
            self.best, self.lowest_loss = self.count, loss
        elif self.allow_for_noise and loss - score["validation_loss_noise"] <= self.lowest_loss:
            self.best = self.count


class ClassifierLearner(Learner):
    """Learns at its options' one rate, is validated after each epoch, and keeps a copy of the best."""

    options: ClassifierOptions
    classifier: Classifier

    def __init__(
        self, trainer: Trainer, name: str, options: ClassifierOptions, data: Dataset, start: Sequence[Floats]
    ) -> None:
        super().__init__(trainer, name, 0, start)
        self.options, self.rate, shape = options, options.rates[0], data.image_shape
        amounts = trainer.options.distortion
        distorted = partial(distort, shape, amounts) if shape and trainer.options.augment else None
        self.batches = Batches(data.train.labelled(), options.batch_size, options.order, distorted)
        self._validation = data.validation and data.validation.labelled()
        self._scores: list[tuple[float, float]] = []
        self._epochs = BestEpoch(allow_for_noise=options.patience is None)
        for record in self.records:
            self._epochs.add(record)
        if options.keep_best:
            self._best = trainer.state.keep(f"best {name}", self.parameters.arrays).vector

    def score(self, totals: Floats, batch: Split) -> None:
        """Batches are scored as they were trained on, distortions and all, which costs no extra pass."""
        output = self.classifier.output
        losses, errors = output.losses(totals, batch), output.errors(totals, batch)
        self._scores.append((float(losses.mean()), float(errors.mean())))

    def measure(self) -> Record:
        loss, error = np.mean(self._scores, axis=0).tolist()
        self._scores.clear()
        record, _ = self._validate()
        self._epochs.add(record)
        if self.options.keep_best and self._epochs.best == self._epochs.count:
            self._best[:] = self.parameters.vector
        return {"train_loss": loss, f"train_{self.classifier.output.error_name}": error} | record

    def is_done(self) -> bool:
        return self._epochs.count - self._epochs.best >= (self.options.patience or math.inf)

    def conclude(self) -> tuple[Classifier, Record]:
        if self.options.keep_best:
            self.parameters.vector[:] = self._best
        epoch = self._epochs.best if self.options.keep_best else self._epochs.count
        record, calibration = self._validate()
        return calibration.of_network(self.classifier), record | {"epoch": epoch}

    def _validate(self) -> tuple[Record, Calibration]:
        """The validation score, and the calibration with which it was reached."""
        output, cases = self.classifier.output, self._validation
        names = ["validation_loss", "validation_loss_noise", f"validation_{output.error_name}"]
        if not cases:
            return dict.fromkeys(names), Calibration()
        totals = map_chunks(self.classifier.totals, cases.inputs, self.trainer.reporter.pulse)
        calibration = calibrate(output, totals, cases) if self._calibrates(cases) else Calibration()
        totals = calibration.of_totals(totals)
        losses = output.losses(totals, cases).astype(np.float64)
        scores = losses.mean(), losses.std() / math.sqrt(len(cases)), output.errors(totals, cases).mean()
        return dict(zip(names, map(float, scores), strict=True)), calibration

    def _calibrates(self, cases: Split) -> bool:
        """Folds, where there are any, give the calibration. An interval always needs one, but a classifier
        only if smoothing or decay has made it underconfident."""
        options, network = self.options, self.classifier
        if options.folds or not isinstance(network, Network):
            return False
        is_regularised = bool(options.label_smoothing or options.weight_decay)
        return network.output != CLASS_OUTPUT or (is_regularised and len(cases) >= FEWEST_TO_DECIDE)
