"""Choosing a network's weight decay and confidence when there are too few cases to hold any out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.data.dataset import Split
from rbm_engine.model.classifiers import Network
from rbm_engine.model.evaluation import Evaluation, evaluation_of
from rbm_engine.training.loop.batches import Batches, case_order
from rbm_engine.training.loop.epochs import Purpose, Stage, Trainer, random_stream
from rbm_engine.training.loop.state import TrainingState
from rbm_engine.training.recipe.options import ClassifierOptions
from rbm_engine.training.supervised.calibration import Calibration, calibrate
from rbm_engine.training.supervised.network import NetworkLearner

DECAY_FACTORS = (0.25, 1, 4)


class Choice(NamedTuple):
    weight_decay: float
    calibration: Calibration
    evaluation: Evaluation
    """Of every case, each under the network that did not learn from it."""


def cross_validate(trainer: Trainer, options: ClassifierOptions, start: Network, cases: Split) -> Choice:
    """The folds leave nothing in the history or the checkpoint, so a resumed job runs them again."""
    folds = np.empty(len(cases), np.intp)
    shuffled = case_order(cases.labels, "shuffled", random_stream(trainer.options, Purpose.HOLD_OUT))
    folds[shuffled[np.argsort(cases.labels[shuffled], kind="stable")]] = np.arange(len(cases)) % options.folds
    held_out = cases.select(np.argsort(folds, kind="stable"))
    choices = []
    for factor in DECAY_FACTORS:
        tried = options.model_copy(update={"weight_decay": min(factor * options.weight_decay, 1)})
        totals = np.concatenate(
            [
                _predict(trainer, tried, start, cases.select(folds != fold), cases.inputs[folds == fold])
                for fold in range(options.folds)
            ]
        )
        calibration = calibrate(start.output, totals, held_out)
        evaluation = evaluation_of(start.output, calibration.of_totals(totals), held_out)
        choices.append(Choice(tried.weight_decay, calibration, evaluation))
    return min(choices, key=lambda choice: choice.evaluation.loss)


def _predict(
    trainer: Trainer, options: ClassifierOptions, start: Network, train: Split, inputs: Floats
) -> Floats:
    trainer, rate = replace(trainer, state=TrainingState("")), options.rates[0]
    batches = Batches(train, options.batch_size, options.order)
    stage = Stage("classifier", 0, batches, options.epochs, rate, options.schedule, is_recorded=False)
    learner = NetworkLearner(trainer, stage, options, start)
    trainer.run(stage, learner)
    return learner.classifier.totals(inputs)
