import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import trapezoid
from scipy.special import expit, log_softmax, logsumexp, softmax

from rbm_engine.core.rbm import (
    free_energy,
    goodness,
    goodness_gradient,
    hidden_input,
    label_log_probabilities,
    mean_hidden_from_visible,
    mean_visible_from_hidden,
)
from rbm_engine.core.units import sigmoid, softplus
from rbm_engine.errors import UnsupportedError
from tests.small_models import random_rbm


def states(units):
    return np.array(list(itertools.product([0.0, 1.0], repeat=units)))


def goodness_table(rbm, visible, hidden):
    return np.array([goodness(rbm, np.tile(case, (len(hidden), 1)), hidden) for case in visible])


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99), st.sampled_from([0.1, 1, 50]))
def test_conditionals_and_free_energy_match_enumeration(hidden_units, visible_units, seed, spread):
    rbm = random_rbm(hidden_units, visible_units, seed, spread, np.float64)
    visible, hidden = states(visible_units), states(hidden_units)
    table = goodness_table(rbm, visible, hidden)
    assert free_energy(rbm, visible) == pytest.approx(-logsumexp(table, axis=1))
    assert mean_hidden_from_visible(rbm, visible) == pytest.approx(softmax(table, axis=1) @ hidden)
    assert mean_visible_from_hidden(rbm, hidden) == pytest.approx(softmax(table, axis=0).T @ visible)


def test_gaussian_free_energy_matches_integration():
    rbm = random_rbm(1, 3, dtype=np.float64, visible_type="gaussian", hidden_type="gaussian")
    visible, hidden = states(3) - 0.3, np.linspace(-15, 15, 601)[:, None]
    integral = trapezoid(np.exp(goodness_table(rbm, visible, hidden)), hidden[:, 0])
    assert free_energy(rbm, visible) == pytest.approx(-np.log(integral))


def test_rectified_units_have_no_free_energy():
    with pytest.raises(UnsupportedError, match="Rectified"):
        free_energy(random_rbm(2, 2, hidden_type="rectified"), states(2))


def test_label_probabilities_follow_each_labels_free_energy():
    rbm, inputs = random_rbm(4, 5, dtype=np.float64, label_units=3), states(2)
    energies = [free_energy(rbm, np.hstack([inputs, np.tile(label, (4, 1))])) for label in np.eye(3)]
    assert label_log_probabilities(rbm, inputs) == pytest.approx(log_softmax(-np.array(energies).T, axis=1))


def test_goodness_gradient_matches_a_finite_difference():
    rbm, visible, hidden = random_rbm(3, 3, dtype=np.float64), states(3), states(3)[::-1]
    before = goodness(rbm, visible, hidden).mean()
    rbm.weights[2, 1] += 1
    assert goodness(rbm, visible, hidden).mean() - before == pytest.approx(
        goodness_gradient(visible, hidden)[2, 1]
    )


@pytest.mark.parametrize("cases", [1, 64, 65])
def test_hidden_input_is_the_same_for_few_cases_and_many(cases):
    rbm, visible = random_rbm(3, 4, dtype=np.float64), np.random.default_rng(0).random((cases, 4))
    out = np.empty((cases, 3))
    assert hidden_input(rbm, visible, out) is out
    assert out == pytest.approx(visible @ rbm.weights.T + rbm.hidden_bias)
    assert hidden_input(rbm, visible).flags.c_contiguous


@given(st.floats(-1e300, 1e300))
def test_unit_functions_hold_for_any_input(x):
    assert sigmoid(np.array([x])) == pytest.approx(expit(x))
    assert softplus(np.array([x])) == pytest.approx(np.logaddexp(0, x))
