import itertools

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chisquare

from rbm_engine.core.gibbs import gibbs_chain
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import free_energy
from rbm_engine.core.units import Gaussian, Rectified, Softmax
from tests.small_models import random_rbm


@pytest.mark.parametrize("label_units", [0, 3])
def test_chains_reach_the_exact_distribution(label_units):
    rbm = random_rbm(3, 3 + label_units, spread=0.7, dtype=np.float64, label_units=label_units)
    labels = np.eye(label_units) if label_units else [[]]
    states = np.array([[*bits, *label] for bits in itertools.product([0, 1], repeat=3) for label in labels])
    samples = gibbs_chain(rbm, np.zeros((20_000, rbm.visible_units)), 30, Randomness(0))
    counts = [(samples == state).all(axis=1).sum() for state in states]
    assert chisquare(counts, len(samples) * softmax(-free_energy(rbm, states))).pvalue > 0.001


def test_gaussian_units_have_unit_variance():
    states = Gaussian(1).sample(np.full((40_000, 1), 3.0), Randomness(0))
    assert (states.mean(), states.var()) == pytest.approx((3, 1), abs=0.03)


def test_rectified_units_are_noisy_only_when_active():
    states = Rectified(3).sample(np.tile([0, 0.1, 9.0], (40_000, 1)), Randomness(0))
    assert states.min() == states[:, 0].max() == 0
    assert (states[:, 2].mean(), states[:, 2].var()) == pytest.approx((9, 1), abs=0.03)


def test_a_softmax_group_has_one_unit_on_even_if_rounding_loses_mass():
    assert (Softmax(3).sample(np.full((1000, 3), 0.3), Randomness(0)).sum(axis=1) == 1).all()
