"""Random states of a layer, given its total inputs, which may be overwritten."""

import numpy as np

from rbm_engine.arrays import Floats, Integers
from rbm_engine.gibbs import sample_category, sample_one_hot, sample_visible
from rbm_engine.randomness import Randomness
from rbm_engine.rbm import RBM, activate_visible
from rbm_engine.units import activate, log_softmax


def draw_binary(total_input: Floats, randomness: Randomness) -> Floats:
    """1 with probability σ(input)."""
    return randomness.bernoulli(activate("binary", total_input), out=total_input)


def flip_binary(total_input: Floats, states: Floats, randomness: Randomness) -> Floats:
    """A Metropolis flip of every unit. It keeps the distribution of `draw_binary`, but moves more often."""
    odds: Floats = 1 - 2 * states.astype(total_input.dtype, copy=False)
    odds *= total_input
    np.exp(odds.clip(-30, 0, out=odds), out=odds)  # exp is slow where it underflows
    flips = randomness.bernoulli(odds, out=odds)
    np.not_equal(flips, states, out=flips)
    return flips


def draw_visible(
    rbm: RBM, total_input: Floats, randomness: Randomness, states: Floats | None = None
) -> Floats:
    """Given their present `states`, binary units are flipped instead of being drawn afresh."""
    if states is None or rbm.visible_type != "binary":
        return sample_visible(rbm, activate_visible(rbm, total_input), randomness, out=total_input)
    states = flip_binary(total_input, states, randomness)
    if rbm.label_units:
        labels = np.exp(log_softmax(total_input[:, rbm.input_units :]))
        states[:, rbm.input_units :] = sample_one_hot(labels, randomness)
    return states


def draw_category(logits: Floats, randomness: Randomness) -> Integers:
    """For each row, a column with probability softmax(row)."""
    return sample_category(np.exp(log_softmax(logits)), randomness)


def draw_evenly(shares: Floats, count: int, randomness: Randomness) -> Integers:
    """Systematic sampling: each index appears within one of count × its share times."""
    return np.searchsorted(shares.cumsum()[:-1], (np.arange(count) + randomness.generator.random()) / count)
