"""Normal scores: each number is replaced by the value that has the same rank under a bell curve.

An RBM's Gaussian units can model the scores of any column, whether it is skewed, bounded, whole or mostly
zero. Mapping a score back through the column's quantiles gives a value that the column could hold.
"""

import math
from dataclasses import dataclass

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import Randomness

MOST_QUANTILES = 64
MOST_TIES = 192
REACH = 1e6
"""How many standard deviations beyond its training range a column's scores go on rising."""


@dataclass(frozen=True)
class Quantiles:
    """A column's distribution, as a few of its `values`, in rising order, with their `scores`.

    The rows that share a value cover the scores from its `low` to its `high`, and its score is their mean.
    Between values, scores follow straight lines. The first and last values lie far outside the data.
    """

    values: Floats
    low: Floats
    scores: Floats
    high: Floats
    decimals: int

    @classmethod
    def of(cls, numbers: Floats, spread: float) -> "Quantiles":
        """Keep the commonest values, and some at evenly spaced scores. Few rows get few, to stay smooth."""
        from scipy.special import ndtri  # slow to import, and only training needs it

        decimals = _decimals(numbers, spread)
        values, counts = np.unique(numbers.astype(np.float64).round(decimals), return_counts=True)
        shares = (np.append(0, counts.cumsum()) + 0.5) / (len(numbers) + 1)
        edges = ndtri(shares)
        scores = -np.diff(np.exp(-(edges**2) / 2)) / math.sqrt(2 * math.pi) / np.diff(shares)
        grid = np.linspace(scores[0], scores[-1], min(math.isqrt(len(numbers)) + 1, MOST_QUANTILES))
        commonest = np.argsort(-counts, kind="stable")[:MOST_TIES]
        kept = np.union1d(edges.searchsorted(grid) - 1, commonest[counts[commonest] > 1])
        low, high = np.where(counts > 1, [edges[:-1], edges[1:]], scores)
        knots = np.column_stack([values, low, scores, high])[kept]
        beyond = REACH * np.array([spread, 1, 1, 1])
        values, low, scores, high = np.vstack([knots[0] - beyond, knots, knots[-1] + beyond]).T.copy()
        return cls(values, low, scores, high, decimals)

    def to_scores(self, numbers: Floats) -> Floats:
        return np.interp(numbers, self.values, self.scores)

    def spread_ties(self, numbers: Floats, randomness: Randomness) -> Floats:
        """Scores as the RBM learns them: rows that share a value are put in a random order."""
        from scipy.special import ndtr, ndtri

        numbers = numbers.astype(np.float64).round(self.decimals)
        at = self.values.searchsorted(numbers).clip(max=len(self.values) - 1)
        low, high = ndtr(self.low[at]), ndtr(self.high[at])
        drawn = ndtri(low + (high - low) * randomness.uniform(numbers.shape))
        return np.where((self.values[at] == numbers) & (low < high), drawn, self.to_scores(numbers))

    def from_scores(self, scores: Floats) -> Floats:
        """Numbers within the training range. Each value takes all the scores that its rows covered."""
        steps = np.column_stack([self.low, self.high])[1:-1].ravel()
        return np.interp(scores, steps, self.values[1:-1].repeat(2))

    def nearest_possible(self, numbers: Floats) -> Floats:
        """Round to the column's decimals, and out of any stretch in which no training value lay."""
        numbers = numbers.clip(self.values[1], self.values[-2])
        above = self.values.searchsorted(numbers).clip(1, len(self.values) - 1)
        lower, upper = self.values[above - 1], self.values[above]
        nearer = np.where(numbers - lower < upper - numbers, lower, upper)
        return np.where(self.high[above - 1] == self.low[above], nearer, numbers.round(self.decimals)) + 0.0

    def log_slopes(self, numbers: Floats) -> Floats:
        """The log of the score's slope. At one of `values`, that is the mean of the slopes on each side."""
        slopes, rounding = np.diff(self.scores) / np.diff(self.values), 10.0**-self.decimals / 2
        left = self.values[1:-1].searchsorted(numbers - rounding, "left")
        right = self.values[1:-1].searchsorted(numbers + rounding, "right")
        return np.log((slopes[left] + slopes[right]) / 2)


def _decimals(numbers: Floats, spread: float) -> int:
    """The fewest that write every number, down to a billionth of the column's spread."""
    coarsest = -math.ceil(math.log10(spread))
    exact = numbers.astype(np.float64)
    for decimals in range(min(coarsest, 0), coarsest + 9):
        if (exact.round(decimals).astype(numbers.dtype) == numbers).all():
            return decimals
    return coarsest + 9
