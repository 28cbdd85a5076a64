"""Unknown inputs, drawn from an RBM by Gibbs sampling with the known ones clamped. A gap is NaN."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.core.gibbs import sample_hidden_from_visible
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, visible_input
from rbm_engine.core.units import log_softmax

COMPLETIONS = 16
COMPLETION_SWEEPS = 12


class Sweep(NamedTuple):
    """Each is cases × visible units, with any label units."""

    total_input: Floats
    means: Floats
    states: Floats


def clamped_sweeps(rbm: RBM, visible: Floats, start: Floats, randomness: Randomness) -> Iterator[Sweep]:
    """One chain for each case, whose gaps begin at `start`. Label units that the cases lack are free too."""
    unknown, labels = np.isnan(visible), ((0, 0), (0, rbm.visible_units - visible.shape[1]))
    states = np.pad(np.where(unknown, start, visible).astype(rbm.weights.dtype), labels)
    free = np.pad(unknown, labels, constant_values=True)
    while True:
        total_input = visible_input(rbm, sample_hidden_from_visible(rbm, states, randomness))
        means = rbm.visible.mean(total_input.copy())
        states = np.where(free, rbm.visible.sample(means, randomness), states)
        yield Sweep(total_input, means, states)


def draw_gaps(rbm: RBM, visible: Floats, start: Floats, sweeps: int, randomness: Randomness) -> Floats:
    """The cases with each gap filled by a draw, or the same array if there is none."""
    rows = np.flatnonzero(np.isnan(visible).any(axis=1))
    if not len(rows):
        return visible
    filled = visible.copy()
    start = np.broadcast_to(start, visible.shape)[rows]
    last = next(islice(clamped_sweeps(rbm, visible[rows], start, randomness), sweeps - 1, None))
    filled[rows] = last.states[:, : visible.shape[1]]
    return filled


def chain_starts(visible: Floats, means: Floats, weights: Floats, chains: int) -> Floats:
    """One of `means` for each chain of each case, the more often the nearer it is to the known units.

    Chains seldom cross between modes, so they must begin in about the right shares. `weights` are those of
    the units' squared differences. A lone chain takes the nearest.
    """
    distances = (~np.isnan(visible) * weights) @ np.square(means).T - 2 * (
        np.nan_to_num(visible) * weights
    ) @ means.T
    shares = np.exp(log_softmax(-distances)).cumsum(axis=1)[:, None, :-1]
    spread = (shares < (np.arange(chains)[:, None] + 0.5) / chains).sum(axis=2).ravel()
    starts: Floats = means[distances.argmin(axis=1) if chains == 1 else spread]
    return starts


class Imputations(NamedTuple):
    """Rubin's multiple imputation. `rows` are the cases with gaps, and each has COMPLETIONS `completions`."""

    visible: Floats
    rows: Integers | None = None
    completions: Floats | None = None

    def average(
        self, compute: Callable[[Floats], Floats], mean: Callable[[Floats, int], Floats] = np.mean
    ) -> Floats:
        """`compute` for each case, averaged over its completions if it has gaps."""
        if self.completions is None:
            return compute(self.visible)
        result, each = compute(np.nan_to_num(self.visible)), compute(self.completions)
        result[self.rows] = mean(each.reshape(-1, COMPLETIONS, each.shape[1]), 1)
        return result


def impute(rbm: RBM, visible: Floats, starts: Callable[[Floats, int], Floats]) -> Imputations:
    """A case gets the same completions whichever other cases come with it."""
    if not len(rows := np.flatnonzero(np.isnan(visible).any(axis=1))):
        return Imputations(visible)
    copies, start = visible[rows].repeat(COMPLETIONS, axis=0), starts(visible[rows], COMPLETIONS)
    completions = draw_gaps(rbm, copies, start, COMPLETION_SWEEPS, _CommonRandomness(0))
    return Imputations(visible, rows, completions)


class _CommonRandomness(Randomness):
    """Gives every run of COMPLETIONS rows the same random numbers."""

    def uniform(self, shape: tuple[int, ...]) -> Floats:
        return np.resize(super().uniform((COMPLETIONS, *shape[1:])), shape)

    def normal(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Floats:
        return np.resize(super().normal((COMPLETIONS, *shape[1:]), dtype), shape)

    def _thresholds(self, probabilities: Floats) -> Floats:
        return np.resize(super()._thresholds(probabilities[:COMPLETIONS]), probabilities.shape)
