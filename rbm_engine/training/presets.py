"""Filling in a request: the preset, then what suits the data, then the user's own choices on top."""

from typing import TypeVar

from rbm_engine.dataset import Dataset
from rbm_engine.model import Model
from rbm_engine.training.adaptation import (
    Fields,
    auto_units,
    merge,
    pretraining_rates,
    suit_choices,
    suit_data,
    suit_model,
    suit_size,
)
from rbm_engine.training.checks import check_classes, check_data, check_options, check_start
from rbm_engine.training.holdout import count_cases
from rbm_engine.training.options import Preset, TrainingOptions

Options = TypeVar("Options", bound=TrainingOptions)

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
        "pretrain": {"method": "cd", "epochs": 50, "batch_size": 40, "momentum": 0.8, "learning_rate": 0.3},
        "classifier": {"method": "wake_sleep"},
    },
    "course": {
        "hidden_units": [300],
        "biases": False,
        "augment": False,
        "precision": "float64",
        "randomness": "course",
        "pretrain": {
            "method": "cd",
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


def resolve(options: Options, dataset: Dataset, start_from: Model | None = None) -> Options:
    """The options with nothing left out. Raises EngineError if they cannot work on this data."""
    check_data(dataset)
    given = options.model_dump(exclude_unset=True)
    if "classifier" not in given and not count_cases(dataset, 0).labelled:
        given["classifier"] = None
    if given.get("hidden_units") == "auto":
        given["hidden_units"] = (
            suit_model(start_from)["hidden_units"] if start_from else [auto_units(dataset)]
        )
    chosen = merge(suit_data(dataset), suit_model(start_from) if start_from else {}, given)
    asked = type(options).model_validate(merge(PRESETS[options.preset], chosen))
    resolved = type(options).model_validate(merge(options.model_dump(), _recipe(asked, dataset), chosen))
    if start_from:
        check_start(resolved, dataset, start_from)
    check_options(resolved, dataset)
    if resolved.classifier:
        check_classes(dataset, start_from)
    if "learning_rate" not in given.get("pretrain", {}):
        usual = TrainingOptions(**PRESETS[options.preset]).pretrain
        resolved.pretrain.learning_rate = pretraining_rates(resolved, usual, dataset.width)
    return resolved


def _recipe(asked: TrainingOptions, dataset: Dataset) -> Fields:
    """A value for every option, which is used wherever the user gave none."""
    recipe = merge(TrainingOptions().model_dump(), PRESETS[asked.preset])
    if asked.preset == "course":
        return recipe
    recipe = merge(recipe, suit_choices(asked))
    return merge(recipe, suit_size(recipe, asked, dataset))
