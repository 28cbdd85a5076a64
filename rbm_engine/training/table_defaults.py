"""Defaults for tables, which are mostly small and noisy, and have no distortions to regularise them."""

import math

from rbm_engine.training.recipe.holdout import FEWEST_TO_DECIDE, count_cases
from rbm_engine.training.recipe.options import Fields, TrainingOptions
from rbm_engine.training.recipe.statistics import Statistics

PRETRAIN_UPDATES = 2000
FEWEST_WHITENED_UPDATES = 500
"""Whitening slows the main directions, so a briefer run learns more without it."""
CLASSIFIER_UPDATES = 800
PRIOR_PRECISION = 3
"""Of a Gaussian prior on each of the classifier's weights. The weight decay is this over the cases."""
CROSS_VALIDATED_CASES = range(20, 3000)
FOLDS = 4
OWN_PRETRAINING = {"method", "gradient", "learning_rate", "momentum", "sample_reconstruction"}
EFFORT = {"default": 1, "accurate": 3, "generative": 1}


def table_defaults(asked: TrainingOptions, given: Fields, data: Statistics) -> Fields:
    """`given` is what the user chose. A stage whose rate or method they set keeps the usual recipe."""
    if data.image_shape or asked.preset not in EFFORT:
        return {}
    fields: Fields = {
        "hidden_units": [256 if data.width <= 128 else 500] * len(asked.hidden_types),
        "pretrain": {"learn_variance": asked.visible_type == "gaussian"},
    }
    if set(asked.hidden_types) == {"binary"} and asked.biases:
        fields["pretrain"] |= _pretraining(
            given.get("pretrain", {}), data.count("train"), EFFORT[asked.preset]
        )
    if asked.classifier and not asked.has_label_units:
        fields |= _network(asked, {*given, *given.get("classifier", ())}, data)
    return fields


def _pretraining(given: Fields, cases: int, effort: int) -> Fields:
    # Four batches an epoch at least: with fewer updates, a narrow table's weights never leave zero.
    length = _length(cases, min(max(cases // 4, 8), 64), effort * PRETRAIN_UPDATES, least_epochs=5)
    actual = length | given
    updates = actual["epochs"] * math.ceil(cases / actual["batch_size"])
    if OWN_PRETRAINING & given.keys() or updates < FEWEST_WHITENED_UPDATES:
        return {}
    return length | {
        "method": "pcd",
        "gradient": "whitened",
        "gibbs_steps": 2,
        "learning_rate": 0.3,
        "momentum": 0,
        "weight_decay": min(1e-3, 0.3 / cases),
    }


def _network(asked: TrainingOptions, chosen: set[str], data: Statistics) -> Fields:
    if chosen & {"learning_rate", "optimiser"}:
        return {}
    cases = count_cases(data, asked.validation_fraction if "validation_fraction" in chosen else 0)
    updates = EFFORT[asked.preset] * CLASSIFIER_UPDATES
    classifier = _length(cases.labelled, 32 if cases.labelled < 10_000 else 128, updates, least_epochs=30) | {
        "optimiser": "momentum",
        "learning_rate": 0.03,
        "weight_decay": float(f"{min(PRIOR_PRECISION / max(cases.labelled, 1), 0.1):.2g}"),
        "label_smoothing": 0,
    }
    is_decided = cases.labelled_validation >= FEWEST_TO_DECIDE or chosen & {
        "keep_best",
        "patience",
        "weight_decay",
    }
    if is_decided or cases.labelled not in CROSS_VALIDATED_CASES:
        return {"classifier": classifier}
    # Training on its own guesses would undo the calibration; the RBM still learns from every case.
    classifier |= {"folds": FOLDS, "keep_best": False, "self_training_epochs": 0}
    return {"classifier": classifier, "validation_fraction": 0}


def _length(cases: int, batch_size: int, updates: int, least_epochs: int) -> Fields:
    per_epoch = max(math.ceil(cases / batch_size), 1)
    return {"batch_size": batch_size, "epochs": max(min(updates // per_epoch, 500), least_epochs)}
