"""Local contrast normalisation: the darkness of some writing → its strokes, at a standard size."""

import numpy as np
from PIL import Image
from scipy import ndimage

from rbm_engine.core.arrays import Floats
from rbm_engine.data.framing import stroke_widths
from rbm_engine.reading.strips import bounds

CHARACTER_SIZE = 44
HALO = 0.3
NEARBY = 0.1
FAINT_STROKE = 0.25
INK_EDGE = 0.34
FULL_INK = 0.85
"""These two are shares of the darkest ink nearby."""


def trace_character(darkness: Floats, traced_size: int = CHARACTER_SIZE) -> Floats:
    """The ink in 0..1, of one character on bare paper, scaled so that its longer side is `traced_size`."""
    character = darkness[bounds(darkness > FAINT_STROKE * darkness.max())]
    size = max(character.shape)
    ink = rescale(character, traced_size / size)
    if size > 1.2 * traced_size:  # a hairline would come out one pixel wide here and two there
        ink = ndimage.gaussian_filter(ink, 0.6)
    # Cutting off the halo, and an unsharp mask, reopen the small loops and gaps that blur has half filled.
    blur = _blur(ink, traced_size)
    ink = (ink - HALO * blur * ink.max()).clip(0)
    blurred = ndimage.gaussian_filter(ink, traced_size / 16, mode="constant", truncate=2.5)
    ink = ink - (0.25 + 0.25 * blur) * blurred
    # Each pixel is judged against the darkest nearby, so that strokes survive where the pen pressed lightly.
    nearby = ndimage.maximum_filter(ink, int(NEARBY * traced_size) | 1)
    shares = ink / np.maximum(nearby, FAINT_STROKE * ink.max())
    return np.where(shares >= INK_EDGE, np.minimum(shares / FULL_INK, 1) ** 2, 0)


def _blur(ink: Floats, size: int) -> float:
    """From 0 to 1 for strokes that are both fat and soft. Sharpening would break thin or crisp ones."""
    fatness = stroke_widths(ink[None] >= 0.4 * ink.max())[0] / (0.2 * size)
    padded = np.pad(ink, 1)
    steepest = np.hypot(np.diff(padded, axis=0)[:, :-1], np.diff(padded, axis=1)[:-1]).max()
    softness = ink.max() / steepest / (0.08 * size)
    return float(np.interp(min(fatness, softness), (0.6, 1), (0, 1)))


def rescale(grey: Floats, factor: float) -> Floats:
    """Enlarge or shrink, averaging what is merged."""
    height, width = (max(1, round(side * factor)) for side in grey.shape)
    return np.asarray(Image.fromarray(grey.astype(np.float32)).resize((width, height)))
