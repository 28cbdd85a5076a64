import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbm_engine.core.partition import log_partition
from rbm_engine.core.partition.exact import MAX_REACH
from rbm_engine.core.rbm import RBM, free_energy
from rbm_engine.errors import EngineError

SCALES = [0, 1e-8, 0.1, 1, 10, 50, 400, 1e6, 1e30, 1e300]


def enumerate_hidden(rbm):
    states = (np.arange(2**rbm.hidden_units)[:, None] >> np.arange(rbm.hidden_units)) & 1
    summed = np.logaddexp(0, states @ rbm.weights + rbm.visible_bias).sum(axis=1)
    return np.logaddexp.reduce(states @ rbm.hidden_bias + summed)


def assert_matches_enumeration(rbm):
    expected = pytest.approx(enumerate_hidden(rbm), rel=1e-11, abs=0)
    assert log_partition(rbm).log_z == expected
    assert log_partition(RBM.from_weights(rbm.weights.T, rbm.hidden_bias, rbm.visible_bias)).log_z == expected


@settings(max_examples=200)
@given(
    hidden=st.integers(1, 10),
    visible=st.integers(1, 70),
    scales=st.lists(st.lists(st.sampled_from(SCALES), min_size=1, max_size=3), min_size=3, max_size=3),
    seed=st.integers(0, 2**32),
)
@pytest.mark.slow
def test_any_mix_of_scales_matches_enumeration(hidden, visible, scales, seed):
    rng = np.random.default_rng(seed)
    shapes = (hidden, visible), visible, hidden
    arrays = [rng.uniform(-1, 1, n) * rng.choice(scale, n) for n, scale in zip(shapes, scales, strict=True)]
    assert_matches_enumeration(RBM.from_weights(*arrays))


@given(size=st.sampled_from([20, MAX_REACH / 5, MAX_REACH, 400]), seed=st.integers(0, 2**32))
def test_large_weights_that_cancel_in_a_units_input_match_enumeration(size, seed):
    rng = np.random.default_rng(seed)
    weights = rng.choice([-size, size], (10, 41)) + rng.normal(0, 0.1, (10, 41))
    assert_matches_enumeration(RBM.from_weights(weights, -weights.sum(axis=0) / 2, -weights.sum(axis=1) / 2))


@pytest.mark.parametrize("bias", [-2000, -400, 0, 400, 2000])
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_running_product_survives_its_fastest_growth_and_decay(sign, bias):
    assert_matches_enumeration(
        RBM.from_weights(np.full((8, 103), sign * MAX_REACH / 4), np.full(103, bias), np.zeros(8))
    )


@pytest.mark.parametrize("outlier", [-1e300, -1e30, -800, 800, 1e30])
def test_one_huge_weight_leaves_the_rest_precise(random_rbm, outlier):
    rbm = random_rbm(9, 30)
    rbm.weights[:, 7] = outlier
    assert_matches_enumeration(rbm)


@pytest.mark.parametrize("bias", [-20, -50, -400])
def test_log_z_near_zero_keeps_its_relative_precision(random_rbm, bias):
    rbm = replace(random_rbm(8, 20), visible_bias=np.full(20, bias), hidden_bias=np.full(8, bias))
    assert_matches_enumeration(rbm)
    assert log_partition(rbm).reliable


@pytest.mark.parametrize(("hidden", "visible"), [(15, 21), (3, 150_000)])
def test_many_tiles_and_very_wide_layers(random_rbm, hidden, visible):
    assert_matches_enumeration(random_rbm(hidden, visible))


def test_independent_blocks_add_up_past_what_can_be_enumerated_here(random_rbm):
    first, second = random_rbm(11, 30, seed=1), random_rbm(12, 25, scale=3, seed=2)
    whole = RBM.from_weights(
        np.block([[first.weights, np.zeros((11, 25))], [np.zeros((12, 30)), second.weights]]),
        np.append(first.visible_bias, second.visible_bias),
        np.append(first.hidden_bias, second.hidden_bias),
    )
    assert log_partition(whole).log_z == pytest.approx(
        enumerate_hidden(first) + enumerate_hidden(second), 1e-12
    )


def test_zero_weights_count_the_states():
    result = log_partition(RBM.from_weights(np.zeros((12, 5000), np.float32)))
    assert result.log_z == pytest.approx(5012 * np.log(2), rel=1e-12)
    assert (result.method, result.interval) == ("exact", (result.log_z, result.log_z))
    assert (result.reliable, result.effective_sample_size, result.doubts) == (True, None, ())


def test_the_courses_small_rbm():
    weights = 2 * np.random.RandomState(0).rand(2560).reshape((10, 256), order="F") - 1
    assert log_partition(RBM.from_weights(weights)).log_z == pytest.approx(281.0401, abs=5e-5)


@pytest.mark.parametrize("hidden", [3, 40])
def test_label_units_are_one_softmax_group(random_rbm, visible_distribution, hidden):
    rbm = random_rbm(hidden, 9, label_units=3)
    assert log_partition(rbm).log_z == pytest.approx(np.logaddexp.reduce(visible_distribution(rbm)[1]), 1e-12)


def test_gaussian_hidden_units(random_rbm, visible_distribution):
    rbm = random_rbm(4, 9, hidden_type="gaussian")
    assert log_partition(rbm).log_z == pytest.approx(np.logaddexp.reduce(visible_distribution(rbm)[1]), 1e-12)


def test_gaussian_visible_units_match_numerical_integration(random_rbm):
    rbm, step = random_rbm(6, 2, scale=0.7, visible_type="gaussian"), 0.25
    axis = np.arange(-15, 15, step)
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    integral = np.logaddexp.reduce(-free_energy(rbm, points)) + 2 * np.log(step)
    assert log_partition(rbm).log_z == pytest.approx(integral, rel=1e-10)


def test_huge_parameters_that_cancel_are_doubted():
    # (v₀, h) = (0, 0), (1, 0) and (1, 1) all have goodness 0, and v₁ is free, so Z = 6.
    result = log_partition(RBM.from_weights(np.array([[1e30, 0]]), np.zeros(2), np.array([-1e30])))
    assert not result.reliable
    assert "cancel" in result.doubts[0]
    assert result.interval[0] <= np.log(6) <= result.interval[1]


def test_a_huge_weight_that_is_overruled_is_not_doubted():
    result = log_partition(RBM.from_weights(np.array([[1e30, 0]]), np.zeros(2), np.array([-2e30])))
    assert result.reliable
    assert result.log_z == pytest.approx(np.log(4))


def test_negative_overflow_is_harmless_and_positive_overflow_is_refused():
    assert log_partition(RBM.from_weights(np.full((4, 5), -1e308))).log_z == pytest.approx(np.log(32 + 15))
    with pytest.raises(EngineError, match="overflows"):
        log_partition(RBM.from_weights(np.full((4, 5), 1e308)))


def test_memory_does_not_grow_with_the_number_of_states(random_rbm):
    def peak_bytes(units):
        rbm = random_rbm(units, 32)
        tracemalloc.start()
        log_partition(rbm)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    log_partition(random_rbm(1, 1))  # loads the kernel
    assert peak_bytes(23) < 1.2 * peak_bytes(19)
