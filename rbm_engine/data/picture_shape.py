"""Whether flat rows are pictures. In a picture, a value goes with the next one and with the one below it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

DIGIT_SIZES = (256, 784)
"""The numbers of pixels in USPS and MNIST digits."""

SMALLEST_PICTURE = 64

_SAMPLE_VALUES = 200_000
_FEW_CASES = 50
_LEAST_CONTRAST = 0.1


def square_shape(width: int) -> tuple[int, int] | None:
    side = math.isqrt(max(width, 0))
    return (side, side) if side * side == width >= SMALLEST_PICTURE else None


def picture_shape(rows: NDArray[Any]) -> tuple[int, int] | None:
    """The height and width that the rows' correlations show, if any. Neither is over twice the other."""
    count, size = rows.shape
    sides = range(math.isqrt(size // 2), math.isqrt(2 * size) + 1) if size >= SMALLEST_PICTURE else ()
    widths = [width for width in sides if size % width == 0]
    if not widths or not count:
        return None
    sample = rows[:: max(count // max(_SAMPLE_VALUES // size, _FEW_CASES), 1)].astype(np.float64)
    sample = np.nan_to_num(sample, posinf=0, neginf=0).clip(-1e30, 1e30)
    axis = 0 if len(sample) >= 10 else None
    scores = (sample - sample.mean(axis)) / np.maximum(sample.std(axis), 1e-12)

    def correlation(lag: int) -> float:
        return float((scores[:, lag:] * scores[:, :-lag]).sum() / max(np.square(scores).sum(), 1))

    # A time series or a survey correlates too, but no better at a row's length than at half of it.
    contrast = {w: min(correlation(1), correlation(w)) - max(correlation(w // 2), 0) for w in widths}
    width = max(widths, key=lambda w: (contrast[w] > _LEAST_CONTRAST, w * w == size, contrast[w]))
    if contrast[width] > _LEAST_CONTRAST + 1 / math.sqrt(sample.size):
        return size // width, width
    return square_shape(size) if count < _FEW_CASES and size in DIGIT_SIZES else None
