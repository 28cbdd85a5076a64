"""From what a user asks to a full plan: the preset, then the rules, with the user's own choices on top."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from rbm_engine.data.dataset import Dataset
from rbm_engine.data.inputs import Table
from rbm_engine.model import Model
from rbm_engine.training.recipe.checks import check_data, check_recipe
from rbm_engine.training.recipe.options import TrainingOptions, merge
from rbm_engine.training.recipe.presets import PRESETS
from rbm_engine.training.recipe.rules import COURSE_RULES, RULES, Draft
from rbm_engine.training.recipe.statistics import Statistics

Options = TypeVar("Options", bound=TrainingOptions)


def resolve(options: Options, data: Dataset | Statistics, start_from: Model | None = None) -> Options:
    """The options with nothing left out. Raises EngineError if they cannot work on this data."""
    if isinstance(data, Dataset):
        check_data(data)
        data = Statistics.of(as_trained(data, options, start_from))
    else:
        data = replace(data, sample=as_trained(data.sample, options, start_from))
    given = {name: value for name, value in options.given().items() if name in TrainingOptions.model_fields}
    if given.get("hidden_units") == "auto" and start_from:
        del given["hidden_units"]
    elif given.get("hidden_units") == "auto":
        # Hinton's rule: a tenth as many weights as the bits that it takes to describe the training set.
        units = round(data.bits_per_case * data.count("train") / 10 / data.sample.width)
        given["hidden_units"] = [min(max(units, 8), 2000)]
    proposed = PRESETS[options.preset]
    preset = TrainingOptions(**proposed)
    for rule in COURSE_RULES if options.preset == "course" else RULES:
        settled, usual = TrainingOptions(**merge(proposed, given)), TrainingOptions(**proposed)
        draft = Draft(settled, usual, preset, data.sample, data.for_options(settled), start_from)
        proposed = merge(proposed, rule(draft))
    settled = TrainingOptions(**merge(proposed, given))
    check_recipe(settled, data.for_options(settled), start_from)
    return type(options).model_validate(options.model_dump() | settled.model_dump())


def as_trained(dataset: Dataset, options: TrainingOptions, start_from: Model | None) -> Dataset:
    """The data under the description that the model will have.

    That is the one of a model being continued. Binary units, if asked for, take a table in 0..1 as greys.
    """
    if start_from:
        are_numbers = start_from.regressor and all(isinstance(name, int) for name in dataset.classes)
        return start_from.adapt(dataset.with_numbers() if are_numbers else dataset)
    table, asked = dataset.description, merge(PRESETS[options.preset], options.given())
    if asked.get("visible_type") != "binary" or not isinstance(table, Table):
        return dataset
    is_real = [column.kind == "real" for column in table.columns]
    if any((np.abs(split.inputs[:, is_real] - 0.5) > 0.5).any() for split in dataset.splits.values()):
        return dataset
    greys = (replace(column, kind="binary") if column.kind == "real" else column for column in table.columns)
    return replace(dataset, description=replace(table, columns=tuple(greys)))
