"""Training the classifier, and choosing its epoch and learning rate by validation loss."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rbm_engine.arrays import Floats, Integers, map_chunks
from rbm_engine.classifiers import Classifier, Network, cross_entropies
from rbm_engine.dataset import Dataset, Split
from rbm_engine.errors import DivergedError
from rbm_engine.randomness import Randomness
from rbm_engine.training.batches import Batches
from rbm_engine.training.distortion import distort
from rbm_engine.training.epochs import Stage, Trainer
from rbm_engine.training.holdout import FEWEST_TO_DECIDE
from rbm_engine.training.methods import Start, method_of
from rbm_engine.training.options import ClassifierOptions
from rbm_engine.training.pretraining import features
from rbm_engine.training.state import Record
from rbm_engine.units import log_softmax

INVERSE_TEMPERATURES = (1.0, 1.2, 1.4, 1.6, 1.8, 2.0)


@dataclass(frozen=True)
class Trial:
    """How one learning rate did. If it diverged, it has a `failure` and nothing else."""

    learning_rate: float
    classifier: Classifier | None = None
    epoch: int | None = None
    validation_loss: float | None = None
    validation_error_rate: float | None = None
    failure: str | None = None

    def summary(self) -> Record:
        return {name: value for name, value in vars(self).items() if name != "classifier"}


def classifier_stages(options: ClassifierOptions, name: str = "classifier") -> list[str]:
    """One for each learning rate."""
    count = len(options.rates)
    return [name] if count == 1 else [f"{name} {number + 1}" for number in range(count)]


def train_classifier(
    trainer: Trainer,
    options: ClassifierOptions,
    start: Start[Classifier],
    data: Dataset,
    title: str = "classifier",
) -> tuple[Trial, list[Trial]]:
    """Try each learning rate from `start`, on the same batches. Returns the best trial, and all of them."""
    train, validation = data.train.labelled(), data.validation and data.validation.labelled()
    classifier, frozen = start
    if frozen:
        train = features(frozen, train, trainer.reporter.pulse)
        validation = validation and features(frozen, validation, trainer.reporter.pulse)
    batches = Batches(train, options.batch_size, options.order)
    if trainer.options.augment and (shape := data.image_shape):
        batches = replace(batches, distort=partial(distort, shape, trainer.options.distortion))
    trials = []
    for name, rate in zip(classifier_stages(options, title), options.rates, strict=True):
        stage = Stage(name, 0, batches, options.epochs, rate, options.schedule)
        trials.append(_try_rate(trainer, stage, options, classifier, validation))
    best = min(trials, key=lambda trial: (trial.failure is not None, trial.validation_loss or 0))
    if best.failure:
        raise DivergedError(min(trials, key=lambda trial: trial.learning_rate).failure)
    if isinstance(best.classifier, Network):
        best = replace(best, classifier=replace(best.classifier, layers=(*frozen, *best.classifier.layers)))
    return best, trials


def _try_rate(
    trainer: Trainer,
    stage: Stage,
    options: ClassifierOptions,
    start: Classifier,
    validation: Split | None,
) -> Trial:
    state = trainer.state
    trainer.reporter.begin(stage.name, len(state.records(stage.name)) / max(stage.epochs, 1))
    if stage.name not in state.failures:
        learner = _ValidatedLearner(trainer, stage, options, start, validation)
        try:
            trainer.run(stage, learner, learner.is_out_of_patience)
            return learner.conclude()
        except DivergedError as error:
            state.failures[stage.name] = str(error)
        finally:
            state.forget(f"{stage.name}/")
    return Trial(stage.rate, failure=state.failures[stage.name])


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
        self._learner = method_of(options).learner(trainer, stage, options, start)
        self._options, self._rate, self._pulse = options, stage.rate, trainer.reporter.pulse
        self._validation = validation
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

    def conclude(self) -> Trial:
        if self._options.keep_best:
            self.parameters.vector[:] = self._best
        epoch = self._epochs.best if self._options.keep_best else self._epochs.count
        score, inverse_temperature = self._validate()
        classifier = self._learner.classifier
        if isinstance(classifier, Network):
            *hidden, output = classifier.layers
            output = replace(
                output, weights=inverse_temperature * output.weights, bias=inverse_temperature * output.bias
            )
            classifier = replace(classifier, layers=(*hidden, output))
        return Trial(self._rate, classifier, epoch, score["validation_loss"], score["validation_error_rate"])

    def _validate(self) -> tuple[Record, float]:
        """The validation score, and the factor on the logits at which it was reached."""
        if not self._validation:
            return dict.fromkeys(["validation_loss", "validation_loss_noise", "validation_error_rate"]), 1.0
        predict = self._learner.classifier.log_probabilities
        inputs, labels = self._validation.inputs, self._validation.labels
        logits = map_chunks(predict, inputs, self._pulse)
        inverse_temperature = 1.0
        is_smoothed = isinstance(self._learner.classifier, Network) and self._options.label_smoothing
        if is_smoothed and len(labels) >= FEWEST_TO_DECIDE:
            inverse_temperature = _best_inverse_temperature(logits, labels)
        predicted = log_softmax(inverse_temperature * logits)
        losses = cross_entropies(predicted, labels).astype(np.float64)
        score = {
            "validation_loss": float(losses.mean()),
            "validation_loss_noise": float(losses.std() / np.sqrt(len(losses))),
            "validation_error_rate": float((predicted.argmax(axis=1) != labels).mean()),
        }
        return score, inverse_temperature


def _best_inverse_temperature(log_probabilities: Floats, labels: Integers) -> float:
    """Temperature scaling (Guo et al. 2017), to undo the doubt that label smoothing teaches.

    Without it the loss would measure mostly that doubt, and no prediction could be confident.
    """
    loss = cross_entropies(log_probabilities, labels).sum()
    by_class = np.ascontiguousarray(log_probabilities.T)
    return min(INVERSE_TEMPERATURES, key=lambda s: np.log(np.exp(s * by_class).sum(axis=0)).sum() + s * loss)
