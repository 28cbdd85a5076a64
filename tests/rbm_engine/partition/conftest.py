import itertools

import numpy as np
import pytest

from rbm_engine.rbm import RBM, free_energy


@pytest.fixture(scope="session")
def random_rbm():
    def make(hidden, visible, scale=1.0, seed=0, **kinds):
        rng = np.random.default_rng(seed)
        return RBM(*(rng.normal(0, scale, shape) for shape in ((hidden, visible), visible, hidden)), **kinds)

    return make


@pytest.fixture(scope="session")
def two_modes():
    """All off against all on, with the second mode `tilt` nats heavier."""

    def make(hidden, visible, weight, tilt):
        weights = np.full((hidden, visible), float(weight))
        return RBM(weights, tilt / visible - weights.sum(axis=0) / 2, -weights.sum(axis=1) / 2)

    return make


@pytest.fixture(scope="session")
def visible_distribution():
    """Every state of a small binary visible layer, and its unnormalised log-probability."""

    def enumerate_states(rbm):
        labels = np.eye(rbm.label_units) if rbm.label_units else [[]]
        inputs = itertools.product([0.0, 1.0], repeat=rbm.input_units)
        states = np.array([[*state, *label] for state in inputs for label in labels])
        return states, -free_energy(rbm, states)

    return enumerate_states
