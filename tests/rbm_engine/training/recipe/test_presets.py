import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from rbm_engine.data.dataset import UNLABELLED, Dataset, Split
from rbm_engine.data.inputs import Pictures
from rbm_engine.errors import EngineError
from rbm_engine.training.costs import cost
from rbm_engine.training.recipe.options import TrainingOptions
from rbm_engine.training.recipe.presets import PRESETS
from rbm_engine.training.recipe.resolving import resolve
from rbm_engine.training.recipe.statistics import Statistics
from tests.toy_data import bars, measurements

BARS = bars()
NO_LABELS = Dataset(Split(BARS.train.inputs, np.full(120, UNLABELLED)))


def resolved(dataset=BARS, **fields):
    return resolve(TrainingOptions(**fields), dataset)


def with_train(inputs=BARS.train.inputs, labels=BARS.train.labels):
    return replace(BARS, train=Split(inputs, labels))


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("dataset", [BARS, NO_LABELS, measurements(), bars(1), bars(70_000)])
def test_resolving_fills_everything_and_survives_json(preset, dataset):
    options = resolved(dataset, preset=preset)
    assert options.model_dump(exclude_unset=True) == options.model_dump()
    assert resolve(TrainingOptions.model_validate_json(options.model_dump_json()), dataset) == options
    assert cost(options, Statistics.of(dataset)) < 1e14


def test_a_nested_field_overrides_only_itself_even_with_its_base_value():
    options = resolved(preset="course", pretrain={"order": "shuffled"})
    assert (options.pretrain.order, options.pretrain.learning_rate) == ("shuffled", 0.02)


def test_a_subclass_keeps_its_own_fields():
    class Request(TrainingOptions):
        dataset: str

    assert resolve(Request(dataset="bars"), BARS).dataset == "bars"


def test_defaults_suit_the_data():
    assert resolved().augment
    assert not resolved(Dataset(BARS.train, classes=BARS.classes)).augment
    assert resolved(NO_LABELS).classifier is None
    assert resolved(measurements()).visible_type == "gaussian"
    few, many = resolved(bars(500)).classifier, resolved(bars(70_000)).classifier
    assert few.epochs > many.epochs
    assert few.batch_size < many.batch_size


def test_rates_follow_the_other_choices():
    assert resolved(preset="accurate", classifier={"optimiser": "momentum"}).classifier.learning_rate == 0.05
    usual = resolved().pretrain.learning_rate
    assert resolved(pretrain={"momentum": 0.9}).pretrain.learning_rate == pytest.approx(usual / 10)
    gaussian, binary = resolved(
        measurements(400), hidden_units=[9, 9], pretrain={"gradient": "centred"}
    ).pretrain.learning_rate
    assert gaussian < binary == 0.5


def test_auto_gives_a_tenth_as_many_weights_as_the_data_has_bits():
    coins = Dataset(Split(np.tile([[0.0] * 20, [1.0] * 10 + [0] * 10], (1000, 1)), np.full(2000, UNLABELLED)))
    assert resolved(coins, hidden_units="auto").hidden_units == [10 * 2000 // 10 // 20]


@pytest.mark.parametrize(
    ("dataset", "fields", "cause"),
    [
        (NO_LABELS, {"classifier": {}}, "no labels"),
        (NO_LABELS, {"augment": True}, "augment"),
        (BARS, {"augment": True, "classifier": None}, "augment"),
        (measurements(), {"visible_type": "binary"}, "real-valued"),
        (BARS, {"hidden_type": ["binary"]}, "list of 2"),
        (BARS, {"hidden_type": "gaussian", "pretrain": {"sparsity_target": 0.1}}, "sparsity_target"),
        (BARS, {"preset": "generative", "hidden_type": "rectified"}, "binary hidden"),
        (BARS, {"preset": "generative", "classifier": {"optimiser": "adam"}}, "Adam"),
        (BARS, {"preset": "course", "augment": True}, "augment"),
        (BARS, {"validation_fraction": 0, "classifier": {"learning_rate": [0.1, 0.2]}}, "validation"),
        (BARS, {"validation_fraction": 0, "classifier": {"patience": 3}}, "patience"),
        (with_train(inputs=BARS.train.inputs * 255), {}, "0 to 255"),
        (with_train(inputs=BARS.train.inputs * np.nan), {}, "NaN"),
        (with_train(inputs=BARS.train.inputs[:0]), {}, "at least one case"),
        (with_train(labels=BARS.train.labels + 1), {}, "index into the 3 classes"),
        (with_train(labels=BARS.train.labels[1:]), {}, "one label"),
        (replace(BARS, description=Pictures((3, 3))), {}, "image_shape"),
    ],
)
def test_what_cannot_work_is_refused_by_name(dataset, fields, cause):
    with pytest.raises(EngineError, match=cause):
        resolved(dataset, **fields)


@pytest.mark.parametrize(
    "fields", [{"epochs": 1}, {"hidden_units": []}, {"pretrain": {"learning_rate": np.nan}}, {"seed": -1}]
)
def test_malformed_options_are_refused(fields):
    with pytest.raises(ValidationError):
        TrainingOptions(**fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"hidden_units": [100_000, 100_000], "pretrain": {"epochs": 0}, "classifier": None},
        {"hidden_units": [100_000], "pretrain": {"epochs": 0, "batch_size": 100_000}, "classifier": None},
        {"hidden_units": [1], "pretrain": {"epochs": 100_000, "batch_size": 1}},
        {"pretrain": {"gibbs_steps": 10_000}},
    ],
)
def test_cost_sees_hunger_for_memory_or_time(fields):
    dataset = bars(20_000)
    assert cost(resolved(dataset, **fields), Statistics.of(dataset)) > 1e14


def test_resolving_needs_no_heavy_import():
    module = resolve.__module__
    code = f"import sys, {module}; sys.exit(bool({{'scipy', 'numba'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_option_says_what_it_means():
    schema = TrainingOptions.model_json_schema()
    for group in [schema, *schema["$defs"].values()]:
        assert all(option.get("description") for option in group["properties"].values())


def test_an_option_set_by_assignment_is_used_and_checked():
    options = TrainingOptions(preset="course")
    options.pretrain.epochs = 3
    options.classifier.order = "shuffled"
    found = resolve(options, BARS)
    assert (found.pretrain.epochs, found.pretrain.batch_size, found.classifier.order) == (3, 100, "shuffled")
    assert repr(options.pretrain) == "PretrainOptions(epochs=3)"
    with pytest.raises(ValidationError):
        options.pretrain.epochs = -1


def test_one_layer_may_be_given_as_a_number():
    assert resolved(hidden_units=50) == resolved(hidden_units=[50])
    with pytest.raises(ValidationError):
        TrainingOptions(hidden_units=0)


@pytest.mark.parametrize(
    ("fields", "where", "places"),
    [
        ({"epochs": 1}, ("epochs",), ["pretrain.epochs", "classifier.epochs"]),
        ({"pretrain.order": "file"}, ("pretrain.order",), ['{"pretrain": {"order"']),
        ({"pretrain": {"folds": 3}}, ("pretrain", "folds"), ["classifier.folds"]),
        ({"classifier": {"hidden_units": [3]}}, ("classifier", "hidden_units"), ["top level"]),
    ],
)
def test_a_misplaced_option_is_told_where_it_belongs(fields, where, places):
    with pytest.raises(ValidationError) as refusal:
        TrainingOptions(**fields)
    (error,) = refusal.value.errors()
    assert error["loc"] == where
    assert all(place in error["msg"] for place in places)
