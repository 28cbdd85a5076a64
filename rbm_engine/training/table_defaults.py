"""Defaults for tables, which are mostly small and noisy, and have no distortions to regularise them."""

import math

from rbm_engine.training.holdout import count_cases
from rbm_engine.training.options import Fields, TrainingOptions
from rbm_engine.training.outline import Outline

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


def table_defaults(asked: TrainingOptions, given: Fields, data: Outline, is_fresh: bool) -> Fields:
    """`given` is what the user chose. A stage whose rate or method they set keeps the usual recipe."""
    if data.image_shape or asked.preset not in EFFORT:
        return {}
    cases, effort = count_cases(data, 0), EFFORT[asked.preset]
    fields: Fields = {"hidden_units": [256 if data.width <= 128 else 500]}
    fields["pretrain"] = {"learn_variance": asked.visible_type == "gaussian"}
    if isinstance(asked.hidden_type, list):
        fields["hidden_units"] *= len(asked.hidden_type)
    elif (
        asked.hidden_type == "binary" and asked.biases and not OWN_PRETRAINING & {*given.get("pretrain", ())}
    ):
        recipe = _pretraining(cases.train, effort)
        length = recipe | given.get("pretrain", {})
        if length["epochs"] * math.ceil(cases.train / length["batch_size"]) >= FEWEST_WHITENED_UPDATES:
            fields["pretrain"] |= recipe
    chosen = {*given, *(given.get("classifier") or ())}
    is_network = asked.classifier is not None and asked.classifier.method == "fine_tune"
    if is_network and is_fresh and not chosen & {"learning_rate", "optimiser"}:
        fields["classifier"] = _fine_tuning(cases.labelled, effort)
        holds_out = cases.labelled_validation or chosen & {"validation_fraction", "keep_best", "patience"}
        if cases.labelled in CROSS_VALIDATED_CASES and not holds_out and "weight_decay" not in chosen:
            # Training on its own guesses would undo the calibration; the RBM still learns from every case.
            fields["classifier"] |= {"folds": FOLDS, "keep_best": False, "self_training_epochs": 0}
            fields["validation_fraction"] = 0
    return fields


def _pretraining(cases: int, effort: int) -> Fields:
    return {
        "method": "pcd",
        "gradient": "whitened",
        "gibbs_steps": 2,
        "learning_rate": 0.3,
        "momentum": 0,
        "weight_decay": min(1e-3, 0.3 / cases),
        **_length(cases, 64, effort * PRETRAIN_UPDATES, least_epochs=5),
    }


def _fine_tuning(cases: int, effort: int) -> Fields:
    return {
        "optimiser": "momentum",
        "learning_rate": 0.03,
        "weight_decay": float(f"{min(PRIOR_PRECISION / max(cases, 1), 0.1):.2g}"),
        "label_smoothing": 0,
        **_length(cases, 32 if cases < 10_000 else 128, effort * CLASSIFIER_UPDATES, least_epochs=30),
    }


def _length(cases: int, batch_size: int, updates: int, least_epochs: int) -> Fields:
    per_epoch = max(math.ceil(cases / batch_size), 1)
    return {"batch_size": batch_size, "epochs": max(min(updates // per_epoch, 500), least_epochs)}
