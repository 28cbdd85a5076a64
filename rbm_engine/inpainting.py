"""Filling in unknown pixels, by mean-field inference in the first RBM with the known ones clamped."""

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.model import BLOCK_ROWS, Model, check_shape, pass_down, pass_up, refusing_overflow

_SWEEPS = 20


def cost(model: Model, count: int) -> int:
    """Roughly the multiply-adds that inpainting `count` images takes."""
    return 2 * _SWEEPS * count * model.rbms[0].weights.size


@refusing_overflow
def inpaint(model: Model, images: Floats) -> Floats:
    """Replace each NaN with the pixel's expected value. Known pixels come back exactly as they were."""
    check_shape(images, model.width, "images")
    filled = images.astype(np.result_type(images, model.dtype))
    for start in range(0, len(filled), BLOCK_ROWS):
        _fill(model, filled[start : start + BLOCK_ROWS])
    return filled


def _fill(model: Model, images: Floats) -> None:
    unknown = np.isnan(images)
    visible = model.to_visible(np.where(unknown, model.from_visible(model.mean_visible), images))
    for _ in range(_SWEEPS):
        np.copyto(visible, pass_down(model.stack(1), pass_up(model.stack(1), visible)), where=unknown)
    np.copyto(images, model.from_visible(visible), where=unknown)
