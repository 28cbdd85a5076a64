"""Showing a table's rows to the first RBM as it learns: in units of the learnt noise, with the gaps drawn.

Drawing the gaps from the RBM itself makes the usual gradient that of the known cells' likelihood.

The RBM's Gaussian units see v = xG, so log p(x) = −F(v) + log det G − log Z, and Z does not depend on the
gains G. If G becomes G(I + D), the slope with respect to D is I − vᵀ(v − E[v | E[h | v]]), which needs no
chains. Gains are a matrix over the real-valued units, or for many such units a vector over all units.
"""

import math
from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class Imputer:
    rbm: RBM
    gains: Floats | None
    """These are learnt in place."""
    start: Floats
    """What a gap holds before it is drawn."""

    def absorbed(self) -> "Imputer":
        """With a matrix of gains taken into the RBM's weights and units. A vector of them remains."""
        rbm, gains = self.rbm, self.gains
        if gains is None or gains.ndim == 1:
            return self
        weights, bias = (_amplified(rbm, each, gains.T) for each in (rbm.weights, rbm.visible_bias))
        visible = with_whitening(rbm.visible, gains.copy())
        return Imputer(RBM(weights, bias, rbm.hidden_bias, visible, rbm.hidden), None, self.start)

    def model(self, template: Model) -> Model:
        """The `template` with this RBM alone, and with the gains in its scale and its mean."""
        first = self.absorbed()
        if first.gains is None or not (scaling := template.standardisation):
            return replace(template, rbms=(first.rbm,))
        gains = first.gains[: len(scaling.scale)]
        scaling, mean = replace(scaling, scale=scaling.scale / gains), template.mean_visible * gains
        return replace(template, rbms=(first.rbm,), standardisation=scaling, input_mean=mean)

    def present(self, inputs: Floats, randomness: Randomness, sweeps: int = SWEEPS_AN_UPDATE) -> Floats:
        if np.isnan(inputs.min()):
            first, width = self.absorbed(), inputs.shape[1]
            scale = 1 if first.gains is None else first.gains[:width]
            start = self.start[:width] * scale
            inputs = draw_gaps(first.rbm, inputs * scale, start, sweeps, randomness) / scale
        return inputs if self.gains is None else _amplified(self.rbm, inputs, self.gains)

    def settled(self, randomness: Randomness, split: Split) -> Split:
        """The cases as later stages see them."""
        if not len(split) or (self.gains is None and not np.isnan(split.inputs.min())):
            return split
        inputs = map_chunks(lambda chunk: self.present(chunk, randomness, COMPLETION_SWEEPS), split.inputs)
        return Split(inputs, split.labels)

    def learn(self, visible: Floats, pace: float, cases: int) -> None:
        """A step on the gains, from some of the `cases`. `pace` is the schedule's share of the rate."""
        if (gains := self.gains) is None:
            return
        slopes = gain_gradient(self.rbm, visible, gains.ndim == 2)
        if gains.ndim == 2:
            # As if a few more cases had no correlations, so that a small table's chance ones are not trusted.
            slopes -= (PRIOR_CASES / cases + (len(gains) / cases) ** 2) * gains.T @ gains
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
