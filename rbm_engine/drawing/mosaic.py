"""The weight picture: a tile for each hidden unit, white for positive weights and black for negative."""

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.rbm import RBM
from rbm_engine.drawing import canvas
from rbm_engine.drawing.canvas import MAX_PIXELS, ImageShape
from rbm_engine.model import Model

_GAP = 4
_BACKGROUND = 24
_DEFAULT_SCALE = 2
_SATURATED = 0.005


def weight_mosaic(model: Model, layer: int = 1, scale: int = _DEFAULT_SCALE) -> bytes:
    """An upper unit is drawn as the sum of the tiles below it, weighted by its connections to them."""
    return _mosaic(model.stack(layer), model.input_units.size, model.image_shape, scale)


def rbm_mosaic(rbm: RBM, image_shape: ImageShape = None, scale: int = _DEFAULT_SCALE) -> bytes:
    """With no `image_shape`, each tile is a bar chart of the unit's weights."""
    return _mosaic((rbm,), rbm.visible_units, image_shape, scale)


def _mosaic(stack: tuple[RBM, ...], inputs: int, image_shape: ImageShape, scale: int) -> bytes:
    height, width = canvas.tile_shape(inputs, image_shape)
    # A huge layer shows its first units: as many as leave room for the default scale.
    room = MAX_PIXELS // (2 * _DEFAULT_SCALE**2 * (height + _GAP) * (width + _GAP))
    weights = canvas.symmetric(_project(stack, units=max(room, 1))[:, :inputs])
    drawn = canvas.shade(_brightness(weights), image_shape) if image_shape else canvas.bar_charts(weights)
    return canvas.wrapped_sheet(drawn, _GAP, _BACKGROUND, scale)


def _brightness(weights: Floats) -> Floats:
    """Zero is mid-grey. The few largest weights saturate, or they would wash out all the others."""
    sizes = np.abs(weights[weights != 0])
    limit = np.quantile(sizes, 1 - _SATURATED, method="higher") if sizes.size else 1
    brightness: Floats = 0.5 + weights.clip(-limit, limit) / limit / 2
    return brightness


def _project(stack: tuple[RBM, ...], units: int) -> Floats:
    """The top's first `units` as units × visible units. Rescaling at each layer prevents overflow."""
    *lower, top = stack
    weights: Floats = top.weights[:units].astype(np.float64)
    canvas.check_finite(weights)
    for rbm in reversed(lower):
        weights = canvas.symmetric(weights[:, : rbm.hidden_units]) @ rbm.weights
    return weights
