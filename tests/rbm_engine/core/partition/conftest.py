import numpy as np
import pytest

from rbm_engine.core.rbm import RBM, free_energy
from tests import small_models as small


@pytest.fixture(scope="session")
def random_rbm():
    def make(hidden, visible, scale=1.0, seed=0, **kinds):
        return small.random_rbm(hidden, visible, seed, scale, np.float64, **kinds)

    return make


@pytest.fixture(scope="session")
def two_modes():
    """All off against all on, with the second mode `tilt` nats heavier."""

    def make(hidden, visible, weight, tilt):
        weights = np.full((hidden, visible), float(weight))
        return RBM.from_weights(weights, tilt / visible - weights.sum(axis=0) / 2, -weights.sum(axis=1) / 2)

    return make


@pytest.fixture(scope="session")
def visible_distribution():
    """Every state of a small binary visible layer, and its unnormalised log-probability."""

    def enumerate_states(rbm):
        states = small.layer_states(rbm.visible)
        return states, -free_energy(rbm, states)

    return enumerate_states
