"""Choosing a classifier's learning rate by validation or, with few cases, its weight decay by folds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rbm_engine.data.dataset import Dataset
from rbm_engine.errors import DivergedError
from rbm_engine.model.classifiers import Classifier, Network
from rbm_engine.model.evaluation import Evaluation, evaluation_of
from rbm_engine.training.loop.epochs import Purpose, Trainer, random_stream
from rbm_engine.training.loop.state import Record, TrainingState
from rbm_engine.training.recipe.options import ClassifierOptions
from rbm_engine.training.supervised.calibration import Calibration, calibrate
from rbm_engine.training.supervised.network import NetworkLearner
from rbm_engine.training.supervised.wake_sleep import WakeSleepLearner

DECAY_FACTORS = (0.25, 1, 4)
TRIAL_FIELDS = ("learning_rate", "epoch", "validation_loss", "validation_error_rate", "failure")


def classifier_stages(options: ClassifierOptions, name: str = "classifier") -> list[str]:
    """One for each learning rate."""
    count = len(options.rates)
    return [name] if count == 1 else [f"{name} {number + 1}" for number in range(count)]


def train_classifier(
    trainer: Trainer, options: ClassifierOptions, start: Classifier, data: Dataset, title: str = "classifier"
) -> tuple[Classifier, Record]:
    """Try each learning rate from `start`, on the same batches. Returns the best, and the metrics of all."""
    trials: list[Record] = []
    trained = []
    for name, rate in zip(classifier_stages(options, title), options.rates, strict=True):
        tried = options.model_copy(update={"learning_rate": rate})
        learner = (
            NetworkLearner(trainer, name, tried, start, data)
            if isinstance(start, Network)
            else WakeSleepLearner(trainer, name, tried, start, data)
        )
        trial: Record = dict.fromkeys(TRIAL_FIELDS) | {"learning_rate": rate}
        trials.append(trial)
        try:
            learner.run()
        except DivergedError as error:
            trial["failure"] = str(error)
        else:
            classifier, score = learner.conclude()
            trial |= {name: score[name] for name in TRIAL_FIELDS if name in score}
            trained.append((classifier, trial))
    if not trained:
        raise DivergedError(min(trials, key=lambda trial: trial["learning_rate"])["failure"])
    classifier, best = min(trained, key=lambda each: each[1]["validation_loss"] or 0)
    kept = {"learning_rate": best["learning_rate"], "epoch": best["epoch"]}
    return classifier, kept | {"learning_rate_search": trials}


class Choice(NamedTuple):
    weight_decay: float
    calibration: Calibration
    evaluation: Evaluation
    """Of every case, each under the network that did not learn from it."""


def cross_validate(trainer: Trainer, options: ClassifierOptions, start: Network, data: Dataset) -> Choice:
    """The folds leave nothing in the history or the checkpoint, so a resumed job runs them again."""
    cases, choices = data.train.labelled(), []
    folds = np.empty(len(cases), np.intp)
    shuffled = random_stream(trainer.options, Purpose.HOLD_OUT).generator.permutation(len(cases))
    folds[shuffled[np.argsort(cases.labels[shuffled], kind="stable")]] = np.arange(len(cases)) % options.folds
    held_out = cases.select(np.argsort(folds, kind="stable"))
    for factor in DECAY_FACTORS:
        tried, parts = options.model_copy(update={"weight_decay": min(factor * options.weight_decay, 1)}), []
        for fold in range(options.folds):
            apart, rest = replace(trainer, state=TrainingState("")), cases.select(folds != fold)
            learner = NetworkLearner(apart, "classifier", tried, start, replace(data, train=rest))
            learner.run(is_recorded=False)
            parts.append(learner.classifier.totals(cases.inputs[folds == fold]))
        calibration = calibrate(start.output, totals := np.concatenate(parts), held_out)
        evaluation = evaluation_of(start.output, calibration.of_totals(totals), held_out)
        choices.append(Choice(tried.weight_decay, calibration, evaluation))
    return min(choices, key=lambda choice: choice.evaluation.loss)
