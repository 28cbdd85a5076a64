"""Showing a table's rows to the first RBM as it learns: in units of the learnt noise, with the gaps drawn.

Drawing the gaps from the RBM itself makes the usual gradient that of the known cells' likelihood.

The RBM's Gaussian units see v = xG, so log p(x) = −F(v) + log det G − log Z, and Z does not depend on the
gains G. If G becomes G(I + D), the slope with respect to D is I − vᵀ(v − E[v | E[h | v]]), which needs no
chains. Gains are a matrix over the real-valued units, or for many such units a vector over all units.
"""

import math

import numpy as np

from rbm_engine.core.arrays import Floats, map_chunks
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, mean_hidden_from_visible, visible_input
from rbm_engine.core.units import with_whitening
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.model import Model
from rbm_engine.model.gaps import COMPLETION_SWEEPS, draw_gaps

SWEEPS_AN_UPDATE = 3
GAIN_RATE = 0.02
LARGEST_GAIN = 5.0
"""A column of a few distinct values could be fitted with no noise at all, and chains would stop mixing."""
LARGEST_JOINT_GAIN = 50.0
"""Along one direction. Beyond this, single precision would lose the other directions."""
MOST_CORRELATED = 64
"""Filling a row's gaps solves a system of up to this size."""
PRIOR_CASES = 2


class Imputer:
    def __init__(self, rbm: RBM, inputs: Floats, gains: Floats | None) -> None:
        """`inputs` are the training cases. `gains` are learnt in place."""
        self.rbm, self.gains, self._cases = rbm, gains, len(inputs)
        self._start = known_mean(inputs) if np.isnan(inputs.min()) else None
        self.alters_training_cases = gains is not None or self._start is not None

    def present(self, inputs: Floats, randomness: Randomness, sweeps: int = SWEEPS_AN_UPDATE) -> Floats:
        if np.isnan(inputs.min()):
            rbm, gains = absorbed(self.rbm, self.gains)
            scale = 1 if gains is None else gains[: inputs.shape[1]]
            start = np.zeros(inputs.shape[1]) if self._start is None else self._start[: inputs.shape[1]]
            inputs = draw_gaps(rbm, inputs * scale, start * scale, sweeps, randomness) / scale
        return inputs if self.gains is None else _amplified(self.rbm, inputs, self.gains)

    def settled(self, split: Split, randomness: Randomness) -> Split:
        """The cases as later stages see them."""
        if not len(split) or (self.gains is None and not np.isnan(split.inputs.min())):
            return split
        inputs = map_chunks(lambda chunk: self.present(chunk, randomness, COMPLETION_SWEEPS), split.inputs)
        return Split(inputs, split.labels)

    def learn(self, visible: Floats, pace: float) -> None:
        """A step on the gains, from presented cases. `pace` is the schedule's share of the full rate."""
        if (gains := self.gains) is None:
            return
        slopes = gain_gradient(self.rbm, visible, gains.ndim == 2)
        if gains.ndim == 2:
            # As if a few more cases had no correlations, so that a small table's chance ones are not trusted.
            slopes -= (PRIOR_CASES / self._cases + (len(gains) / self._cases) ** 2) * gains.T @ gains
            slopes = (slopes + slopes.T) / 2  # a rotation would only pull the inputs away from the weights
            slopes = np.nan_to_num(slopes / max(np.linalg.norm(slopes) / math.sqrt(len(gains)), 1))
            left, sizes, right = np.linalg.svd(gains + GAIN_RATE * pace * gains @ slopes)
            # Noise is kept within one standard deviation, which leaves the hidden units something to learn.
            gains[:] = left * sizes.clip(1, LARGEST_JOINT_GAIN) @ right
        else:
            gains *= np.exp(GAIN_RATE * pace * slopes.clip(-1, 1) * ~self.rbm.visible.discrete)
            gains.clip(1, LARGEST_GAIN, out=gains)


def with_ties_spread(model: Model, visible: Dataset, randomness: Randomness) -> Dataset:
    """The cases as the first RBM learns them."""
    if not (scaling := model.standardisation):
        return visible
    return visible.map_splits(
        lambda split: Split(scaling.spread_ties(split.inputs, randomness), split.labels)
    )


def initial_gains(rbm: RBM, may_correlate: bool) -> Floats:
    reals = rbm.visible.real_span[0].size
    gains = np.eye(reals) if may_correlate and reals <= MOST_CORRELATED else np.ones(rbm.visible_units)
    return gains.astype(rbm.weights.dtype)


def absorbed(rbm: RBM, gains: Floats | None) -> tuple[RBM, Floats | None]:
    """The RBM with a matrix of gains taken into its weights and units, and any gains that remain."""
    if gains is None or gains.ndim == 1:
        return rbm, gains
    weights, bias = (_amplified(rbm, each, gains.T) for each in (rbm.weights, rbm.visible_bias))
    return RBM(weights, bias, rbm.hidden_bias, with_whitening(rbm.visible, gains.copy()), rbm.hidden), None


def gain_gradient(rbm: RBM, visible: Floats, is_matrix: bool) -> Floats:
    """The mean log-likelihood's slope with respect to D, or to its diagonal."""
    residuals = visible - visible_input(rbm, mean_hidden_from_visible(rbm, visible))
    if not is_matrix:
        slopes: Floats = 1 - (visible * residuals).mean(axis=0)
        return slopes
    reals, span = rbm.visible.real_span
    return np.eye(reals.size, dtype=visible.dtype) - visible[:, span].T @ residuals[:, span] / len(visible)


def known_mean(inputs: Floats) -> Floats:
    """Each unit's mean without its gaps, summed in float64 since a long float32 sum of ones can pass 1."""
    known = ~np.isnan(inputs) if np.isnan(inputs.min()) else np.True_
    counts = np.broadcast_to(known, inputs.shape).sum(axis=0) if known.ndim else len(inputs)
    mean: Floats = inputs.sum(axis=0, dtype=np.float64, where=known) / np.maximum(counts, 1)
    return mean.astype(inputs.dtype)


def _amplified(rbm: RBM, values: Floats, gains: Floats) -> Floats:
    if gains.ndim == 1:
        return values * gains[: values.shape[-1]]
    values, span = values.copy(), rbm.visible.real_span[1]
    values[..., span] = values[..., span] @ gains
    return values
