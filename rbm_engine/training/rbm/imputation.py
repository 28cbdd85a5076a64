"""Showing a table's rows to the first RBM as it learns: in units of the learnt noise, with the gaps drawn.

Drawing the gaps from the RBM itself makes the usual gradient that of the known cells' likelihood.

A Gaussian unit of standard deviation σ sees v = x / σ, so log p(x) = −F(v) − log σ − log Z, and Z does not
depend on σ. The slope with respect to the log of the gain 1 / σ is then 1 − v (v − E[v | E[h | v]]), which
needs no chains.
"""

import numpy as np

from rbm_engine.core.arrays import Floats, map_chunks
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, mean_hidden_from_visible, visible_input
from rbm_engine.data.dataset import Split
from rbm_engine.model.gaps import COMPLETION_SWEEPS, draw_gaps

SWEEPS_AN_UPDATE = 3
GAIN_RATE = 0.02
LARGEST_GAIN = 5.0
"""A column of a few distinct values could be fitted with no noise at all, and chains would stop mixing."""


class Imputer:
    def __init__(self, rbm: RBM, inputs: Floats, gains: Floats | None) -> None:
        """`inputs` are the training cases. `gains`, one for each visible unit, are learnt in place."""
        self.rbm, self.gains = rbm, gains
        self._start = known_mean(inputs) if np.isnan(inputs.min()) else None
        self.alters_training_cases = gains is not None or self._start is not None

    def present(self, inputs: Floats, randomness: Randomness, sweeps: int = SWEEPS_AN_UPDATE) -> Floats:
        width = inputs.shape[1]
        gains = 1 if self.gains is None else self.gains[:width]
        inputs = inputs if self.gains is None else inputs * gains
        if not np.isnan(inputs.min()):
            return inputs
        start = np.zeros(width) if self._start is None else self._start[:width] * gains
        return draw_gaps(self.rbm, inputs, start, sweeps, randomness)

    def settled(self, split: Split, randomness: Randomness) -> Split:
        """The cases as later stages see them."""
        if not len(split) or (self.gains is None and not np.isnan(split.inputs.min())):
            return split
        inputs = map_chunks(lambda chunk: self.present(chunk, randomness, COMPLETION_SWEEPS), split.inputs)
        return Split(inputs, split.labels)

    def learn(self, visible: Floats, pace: float) -> None:
        """A step on the gains, from presented cases. `pace` is the schedule's share of the full rate."""
        if self.gains is not None:
            slopes = gain_gradient(self.rbm, visible).clip(-1, 1)
            self.gains *= np.exp(GAIN_RATE * pace * slopes * ~self.rbm.visible.discrete)
            self.gains.clip(1, LARGEST_GAIN, out=self.gains)


def gain_gradient(rbm: RBM, visible: Floats) -> Floats:
    """The mean log-likelihood's slope with respect to the log of each Gaussian unit's gain."""
    residuals = visible - visible_input(rbm, mean_hidden_from_visible(rbm, visible))
    slopes: Floats = 1 - (visible * residuals).mean(axis=0)
    return slopes


def known_mean(inputs: Floats) -> Floats:
    """Each unit's mean without its gaps, summed in float64 since a long float32 sum of ones can pass 1."""
    known = ~np.isnan(inputs) if np.isnan(inputs.min()) else np.True_
    counts = np.broadcast_to(known, inputs.shape).sum(axis=0) if known.ndim else len(inputs)
    mean: Floats = inputs.sum(axis=0, dtype=np.float64, where=known) / np.maximum(counts, 1)
    return mean.astype(inputs.dtype)
