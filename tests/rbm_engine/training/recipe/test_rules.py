"""Restating a default changes nothing, whatever the data, the preset and the other choices."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from rbm_engine import Dataset, EngineError, Split, TrainingOptions, train
from rbm_engine.training.recipe.options import merge
from rbm_engine.training.recipe.presets import PRESETS
from rbm_engine.training.recipe.resolving import resolve
from rbm_engine.training.recipe.statistics import Statistics
from tests.toy_data import bars, measurements, prices, quick


def partly_labelled(dataset, every):
    labels = np.where(np.arange(1, len(dataset.train) + 1) % every, -1, dataset.train.labels)
    return replace(dataset, train=Split(dataset.train.inputs, labels))


DATA = {
    "few pictures": bars(),
    "many pictures": bars(20_000),
    "pictures with validation": replace(bars(900), validation=bars().test),
    "partly labelled pictures": partly_labelled(bars(3000), 4),
    "unlabelled pictures": partly_labelled(bars(), 1000),
    "tiny table": measurements(6),
    "small table": measurements(2000),
    "large table": measurements(12_000),
    "partly labelled table": partly_labelled(measurements(8000), 2),
    "small regression": prices(200),
    "large regression": prices(8000),
    "table of bits": Dataset(bars(300).train, classes=bars().classes),
}
STATISTICS = {name: Statistics.of(dataset) for name, dataset in DATA.items()}
CHOICES = {
    "hidden_units": [7, [900], [5, 5], "auto"],
    "hidden_type": ["rectified"],
    "visible_type": ["gaussian"],
    "biases": [False],
    "validation_fraction": [0, 0.4],
    "rehearsal": [0, 500],
    "pretrain.method": ["cd", "pcd"],
    "pretrain.gradient": ["plain", "centred", "whitened"],
    "pretrain.epochs": [1],
    "pretrain.batch_size": [5],
    "pretrain.momentum": [0.9],
    "pretrain.learning_rate": [0.01],
    "pretrain.keep_best": [False, True],
    "pretrain.sample_reconstruction": [False],
    "classifier.method": ["frozen", "wake_sleep", "unrolled"],
    "classifier.optimiser": ["adam", "momentum"],
    "classifier.learning_rate": [[0.1, 0.2]],
    "classifier.epochs": [2],
    "classifier.batch_size": [5],
    "classifier.keep_best": [False, True],
    "classifier.patience": [2],
    "classifier.folds": [0, 3],
}


def nested(name, value):
    group, _, option = name.partition(".")
    return {group: {option: value} if option else value}


def each_value(options):
    """Every option by itself, as a request would restate it."""
    for name, value in options.model_dump().items():
        if isinstance(value, dict):
            yield from ({name: {option: inner}} for option, inner in value.items())
        else:
            yield {name: value}


@cache
def parent(real_valued):
    brief = quick(pretrain={"epochs": 0}, classifier={"epochs": 0, "folds": 0})
    return replace(train(measurements() if real_valued else bars(), brief), metrics={})


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "small table")) for name in DATA]
)
def test_restating_any_one_default_changes_nothing(name, preset):
    default = resolve(TrainingOptions(preset=preset), STATISTICS[name])
    for value in each_value(default):
        assert resolve(TrainingOptions(**{"preset": preset} | value), STATISTICS[name]) == default, value


@settings(max_examples=60)
@given(
    name=st.sampled_from(list(DATA)),
    preset=st.sampled_from(list(PRESETS)),
    is_continued=st.booleans(),
    choices=st.lists(
        st.sampled_from([nested(name, value) for name, values in CHOICES.items() for value in values]),
        max_size=3,
    ),
    seed=st.integers(0, 2**32),
)
def test_restating_defaults_beside_other_choices_changes_nothing(name, preset, is_continued, choices, seed):
    data, asked = STATISTICS[name], merge({"preset": preset}, *choices)
    start_from = parent(data.sample.real_valued) if is_continued else None
    try:
        first = resolve(TrainingOptions(**asked), data, start_from)
    except EngineError:
        reject()
    generator = np.random.default_rng(seed)
    restated = [value for value in each_value(first) if generator.random() < 0.5]
    assert resolve(TrainingOptions(**merge(asked, *restated)), data, start_from) == first
