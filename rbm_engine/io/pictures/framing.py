"""Give a digit the form of the USPS digits: upright, evenly inked, centred and touching the frame."""

import numpy as np
from PIL import Image
from scipy import ndimage

from rbm_engine.arrays import Booleans, Floats
from rbm_engine.io.pictures.geometry import border, bounds, extent, luminance, rescale, stroke_width

FINE_SIDE = 64
THINNEST_STROKE = 0.115
"""As a share of the digit's size; nine in ten USPS digits are bolder."""
MAX_SLANT = 0.7
INK_EDGE = 0.5
NEARBY = 0.1
FAINT_STROKE = 0.18


def already_framed(channels: Floats, shape: tuple[int, int]) -> Floats | None:
    """The ink of a picture that is a data set's image as it stands; None for any other picture."""
    if channels.shape[1:] != shape:
        return None
    grey = luminance(channels)
    corners = grey[[0, 0, -1, -1], [0, -1, 0, -1]]
    ink = np.clip(1 - grey if border(grey).mean() + corners.mean() > 1 else grey, 0, 1)
    is_clean = np.quantile(ink, 0.1) < 0.04 and ink.max() > 0.75
    return ink if is_clean and extent(ink > 0.1) > 0.67 * max(shape) else None


def frame(digit: Floats, shape: tuple[int, int]) -> Floats:
    """Turn a cropped digit's darkness into a float32 image of `shape`."""
    fine = np.maximum(rescale(digit, max(FINE_SIDE, min(shape)) / max(digit.shape)), 0)
    strokes = _strokes(_sharpen(_straighten(fine)))
    return _fit(_embolden(strokes), shape)


def _straighten(ink: Floats) -> Floats:
    """Shear away the slant, which is the regression of the ink's column on its row."""
    rows, columns = np.indices(ink.shape).reshape(2, -1)
    moments = np.cov(rows, columns, aweights=_strokes(ink).ravel(), ddof=0)
    slant = float(np.clip(moments[0, 1] / (moments[0, 0] + 1), -MAX_SLANT, MAX_SLANT))
    height, width = ink.shape
    return ndimage.affine_transform(
        ink,
        np.array([[1, 0], [slant, 1]]),
        offset=(0, -max(slant, 0) * height),
        output_shape=(height, width + int(abs(slant) * height) + 1),
        order=1,
        mode="grid-constant",
    )


def _sharpen(ink: Floats) -> Floats:
    """An unsharp mask reopens the small loops and gaps that blur has half filled."""
    return (ink - ndimage.gaussian_filter(ink, max(ink.shape) / 16, mode="constant") / 2).clip(min=0)


def _strokes(ink: Floats) -> Booleans:
    """Judge each pixel against the darkest nearby, so that strokes survive where the pen pressed lightly."""
    nearby = ndimage.maximum_filter(ink, int(NEARBY * max(ink.shape)) | 1)
    strokes: Booleans = ink >= INK_EDGE * np.maximum(nearby, FAINT_STROKE * ink.max())
    return strokes


def _embolden(strokes: Booleans) -> Floats:
    """Widen thin strokes, which would otherwise shrink to a faint grey."""
    wanted = THINNEST_STROKE * extent(strokes)
    growth = max(0.0, (wanted - stroke_width(strokes)) / (2 * (1 - THINNEST_STROKE)))
    distance = ndimage.distance_transform_edt(~np.pad(strokes, int(growth) + 1))
    return np.clip(growth + 1 - distance, 0, 1)


def _fit(ink: Floats, shape: tuple[int, int]) -> Floats:
    """Scale to touch the frame, keeping the proportions, and centre."""
    ink = ink[bounds(ink > 0.5)]
    scale = max(np.divide(ink.shape, shape))
    spare = np.rint(np.multiply(shape, scale) - ink.shape).astype(int)
    centred = np.pad(ink, [(margin // 2, margin - margin // 2) for margin in spare]).astype(np.float32)
    small = np.asarray(Image.fromarray(centred).resize(shape[::-1], Image.Resampling.BICUBIC))
    framed: Floats = np.clip(small / min(small.max(), 1), 0, 1)
    return framed
