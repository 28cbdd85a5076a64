"""Filling in a request: the preset, then what suits the data, then the user's own choices on top."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from rbm_engine.core.units import unit_type_of
from rbm_engine.data.dataset import Dataset
from rbm_engine.data.inputs import Table
from rbm_engine.model import Model
from rbm_engine.model.classifiers import BeliefNet
from rbm_engine.training.checks import check_classes, check_data, check_options, check_start
from rbm_engine.training.rbm.density import check_density, density_defaults
from rbm_engine.training.recipe.holdout import FEWEST_TO_DECIDE, count_cases
from rbm_engine.training.recipe.options import (
    ClassifierOptions,
    Fields,
    Preset,
    PretrainOptions,
    TrainingOptions,
    merge,
)
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.supervised.methods import method_of
from rbm_engine.training.supervised.rejection import rejection_defaults
from rbm_engine.training.supervised.replay import check_rehearsal, rehearsal_defaults
from rbm_engine.training.table_defaults import table_defaults

Options = TypeVar("Options", bound=TrainingOptions)

# The presets' epochs are for this many training cases.
USUAL_CASES = 6500
MOST_UNITS_AN_INPUT = 8
WORTH_SELF_TRAINING = 0.05
"""The least share of unlabelled cases."""

# Each preset is its differences from the values in options.py.
PRESETS: dict[Preset, Fields] = {
    "default": {},
    "accurate": {
        "hidden_units": [800, 800],
        "validation_fraction": 0.03,
        "pretrain": {"epochs": 20},
        "classifier": {"epochs": 300, "learning_rate": 0.003},
    },
    "generative": {
        "hidden_units": [500, 1000],
        "validation_fraction": 0.05,
        "pretrain": {
            "method": "cd",
            "gradient": "plain",  # its units grow sparser than centred ones, and tell the labels apart better
            "epochs": 50,
            "batch_size": 40,
            "momentum": 0.8,
            "learning_rate": 0.3,
        },
        "classifier": {"method": "wake_sleep"},
    },
    "density": {
        "hidden_units": [128],
        "pretrain": {
            "gradient": "whitened",
            "temperatures": 6,
            "batch_size": 64,
            "learning_rate": 0.7,
            "weight_decay": 1e-5,
            "learn_variance": True,
            "keep_best": True,
        },
        "classifier": None,
    },
    "course": {
        "hidden_units": [300],
        "biases": False,
        "augment": False,
        "precision": "float64",
        "randomness": "course",
        "pretrain": {
            "method": "cd",
            "gradient": "plain",
            "epochs": 100,
            "batch_size": 100,
            "learning_rate": 0.02,
            "schedule": "constant",
            "momentum": 0.9,
            "weight_decay": 0,
            "order": "file",
            "sample_first_hidden": True,
        },
        "classifier": {
            "method": "frozen",
            "epochs": 100,
            "batch_size": 100,
            "learning_rate": 0.09,
            "schedule": "constant",
            "optimiser": "momentum",
            "weight_decay": 0,
            "label_smoothing": 0,
            "order": "file",
            "keep_best": False,
        },
    },
}


def resolve(options: Options, data: Dataset | Statistics, start_from: Model | None = None) -> Options:
    """The options with nothing left out. Raises EngineError if they cannot work on this data."""
    if isinstance(data, Dataset):
        check_data(data)
        data = as_trained(data, options, start_from)
    else:
        data = replace(data, sample=as_trained(data.sample, options, start_from))
    dataset, given = Statistics.of(data), options.given()
    if "classifier" not in given and not count_cases(dataset, 0).labelled:
        given["classifier"] = None
    if given.get("hidden_units") == "auto":
        given["hidden_units"] = (
            _suit_model(start_from)["hidden_units"] if start_from else [_auto_units(dataset)]
        )
    chosen = merge(_suit_data(dataset), _suit_model(start_from) if start_from else {}, given)
    asked = type(options).model_validate(merge(PRESETS[options.preset], chosen))
    rehearsal = rehearsal_defaults(asked, given, dataset, start_from)
    recipe = merge(_recipe(asked, dataset), {} if rehearsal else table_defaults(asked, given, dataset))
    if options.preset == "density":
        recipe = merge(recipe, density_defaults(asked, dataset, chosen))
    recipe = merge(recipe, rehearsal)
    resolved = type(options).model_validate(merge(options.model_dump(), recipe, chosen))
    if start_from:
        check_start(resolved, dataset, start_from)
    check_options(resolved, dataset)
    check_rehearsal(resolved, dataset, start_from)
    check_density(resolved, dataset, start_from is not None)
    if resolved.classifier:
        check_classes(dataset, start_from, resolved.rehearsal > 0)
    if "learning_rate" not in given.get("pretrain", {}):
        usual = TrainingOptions(**PRESETS[options.preset]).pretrain
        resolved.pretrain.learning_rate = _pretraining_rates(resolved, usual, dataset.width)
    return resolved


def as_trained(dataset: Dataset, options: TrainingOptions, start_from: Model | None) -> Dataset:
    """The data under the description that the model will have.

    That is the one of a model being continued. Binary units, if asked for, take a table in 0..1 as greys.
    """
    if start_from:
        return start_from.adapt(dataset)
    table, given = dataset.description, options.given()
    wanted = given.get("visible_type", "binary" if options.preset == "course" else None)
    if wanted != "binary" or not isinstance(table, Table):
        return dataset
    is_real = [column.kind == "real" for column in table.columns]
    if any((np.abs(split.inputs[:, is_real] - 0.5) > 0.5).any() for split in dataset.splits.values()):
        return dataset
    greys = (replace(column, kind="binary") if column.kind == "real" else column for column in table.columns)
    return replace(dataset, description=replace(table, columns=tuple(greys)))


def _recipe(asked: TrainingOptions, dataset: Statistics) -> Fields:
    """A value for every option, which is used wherever the user gave none."""
    recipe = merge(TrainingOptions().model_dump(), PRESETS[asked.preset])
    if asked.classifier and not recipe["classifier"]:
        recipe["classifier"] = ClassifierOptions().model_dump()
    if asked.preset == "course":
        return recipe
    labelled = count_cases(dataset, 0).labelled
    recipe = merge(
        recipe, _suit_choices(asked), rejection_defaults(asked, bool(dataset.image_shape), labelled)
    )
    return merge(recipe, _suit_size(recipe, asked, dataset))


def _auto_units(dataset: Statistics) -> int:
    """Hinton's rule: a tenth as many weights as the bits that it takes to describe the training set."""
    return int(np.clip(round(dataset.bits_per_case * dataset.count("train") / 10 / dataset.width), 8, 2000))


