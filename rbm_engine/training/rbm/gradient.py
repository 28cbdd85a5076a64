"""An RBM's gradient from the activities of its data and its chains: plain, centred or whitened.

Centring (Melchior, Fischer and Wiskott 2016) takes the mean off each unit's activity, so that the weights
learn only what the biases cannot. Whitening also shrinks the few directions along which activities vary
most, since those set the largest safe rate. Done in both layers, it is a natural gradient with a Kronecker-
factored Fisher matrix of low rank (Povey, Zhang and Khudanpur 2015). Neither moves the likelihood's maxima.
"""

import math

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.model import LARGEST_ACTIVITY
from rbm_engine.training.loop.optimisers import Optimiser
from rbm_engine.training.loop.state import Keep
from rbm_engine.training.recipe.options import GradientKind

WHITENED_DIRECTIONS = 32
DAMPING = 0.5
"""A direction of variance λ is scaled by DAMPING / (DAMPING + λ)."""

UPDATES_REMEMBERED = 32
CASES_AN_UPDATE = 8


class Gradient:
    """`visible` and `hidden` are refilled for each update, with the data's cases over the chains'."""

    def __init__(self, kind: GradientKind, visible: Floats, hidden: Floats, keep: Keep) -> None:
        self._cases = cases = len(visible) // 2
        self._layers = [
            _Layer(name, activities, kind == "whitened", keep)
            for name, activities in [("visible", visible), ("hidden", hidden)] * (kind != "plain")
        ]
        self._visible, self._hidden = [layer.centred for layer in self._layers] or (visible, hidden)
        self._chains_hidden = self._hidden[cases:]
        # A bias is a weight on a unit that is always 1, and is damped like any other.
        self._ones = np.full(2 * cases, DAMPING / (DAMPING + 1) if kind == "whitened" else 1, visible.dtype)
        self._signs = np.append(self._ones[:cases], -self._ones[cases:])
        self._data_product: Floats | None = None

    @property
    def offsets(self) -> list[Floats]:
        """The data's recent mean in each layer, unless the gradient is plain."""
        return [layer.offset for layer in self._layers]

    def take_data(self) -> None:
        """Do the data's half of the work ahead, as another thread can. Call it for every update or none."""
        data = slice(self._cases)
        for layer in self._layers:
            layer.centre(data)
        self._data_product = np.matmul(self._hidden[data].T, self._visible[data], out=self._data_product)

    def give(self, optimiser: Optimiser, plus_hidden_bias: Floats | None = None) -> None:
        """The gradients of weights, visible bias and hidden bias, as the optimiser's first three."""
        rest = slice(0 if self._data_product is None else self._cases, None)
        for layer in self._layers:
            layer.centre(rest)
        np.negative(self._chains_hidden, out=self._chains_hidden)
        optimiser.add_gradient(0, self._hidden[rest], self._visible[rest], plus=self._data_product)
        signs, ones = self._signs, self._ones
        if self._layers:
            # The biases undo what the weights' step does to a case that has the mean activities.
            visible_offset, hidden_offset = self.offsets
            signs, ones = signs - self._hidden @ hidden_offset, ones - self._visible @ visible_offset
        optimiser.add_gradient(1, signs, self._visible)
        optimiser.add_gradient(2, ones, self._hidden, plus=plus_hidden_bias)
        for layer in self._layers:
            layer.observe()


class _Layer:
    """Follows one layer's recent activities, in the data and in the chains alike."""

    def __init__(self, name: str, activities: Floats, whitened: bool, keep: Keep) -> None:
        units = activities.shape[1]
        rank = min(WHITENED_DIRECTIONS, units) if whitened else 0
        self._activities, self.centred = activities, np.empty_like(activities)
        self._some = activities.reshape(2, -1, units)[:, :CASES_AN_UPDATE]
        self.offset = keep(f"{name} offset", np.zeros(units))
        self._directions = keep(f"{name} directions", np.eye(units, rank))
        self._shrinkage = keep(f"{name} shrinkage", np.zeros((rank, units)))
        self._recent = keep(f"{name} recent", np.zeros((UPDATES_REMEMBERED, *self._some.shape)))
        self._remembered = keep(f"{name} remembered", np.full(1, -1))

    def centre(self, rows: slice) -> None:
        centred = np.subtract(self._activities[rows], self.offset, out=self.centred[rows])
        if len(self._shrinkage):
            centred -= centred @ self._directions @ self._shrinkage

    def observe(self) -> None:
        place = int(self._remembered[0])
        if place < 0:
            self.offset[:] = np.split(self._activities, 2)[0].mean(axis=0)
            self._find_directions(self._activities)
        else:
            self._recent[place] = self._some
        self._remembered[0] = (place + 1) % UPDATES_REMEMBERED
        if place + 1 == UPDATES_REMEMBERED:
            self.offset += (self._recent[:, 0].mean(axis=(0, 1)) - self.offset) / 2
            self._find_directions(self._recent.reshape(-1, len(self.offset)))

    def _find_directions(self, activities: Floats) -> None:
        """One step of subspace iteration. Counting the chains damps any direction that they stray in."""
        if not len(self._shrinkage) or not np.abs(activities).max() < LARGEST_ACTIVITY:
            return
        centred = (activities - self.offset) / math.sqrt(len(activities))
        basis = np.linalg.qr(centred.T @ (centred @ self._directions)).Q
        projected = centred @ basis
        variances, rotation = np.linalg.eigh(projected.T @ projected)
        directions, variances = basis @ rotation, variances.clip(min=0)
        self._directions[:] = directions
        self._shrinkage[:] = (directions * (variances / (variances + DAMPING))).T
