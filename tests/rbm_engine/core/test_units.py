"""Each kind of unit, and a layer of all kinds, against enumeration and integration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

from rbm_engine.core.partition import log_partition
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import free_energy
from rbm_engine.core.units import Binary, Gaussian, Softmax, joined, units_of
from rbm_engine.errors import EngineError
from tests.small_models import enumerate_rbm, layer_states, random_rbm

DISCRETE = [Binary(3), Softmax(4), Softmax(2, 1, 3), joined(Binary(2), Softmax(3, 2), Softmax(2))]
layers = st.tuples(st.integers(0, 3), st.lists(st.integers(1, 4), min_size=1, max_size=3)).map(
    lambda sizes: joined(Binary(sizes[0]), Softmax(*sizes[1]))
)


@given(layers, st.sampled_from([0.1, 3, 500]))
def test_means_and_log_sums_match_enumeration(layer, spread):
    totals, states = np.random.default_rng(0).normal(0, spread, (5, layer.size)), layer_states(layer)
    assert layer.log_sum(totals) == pytest.approx(logsumexp(totals @ states.T, axis=1))
    assert layer.mean(totals.copy()) == pytest.approx(softmax(totals @ states.T, axis=1) @ states)


@pytest.mark.parametrize("layer", DISCRETE, ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_draws_and_moves_follow_the_distribution(layer, dtype):
    total, states, randomness = np.linspace(-1, 1, layer.size), layer_states(layer), Randomness(0)
    totals = np.tile(total, (20_000, 1)).astype(dtype)
    drawn = layer.draw(totals.copy(), randomness)
    for samples in (drawn, layer.move(totals.copy(), drawn, randomness)):
        counts = [(samples == state).all(axis=1).sum() for state in states]
        assert chisquare(counts, len(samples) * softmax(states @ total)).pvalue > 0.001


@pytest.mark.parametrize("layer", [*DISCRETE, joined(Binary(1), Gaussian(2), Softmax(3))], ids=repr)
def test_the_bias_for_a_mean_gives_that_mean(layer):
    means = layer.mean(np.random.default_rng(0).normal(size=(1, layer.size)))
    assert layer.mean(layer.bias_for(means[0], 1e-9)[None]) == pytest.approx(means)


@given(layers, st.integers(1, 9), st.sampled_from([0.3, 30]))
def test_exact_log_z_matches_enumeration_whichever_layer_is_smaller(layer, hidden, spread):
    rbm = random_rbm(hidden, layer, spread=spread, dtype=np.float64)
    assert log_partition(rbm).log_z == pytest.approx(enumerate_rbm(rbm)[2], rel=1e-11)


@pytest.mark.parametrize("method", ["exact", "ais"])
def test_log_z_of_all_three_kinds_matches_integration(method):
    rbm = random_rbm(5, joined(Binary(2), Gaussian(1), Softmax(3, 2)), spread=0.7, dtype=np.float64)
    discrete, step = layer_states(joined(Binary(2), Softmax(3, 2))), 0.25
    points = np.vstack([np.insert(discrete, 2, value, axis=1) for value in np.arange(-15, 15, step)])
    found = log_partition(rbm, method=method, effort=0.3)
    assert found.reliable
    assert (
        found.interval[0] - 1e-9
        < logsumexp(-free_energy(rbm, points)) + np.log(step)
        < found.interval[1] + 1e-9
    )


def test_an_unknown_kind_is_an_error():
    with pytest.raises(EngineError, match="no 'poisson' units"):
        units_of("poisson", 3)
