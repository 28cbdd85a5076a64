"""Filling in unknown pixels or cells, by Gibbs sampling in the first RBM with the known ones clamped.

Chains seldom cross between classes, so several short ones run, from the class that the known values suggest.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from rbm_engine.core.arrays import CHUNK_ROWS, Floats, Integers, chunks
from rbm_engine.core.effort import UNIT_WORK
from rbm_engine.core.randomness import Randomness
from rbm_engine.model import Model, refusing_overflow
from rbm_engine.model.gaps import Sweep, clamped_sweeps

_PICTURE_CHAINS = 4
# A row's few hidden units mix more slowly than a picture's many. More gaps leave more modes to find.
_CHAINS_IN_A_SET = 8
_MOST_SETS = 4
_GAPS_FOR_A_SET = 5
_WARM_UP_SWEEPS = 10
_AVERAGED_SWEEPS = 40


def cost(model: Model, count: int) -> int:
    """Roughly the most multiply-adds that inpainting or scoring `count` cases with gaps takes."""
    rbm = model.rbms[0]
    sweep = 2 * rbm.weights.size + UNIT_WORK * (rbm.visible_units + rbm.hidden_units)
    return _most_chains(model) * (_WARM_UP_SWEEPS + _AVERAGED_SWEEPS) * count * sweep


def memory_bytes(model: Model, count: int, kept_sweeps: int = 0) -> int:
    """Roughly the most that the chains of `count` cases with gaps take at once."""
    hidden, visible = model.rbms[0].hidden_units, model.rbms[0].visible_units
    for_a_chain = 32 * (hidden + visible) + 24 * kept_sweeps * visible
    return min(_most_chains(model) * count, CHUNK_ROWS) * for_a_chain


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
    for rows, chains in incomplete_batches(model, np.isnan(filled).sum(axis=1), on_progress):
        visible = model.limit(model.to_visible(filled[rows], gaps=True))
        # Means, not sampled states, are averaged: they have the same mean and less noise.
        total = sum(sweep.means for sweep in settled_sweeps(model, visible, chains, randomness))
        means = np.reshape(total, (len(visible), chains, -1)).mean(axis=1) / _AVERAGED_SWEEPS
        filled[rows] = np.where(np.isnan(filled[rows]), model.from_visible(means), filled[rows])
    return filled


def incomplete_batches(
    model: Model, gaps: Integers, on_progress: Callable[[float], object] | None = None
) -> Iterator[tuple[Integers, int]]:
    """Given each case's count of `gaps`, some that need the same number of chains, and that number."""
    counts = _chain_counts(model, gaps)
    done, total = 0, int(counts.sum())
    for chains in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == chains)
        for part in chunks(len(alike), size=CHUNK_ROWS // chains):
            if on_progress:
                on_progress(done / total)
            yield alike[part], chains
            done += chains * len(alike[part])


def settled_sweeps(
    model: Model, visible: Floats, chains: int, randomness: Randomness, count: int = _AVERAGED_SWEEPS
) -> Iterator[Sweep]:
    """`count` evenly spaced sweeps, after a warm-up. Each case's chains are in consecutive rows."""
    visible = visible.repeat(chains, axis=0)
    sweeps = clamped_sweeps(model.rbms[0], visible, model.chain_starts(visible, chains=1), randomness)
    return islice(sweeps, _WARM_UP_SWEEPS, _WARM_UP_SWEEPS + _AVERAGED_SWEEPS, _AVERAGED_SWEEPS // count)


def _most_chains(model: Model) -> int:
    return _PICTURE_CHAINS if model.image_shape else _MOST_SETS * _CHAINS_IN_A_SET


def _chain_counts(model: Model, gaps: Integers) -> Integers:
    if model.image_shape:
        return np.where(gaps, _PICTURE_CHAINS, 0)
    sets = np.ceil(gaps / min(_GAPS_FOR_A_SET, model.width / _MOST_SETS))
    counts: Integers = _CHAINS_IN_A_SET * sets.clip(max=_MOST_SETS).astype(int)
    return counts
