"""Where annealing starts and where it slows down: first guesses, and better ones from a pilot run.

One start lies on the RBM's modes, found by a search that reaches those that annealing would not.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.core.gibbs import sample_hidden_from_visible, sample_visible_from_hidden
from rbm_engine.core.partition.annealing import STRETCHES, Path, Run
from rbm_engine.core.partition.diagnostics import normalise
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, hidden_input, mean_hidden_from_visible, mean_visible_from_hidden
from rbm_engine.core.units import Binary, softplus

SEARCH_CHAINS = 512
GIBBS_STEPS = 30
SINGLE_FLIPS = 64
MEAN_FIELD_STEPS = 30
MAX_MODES = 32
SAME_MODE = 0.25  # two modes are one if no unit's mean differs by this much

SMALLEST_MEAN = 0.002  # no unit is quite frozen in a broad start
EVEN_SHARE = 0.1  # of the chains, spread over every component whatever the pilot found
EVEN_STEPS = 0.2  # likewise of the steps, over the whole schedule
WASTED_NATS = 10  # a chain this far behind the best says nothing about the schedule
EVEN_KNOTS = np.linspace(0, 1, STRETCHES + 1)


def modal_path(
    rbm: RBM, hints: Floats, randomness: Randomness, on_sweeps: Callable[[int], None]
) -> tuple[Path, float]:
    """From a mixture on the best mean-field fixed points, with the lower bound that the best puts on log Z.

    They are found by climbing from the visible states in `hints`, and from SEARCH_CHAINS scattered ones.
    """
    starts = np.vstack([hints, _scatter(rbm, randomness)])
    inputs = _climb(rbm, starts, randomness, on_sweeps).astype(np.float64)
    hidden = rbm.hidden.mean(inputs.copy())
    visible_input = hidden @ rbm.weights + rbm.visible_bias
    entropy = (softplus(-np.abs(inputs)) + np.abs(inputs) * np.minimum(hidden, 1 - hidden)).sum(axis=1)
    bounds = entropy + hidden @ rbm.hidden_bias + rbm.visible.log_sum(visible_input)
    best = _best_distinct(hidden, bounds)
    shares = (normalise(bounds[best]) + 3 / len(best)) / 4
    return Path(visible_input[best], inputs[best], shares, EVEN_KNOTS), float(bounds[best[0]])


def _scatter(rbm: RBM, randomness: Randomness) -> Floats:
    """Visible states of four kinds, since each kind reaches modes that the others miss."""
    count = SEARCH_CHAINS // 4

    def of_any_density(units: int) -> Floats:
        return Binary(units).draw(randomness.generator.normal(0, 3, (count, 1)) + np.zeros(units), randomness)

    def templates(weights: Floats) -> Booleans:
        """The patterns that most excite or inhibit one unit: all of them, if there is room."""
        chosen = np.resize(randomness.generator.permutation(2 * len(weights)), count)
        return weights[chosen // 2] * np.where(chosen % 2, 1, -1)[:, None] > 0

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
        hidden = sample_hidden_from_visible(rbm, visible, randomness)
        visible = sample_visible_from_hidden(rbm, hidden, randomness)
        on_sweeps(len(visible))
    if rbm.visible_units < rbm.hidden_units and isinstance(rbm.visible, Binary):
        improved = _flip_uphill(rbm.transposed(), visible, randomness)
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
    log_sum = rbm.visible.log_sum(total_input)
    for unit in np.resize(randomness.generator.permutation(rbm.hidden_units), SINGLE_FLIPS):
        change = 1 - 2 * hidden[:, unit]
        new_input = total_input + change[:, None] * rbm.weights[unit]
        new_log_sum = rbm.visible.log_sum(new_input)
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


def textbook_path(rbm: RBM, visible_mean: Floats | None) -> Path:
    """From the data's means, or else the RBM's own visible bias, with the hidden units uniform."""
    bias: Floats = rbm.visible_bias.astype(np.float64)
    if visible_mean is not None:
        labels = np.ones(rbm.visible_units - len(visible_mean))
        bias = rbm.visible.bias_for(np.append(visible_mean, labels), SMALLEST_MEAN)
    return Path(bias[None], np.zeros((1, rbm.hidden_units)), np.ones(1), EVEN_KNOTS)


def broad_path(rbm: RBM, samples: Floats) -> Path:
    """From one distribution that has the means of the RBM's own visible `samples`, in both layers."""
    hidden = mean_hidden_from_visible(rbm, samples)
    visible = mean_visible_from_hidden(rbm, hidden)
    visible_bias = rbm.visible.bias_for(visible.mean(axis=0, dtype=np.float64), SMALLEST_MEAN)
    hidden_bias = rbm.hidden.bias_for(hidden.mean(axis=0, dtype=np.float64), SMALLEST_MEAN)
    return Path(visible_bias[None], hidden_bias[None], np.ones(1), EVEN_KNOTS)


def refined(path: Path, pilot: Run) -> Path:
    return replace(path, shares=_refined_shares(path.shares, pilot), knots=_refined_knots(path.knots, pilot))


def _refined_shares(shares: Floats, pilot: Run) -> Floats:
    """The division of the chains that would have given the pilot's weights the least variance."""
    need = np.sqrt(shares * np.bincount(pilot.origin, np.square(normalise(pilot.log_weights)), len(shares)))
    return _blend(need, np.full(len(need), 1 / len(need)), EVEN_SHARE)


def _refined_knots(knots: Floats, pilot: Run) -> Floats:
    """Knots that make every stretch spread the weights equally, among the chains that count."""
    log_weights = pilot.log_weights
    gains = pilot.gains[log_weights >= min(log_weights.max() - WASTED_NATS, np.quantile(log_weights, 0.75))]
    gains = gains - gains.mean(axis=0)
    # Where chains mix slowly, a stretch's gain also goes with its neighbours', which variance alone misses.
    spread = np.sqrt(np.maximum(np.square(gains).sum(axis=0), gains.sum(axis=1) @ gains))
    distance = np.append(0, _blend(spread, np.diff(knots), EVEN_STEPS).cumsum())
    return np.interp(np.linspace(0, distance[-1], len(knots)), distance, knots)


def _blend(amounts: Floats, even_shares: Floats, even_part: float) -> Floats:
    """Shares in proportion to `amounts`, but for a part that is divided evenly."""
    total = amounts.sum()
    if not 0 < total < np.inf:
        return even_shares
    shares: Floats = (1 - even_part) * amounts / total + even_part * even_shares
    return shares
