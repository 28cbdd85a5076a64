"""Find the thin, straight runs of ink in a picture, whether printed or written."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rbm_engine.core.arrays import Booleans, Floats, Integers
from rbm_engine.reading.geometry import EIGHT_NEIGHBOURS, quantile

SLOPES = np.array(sorted(np.linspace(-0.2, 0.2, 41), key=abs))
VOTING_COLUMNS = 48
VISIBLE = 0.07
"""Lines fainter than this share of the darkest ink do no harm."""
STRETCH = 15
MAX_THICKNESS = 0.16
WANDER = 0.008
"""These two are shares of the line's length."""


@dataclass(frozen=True, eq=False)
class Line:
    """Its coordinates are those of the picture turned, if need be, so that the line runs across."""

    is_vertical: bool
    rows: Integers
    columns: Integers
    """The pixels on and beside the line."""
    start: int
    stop: int
    level: float
    slope: float
    thickness: float
    darkness: float
    weight: float
    """The ink in a cross-section, which blur does not change."""

    @property
    def length(self) -> int:
        return self.stop - self.start

    def row_at(self, column: float) -> float:
        return self.level + self.slope * column

    def meets(self, other: "Line") -> bool:
        return self.ends_on(other, self.start) or self.ends_on(other, self.stop)

    def touches(self, mask: Booleans) -> bool:
        near = ndimage.maximum_filter(mask, 3)
        return bool((near.T if self.is_vertical else near)[self.rows, self.columns].any())

    def ends_on(self, other: "Line", end: int) -> bool:
        """Whether this line, at its column `end`, meets one that runs the other way."""
        row, slack = self.row_at(end), 3 + other.thickness + 0.03 * min(self.length, other.length)
        is_beside = other.start - slack <= row <= other.stop + slack
        return other.is_vertical != self.is_vertical and is_beside and abs(other.row_at(row) - end) <= slack


def straight_runs(
    darkness: Floats, marked: Booleans, shortest: int, is_vertical: bool, slopes: Floats = SLOPES
) -> list[Line]:
    """The thin, unbroken runs across the picture, at the one of `slopes` that most of them share."""
    height, width = marked.shape
    slope = _commonest_slope(darkness, marked, slopes)
    drop = np.rint(slope * np.arange(width)).astype(np.intp)
    margin = int(np.abs(drop).max()) + 1
    rows = np.arange(-margin, height + margin)[:, None] + drop
    is_inside = (rows >= 0) & (rows < height)
    level = darkness.take(rows * width + np.arange(width), mode="clip") * is_inside
    lines = []
    for top, bottom, start, stop in _ridges(level, shortest, VISIBLE * float(darkness.max())):
        profile = np.partition(level[:, start:stop], (stop - start) // 2)[:, (stop - start) // 2]
        peak = top + int(profile[top:bottom].argmax())
        core, skirt = (_span(profile, peak, share) for share in (0.5, 0.1))
        if core.stop - core.start > MAX_THICKNESS * (stop - start) or not profile[peak]:
            continue
        reach = 2 + core.stop - core.start
        first, last = max(skirt.start - 1, core.start - reach, 0), min(skirt.stop + 1, core.stop + reach)
        band = np.s_[first:last, max(start - 1, 0) : stop + 1]
        if _wander(
            level[max(core.start - 2, 0) : core.stop + 2, start:stop], drop[start:stop]
        ) > 0.3 + WANDER * (stop - start):
            continue
        down, along = np.nonzero(is_inside[band] & ~_written_over(level[band]))
        middle = (core.start + core.stop - 1) / 2 - margin
        crest = level[core, start:stop].max(axis=0)
        darkest = quantile(crest, 0.5)
        if darkest > darkness.max() / 2 and quantile(crest, 0.2) < darkest / 2:
            continue  # the feet of some digits, with dots between
        pixels = rows[band][down, along], along + band[1].start
        ink = core.stop - core.start, darkest, float(profile[first:last].sum())
        lines.append(Line(is_vertical, *pixels, start, stop, middle, slope, *ink))
    return lines


def _ridges(level: Floats, shortest: int, visible: float) -> list[tuple[int, int, int, int]]:
    """The box of each level ridge of darkness that is `shortest` or longer."""
    wide = ndimage.maximum_filter(level, 3)  # a line may waver, or be finely dotted
    lasting = ndimage.minimum_filter1d(wide, shortest | 1, axis=1, mode="constant")
    if lasting.max() <= visible:
        return []
    lasting = ndimage.maximum_filter1d(lasting, shortest | 1, axis=1)
    is_ridge = (lasting > visible) & (lasting >= 0.6 * ndimage.maximum_filter1d(lasting, 7, axis=0))
    boxes = ndimage.find_objects(ndimage.label(is_ridge, EIGHT_NEIGHBOURS)[0])
    return [(r.start, r.stop, c.start, c.stop) for r, c in boxes if c.stop - c.start >= shortest]


def _written_over(band: Floats) -> Booleans:
    """The stretches of a line that are much heavier than the rest, since a stroke runs along them."""
    weights = band.sum(axis=0)
    is_heavy = weights > 1.8 * quantile(weights, 0.25) + 0.1
    stretch = max(STRETCH, 2 * len(band)) | 1
    if np.count_nonzero(is_heavy) < stretch:
        return np.zeros(len(weights), bool)
    along: Booleans = ndimage.maximum_filter1d(
        ndimage.minimum_filter1d(is_heavy, stretch, mode="constant"), stretch
    )
    return along


def _wander(band: Floats, drop: Integers) -> float:
    """How far a ridge's middle strays from a straight line, leaving aside the places where it is crossed."""
    weights = band**2 + 1e-9
    middles = np.arange(len(band)) @ weights / weights.sum(axis=0) + drop
    half = len(middles) // 2
    middles -= quantile(middles[half : 2 * half] - middles[:half], 0.5) / half * np.arange(len(middles))
    return quantile(np.abs(middles - quantile(middles, 0.5)), 0.75)


def _span(profile: Floats, peak: int, share: float) -> slice:
    """The rows round the peak that have at least a share of its darkness."""
    is_high, start, stop = (profile >= share * profile[peak]).tolist(), peak, peak + 1
    while start and is_high[start - 1]:
        start -= 1
    while stop < len(is_high) and is_high[stop]:
        stop += 1
    return slice(start, stop)


def _commonest_slope(darkness: Floats, marked: Booleans, slopes: Floats) -> float:
    """A Hough transform, scored by how sharply its votes peak."""
    stride = 1 + marked.shape[1] // VOTING_COLUMNS
    rows, columns = np.nonzero(marked[:, ::stride])
    reach = int(SLOPES.max() * marked.shape[1]) + 1
    levels = len(marked) + 2 * reach
    offsets = np.rint(-slopes[:, None] * np.arange(0, marked.shape[1], stride)).astype(np.intp)
    bins = (offsets + reach + levels * np.arange(len(slopes))[:, None])[:, columns] + rows
    weights = np.tile(np.sqrt(darkness[rows, stride * columns]), len(slopes))
    votes = np.bincount(bins.ravel(), weights, levels * len(slopes)).reshape(len(slopes), -1)
    return float(slopes[np.square(np.square(votes)).sum(axis=1).argmax()])
