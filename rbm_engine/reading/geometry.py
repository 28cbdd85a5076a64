"""Measurements and resampling that the steps share."""

import numpy as np
from PIL import Image

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.data.framing import stroke_widths

EIGHT_NEIGHBOURS = np.ones((3, 3), dtype=bool)
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
SOLID = 0.4
"""Stroke width over extent. It is 0.5 for a disc or a square, and under 0.3 for the boldest digits."""


def luminance(channels: Floats) -> Floats:
    """Channels × height × width → height × width."""
    grey: Floats = channels[0] if len(channels) == 1 else np.einsum("c,chw->hw", LUMA, channels)
    return grey


def bounds(mask: Booleans) -> tuple[slice, slice]:
    """The smallest box that holds a mask, which must not be empty."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def extent(mask: Booleans) -> int:
    """The longer side of a mask's box."""
    return int(max(mask[bounds(mask)].shape))


def border(grey: Floats) -> Floats:
    """The outermost pixels."""
    return np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])


def edge_strength(grey: Floats) -> Floats:
    """The length of the gradient at each pixel."""
    down, across = np.diff(grey, axis=0, append=grey[-1:]), np.diff(grey, axis=1, append=grey[:, -1:])
    strength: Floats = np.sqrt(down**2 + across**2)
    return strength


def stroke_width(mask: Booleans) -> float:
    return float(stroke_widths(mask[None])[0])


def is_solid(mask: Booleans) -> bool:
    """Whether a shape is a patch, such as a blot or a sheet of paper, rather than strokes."""
    return stroke_width(mask) > SOLID * extent(mask)


def rescale(grey: Floats, factor: float, method: Image.Resampling = Image.Resampling.BICUBIC) -> Floats:
    """Enlarge or shrink, averaging what is merged."""
    height, width = (max(1, round(side * factor)) for side in grey.shape)
    return np.asarray(Image.fromarray(grey.astype(np.float32)).resize((width, height), method))


def quantile(values: Floats, share: float) -> float:
    """The nearest of the values. On arrays this small, `np.quantile` spends most of its time preparing."""
    rank = round(share * (values.size - 1))
    return float(np.partition(values, rank, axis=None)[rank])
