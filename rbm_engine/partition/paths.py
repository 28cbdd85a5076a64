"""Where annealing starts and where it slows down: first guesses, and better ones from a pilot run."""

from dataclasses import replace

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.partition.annealing import STRETCHES, Path, Run
from rbm_engine.partition.modes import Modes
from rbm_engine.partition.weights import normalise
from rbm_engine.rbm import RBM, mean_hidden_from_visible, mean_visible_from_hidden
from rbm_engine.units import logit

SMALLEST_MEAN = 0.002  # no unit is quite frozen in a broad start
EVEN_SHARE = 0.1  # of the chains, spread over every component whatever the pilot found
EVEN_STEPS = 0.2  # likewise of the steps, over the whole schedule
WASTED_NATS = 10  # a chain this far behind the best says nothing about the schedule
EVEN_KNOTS = np.linspace(0, 1, STRETCHES + 1)


def textbook_path(rbm: RBM, visible_mean: Floats | None) -> Path:
    """From the data's means, or else the RBM's own visible bias, with the hidden units uniform."""
    bias: Floats = rbm.visible_bias.astype(np.float64)
    if visible_mean is not None:
        bias = _visible_bias_for(rbm, np.append(visible_mean, np.ones(rbm.label_units)))
    return Path(bias[None], np.zeros((1, rbm.hidden_units)), np.ones(1), EVEN_KNOTS)


def broad_path(rbm: RBM, samples: Floats) -> Path:
    """From one distribution that has the means of the RBM's own visible `samples`, in both layers."""
    hidden = mean_hidden_from_visible(rbm, samples)
    visible_bias = _visible_bias_for(
        rbm, mean_visible_from_hidden(rbm, hidden).mean(axis=0, dtype=np.float64)
    )
    hidden_bias = logit(hidden.mean(axis=0, dtype=np.float64), SMALLEST_MEAN)
    return Path(visible_bias[None], hidden_bias[None], np.ones(1), EVEN_KNOTS)


def modal_path(modes: Modes) -> Path:
    """From a mixture that has a component on each mode."""
    count = len(modes.lower_bounds)
    shares = (normalise(modes.lower_bounds) + 3 / count) / 4
    return Path(modes.visible_input, modes.hidden_input, shares, EVEN_KNOTS)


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


def _visible_bias_for(rbm: RBM, mean: Floats) -> Floats:
    """The bias under which independent visible units have these means."""
    inputs, labels = np.split(mean, [rbm.input_units])
    input_bias = logit(inputs, SMALLEST_MEAN) if rbm.visible_type == "binary" else inputs
    return np.append(input_bias, np.log(labels.clip(min=SMALLEST_MEAN)))
