"""Local contrast normalisation: the darkness of some writing → its strokes, at a standard size."""

import numpy as np
from scipy import ndimage

from rbm_engine.core.arrays import Floats
from rbm_engine.reading.geometry import bounds, edge_strength, rescale, stroke_width

CHARACTER_SIZE = 44
NEARBY = 0.1
FAINT_STROKE = 0.25
INK_EDGE = 0.34
FULL_INK = 0.85
"""These two are shares of the darkest ink nearby."""


def trace_character(darkness: Floats, traced_size: int = CHARACTER_SIZE) -> Floats:
    """As `trace`, for one character with nothing but bare paper around it."""
    character = darkness[bounds(darkness > 0.05 * darkness.max())]
    return trace(character, max(character.shape), traced_size)


def trace(darkness: Floats, size: float, traced_size: int) -> Floats:
    """The ink in 0..1, scaled so that a character of `size` pixels has `traced_size`."""
    ink = rescale(darkness, traced_size / size)
    if size > 1.2 * traced_size:  # a hairline would come out one pixel wide here and two there
        ink = ndimage.gaussian_filter(ink, 0.6)
    # An unsharp mask reopens the small loops and gaps that blur has half filled.
    blurred = ndimage.gaussian_filter(ink, traced_size / 16, mode="constant", truncate=2.5)
    ink = ink - _sharpening(ink, traced_size) * blurred
    # Each pixel is judged against the darkest nearby, so that strokes survive where the pen pressed lightly.
    nearby = ndimage.maximum_filter(ink, int(NEARBY * traced_size) | 1)
    shares = ink / np.maximum(nearby, FAINT_STROKE * ink.max())
    return np.where(shares >= INK_EDGE, np.minimum(shares / FULL_INK, 1) ** 2, 0)


def _sharpening(ink: Floats, size: int) -> float:
    """Most for strokes that are both fat and soft. It would break thin ones, and hollow out crisp ones."""
    fatness = stroke_width(ink >= 0.4 * ink.max()) / (0.2 * size)
    softness = ink.max() / edge_strength(np.pad(ink, 1)).max() / (0.08 * size)
    return float(np.interp(min(fatness, softness), (0.6, 1), (0.25, 0.8)))
