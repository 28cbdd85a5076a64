"""Normal scores: each number is replaced by the value that has the same rank under a bell curve.

An RBM's Gaussian units can model the scores of any column, whether it is skewed, bounded, whole or mostly
zero. Mapping a score back through the column's quantiles gives a value that the column could hold.
"""

import math
from functools import cached_property

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import Randomness

MOST_QUANTILES = 64
MOST_TIES = 192
REACH = 1e6
"""How many standard deviations beyond its training range a column's scores go on rising."""


class Quantiles:
    """A column's distribution, as a few of its `values`, in rising order, with their `scores`.

    The rows that share a value cover the scores from its `low` to its `high`, and its score is their mean.
    Between values, scores follow straight lines. The first and last values lie far outside the data.
    """

    def __init__(self, knots: Floats) -> None:
        self.knots = knots
        columns: list[Floats] = list(np.ascontiguousarray(knots.T, np.float64))
        self.values, self.low, self.scores, self.high = columns

    @classmethod
    def of(cls, numbers: Floats, spread: float) -> "Quantiles":
        """Keep the commonest values, and some at evenly spaced scores. Few rows get few, to stay smooth."""
        from scipy.special import ndtri  # slow to import, and only training needs it

        exact = numbers.astype(np.float64).round(_decimals(numbers, spread))
        values, counts = np.unique(exact, return_counts=True)
        shares = (np.append(0, counts.cumsum()) + 0.5) / (len(numbers) + 1)
        edges = ndtri(shares)
        scores = -np.diff(np.exp(-(edges**2) / 2)) / math.sqrt(math.tau) / np.diff(shares)
        grid = np.linspace(scores[0], scores[-1], min(math.isqrt(len(numbers)) + 1, MOST_QUANTILES))
        spaced = edges.searchsorted(grid) - 1
        commonest = np.argsort(-counts, kind="stable")[: min(MOST_TIES, np.count_nonzero(counts > 1))]
        # The score leaps at a large tie, such as a spike at zero, so its neighbours must be kept too.
        large = np.intersect1d(commonest, spaced[1:][np.diff(spaced) == 0])
        kept = np.unique(np.hstack([spaced, commonest, large - 1, large + 1]).clip(0, len(values) - 1))
        low, high = np.where(counts > 1, [edges[:-1], edges[1:]], scores)
        knots, beyond = (
            np.column_stack([values, low, scores, high])[kept],
            REACH * np.array([spread, 1, 1, 1]),
        )
        return cls(np.vstack([knots[0] - beyond, knots, knots[-1] + beyond]))

    def straightened(self, mean: float, spread: float) -> "Quantiles":
        """The same possible values, with scores that count standard deviations from the mean."""
        scores = np.interp(self.knots[:, 1:], self.scores, (self.values - mean) / spread)
        return Quantiles(np.column_stack([self.values, scores]))

    @cached_property
    def decimals(self) -> int:
        return _decimals(self.values[1:-1], (self.values[1] - self.values[0]) / REACH)

    @cached_property
    def slopes(self) -> Floats:
        return np.diff(self.scores) / np.diff(self.values)

    def to_scores(self, numbers: Floats) -> Floats:
        return np.asarray(np.interp(numbers, self.values, self.scores))

    def from_scores(self, scores: Floats) -> Floats:
        """Numbers within the training range. Each value takes all the scores that its rows covered."""
        return np.asarray(np.interp(scores, self.knots[1:-1, [1, 3]].ravel(), self.values[1:-1].repeat(2)))

    def spread_ties(self, scores: Floats, randomness: Randomness) -> Floats:
        """Scores as the RBM learns them: rows that share a value are put in a random order."""
        from scipy.special import ndtr, ndtri

        at = self.high[:-1].searchsorted(scores)
        low, high = ndtr(self.low)[at], ndtr(self.high)[at]
        drawn = ndtri(low + (high - low) * randomness.uniform(scores.shape))
        return np.where((self.low[at] < scores) & (low < high), drawn, scores)

    def nearest_possible(self, numbers: Floats) -> Floats:
        """Round to the column's decimals, and out of any stretch in which no training value lay."""
        numbers = numbers.clip(self.values[1], self.values[-2])
        above = self.values[:-1].searchsorted(numbers)
        lower, upper = self.values[above - 1], self.values[above]
        nearer = np.where(numbers - lower < upper - numbers, lower, upper)
        is_empty = (self.high[above - 1] == self.low[above]) & ~np.isnan(numbers)
        return np.where(is_empty, nearer, numbers.round(self.decimals)) + 0.0  # which turns −0 into 0

    def log_slopes(self, numbers: Floats) -> Floats:
        """The log of the score's slope. At one of `values`, that is the mean of the slopes on each side."""
        rounding = 10.0**-self.decimals / 2
        left = self.values[1:-1].searchsorted(numbers - rounding, "left")
        right = self.values[1:-1].searchsorted(numbers + rounding, "right")
        log_slopes: Floats = np.log((self.slopes[left] + self.slopes[right]) / 2)
        return log_slopes


def _decimals(numbers: Floats, spread: float) -> int:
    """The fewest that write every number, down to a billionth of the column's spread."""
    coarsest, exact = -math.ceil(math.log10(spread)), numbers.astype(np.float64)
    tried = range(min(coarsest, 0), coarsest + 9)
    return next((n for n in tried if (exact.round(n).astype(numbers.dtype) == numbers).all()), tried.stop)
