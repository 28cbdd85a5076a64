"""Random states of a layer, given its total inputs."""

import numpy as np

from rbm_engine.arrays import Booleans, Floats, Integers
from rbm_engine.rbm import RBM


def draw_binary(total_input: Floats, rng: np.random.Generator) -> Floats:
    """1 with probability σ(input)."""
    return _happens(0.5 + 0.5 * np.tanh(0.5 * total_input), rng).astype(total_input.dtype)


def flip_binary(total_input: Floats, states: Floats, rng: np.random.Generator) -> Floats:
    """A Metropolis flip of every unit. It keeps the distribution of `draw_binary`, but moves more often."""
    odds = 1 - 2 * states
    odds *= total_input
    np.exp(odds.clip(-30, 0, out=odds), out=odds)  # exp is slow where it underflows
    flipped: Floats = (_happens(odds, rng) ^ (states > 0)).astype(total_input.dtype)
    return flipped


def draw_visible(
    rbm: RBM, total_input: Floats, rng: np.random.Generator, states: Floats | None = None
) -> Floats:
    """Given their present `states`, binary units are flipped instead of being drawn afresh."""
    if rbm.visible_type == "gaussian":
        states = total_input + rng.standard_normal(total_input.shape, np.float32)
    else:
        states = draw_binary(total_input, rng) if states is None else flip_binary(total_input, states, rng)
    if rbm.label_units:
        chosen = draw_category(total_input[:, rbm.input_units :], rng)
        states[:, rbm.input_units :] = chosen[:, None] == np.arange(rbm.label_units)
    return states


def draw_category(logits: Floats, rng: np.random.Generator) -> Integers:
    """For each row, a column with probability softmax(row)."""
    cumulative = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
    chosen: Integers = (cumulative < cumulative[:, -1:] * rng.random((len(logits), 1))).sum(axis=1)
    return chosen


def draw_evenly(shares: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Systematic sampling: each index appears within one of count × its share times."""
    return np.searchsorted(shares.cumsum()[:-1], (np.arange(count) + rng.random()) / count)


def _happens(probability: Floats, rng: np.random.Generator) -> Booleans:
    """Overwrites `probability`, and rounds it to 16 bits: wider noise would cost more than all the rest."""
    noise = rng.bit_generator.random_raw(probability.size // 4 + 1).view(np.uint16)[: probability.size]
    probability *= 2**16
    probability -= 0.5
    return probability > noise.reshape(probability.shape)
