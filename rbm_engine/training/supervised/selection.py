"""Training the classifier, and choosing its epoch and learning rate by validation loss."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rbm_engine.core.arrays import map_chunks
from rbm_engine.core.randomness import Randomness
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.errors import DivergedError
from rbm_engine.model.classifiers import Classifier, Network
from rbm_engine.model.outputs import CLASS_OUTPUT
from rbm_engine.training.loop.batches import Batches
from rbm_engine.training.loop.epochs import Stage, Trainer
from rbm_engine.training.loop.state import Record
from rbm_engine.training.recipe.holdout import FEWEST_TO_DECIDE
from rbm_engine.training.recipe.options import ClassifierOptions
from rbm_engine.training.supervised.calibration import Calibration, calibrate
from rbm_engine.training.supervised.distortion import distort
from rbm_engine.training.supervised.network import NetworkLearner
from rbm_engine.training.supervised.wake_sleep import WakeSleepLearner

TRIAL_FIELDS = ("learning_rate", "epoch", "validation_loss", "validation_error_rate", "failure")


def classifier_stages(options: ClassifierOptions, name: str = "classifier") -> list[str]:
    """One for each learning rate."""
    count = len(options.rates)
    return [name] if count == 1 else [f"{name} {number + 1}" for number in range(count)]


def train_classifier(
    trainer: Trainer, options: ClassifierOptions, start: Classifier, data: Dataset, title: str = "classifier"
) -> tuple[Classifier, Record]:
    """Try each learning rate from `start`, on the same batches. Returns the best, and the metrics of all."""
    train, validation = data.train.labelled(), data.validation and data.validation.labelled()
    batches = Batches(train, options.batch_size, options.order)
    if trainer.options.augment and (shape := data.image_shape):
        batches = replace(batches, distort=partial(distort, shape, trainer.options.distortion))
    trials: list[Record] = []
    trained = []
    for name, rate in zip(classifier_stages(options, title), options.rates, strict=True):
        stage = Stage(name, 0, batches, options.epochs, rate, options.schedule)
        learner = _ValidatedLearner(trainer, stage, options, start, validation)
        trial: Record = dict.fromkeys(TRIAL_FIELDS) | {"learning_rate": rate}
        trials.append(trial)
        try:
            trainer.run(stage, learner, learner.is_out_of_patience)
        except DivergedError as error:
            trial["failure"] = str(error)
        else:
            classifier, score = learner.conclude()
            trial |= {name: score[name] for name in TRIAL_FIELDS if name in score}
            trained.append((classifier, trial))
    if not trained:
        raise DivergedError(min(trials, key=lambda trial: trial["learning_rate"])["failure"])
    classifier, best = min(trained, key=lambda each: each[1]["validation_loss"] or 0)
    return classifier, {
        "learning_rate": best["learning_rate"],
        "epoch": best["epoch"],
        "learning_rate_search": trials,
    }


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


class _ValidatedLearner:
    """A classifier's learner, with a validation score after each epoch and a copy of the best so far."""

    def __init__(
        self,
        trainer: Trainer,
        stage: Stage,
        options: ClassifierOptions,
        start: Classifier,
        validation: Split | None,
    ) -> None:
        self._learner = (
            NetworkLearner(trainer, stage, options, start)
            if isinstance(start, Network)
            else WakeSleepLearner(trainer, stage, options, start)
        )
        self._options, self._validation, self._pulse = options, validation, trainer.reporter.pulse
        self._epochs = BestEpoch(allow_for_noise=options.patience is None)
        for score in trainer.state.records(stage.name):
            self._epochs.add(score)
        self.parameters = self._learner.parameters
        if options.keep_best:
            self._best = trainer.state.keep(f"best {stage.name}", self.parameters.arrays).vector

    def update(self, batch: Split, rate: float, epoch: int, randomness: Randomness) -> None:
        self._learner.update(batch, rate, epoch, randomness)

    def measure(self) -> Record:
        score, _ = self._validate()
        self._epochs.add(score)
        if self._options.keep_best and self._epochs.best == self._epochs.count:
            self._best[:] = self.parameters.vector
        return self._learner.measure() | score

    def is_out_of_patience(self) -> bool:
        patience = self._options.patience
        return patience is not None and self._epochs.count - self._epochs.best >= patience

    def conclude(self) -> tuple[Classifier, Record]:
        if self._options.keep_best:
            self.parameters.vector[:] = self._best
        epoch = self._epochs.best if self._options.keep_best else self._epochs.count
        score, calibration = self._validate()
        return calibration.of_network(self._learner.classifier), score | {"epoch": epoch}

    def _validate(self) -> tuple[Record, Calibration]:
        """The validation score, and the calibration with which it was reached."""
        output, cases = self._learner.classifier.output, self._validation
        names = ["validation_loss", "validation_loss_noise", f"validation_{output.error_name}"]
        if not cases:
            return dict.fromkeys(names), Calibration()
        totals = map_chunks(self._learner.classifier.totals, cases.inputs, self._pulse)
        calibration = calibrate(output, totals, cases) if self._calibrates(cases) else Calibration()
        totals = calibration.of_totals(totals)
        losses = output.losses(totals, cases).astype(np.float64)
        scores = losses.mean(), losses.std() / math.sqrt(len(cases)), output.errors(totals, cases).mean()
        return dict(zip(names, map(float, scores), strict=True)), calibration

    def _calibrates(self, cases: Split) -> bool:
        """Folds, where there are any, give the calibration. An interval always needs one, but a classifier
        only if smoothing or decay has taught it doubt."""
        options, network = self._options, self._learner.classifier
        if options.folds or not isinstance(network, Network):
            return False
        is_regularised = bool(options.label_smoothing or options.weight_decay)
        return network.output != CLASS_OUTPUT or (is_regularised and len(cases) >= FEWEST_TO_DECIDE)
