"""The distribution of a case's unknown inputs under an RBM, given its known ones. A gap is NaN.

Training draws gaps by Gibbs sampling. Answers must not be noisy, so they use no random numbers. Mean field
runs from a few starts, each of which gives a distribution over the gaps. Completions are taken from their
mixture at fixed, evenly spread points, and importance weights correct for what mean field left out.

Arrays in this file are cases × copies × units, where the copies are starts or completions.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import accumulate, islice
from statistics import NormalDist
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from rbm_engine.core.arrays import CHUNK_ROWS, Floats, Integers, chunks, map_chunks
from rbm_engine.core.effort import CALL_WORK, UNIT_WORK
from rbm_engine.core.gibbs import sample_hidden_from_visible
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, hidden_input, mean_hidden_from_visible, visible_input
from rbm_engine.core.units import Correlated, Elementwise, Rectified, Units, log_mean_exp, log_softmax

COMPLETION_SWEEPS = 12
MEAN_FIELD_STEPS = 3
FEWEST_STARTS, MOST_STARTS = 2, 8
COMPLETIONS = 16
NARROW_TABLE = 12
"""With fewer columns than this, each gap is a larger share of a row, and counts for more."""
LARGEST_CURVATURE = 0.85
"""At 1, the hidden units would make a gap's variance infinite."""
CAPPED_SHARE, LARGEST_CUT = 1 / 8, 4.0
"""This share of the weights is capped, so that luck cannot let one decide. No log-weight falls by over 4."""
BATCH_VALUES = 2**19
CHUNK_WORK = 2**26

Progress = Callable[[float], object] | None
"""Hears the fraction done, and may raise to cancel."""
Arrays = TypeVar("Arrays")


class Completions(NamedTuple):
    """Weighted ways of filling the gaps of some cases."""

    rows: Integers
    states: Floats
    log_weights: Floats
    """log p(state) − log q(state) + log Z. Their mean estimates the probability of the known cells."""
    marginals: Floats
    """cases × units: the means of q, the mixture that the states were taken from."""

    def fill_in(self, visible: Floats) -> None:
        """Overwrite the gaps of all the cases' `visible` units, in these rows, with their marginals."""
        visible[self.rows] = np.where(np.isnan(visible[self.rows]), self.marginals, visible[self.rows])

    def weights(self, log_evidence: Floats | float = 0) -> Floats:
        """Each completion's share, given the likelihood under it of anything else that is known."""
        ranked = np.sort(self.log_weights, axis=1)
        cap = np.maximum(ranked[:, -round(CAPPED_SHARE * ranked.shape[1])], ranked[:, -1] - LARGEST_CUT)
        return np.exp(log_softmax(np.minimum(self.log_weights, cap[:, None]) + log_evidence))


