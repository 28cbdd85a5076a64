from dataclasses import replace

import numpy as np
import pytest

from rbm_engine.core.partition import log_partition
from rbm_engine.core.partition.annealing import Annealer, Path
from rbm_engine.core.partition.diagnostics import log_mean, standard_error
from rbm_engine.core.partition.proposals import EVEN_KNOTS, refined, textbook_path
from rbm_engine.core.randomness import Randomness

CHAINS = 10_000
KINDS = [{}, {"label_units": 2}, {"visible_type": "gaussian"}]


def annealer_for(rbm, path, steps=20):
    return Annealer(rbm, path, steps, Randomness(0), lambda sweeps: None)


def mixture_for(rbm):
    rng = np.random.default_rng(1)
    biases = (rng.normal(size=(3, units)) for units in (rbm.visible_units, rbm.hidden_units))
    return Path(*biases, np.array([0.6, 0.3, 0.1]), EVEN_KNOTS)


@pytest.mark.parametrize("kinds", KINDS)
def test_weights_are_unbiased_even_on_a_short_schedule(random_rbm, kinds):
    rbm = random_rbm(3, 5, scale=0.8, **kinds)
    log_weights = annealer_for(rbm, mixture_for(rbm)).forward(CHAINS).log_weights
    assert standard_error(log_weights) < 0.02
    assert log_mean(log_weights) == pytest.approx(
        log_partition(rbm).log_z, abs=4 * standard_error(log_weights)
    )


def test_reverse_weights_are_unbiased_for_one_over_z(random_rbm, visible_distribution):
    rbm = random_rbm(3, 5, label_units=2)
    states, log_masses = visible_distribution(rbm)
    log_z = np.logaddexp.reduce(log_masses)
    samples = np.random.default_rng(2).choice(states, CHAINS, p=np.exp(log_masses - log_z))
    log_inverses = -annealer_for(rbm, mixture_for(rbm)).reverse(samples)
    assert standard_error(log_inverses) < 0.02
    assert log_mean(log_inverses) == pytest.approx(-log_z, abs=4 * standard_error(log_inverses))


def test_settled_chains_follow_the_exact_distribution(random_rbm, visible_distribution):
    rbm = random_rbm(3, 5, label_units=2)
    states, log_masses = visible_distribution(rbm)
    samples = annealer_for(rbm, mixture_for(rbm)).settle(np.tile(states[0], (CHAINS, 1)), steps=10)
    found = (samples[:, None] == states).all(axis=2).mean(axis=0)
    expected = np.exp(log_masses - np.logaddexp.reduce(log_masses))
    assert np.all(np.abs(found - expected) < 4 * np.sqrt(expected / CHAINS) + 1 / CHAINS)


@pytest.mark.parametrize("steps", [20, 60, 160])
@pytest.mark.parametrize("modes", [[-1, 1], [-1, 1, 1, 1]])
def test_sharp_modes_add_up_and_a_repeated_one_counts_once(two_modes, modes, steps):
    rbm, signs = two_modes(10, 60, weight=20, tilt=1), np.array(modes)[:, None]
    path = Path(
        signs * np.full(60, 100.0),
        signs * np.full(10, 600.0),
        np.full(len(modes), 1 / len(modes)),
        EVEN_KNOTS,
    )
    log_weights = annealer_for(rbm, path, steps).forward(1024).log_weights
    assert log_mean(log_weights) == pytest.approx(np.log(1 + np.e), abs=0.03)


def test_a_pilot_moves_the_steps_to_where_the_weights_spread(random_rbm):
    rbm = replace(random_rbm(10, 50, scale=0.1), visible_bias=np.full(50, 300.0))  # freezes at a small β
    even = textbook_path(rbm, visible_mean=np.full(50, 0.5))
    tuned = refined(even, annealer_for(rbm, even, 100).forward(128))
    before, after = (annealer_for(rbm, path, 100).forward(256).log_weights.var() for path in (even, tuned))
    assert after < before / 2
