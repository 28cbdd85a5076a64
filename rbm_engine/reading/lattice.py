"""Every way to read a row of pieces, each weighed by the product of its steps' weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbm_engine.core.arrays import Floats

WRONG_LENGTH = 0.02
"""How much paths of another length than the known one count, since writers leave digits out."""


@dataclass(frozen=True)
class Lattice:
    """A path goes from the first piece to the last. Each step reads a run of pieces, or skips one."""

    runs: Sequence[tuple[int, int]]
    """Starts and stops, in order of their starts."""
    weights: Floats
    """Runs × labels: the log weight of reading the run so. The last label is for an unknown character."""
    skips: Floats
    """The log weight of leaving out each piece."""

    def best(self, length: int | None = None) -> list[tuple[int, int]]:
        """The runs and labels of the heaviest path with no unknown character; empty if there is none."""
        known = self.weights[:, :-1]
        weights = known.max(axis=1)
        table = self._forward(weights[:, None], len(self.skips), np.maximum)
        count = 1 + int(table[-1, 1:].argmax()) if length is None else length
        if count > len(self.skips) or table[-1, count] == -np.inf:
            return []
        path, stop = [], len(self.skips)
        while count:
            arrivals = [
                (table[a, count - 1] + weights[i], i) for i, (a, b) in enumerate(self.runs) if b == stop
            ]
            weight, run = max(arrivals, default=(-np.inf, 0))
            if weight < table[stop, count]:
                stop -= 1
            else:
                path.append((run, int(known[run].argmax())))
                stop, count = self.runs[run][0], count - 1
        return path[::-1]

    def probability(self, labels: Sequence[int], is_length_known: bool) -> float:
        """The share of all paths' weight that is in those that give these labels."""
        giving = self._forward(self.weights[:, labels], len(labels), np.logaddexp)[-1, -1]
        anything = np.logaddexp.reduce(self.weights, axis=1, keepdims=True)
        totals = self._forward(anything, len(self.skips), np.logaddexp)[-1]
        if is_length_known:
            totals[np.arange(len(totals)) != len(labels)] += np.log(WRONG_LENGTH)
        return min(float(np.exp(giving - np.logaddexp.reduce(totals))), 1)

    def _forward(self, weights: Floats, most: int, combine: np.ufunc) -> Floats:
        """Pieces passed × characters read: the combined weight of the paths that get there.

        `weights` is runs × places in the text, or runs × 1 if the place makes no difference.
        """
        table = np.full((len(self.skips) + 1, most + 1), -np.inf)
        table[0, 0], run = 0, 0
        for start, skip in enumerate(self.skips):
            combine(table[start + 1], table[start] + skip, out=table[start + 1])
            while run < len(self.runs) and self.runs[run][0] == start:
                arrivals = table[self.runs[run][1], 1:]
                combine(arrivals, table[start, :-1] + weights[run], out=arrivals)
                run += 1
        return table
