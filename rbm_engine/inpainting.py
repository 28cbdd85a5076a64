"""Filling in unknown pixels or cells, by Gibbs sampling in the first RBM with the known ones clamped.

Chains seldom cross between classes, so several short ones run, from the class that the known values suggest.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from rbm_engine.arrays import Floats, chunks
from rbm_engine.effort import UNIT_WORK
from rbm_engine.gaps import Sweep, clamped_sweeps
from rbm_engine.model import Model, refusing_overflow
from rbm_engine.randomness import Randomness

_RUNS = 4
_TABLE_CHAINS = 8  # in each run; a row's few hidden units mix more slowly than a picture's many
_WARM_UP_SWEEPS = 10
_AVERAGED_SWEEPS = 40


def cost(model: Model, count: int) -> int:
    """Roughly the multiply-adds that inpainting `count` cases with gaps takes."""
    rbm = model.rbms[0]
    sweep = 2 * rbm.weights.size + UNIT_WORK * (rbm.visible_units + rbm.hidden_units)
    return _RUNS * _chains(model) * (_WARM_UP_SWEEPS + _AVERAGED_SWEEPS) * count * sweep


def count_incomplete(cases: Floats) -> int:
    return int(np.isnan(cases).any(axis=1).sum())


@refusing_overflow
def inpaint(model: Model, images: Any, on_progress: Callable[[float], object] | None = None) -> Floats:
    """Replace each NaN with its expected value, or a category with the likeliest. The rest stays as it was.

    The random numbers are fixed, so the same call always gives the same result. `on_progress` hears the
    fraction done, and may raise to cancel.
    """
    cases = model.description.cases(images)
    filled, randomness = cases.astype(np.result_type(cases, model.dtype)), Randomness(0)
    model.to_visible(filled, gaps=True)  # which checks the complete cases too
    incomplete = np.flatnonzero(np.isnan(filled).any(axis=1))
    for rows in (incomplete[part] for part in chunks(len(incomplete), on_progress)):
        visible = model.limit(model.to_visible(filled[rows], gaps=True))
        # Means, not sampled states, are averaged: they have the same mean and less noise.
        total = sum(sweep.means for sweep in settled_sweeps(model, visible, randomness))
        means = np.reshape(total, (len(visible), _chains(model), -1)).mean(axis=1) / (
            _RUNS * _AVERAGED_SWEEPS
        )
        filled[rows] = np.where(np.isnan(filled[rows]), model.from_visible(means), filled[rows])
    return filled


def settled_sweeps(model: Model, visible: Floats, randomness: Randomness) -> Iterator[Sweep]:
    """Sweeps of several chains for each case, in consecutive rows, once they have warmed up."""
    visible = visible.repeat(_chains(model), axis=0)
    start = model.chain_starts(visible, chains=1)
    for _ in range(_RUNS):
        sweeps = clamped_sweeps(model.rbms[0], visible, start, randomness)
        yield from islice(sweeps, _WARM_UP_SWEEPS, _WARM_UP_SWEEPS + _AVERAGED_SWEEPS)


def _chains(model: Model) -> int:
    return 1 if model.image_shape else _TABLE_CHAINS
