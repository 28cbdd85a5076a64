"""Search for the RBM's modes, including those that annealing would never come across."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbm_engine.arrays import Booleans, Floats
from rbm_engine.partition.draws import draw_binary, draw_visible
from rbm_engine.partition.layers import log_sum_over_visible, with_layers_swapped
from rbm_engine.randomness import Randomness
from rbm_engine.rbm import RBM, hidden_input, mean_hidden_from_visible, mean_visible_from_hidden
from rbm_engine.units import activate, softplus

SEARCH_CHAINS = 512
GIBBS_STEPS = 30
SINGLE_FLIPS = 64
MEAN_FIELD_STEPS = 30
SWEEPS_PER_CHAIN = GIBBS_STEPS + 2 * MEAN_FIELD_STEPS
MAX_MODES = 32
SAME_MODE = 0.25  # two modes are one if no unit's mean differs by this much


@dataclass(frozen=True)
class Modes:
    """Mean-field fixed points, best first: each one's total inputs, and the lower bound it puts on log Z."""

    visible_input: Floats
    hidden_input: Floats
    lower_bounds: Floats


def find_modes(rbm: RBM, hints: Floats, randomness: Randomness, on_sweeps: Callable[[int], None]) -> Modes:
    """Climb from the visible states in `hints`, and from SEARCH_CHAINS scattered ones."""
    inputs = _climb(rbm, np.vstack([hints, _scatter(rbm, randomness)]), randomness, on_sweeps).astype(
        np.float64
    )
    hidden = activate("binary", inputs.copy())
    visible_input = hidden @ rbm.weights + rbm.visible_bias
    entropy = (softplus(-np.abs(inputs)) + np.abs(inputs) * np.minimum(hidden, 1 - hidden)).sum(axis=1)
    bounds = entropy + hidden @ rbm.hidden_bias + log_sum_over_visible(rbm, visible_input)
    best = _best_distinct(hidden, bounds)
    return Modes(visible_input[best], inputs[best], bounds[best])


def _scatter(rbm: RBM, randomness: Randomness) -> Floats:
    """Visible states of four kinds, since each kind reaches modes that the others miss."""
    count = SEARCH_CHAINS // 4

    def of_any_density(units: int) -> Floats:
        return draw_binary(randomness.generator.normal(0, 3, (count, 1)) + np.zeros(units), randomness)

    def templates(weights: Floats) -> Booleans:
        """The patterns that most excite or inhibit one unit: all of them, if there is room."""
        chosen = np.resize(randomness.generator.permutation(2 * len(weights)), count)
        pattern: Booleans = weights[chosen // 2] * np.where(chosen % 2, 1, -1)[:, None] > 0
        return pattern

    hidden = np.vstack([of_any_density(rbm.hidden_units), templates(rbm.weights.T)])
    visible = [
        of_any_density(rbm.visible_units),
        templates(rbm.weights),
        mean_visible_from_hidden(rbm, hidden),
    ]
    return np.vstack(visible, dtype=rbm.weights.dtype)


def _climb(rbm: RBM, visible: Floats, randomness: Randomness, on_sweeps: Callable[[int], None]) -> Floats:
    """Sample for a while to leave shallow optima, then settle. Gives the hidden units' total inputs."""
    for _ in range(GIBBS_STEPS):
        hidden = draw_binary(hidden_input(rbm, visible), randomness)
        visible = draw_visible(rbm, hidden @ rbm.weights + rbm.visible_bias, randomness)
        on_sweeps(len(visible))
    if rbm.visible_units < rbm.hidden_units and rbm.visible_type == "binary" and not rbm.label_units:
        improved = _flip_uphill(with_layers_swapped(rbm), visible, randomness)
    else:
        improved = mean_visible_from_hidden(rbm, _flip_uphill(rbm, hidden, randomness))
    # Single flips can lead every chain to the best mode, so those that they left must be kept too.
    visible = np.vstack([visible, improved])
    for _ in range(MEAN_FIELD_STEPS):
        visible = mean_visible_from_hidden(rbm, mean_hidden_from_visible(rbm, visible))
        on_sweeps(len(visible))
    return hidden_input(rbm, visible)


def _flip_uphill(rbm: RBM, hidden: Floats, randomness: Randomness) -> Floats:
    """Flip one hidden unit at a time wherever that raises p(h), with the visible layer summed out.

    A wide layer holds a narrow one in place, so that sampling each given the other would barely move.
    """
    hidden, total_input = hidden.copy(), hidden @ rbm.weights + rbm.visible_bias
    log_sum = log_sum_over_visible(rbm, total_input)
    for unit in np.resize(randomness.generator.permutation(rbm.hidden_units), SINGLE_FLIPS):
        change = 1 - 2 * hidden[:, unit]
        new_input = total_input + change[:, None] * rbm.weights[unit]
        new_log_sum = log_sum_over_visible(rbm, new_input)
        better = new_log_sum + change * rbm.hidden_bias[unit] > log_sum
        hidden[better, unit] += change[better]
        total_input[better], log_sum[better] = new_input[better], new_log_sum[better]
    return hidden


def _best_distinct(hidden: Floats, bounds: Floats) -> list[int]:
    best: list[int] = []
    remaining = np.argsort(-bounds)
    while len(remaining) and len(best) < MAX_MODES:
        first, remaining = remaining[0], remaining[1:]
        best.append(int(first))
        remaining = remaining[np.abs(hidden[remaining] - hidden[first]).max(axis=1) >= SAME_MODE]
    return best