class Gaps:
    """The gaps of some cases. Label units that the cases lack count as gaps too.

    Given the hidden units, unknown real values are Gaussian. They are handled as coordinates along a basis in
    which their noise is independent, with variance 1.
    """

    def __init__(self, rbm: RBM, visible: Floats) -> None:
        dtype, labels = rbm.weights.dtype, rbm.visible_units - visible.shape[1]
        visible = np.hstack([visible, np.full((len(visible), labels), np.nan)], dtype=dtype)[:, None]
        self.rbm, self.unknown = rbm, np.isnan(visible)
        self.known = np.where(self.unknown, 0, visible)
        reals, self.span = rbm.visible.real_span
        free, self._basis = self.unknown[:, 0, self.span], None
        self.log_determinant = np.zeros((len(visible), 1), dtype)
        if isinstance(reals, Correlated):
            at = np.argsort(~free, axis=1, kind="stable")[:, : free.sum(axis=1).max()]
            free = np.take_along_axis(free, at, axis=1)
            # The precision of each case's gaps, padded to the same size by the identity.
            precision, is_free = reals.precision[at[..., None], at[:, None]], free[..., None] & free[:, None]
            root = np.linalg.cholesky(np.where(is_free, precision, np.eye(at.shape[1])))
            self._basis = (np.linalg.inv(root) @ (np.eye(reals.size)[at] * free[:, :, None])).astype(dtype)
            self._pull = for_each_copy(lambda known: known @ reals.precision, self.known[..., self.span])
            self.log_determinant[:, 0] = np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
        self.free = free[:, None]

    def _started(self, starts: Floats) -> Floats:
        """Cases with their gaps at `starts`. Label units that those lack are off."""
        padded = np.zeros((*starts.shape[:2], self.rbm.visible_units), self.known.dtype)
        padded[..., : starts.shape[2]] = starts
        return np.where(self.unknown, padded, self.known)

    def _coordinates(self, total_input: Floats) -> Floats:
        """The means of the unknown real values, given the hidden units' input and the known values."""
        inputs = total_input[..., self.span]
        means: Floats = inputs * self.free if self._basis is None else (inputs - self._pull) @ self._basis.mT
        return means

    def _filled(self, discrete: Floats, coordinates: Floats) -> Floats:
        states = np.where(self.unknown, discrete, self.known)
        reals = coordinates if self._basis is None else coordinates @ self._basis
        states[..., self.span] = self.known[..., self.span] + reals
        return states

    def log_sum(self, total_input: Floats) -> Floats:
        """For each case's one input, the log of the factor by which summing over its gaps raises p."""
        units, squares = self.rbm.visible, np.square(self._coordinates(total_input[:, None]))
        reals = (squares + math.log(math.tau) * self.free).sum(axis=(1, 2)) / 2 - self.log_determinant[:, 0]
        total: Floats = units.log_sum(total_input, self.unknown[:, 0] & units.discrete) + reals
        return total

    def sweeps(self, starts: Floats, randomness: Randomness) -> Iterator[tuple[Floats, Floats]]:
        """The means and the states after each sweep of a Gibbs chain from each start."""
        states = self._started(starts)
        up = partial(sample_hidden_from_visible, self.rbm, randomness=randomness)
        while True:
            means, centres = self._down(for_each_copy(up, states))
            discrete = for_each_copy(partial(self.rbm.visible.sample, randomness=randomness), means)
            states = self._filled(discrete, centres + randomness.normal(centres.shape) * self.free)
            yield means, states

    def _down(self, hidden: Floats) -> tuple[Floats, Floats]:
        """The visible units' means given the hidden ones, and the coordinates of the real ones."""
        total_input = for_each_copy(partial(visible_input, self.rbm), hidden)
        centres = self._coordinates(total_input)
        return self._filled(for_each_copy(self.rbm.visible.mean, total_input), centres), centres

    def _spread(self, hidden: Floats) -> Floats:
        """The coordinates' standard deviation once the hidden units may follow them (linear response)."""
        reals, span = self.rbm.visible.real_span
        weights, shares = self.rbm.weights[:, span], self.free[:, 0]
        if isinstance(reals, Correlated):
            weights = weights @ reals.colouring.T
            shares = np.square(cast(Floats, self._basis) @ reals.whitening).sum(axis=1)
        slopes = cast(Elementwise, self.rbm.hidden).backpropagate(hidden[:, 0], np.ones_like(hidden[:, 0]))
        curvature = np.vecdot(slopes @ np.square(weights), shares) / self.free.sum(axis=(1, 2)).clip(min=1)
        spread: Floats = (1 - curvature.clip(max=LARGEST_CURVATURE)) ** -0.5
        return spread.astype(hidden.dtype)[:, None, None]

    def complete(self, starts: Floats, count: int) -> tuple[Floats, Floats, Floats]:
        """`count` states of each case, their log-weights, and the marginals."""
        means = self._started(starts)
        for _ in range(MEAN_FIELD_STEPS):
            hidden = for_each_copy(partial(mean_hidden_from_visible, self.rbm), means)
            means, centres = self._down(hidden)
        discrete, log_q = self._take_discrete(means, count)
        spread, normals = self._spread(hidden), _normal_points(count, centres.shape[2]).astype(means.dtype)
        centres /= spread
        points = centres.repeat(count // starts.shape[1], axis=1) + normals * self.free
        states = self._filled(discrete, points * spread)
        log_q += points @ centres.mT - np.vecdot(centres, centres)[:, None] / 2
        log_q = log_mean_exp(log_q, axis=2) - np.vecdot(points, points) / 2 + self.log_determinant
        log_q -= self.free.sum(axis=2) * np.log(math.sqrt(math.tau) * spread[:, 0])
        goodness = for_each_copy(self._goodness, states)
        return states, goodness - log_q, means.mean(axis=1)

    def _take_discrete(self, means: Floats, count: int) -> tuple[Floats, Floats]:
        """States of the unknown discrete variables, and their log-probability from each start.

        Mean field lets a variable vote for itself, which makes it too sure. So each one's `means` are first
        replaced by an exact sum over its states, with the other gaps at their means.
        """
        rbm, (cases, starts, units) = self.rbm, means.shape
        taken, log_q = (np.zeros((cases, count, width), means.dtype) for width in (units, starts))
        points = _uniform_points(count, units + 1)[:, ::-1].reshape(starts, -1, 1, units + 1)
        inputs = for_each_copy(partial(hidden_input, rbm), means)
        for span, states in discrete_variables(rbm.visible):
            if not len(rows := np.flatnonzero(self.unknown[:, 0, span.start])):
                continue
            weights, before = rbm.weights[:, span].T, means[rows, :, span]
            rest = (inputs[rows] - np.tensordot(before, weights, 1)).reshape(-1, rbm.hidden_units)
            sums = np.column_stack([self._hidden_sum(rest + push) for push in states @ weights])
            log_p = log_softmax(sums + states @ rbm.visible_bias[span]).reshape(len(rows), starts, -1)
            means[rows, :, span] = after = np.exp(log_p) @ states
            inputs[rows] += np.tensordot(after - before, weights, 1)
            edges = np.exp(log_p[:, :, None, :-1]).cumsum(axis=3)
            chosen = (edges < points[..., span.start]).sum(axis=3).reshape(-1, count)
            taken[rows, :, span] = states[chosen]
            log_q[rows] += log_p[np.arange(len(rows))[:, None], :, chosen]
        return taken, log_q

    def _goodness(self, states: Floats) -> Floats:
        own = states @ self.rbm.visible_bias - self.rbm.visible.energy(states)
        return self._hidden_sum(hidden_input(self.rbm, states)) + own

    def _hidden_sum(self, total_input: Floats) -> Floats:
        """Rectified units have no exact sum, so its largest term stands in for it."""
        if isinstance(units := self.rbm.hidden, Rectified):
            return units.energy(units.mean(total_input))
        return units.log_sum(total_input)


def map_distinct(
    compute: Callable[[Floats], Arrays], cases: Floats, rbm: RBM, on_progress: Progress = None
) -> Arrays:
    """The array or tuple that `compute` gives, a chunk at a time. With gaps, equal cases are done once."""
    size, copies = CHUNK_ROWS, cast(Any, slice(None))
    if len(cases) > 1 and np.isnan(cases.min()):
        size = chunk_size(rbm)
        keys = np.ascontiguousarray(cases).view((np.void, cases[0].nbytes)).ravel()
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        cases = cases[firsts]
    elif len(cases) <= size:
        return compute(cases)
    parts: list[Any] = [compute(cases[rows]) for rows in chunks(len(cases), on_progress, size)]
    if isinstance(parts[0], tuple):
        return cast(Arrays, tuple(np.concatenate(each)[copies] for each in zip(*parts, strict=True)))
    return cast(Arrays, np.concatenate(parts)[copies])


def chunk_size(rbm: RBM) -> int:
    """Many cases with gaps share the interpreter's work, but a job can stop only between chunks."""
    return int(np.clip(CHUNK_WORK // rbm.weights.size, CHUNK_ROWS // 4, 8 * CHUNK_ROWS))


def complete(rbm: RBM, visible: Floats, prototypes: Floats, scales: Floats) -> Iterator[Completions]:
    """Batches that cover the cases with gaps. A case gets the same completions whatever comes with it.

    Mean field starts from `prototypes`, and `scales` turn the units into standard deviations.
    """
    counts = _count_starts(rbm, visible) if np.isnan(visible.min()) else np.zeros(0, int)
    for starts in np.unique(counts[counts > 0]).tolist():
        alike, count = np.flatnonzero(counts == starts), max(4 * starts, COMPLETIONS)
        size = max(BATCH_VALUES // (count * (rbm.visible_units + rbm.hidden_units // 8)), 1)
        for part in chunks(len(alike), size=size):
            cases = visible[alike[part]]
            chosen = choose_starts(cases, prototypes, scales, starts)
            states, log_weights, marginals = Gaps(rbm, cases).complete(chosen, count)
            width = visible.shape[1]  # without any label units
            yield Completions(alike[part], states[..., :width], log_weights, marginals[:, :width])


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    mean: Floats = (weights[:, None] @ values)[:, 0]
    return mean


def _count_starts(rbm: RBM, visible: Floats) -> Integers:
    """More gaps leave more modes to find, and so does a larger share of gaps. A complete case needs none."""
    shares = np.ones(visible.shape[1])
    for span, _ in discrete_variables(rbm.visible):
        shares[span.start + 1 : span.stop] = 0
    wanted = np.isnan(visible) @ shares * max(1, NARROW_TABLE / shares.sum())
    powers = np.ceil(np.log2(wanted.clip(FEWEST_STARTS, MOST_STARTS))).astype(int)
    return np.where(wanted > 0, 2**powers, 0)


def choose_starts(visible: Floats, prototypes: Floats, scales: Floats, count: int) -> Floats:
    """`count` of the prototypes for each case, the more often the nearer they are to its known units.

    Mean field does not cross between modes, so it must begin in each about as often as it is likely.
    """
    weights = ~np.isnan(visible) * np.square(scales)
    distances = weights @ np.square(prototypes).T - 2 * (np.nan_to_num(visible) * weights) @ prototypes.T
    edges = np.exp(log_softmax(-distances)).cumsum(axis=1)[:, None, :-1]
    starts: Floats = prototypes[(edges < (np.arange(count)[:, None] + 0.5) / count).sum(axis=2)]
    return starts


def draw_gaps(rbm: RBM, visible: Floats, start: Floats, sweeps: int, randomness: Randomness) -> Floats:
    """The cases with each gap filled by a Gibbs chain from `start`, or the same array if there is none."""
    if not len(rows := np.flatnonzero(np.isnan(visible).any(axis=1))):
        return visible
    chains, filled = Gaps(rbm, visible[rows]).sweeps(start[None, None], randomness), visible.copy()
    _, states = next(islice(chains, sweeps - 1, None))
    filled[rows] = states[:, 0, : visible.shape[1]]
    return filled


def cost(rbm: RBM, visible: Floats, for_each_completion: float) -> float:
    """About the multiply-adds that `complete` takes, with some more work on each completion."""
    starts, hidden = _count_starts(rbm, visible), rbm.hidden_units
    one_way = rbm.weights.size + UNIT_WORK * (rbm.visible_units + hidden / 16)
    discrete = np.isnan(visible) & rbm.visible.discrete[: visible.shape[1]]
    fitting = starts @ (2 * MEAN_FIELD_STEPS * one_way + UNIT_WORK * hidden * discrete.sum(axis=1))
    weighing = np.maximum(4 * starts, COMPLETIONS)[starts > 0].sum() * (2 * one_way + for_each_completion)
    return float(fitting + weighing + CALL_WORK * (20 + 2 * discrete.any(axis=0).sum()))


@lru_cache(maxsize=16)
def discrete_variables(units: Units) -> list[tuple[slice, Floats]]:
    """Each binary unit's or softmax group's place in the layer, and its states as rows."""
    found = []
    for block, span in units.spans():
        ends = accumulate((size for _, size in block.variables), initial=span.start)
        for (states, size), start in zip(block.variables, ends, strict=False):
            found.append((slice(start, start + size), np.eye(states, dtype=np.float32)[:, -size:]))
    return found


def for_each_copy(compute: Callable[[Floats], Floats], copies: Floats) -> Floats:
    """A function of rows, applied to every copy of every case."""
    rows = copies.reshape(math.prod(copies.shape[:2]), copies.shape[2])
    results = compute(rows) if len(rows) <= CHUNK_ROWS else map_chunks(compute, rows)
    return results.reshape(*copies.shape[:2], *results.shape[1:])


@lru_cache(maxsize=16)
def _uniform_points(count: int, width: int) -> Floats:
    """A Latin hypercube in mirrored pairs. Each column stays the same however many follow it."""
    noise = np.random.default_rng(0).random((width, count))
    ranks = noise[:, : count // 2].argsort(axis=1)
    ranks = np.where(noise[:, count // 2 :] < 0.5, ranks, count - 1 - ranks)
    return (np.stack([ranks, count - 1 - ranks], axis=2).reshape(width, count).T + 0.5) / count


@lru_cache(maxsize=16)
def _normal_points(count: int, width: int) -> Floats:
    levels = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])
    points: Floats = levels[(_uniform_points(count, width) * count).astype(int)] / levels.std()
    return points
