"""Training the classifier, and choosing its epoch and learning rate by validation loss."""

from dataclasses import dataclass, replace
from functools import partial

from rbm_engine.classifiers import Classifier, Network
from rbm_engine.dataset import Dataset, Split
from rbm_engine.errors import DivergedError
from rbm_engine.evaluation import evaluate_predictor
from rbm_engine.randomness import Randomness
from rbm_engine.training.batches import Batches
from rbm_engine.training.costs import classifier_stages
from rbm_engine.training.distortion import distort
from rbm_engine.training.epochs import Stage, Trainer
from rbm_engine.training.fine_tuning import NetworkLearner
from rbm_engine.training.options import ClassifierOptions
from rbm_engine.training.pretraining import features
from rbm_engine.training.state import Record
from rbm_engine.training.wake_sleep import WakeSleepLearner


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


def train_classifier(
    trainer: Trainer, options: ClassifierOptions, start: Classifier, data: Dataset
) -> tuple[Trial, list[Trial]]:
    """Try each learning rate from `start`, on the same batches. Returns the best trial, and all of them."""
    train, validation = data.train.labelled(), data.validation and data.validation.labelled()
    frozen = start.layers[:-1] if isinstance(start, Network) and options.method == "frozen" else ()
    if isinstance(start, Network) and frozen:
        start = Network(start.layers[-1:])
        train = features(frozen, train, trainer.reporter.pulse)
        validation = validation and features(frozen, validation, trainer.reporter.pulse)
    batches = Batches(train, options.batch_size, options.order)
    if trainer.options.augment and (shape := data.image_shape):
        batches = replace(batches, distort=partial(distort, shape, trainer.options.distortion))
    trials = []
    for name, rate in zip(classifier_stages(options), options.rates, strict=True):
        stage = Stage(name, 0, batches, options.epochs, rate, options.schedule)
        trials.append(_try_rate(trainer, stage, options, start, validation, len(data.classes)))
    best = min(trials, key=lambda trial: (trial.failure is not None, trial.validation_loss or 0))
    if best.failure:
        raise DivergedError(min(trials, key=lambda trial: trial.learning_rate).failure)
    if isinstance(best.classifier, Network):
        best = replace(best, classifier=Network((*frozen, *best.classifier.layers)))
    return best, trials


def _try_rate(
    trainer: Trainer,
    stage: Stage,
    options: ClassifierOptions,
    start: Classifier,
    validation: Split | None,
    classes: int,
) -> Trial:
    state = trainer.state
    trainer.reporter.begin(stage.name, len(state.records(stage.name)) / max(stage.epochs, 1))
    if stage.name not in state.failures:
        learner = _ValidatedLearner(trainer, stage, options, start, validation, classes)
        try:
            trainer.run(stage, learner, learner.is_out_of_patience)
            return learner.conclude()
        except DivergedError as error:
            state.failures[stage.name] = str(error)
        finally:
            state.forget(f"{stage.name}/")
    return Trial(stage.rate, failure=state.failures[stage.name])


class _ValidatedLearner:
    """A classifier's learner, with a validation score after each epoch and a copy of the best so far."""

    def __init__(
        self,
        trainer: Trainer,
        stage: Stage,
        options: ClassifierOptions,
        start: Classifier,
        validation: Split | None,
        classes: int,
    ) -> None:
        self._learner = (
            NetworkLearner(trainer, stage.name, options, start)
            if isinstance(start, Network)
            else WakeSleepLearner(trainer, stage, options, start)
        )
        self._options, self._rate, self._pulse = options, stage.rate, trainer.reporter.pulse
        self._validation, self._classes = validation, classes
        self._losses = [record["validation_loss"] for record in trainer.state.records(stage.name)]
        self.parameters = self._learner.parameters
        if options.keep_best:
            self._best = trainer.state.keep(f"best {stage.name}", self.parameters.arrays).vector

    def update(self, batch: Split, rate: float, epoch: int, randomness: Randomness) -> None:
        self._learner.update(batch, rate, epoch, randomness)

    def measure(self) -> Record:
        score = self._validate()
        self._losses.append(score["validation_loss"])
        if self._options.keep_best and self._best_epoch() == len(self._losses):
            self._best[:] = self.parameters.vector
        return self._learner.measure() | score

    def is_out_of_patience(self) -> bool:
        patience = self._options.patience
        return patience is not None and len(self._losses) - self._best_epoch() >= patience

    def conclude(self) -> Trial:
        if self._options.keep_best:
            self.parameters.vector[:] = self._best
        epoch = self._best_epoch() if self._options.keep_best else len(self._losses)
        return Trial(self._rate, self._learner.classifier, epoch, **self._validate())

    def _best_epoch(self) -> int:
        return self._losses.index(min(self._losses)) + 1 if self._losses else 0

    def _validate(self) -> Record:
        if not self._validation:
            return {"validation_loss": None, "validation_error_rate": None}
        predict = self._learner.classifier.log_probabilities
        score = evaluate_predictor(predict, self._classes, self._validation, self._pulse)
        return {"validation_loss": score.loss, "validation_error_rate": score.error_rate}
