"""Filling in unknown pixels or cells, by Gibbs sampling in the first RBM with the known ones clamped.

Chains seldom cross between classes, so several short ones run, from the class that the known values suggest.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from rbm_engine.arrays import CHUNK_ROWS, Floats, chunks
from rbm_engine.effort import UNIT_WORK
from rbm_engine.gaps import Sweep, clamped_sweeps
from rbm_engine.model import Model, refusing_overflow
from rbm_engine.randomness import Randomness

_PICTURE_CHAINS = 4
_TABLE_CHAINS = 8  # a row's few hidden units mix more slowly; on validation rows, 32 fill no better
_WARM_UP_SWEEPS = 10
_AVERAGED_SWEEPS = 40


def cost(model: Model, count: int, chains: int | None = None) -> int:
    """Roughly the multiply-adds that inpainting `count` cases with gaps takes."""
    rbm = model.rbms[0]
    sweep = 2 * rbm.weights.size + UNIT_WORK * (rbm.visible_units + rbm.hidden_units)
    return (chains or _chains(model)) * (_WARM_UP_SWEEPS + _AVERAGED_SWEEPS) * count * sweep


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
    incomplete, chains = np.flatnonzero(np.isnan(filled).any(axis=1)), _chains(model)
    for rows in (incomplete[part] for part in chunks(len(incomplete), on_progress, CHUNK_ROWS // chains)):
        visible = model.limit(model.to_visible(filled[rows], gaps=True))
        # Means, not sampled states, are averaged: they have the same mean and less noise.
        total = sum(sweep.means for sweep in settled_sweeps(model, visible, chains, randomness))
        means = np.reshape(total, (len(visible), chains, -1)).mean(axis=1) / _AVERAGED_SWEEPS
        filled[rows] = np.where(np.isnan(filled[rows]), model.from_visible(means), filled[rows])
    return filled


def settled_sweeps(model: Model, visible: Floats, chains: int, randomness: Randomness) -> Iterator[Sweep]:
    """Sweeps of several chains for each case, in consecutive rows, once they have warmed up."""
    visible = visible.repeat(chains, axis=0)
    sweeps = clamped_sweeps(model.rbms[0], visible, model.chain_starts(visible, chains=1), randomness)
    return islice(sweeps, _WARM_UP_SWEEPS, _WARM_UP_SWEEPS + _AVERAGED_SWEEPS)


def _chains(model: Model) -> int:
    return _PICTURE_CHAINS if model.image_shape else _TABLE_CHAINS
