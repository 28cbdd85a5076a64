"""Filling in unknown pixels, by Gibbs sampling in the first RBM with the known ones clamped.

Chains seldom cross between classes, so several short ones run, from the class that the known pixels suggest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rbm_engine.arrays import Booleans, Floats, chunks
from rbm_engine.effort import UNIT_WORK
from rbm_engine.gibbs import sample_hidden_from_visible
from rbm_engine.model import Model, refusing_overflow
from rbm_engine.randomness import Randomness
from rbm_engine.rbm import RBM, mean_visible_from_hidden

_CHAINS = 4
_WARM_UP_SWEEPS = 10
_AVERAGED_SWEEPS = 40


def cost(model: Model, count: int) -> int:
    """Roughly the multiply-adds that inpainting `count` images takes."""
    rbm = model.rbms[0]
    sweep = 2 * rbm.weights.size + UNIT_WORK * (rbm.visible_units + rbm.hidden_units)
    return _CHAINS * (_WARM_UP_SWEEPS + _AVERAGED_SWEEPS) * count * sweep


@refusing_overflow
def inpaint(model: Model, images: Any, on_progress: Callable[[float], object] | None = None) -> Floats:
    """Replace each NaN with an estimate of its expected value. Known pixels come back exactly as they were.

    The random numbers are fixed, so the same call always gives the same result. `on_progress` hears the
    fraction done, and may raise to cancel.
    """
    cases = model.description.cases(images)
    filled, randomness = cases.astype(np.result_type(cases, model.dtype)), Randomness(0)
    for rows in chunks(len(filled), on_progress):
        block = filled[rows]
        unknown = np.isnan(block)
        start = model.to_visible(np.where(unknown, model.from_visible(model.mean_visible[None]), block))
        start = np.where(unknown, _nearest_means(model, start, unknown), start)
        chains = [_conditional_means(model.rbms[0], start, unknown, randomness) for _ in range(_CHAINS)]
        np.copyto(block, model.from_visible(np.mean(chains, axis=0)), where=unknown)
    return filled


def _nearest_means(model: Model, visible: Floats, unknown: Booleans) -> Floats:
    """The mean, overall or of a class, that best fits each case's known pixels."""
    if model.class_means is None:
        return model.mean_visible
    means = np.vstack([model.mean_visible, model.class_means], dtype=model.dtype)
    distances = ~unknown @ np.square(means).T - 2 * (visible * ~unknown) @ means.T
    nearest: Floats = means[distances.argmin(axis=1)]
    return nearest


def _conditional_means(rbm: RBM, start: Floats, unknown: Booleans, randomness: Randomness) -> Floats:
    """Averages p(v | h), not sampled states, which has the same mean and less noise."""
    labels = ((0, 0), (0, rbm.visible_units - start.shape[1]))
    visible, free = np.pad(start, labels), np.pad(unknown, labels, constant_values=True)
    total = np.zeros_like(visible)
    for sweep in range(_WARM_UP_SWEEPS + _AVERAGED_SWEEPS):
        means = mean_visible_from_hidden(rbm, sample_hidden_from_visible(rbm, visible, randomness))
        if sweep >= _WARM_UP_SWEEPS:
            total += means
        visible = np.where(free, rbm.visible.sample(means, randomness), visible)
    return total[:, : start.shape[1]] / _AVERAGED_SWEEPS