def _suit_data(dataset: Statistics) -> Fields:
    fields: Fields = {"visible_type": "gaussian"} if dataset.real_valued else {}
    if dataset.real_valued or dataset.image_shape is None:
        fields["augment"] = False
    if "validation" in dataset.class_sizes:
        fields["validation_fraction"] = 0
    return fields


def _suit_model(model: Model) -> Fields:
    """Training goes on from a model only in its own shape."""
    fields: Fields = {
        "hidden_units": [rbm.hidden_units for rbm in model.rbms],
        "visible_type": unit_type_of(model.rbms[0].visible),
        "hidden_type": [unit_type_of(rbm.hidden) for rbm in model.rbms],
    }
    if isinstance(model.classifier, BeliefNet):
        fields["classifier"] = {"method": "wake_sleep"}
    return fields


def _suit_choices(asked: TrainingOptions) -> Fields:
    """Defaults that follow from the kinds of unit, classifier and optimiser."""
    fields: Fields = {"augment": False} if asked.visible_type == "gaussian" or not asked.classifier else {}
    if {asked.visible_type, *asked.hidden_types} != {"binary"}:
        # A persistent chain of unbounded units can run away.
        fields["pretrain"] = {"method": "cd"}
    if not asked.biases:
        fields = merge(fields, {"pretrain": {"gradient": "plain"}})
    return merge(fields, method_of(asked.classifier).defaults(asked)) if asked.classifier else fields


def _pretraining_rates(options: TrainingOptions, usual: PretrainOptions, width: int) -> float | list[float]:
    """The `usual` rate, lowered for more momentum, smaller batches or unbounded units."""
    actual = options.pretrain
    caution = min((1 - actual.momentum) / (1 - usual.momentum), 1)
    if options.preset != "course":
        safe_batch = 16 if actual.gradient == "whitened" else usual.batch_size
        caution *= min(math.sqrt(actual.batch_size / safe_batch), 1)
    rates = []
    for types, sizes in zip(
        pairwise(options.unit_types), pairwise([width, *options.layer_sizes]), strict=True
    ):
        rate = caution * options.layer_rates[0]
        if types != ("binary", "binary"):
            # Nothing limits these units, so the steps must be small, and smaller still in a wide layer.
            is_whitened = actual.gradient == "whitened"
            limit = min(0.3, 10 / sizes[0], 80 / sizes[1]) if is_whitened else min(0.02, 2 / max(sizes))
            rate = min(rate, (1 - actual.momentum) * limit)
        rates.append(float(f"{rate:.2g}"))
    return rates[0] if len(set(rates)) == 1 else rates


def _suit_size(recipe: Fields, asked: TrainingOptions, dataset: Statistics) -> Fields:
    """Fewer cases get more epochs of smaller batches, more cases fewer epochs, narrow data fewer units."""
    counts = count_cases(dataset, asked.validation_fraction)
    fields: Fields = {
        "hidden_units": [
            min(size, max(MOST_UNITS_AN_INPUT * dataset.width, 32)) for size in recipe["hidden_units"]
        ],
        "pretrain": _scaled(recipe["pretrain"], counts.train),
    }
    if asked.classifier:
        classifier = fields["classifier"] = _scaled(recipe["classifier"], counts.labelled)
        if counts.labelled_validation < FEWEST_TO_DECIDE:
            classifier["keep_best"] = False
        if counts.train - counts.labelled >= WORTH_SELF_TRAINING * counts.train:
            epochs = min(_scaled(recipe["classifier"], counts.train)["epochs"], asked.classifier.epochs)
            classifier["self_training_epochs"] = math.ceil(epochs / 4)
    return fields


def _scaled(stage: Fields, cases: int) -> Fields:
    factor = 2 ** round(math.log2(USUAL_CASES / max(cases, 1))) if cases else 1
    return {
        "epochs": math.ceil(stage["epochs"] * min(factor**0.6, 6)),
        "batch_size": round(stage["batch_size"] / min(max(factor**0.4, 1), 4)),
    }
