import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbm_engine.core.randomness import Randomness
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.training.loop.batches import Batches, case_order
from rbm_engine.training.recipe.holdout import Counts, count_cases, hold_out
from rbm_engine.training.recipe.options import DistortionOptions
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.supervised.distortion import distort

label_lists = st.lists(st.integers(-1, 4), min_size=1, max_size=60).map(np.array)
STILL = dict.fromkeys(DistortionOptions.model_fields, 0)


def numbered(labels):
    return Split(np.arange(len(labels), dtype=float)[:, None], labels)


@given(label_lists, st.integers(1, 70), st.sampled_from(["shuffled", "balanced", "file"]))
def test_an_epoch_has_every_case_in_full_batches(labels, size, order):
    batches = [batch for batch, _ in Batches(numbered(labels), size, order).stream(iter([Randomness(0)]))]
    assert {len(batch) for batch in batches} == {min(size, len(labels))}
    seen = np.concatenate([batch.inputs[:, 0] for batch in batches]).astype(int)
    assert sorted(seen[: len(labels)]) == list(range(len(labels)))
    assert (np.concatenate([batch.labels for batch in batches]) == labels[seen]).all()


def test_balanced_batches_hold_each_class_in_proportion():
    labels = np.repeat([0, 1, 2], [50, 30, 20])
    for batch in labels[case_order(labels, "balanced", Randomness(0))].reshape(10, 10):
        assert np.bincount(batch).tolist() == [5, 3, 2]


@given(label_lists, st.floats(0, 0.9))
def test_holding_out_divides_the_cases_as_counted_and_keeps_every_class(labels, fraction):
    whole = Dataset(numbered(labels))
    divided = hold_out(whole, fraction, Randomness(0))
    train, validation = divided.train, divided.validation or whole.train.select(slice(0))
    assert sorted([*train.inputs[:, 0], *validation.inputs[:, 0]]) == list(range(len(labels)))
    assert set(train.labels) == set(labels)
    sizes = (len(train), len(train.labelled()), len(validation), len(validation.labelled()))
    assert count_cases(Statistics.of(whole), fraction) == Counts(*sizes)


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([np.float32, np.float64]))
def test_distortions_stay_in_range_and_vanish_at_zero(height, width, dtype):
    images = np.random.default_rng(0).random((5, height * width)).round(1).astype(dtype)
    same = distort((height, width), DistortionOptions(**STILL), images, Randomness(0))
    assert same == pytest.approx(images, abs=1e-5)
    wildest = DistortionOptions(rotation=180, scale=1, shear=1, shift=1, elastic=1, stroke=2)
    wild = distort((height, width), wildest, images, Randomness(0))
    assert ((wild >= 0) & (wild <= 1)).all()


@pytest.mark.parametrize("kind", DistortionOptions.model_fields)
def test_each_distortion_differs_from_case_to_case(kind):
    images = np.tile(np.random.default_rng(0).random(64), (2, 1))
    options = DistortionOptions(**{name: 0 for name in STILL if name != kind})
    first, second = distort((8, 8), options, images, Randomness(0))
    assert np.abs(first - second).max() > 0.01


def test_a_shift_has_the_spread_asked_for():
    dots = np.zeros((2000, 21, 21))
    dots[:, 10, 10] = 1
    options = DistortionOptions(**STILL | {"shift": 0.1})
    moved = distort((21, 21), options, dots.reshape(2000, -1), Randomness(0)).reshape(dots.shape)
    assert (moved.sum(axis=1) @ np.arange(21)).std() == pytest.approx(2.1, rel=0.06)
