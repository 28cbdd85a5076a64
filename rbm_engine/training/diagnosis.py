"""Naming what is wrong with a model that trained without failing."""

from collections.abc import Iterator

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.classifiers import Network, propagate
from rbm_engine.evaluation import Evaluation
from rbm_engine.model import Model
from rbm_engine.training.monitoring import sample_cases
from rbm_engine.training.state import Record
from rbm_engine.units import UnitType

CASES_EXAMINED = 256
WORRYING_SHARE = 0.5


def diagnose(model: Model, inputs: Floats, evaluations: dict[str, Evaluation]) -> list[Record]:
    """Warnings, each with a `code` and a `message`. `inputs` are training cases on the data's own scale."""
    inputs = sample_cases(inputs, CASES_EXAMINED)
    warnings: list[Record] = []
    for layer, rbm in enumerate(model.rbms, 1):
        warnings += _stuck_features(f"RBM {layer}", "pretrain", rbm.hidden_type, model.encode(inputs, layer))
    if isinstance(model.classifier, Network) and model.request["classifier"]["method"] == "fine_tune":
        activity = model.to_visible(inputs)
        for number, hidden in enumerate(model.classifier.layers[:-1], 1):
            activity = propagate([hidden], activity)
            warnings += _stuck_features(
                f"classifier layer {number}", "classifier", hidden.unit_type, activity
            )
    if evaluations:
        # Held-out cases are the better witness, but a handful of them can prove nothing.
        name = next(
            (n for n in ("validation", "test") if n in evaluations and evaluations[n].cases >= 50), "train"
        )
        warnings += _chance_level(name, evaluations[name])
    return warnings


def _stuck_features(where: str, option: str, unit_type: UnitType, activity: Floats) -> Iterator[Record]:
    if unit_type == "gaussian":
        return
    dead = float((activity.max(axis=0) < 0.01).mean())
    saturated = float((activity.min(axis=0) > 0.99).mean()) if unit_type == "binary" else 0.0
    if dead + saturated < WORRYING_SHARE:
        return
    for code, share, state in [("dead", dead, "never on"), ("saturated", saturated, "always on")]:
        if share >= WORRYING_SHARE / 5:
            yield {
                "code": f"{code}_features",
                "message": f"{share:.0%} of the features of {where} are {code}: {state}. "
                f"Lower {option}.learning_rate, or use fewer hidden units.",
            }


def _chance_level(split: str, evaluation: Evaluation) -> Iterator[Record]:
    """Chance is always answering with the commonest class; to beat it takes two standard errors."""
    chance = 1 - evaluation.confusion_matrix.sum(axis=1).max() / evaluation.cases
    if evaluation.error_rate >= chance - 2 * np.sqrt(chance * (1 - chance) / evaluation.cases):
        yield {
            "code": "chance_level",
            "message": f"The {split} error of {evaluation.error_rate:.1%} on {evaluation.cases:,} cases is "
            f"not clearly better than chance ({chance:.1%}). Check the labels, add cases or epochs, "
            "or change the learning rates.",
        }
