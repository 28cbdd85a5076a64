"""A label that is a number: its values, its intervals, and the ways in which such a model goes on."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from rbm_engine import (
    Dataset,
    EngineError,
    ReadOptions,
    Split,
    TrainingOptions,
    evaluate,
    model_file,
    read_dataset,
    to_onnx,
    train,
)
from rbm_engine.core.randomness import Randomness
from rbm_engine.model.outputs import NumberOutput
from rbm_engine.training.recipe.holdout import hold_out
from rbm_engine.training.recipe.options import merge
from rbm_engine.training.recipe.resolving import resolve
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.supervised.calibration import calibrate
from tests.toy_data import bars, measurements, price_split, prices, quick

NOISE = np.sqrt(3700)
"""The root mean square of the noise in `prices`."""


def brief(**fields):
    usual = {"hidden_units": [32], "pretrain": {"epochs": 3}, "classifier": {"epochs": 15, "folds": 0}}
    return TrainingOptions(**merge(usual | {"validation_fraction": 0.3}, fields))


@pytest.fixture(scope="module")
def model():
    return train(prices(1500), brief())


def test_the_error_is_near_the_noise_and_intervals_hold_nine_in_ten(model):
    test = model.metrics["test"]
    assert test["root_mean_squared_error"] < 1.1 * NOISE
    assert 0.86 < test["interval_coverage"] < 0.94
    assert model.metrics["warnings"] == []
    assert evaluate(model, prices()).scores == pytest.approx(test)


def test_intervals_widen_with_the_noise_and_with_a_gap(model):
    values, intervals, unfamiliar = model.regress(
        [[3, 50, 0.1], [3, 50, 0.9], [None, 50, 0.1], [900, 50, 0.1]]
    )
    quiet, noisy, with_gap, _ = np.ptp(intervals, axis=1)
    assert values[:2] == pytest.approx(2150, abs=40)
    assert noisy > 2 * quiet
    assert with_gap > 4 * quiet
    assert unfamiliar.tolist() == [False, False, False, True]


def test_the_file_and_onnx_give_the_same_answers(model):
    cases = price_split(20, seed=2).inputs.astype(np.float32)
    values, intervals, _ = model.regress(cases)
    stored = model_file.loads(model_file.dumps(model)).regress(cases)
    assert stored.intervals == pytest.approx(intervals, rel=1e-5)
    session = onnxruntime.InferenceSession(to_onnx(model))
    found = session.run(["values", "intervals"], {"images": cases})
    assert np.hstack(found) == pytest.approx(np.column_stack([values, intervals]), rel=1e-4)


def test_the_labels_unit_and_origin_do_not_matter():
    data = prices(200)
    moved = data.map_splits(lambda split: Split(split.inputs, 1.7e9 + split.labels / 1000))
    first, second = (train(each, brief()).regress(data.test.inputs[:20]) for each in (data, moved))
    assert (second.intervals - 1.7e9) * 1000 == pytest.approx(first.intervals, rel=0.01)


def test_a_label_that_was_never_negative_is_never_predicted_so():
    totals = np.array([[-3.0, 0], [0, 0]])
    assert NumberOutput.of(np.array([0.0, 2])).intervals(totals).min() == 0
    assert NumberOutput.of(np.array([-1.0, 1])).values(totals).tolist() == [-3, 0]


def test_a_case_with_a_collapsed_spread_pulls_the_right_way_and_not_too_hard():
    totals = np.array([[0.0, -9]])
    assert NumberOutput(0, 1, signed=True).slope(totals, Split(totals, np.array([-1.0]))).tolist() == [
        [-10, 10]
    ]


@pytest.mark.slow
def test_a_skewed_price_is_learnt_with_little_weight_decay(shared_data):
    data, _ = read_dataset(shared_data / "tables/diamonds.csv", ReadOptions(label_column="price"))
    model = train(data, TrainingOptions(pretrain={"epochs": 10}, classifier={"weight_decay": 0.02}))
    assert min(model.metrics[split]["r_squared"] for split in ("train", "validation")) > 0.97


def test_a_mixture_has_the_mean_and_variance_of_its_parts():
    parts = np.array([[[-1, np.log(2)], [5, np.log(4)]]])
    assert NumberOutput(0, 1, True).mixture(parts, np.full((1, 2), 0.5)) == pytest.approx(
        np.array([[2, np.log(9 + 10) / 2]])
    )


@pytest.mark.parametrize("is_spread_real", [False, True])
def test_calibration_keeps_only_the_spreads_that_are_real(is_spread_real):
    generator, output = np.random.default_rng(0), NumberOutput(0, 1, signed=True)
    totals = np.column_stack([np.zeros(4000), generator.normal(-3, 1, 4000)])
    cases = Split(totals, generator.normal(0, np.exp(totals[:, 1] * is_spread_real + 1)))
    factor, shift = calibrate(output, totals, cases)
    assert factor == pytest.approx([1, int(is_spread_real)], abs=0.11)
    low, high = output.intervals(factor * totals + shift).T
    assert ((low <= cases.labels) & (cases.labels <= high)).mean() == pytest.approx(0.9, abs=0.001)


def test_held_out_numbers_are_like_the_rest():
    data = hold_out(prices(2000), 0.2, Randomness(0))
    assert data.validation.labels.mean() == pytest.approx(data.train.labels.mean(), rel=0.03)


def test_pooled_statistics_count_numbers_and_numeric_classes_alike():
    few = Dataset.from_arrays(price_split(3).inputs, [5, 7, None])
    pooled = Statistics.pooled([Statistics.of(prices(10)), Statistics.of(few)])
    assert pooled.class_sizes["train"].tolist() == [1, 12]


def test_rows_with_no_label_are_passed_over_and_shuffled_labels_warn():
    data = prices(400)
    labels = np.where(np.arange(400) % 4, data.train.labels[::-1], np.nan)
    model = train(
        replace(data, train=Split(data.train.inputs, labels)), brief(classifier={"order": "balanced"})
    )
    assert [warning["code"] for warning in model.metrics["warnings"]] == ["chance_level"]


def test_a_few_corrections_are_numbers_and_leave_the_rest_as_it_was(model):
    cases = price_split(8, seed=3)
    corrections = Dataset.from_arrays(cases.inputs, cases.labels.round())
    assert corrections.label_kind == "class"
    continued = train(corrections, TrainingOptions(rehearsal=1000), start_from=model)
    scores = evaluate(continued, prices()).scores
    assert scores["root_mean_squared_error"] < 1.2 * NOISE
    assert 0.85 < scores["interval_coverage"] < 0.97


@pytest.mark.parametrize(
    "fields", [{"method": "wake_sleep"}, {"label_smoothing": 0.1}, {"self_training_epochs": 1}]
)
def test_options_for_classes_are_refused(fields):
    with pytest.raises(EngineError, match="need a label of classes"):
        resolve(TrainingOptions(classifier=fields), prices())


def test_a_classifier_is_not_silently_made_a_regressor():
    data = measurements()
    numbers = replace(data, classes=(0.5, 1, 2)).with_numbers()
    with pytest.raises(EngineError, match="label_kind"):
        resolve(TrainingOptions(), numbers, train(data, quick(pretrain={"epochs": 1})))


@pytest.mark.parametrize("method", ["fine_tune", "frozen"])
def test_pictures_may_have_numbers(method):
    data = replace(bars(), classes=(10, 20, 30)).with_numbers()
    assert train(data, quick(augment=False, classifier={"method": method})).metrics["test"]["r_squared"] > 0.8
