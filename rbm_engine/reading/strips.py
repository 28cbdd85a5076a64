"""Strips: a band of a picture, as the line reader sees it."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.reading.network import ROWS, STRIDE

OUTSIDE = -0.25
"""The value beyond the picture's edges. A line that runs off the picture is likelier to be ruling."""
WIDEST_STROKE = 21
FAINTEST_INK = 0.05
DIGIT_ROWS = 22
"""How tall the digits are in a strip that is in focus."""
REACH = 1.5
"""How far a strip goes on past the ends of its line, in digits' heights."""
OVERHANG = 1 / 3
"""How far it may go on past the picture's sides."""
MOST_COLUMNS = 3000


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def part(self, rows: slice, columns: slice) -> "Box":
        """Where some pixels are, of a strip that shows this box."""
        step = self.height / ROWS
        left, right = self.left + step * columns.start, self.left + step * columns.stop
        return Box(left, self.top + step * rows.start, right, self.top + step * rows.stop)


def band_around(line: Box, width: int) -> Box:
    """What a strip shows of a picture of this width, to have a line in focus."""
    left = max(line.left - REACH * line.height, -OVERHANG * line.height)
    right = min(line.right + REACH * line.height, width + OVERHANG * line.height)
    height = max(line.height * ROWS / DIGIT_ROWS, (right - left) * ROWS / MOST_COLUMNS)
    middle = (line.top + line.bottom) / 2
    return Box(left, middle - height / 2, right, middle + height / 2)


def sample(grey: Image.Image, band: Box, rows: int = ROWS) -> Floats:
    """The band's brightnesses in so many rows, with NaN where it is outside the picture."""
    step = band.height / rows
    pixels = np.full((rows, math.ceil((band.right - band.left) / step)), np.nan, np.float32)
    origin, limits = np.array(band[:2] * 2), np.array(grey.size * 2)
    inside = np.rint((np.clip(band, 0, limits) - origin) / step).astype(int)
    left, top, right, bottom = inside.tolist()
    if left < right and top < bottom:
        box = (origin + step * inside).clip(0, limits).tolist()
        part = grey.resize((right - left, bottom - top), Image.Resampling.BICUBIC, box)
        pixels[top:bottom, left:right] = np.asarray(part)
    return pixels


def paper_behind(grey: Floats, window: int) -> Floats:
    """The brightness with whatever is dark and narrower than `window` taken away."""
    return ndimage.minimum_filter(ndimage.maximum_filter(grey, window), window)


def darkness(grey: Floats, paper: Floats) -> Floats:
    """The share of the paper's light that ink takes away."""
    shares: Floats = (paper - grey) / ((paper + paper.max()) / 2 + np.float32(0.1))
    return shares


def as_strip(grey: Floats) -> Floats:
    """Brightnesses, with NaN outside the picture → 0 for paper and 1 for the darkest ink."""
    inside = ~np.isnan(grey)
    strip = np.zeros((len(grey), -(-grey.shape[1] // STRIDE) * STRIDE), np.float32)
    if inside.any():
        grey = np.where(inside, grey, median(grey[inside]))
        ink = darkness(grey, paper_behind(grey, WIDEST_STROKE))
        ink -= median(ink[inside])
        strip[:, : grey.shape[1]] = np.where(
            inside, ink.clip(0) / max(ink[inside].max(), FAINTEST_INK), OUTSIDE
        )
    return strip


def median(values: Floats) -> float:
    """On arrays this small, `np.median` spends most of its time preparing."""
    return float(np.partition(values, values.size // 2, axis=None)[values.size // 2])


def bounds(mask: Booleans) -> tuple[slice, slice]:
    """The smallest box that holds a mask, which must not be empty."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
