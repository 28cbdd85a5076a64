"""Defaults that follow from the data, from a model being continued, or from the user's other choices."""

import math
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from rbm_engine.classifiers import BeliefNet
from rbm_engine.dataset import Dataset
from rbm_engine.model import Model
from rbm_engine.training.holdout import FEWEST_TO_DECIDE, count_cases
from rbm_engine.training.options import DistortionOptions, PretrainOptions, TrainingOptions

Fields: TypeAlias = dict[str, Any]

# What each way of learning labels needs, whichever preset asked for it.
_METHODS: dict[str, Fields] = {
    "fine_tune": {},
    "frozen": {
        "augment": False,
        "classifier": {"learning_rate": 0.02, "weight_decay": 0.01, "label_smoothing": 0, "rectify": False},
    },
    "wake_sleep": {
        # A generative model spends its weights on whatever it is shown, so the distortions are mild.
        "distortion": {name: round(0.3 * amount, 3) for name, amount in DistortionOptions()},
        "classifier": {
            "optimiser": "momentum",
            "epochs": 80,
            "batch_size": 100,
            "learning_rate": 0.1,
            "label_smoothing": 0,
            "rectify": False,
        },
    },
}
_MOMENTUM: Fields = {"classifier": {"learning_rate": 0.05, "weight_decay": 1e-4}}

# The presets' epochs are for this many training cases.
USUAL_CASES = 6500
MOST_UNITS_AN_INPUT = 8


def merge(*layers: Fields) -> Fields:
    """Later fields override earlier ones, nested ones too."""
    merged: Fields = {}
    for layer in layers:
        for name, value in layer.items():
            both_nested = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merge(merged[name], value) if both_nested else value
    return merged


def auto_units(dataset: Dataset) -> int:
    """Hinton's rule: a tenth as many weights as the bits that it takes to describe the training set.

    A case's bits are taken as its inputs' separate entropies, or one bit for each real value.
    """
    bits = float(dataset.width)
    if not dataset.real_valued:
        on = dataset.train.inputs.mean(axis=0, dtype=np.float64).clip(1e-9, 1 - 1e-9)
        bits = float(-(on * np.log2(on) + (1 - on) * np.log2(1 - on)).sum())
    return int(np.clip(round(bits * len(dataset.train) / 10 / dataset.width), 8, 2000))


def suit_data(dataset: Dataset) -> Fields:
    fields: Fields = {"visible_type": "gaussian"} if dataset.real_valued else {}
    if dataset.real_valued or dataset.image_shape is None:
        fields["augment"] = False
    if dataset.validation is not None:
        fields["validation_fraction"] = 0
    return fields


def suit_model(model: Model) -> Fields:
    """Training goes on from a model only in its own shape."""
    fields: Fields = {
        "hidden_units": [rbm.hidden_units for rbm in model.rbms],
        "visible_type": model.rbms[0].visible_type,
        "hidden_type": [rbm.hidden_type for rbm in model.rbms],
    }
    if isinstance(model.classifier, BeliefNet):
        fields["classifier"] = {"method": "wake_sleep"}
    return fields


def suit_choices(asked: TrainingOptions) -> Fields:
    """Defaults that follow from the kinds of unit, classifier and optimiser."""
    fields: Fields = {"augment": False} if asked.visible_type == "gaussian" or not asked.classifier else {}
    hidden_types = asked.hidden_type if isinstance(asked.hidden_type, list) else [asked.hidden_type]
    if {asked.visible_type, *hidden_types} != {"binary"}:
        # A persistent chain of unbounded units can run away.
        fields["pretrain"] = {"method": "cd"}
    if classifier := asked.classifier:
        method = _METHODS[classifier.method]
        if classifier.method == "wake_sleep":
            fields = merge(fields, _MOMENTUM, method)
            if asked.visible_type == "gaussian":
                fields["classifier"]["learning_rate"] = 0.002
        else:
            fields = merge(fields, method, _MOMENTUM if classifier.optimiser == "momentum" else {})
    return fields


def pretraining_rates(options: TrainingOptions, usual: PretrainOptions, width: int) -> float | list[float]:
    """The `usual` rate, lowered for more momentum, smaller batches or unbounded units."""
    actual = options.pretrain
    caution = min((1 - actual.momentum) / (1 - usual.momentum), 1)
    if options.preset != "course":
        caution *= min(math.sqrt(actual.batch_size / usual.batch_size), 1)
    rates = []
    for types, sizes in zip(
        pairwise(options.unit_types), pairwise([width, *options.layer_sizes]), strict=True
    ):
        rate = caution * options.layer_rates[0]
        if types != ("binary", "binary"):
            # Nothing limits these units, so the steps must be small, and smaller still in a wide layer.
            rate = min(rate, (1 - actual.momentum) * min(0.02, 2 / max(sizes)))
        rates.append(float(f"{rate:.2g}"))
    return rates[0] if len(set(rates)) == 1 else rates


def suit_size(recipe: Fields, asked: TrainingOptions, dataset: Dataset) -> Fields:
    """Fewer cases get more epochs of smaller batches, more cases fewer epochs, narrow data fewer units."""
    counts = count_cases(dataset, asked.validation_fraction)
    classifier = _scaled(recipe["classifier"], counts.labelled)
    if counts.labelled_validation < FEWEST_TO_DECIDE:
        classifier["keep_best"] = False
    return {
        "hidden_units": [
            min(size, max(MOST_UNITS_AN_INPUT * dataset.width, 32)) for size in recipe["hidden_units"]
        ],
        "pretrain": _scaled(recipe["pretrain"], counts.train),
        "classifier": classifier,
    }


def _scaled(stage: Fields, cases: int) -> Fields:
    factor = 2 ** round(math.log2(USUAL_CASES / max(cases, 1))) if cases else 1
    return {
        "epochs": math.ceil(stage["epochs"] * min(factor**0.6, 6)),
        "batch_size": round(stage["batch_size"] / min(max(factor**0.4, 1), 4)),
    }
