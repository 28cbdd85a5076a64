"""Erase the printed lines of ruled paper, boxes, combs and cells, and keep the strokes that cross them.

A straight run of ink is printed if each end leaves the picture or meets another printed line, or if it is far
longer than any stroke. A pen's strokes have loose ends, except where a tight crop has cut them off.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rbm_engine.arrays import Booleans, Floats, Integers
from rbm_engine.io.pictures.geometry import EIGHT_NEIGHBOURS, bounds, quantile

SLOPES = np.array(sorted(np.linspace(-0.2, 0.2, 41), key=abs))
VOTING_COLUMNS = 48
VISIBLE = 0.07
"""Lines fainter than this share of the darkest ink do no harm."""
SHORTEST_LINE = 16
MAX_THICKNESS = 0.16
FINE = 0.04
WANDER = 0.008
"""These three are shares of the line's length."""
LONG = 1.7
"""No stroke is this many times as long as the ink is tall."""
EDGE = 0.12
"""The share of the picture, on each side, in which a cell's lines may fade in and out."""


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

    @property
    def length(self) -> int:
        return self.stop - self.start

    def row_at(self, column: float) -> float:
        return self.level + self.slope * column

    def touches(self, mask: Booleans) -> bool:
        near = ndimage.maximum_filter(mask, 3)
        return bool((near.T if self.is_vertical else near)[self.rows, self.columns].any())

    def ends_on(self, other: "Line", end: int) -> bool:
        """Whether this line, at its column `end`, meets one that runs the other way."""
        row, slack = self.row_at(end), 3 + other.thickness + 0.03 * min(self.length, other.length)
        is_beside = other.start - slack <= row <= other.stop + slack
        return other.is_vertical != self.is_vertical and is_beside and abs(other.row_at(row) - end) <= slack


def printed_lines(darkness: Floats) -> tuple[list[Line], list[Line]]:
    """The lines that are surely printed, and those that would be strokes if the crop were tight."""
    marked = darkness > VISIBLE * darkness.max()
    if min(darkness.shape) < SHORTEST_LINE or not marked.any():
        return [], []
    rows, columns = bounds(marked)
    height, width = rows.stop - rows.start, columns.stop - columns.start
    shortest = max(SHORTEST_LINE, int(0.4 * min(height, 2 * width)))
    lines = _straight_runs(darkness, marked, shortest, is_vertical=False)
    if lines or height > len(marked) / 2:  # otherwise an upright has nothing to end on
        lines += _straight_runs(darkness.T, marked.T, shortest, is_vertical=True)
    long = [
        line
        for line in lines
        if not line.is_vertical and line.length > max(LONG * height, 20 * line.thickness, 2 * SHORTEST_LINE)
    ]
    if long:  # a box's uprights are square to its base, and no darker; a 1 between two rules seldom is
        base = max(long, key=lambda line: line.darkness)
        lines = [line for line in lines if not line.is_vertical or _matches(line, base)]
    given = long + [tooth for base in long for tooth in _teeth(base, lines)]
    edging = [line for line in lines if _hugs_edge(line, marked.shape)]
    printed = _anchored(lines, given + edging, marked.shape)
    across, down = ([line for line in printed if line.is_vertical == way] for way in (False, True))
    if min(len(across), len(down)) >= 2 or sum(line.thickness < FINE * line.length for line in printed) > 3:
        return printed, []
    sure = given + [line for line in down if any(_meets(line, base) for base in long) and line not in given]
    sure = sure if len(sure) > len(long) + 1 else long
    return sure, [line for line in printed if line not in sure]


def are_strokes(lines: list[Line], erased: Floats) -> bool:
    """In a tight crop, a line from edge to edge may be the bar of a 7 or the stem of a 1."""
    (height, width), darkness = erased.shape, max(line.darkness for line in lines)
    if darkness < 0.5 * erased.max():
        return False
    labels, _ = ndimage.label(erased > 0.3 * darkness, EIGHT_NEIGHBOURS)
    boxes = enumerate(ndimage.find_objects(labels), 1)
    large = [label for label, box in boxes if max(labels[box].shape) > min(height, width) / 5]
    others = np.isin(labels, large)
    if not others[height // 5 : -height // 5, width // 5 : -width // 5].any():
        middles = [line.row_at(height / 2) / width for line in lines if line.is_vertical]
        is_seven = all(12 * line.thickness > line.length < 0.85 * min(height, width) for line in lines)
        return (is_seven and len(lines) == 2) or (
            len(middles) == len(lines) and any(0.3 < m < 0.7 for m in middles)
        )
    joined = [line for line in lines if line.touches(others)]
    if not joined and len(others[bounds(others)]) < 0.75 * height:
        return False
    has_loose_end = any(line.length < 0.9 * (height if line.is_vertical else width) for line in lines)
    if len(joined) == len(lines) and has_loose_end:
        return True
    spans = zip(bounds(others), erased.shape, strict=True)
    margins = [margin for span, side in spans for margin in (span.start, side - span.stop)]
    slack = 1 + 0.08 * height + max(line.thickness for line in lines) / 2
    return sum(margin <= slack for margin in margins) >= 2


def is_cell(shape: tuple[int, ...]) -> bool:
    return max(shape) < 1.6 * min(shape)


def erase(darkness: Floats, lines: list[Line]) -> Floats:
    if across := [line for line in lines if not line.is_vertical]:
        darkness = _erase_across(darkness, across)
    if down := [line for line in lines if line.is_vertical]:
        darkness = _erase_across(darkness.T, down).T
    return darkness


def _erase_across(darkness: Floats, lines: list[Line]) -> Floats:
    """What is left on a line is ink that runs on above and below it, or is clearly darker than it."""
    erased = darkness.copy()
    padded = np.pad(darkness, ((1, 1), (0, 0)))
    band = np.zeros(padded.shape, bool)
    for line in lines:
        band[line.rows + 1, line.columns] = True
    rows = np.arange(len(padded))[:, None]
    above = np.maximum.accumulate(np.where(band, 0, rows))
    below = np.minimum.accumulate(np.where(band, len(padded) - 1, rows)[::-1])[::-1]
    near = ndimage.maximum_filter1d(np.where(band, 0, padded), 3, axis=1)  # strokes may cross at a slant
    for line in lines:
        place, ink = (line.rows + 1, line.columns), darkness[line.rows, line.columns]
        crossing = np.minimum(near[above[place], line.columns], near[below[place], line.columns])
        darker = np.where(ink > 1.5 * line.darkness + 0.05, ink - line.darkness / 2, 0)
        erased[line.rows, line.columns] = np.maximum(np.minimum(crossing, ink), darker)
    return erased


def _straight_runs(darkness: Floats, marked: Booleans, shortest: int, is_vertical: bool) -> list[Line]:
    """The thin, unbroken runs across the picture, at the slope that most of them share."""
    height, width = marked.shape
    slope = _commonest_slope(darkness, marked)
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
        down, along = np.nonzero(is_inside[band])
        middle = (core.start + core.stop - 1) / 2 - margin
        crest = level[core, start:stop].max(axis=0)
        darkest = quantile(crest, 0.5)
        if darkest > darkness.max() / 2 and quantile(crest, 0.2) < darkest / 2:
            continue  # the feet of some digits, with dots between
        pixels = rows[band][down, along], along + band[1].start
        lines.append(Line(is_vertical, *pixels, start, stop, middle, slope, core.stop - core.start, darkest))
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


def _wander(band: Floats, drop: Integers) -> float:
    """How far a ridge's middle strays from a straight line, leaving aside the places where it is crossed."""
    weights = band**2 + 1e-9
    middles = np.arange(len(band)) @ weights / weights.sum(axis=0) + drop
    half = len(middles) // 2
    middles -= quantile(middles[half : 2 * half] - middles[:half], 0.5) / half * np.arange(len(middles))
    return quantile(np.abs(middles - quantile(middles, 0.5)), 0.75)


def _span(profile: Floats, peak: int, share: float) -> slice:
    """The rows round the peak that have at least a share of its darkness."""
    low = np.flatnonzero(profile < share * profile[peak])
    return slice(low[low < peak].max(initial=-1) + 1, low[low > peak].min(initial=len(profile)))


def _commonest_slope(darkness: Floats, marked: Booleans) -> float:
    """A Hough transform, scored by how sharply its votes peak."""
    stride = 1 + marked.shape[1] // VOTING_COLUMNS
    rows, columns = np.nonzero(marked[:, ::stride])
    reach = int(SLOPES.max() * marked.shape[1]) + 1
    levels = len(marked) + 2 * reach
    offsets = np.rint(-SLOPES[:, None] * np.arange(0, marked.shape[1], stride)).astype(np.intp)
    bins = (offsets + reach + levels * np.arange(len(SLOPES))[:, None])[:, columns] + rows
    weights = np.tile(np.sqrt(darkness[rows, stride * columns]), len(SLOPES))
    votes = np.bincount(bins.ravel(), weights, levels * len(SLOPES)).reshape(len(SLOPES), -1)
    return float(SLOPES[np.square(np.square(votes)).sum(axis=1).argmax()])


def _anchored(lines: list[Line], given: list[Line], shape: tuple[int, ...]) -> list[Line]:
    """Drop the lines that have a loose end, until none has."""

    def is_held(line: Line, end: int) -> bool:
        width, height = shape if line.is_vertical else shape[::-1]
        leaves = min(end, width - end) <= 1 or not 1 < line.row_at(end) < height - 2
        return (leaves and line.length > 0.6 * min(shape)) or any(
            line.ends_on(o, end) for o in lines if line.darkness > 0.55 * o.darkness
        )

    def is_bar(line: Line) -> bool:
        """Whether it runs from the middle of one upright to the middle of the next, as a wide 7's may."""
        return not line.is_vertical and all(
            any(line.ends_on(upright, end) and not _meets(upright, line) for upright in lines)
            and 1 < end < shape[1] - 1
            for end in (line.start, line.stop)
        )

    while True:
        held = [
            line
            for line in lines
            if line in given or (is_held(line, line.start) and is_held(line, line.stop) and not is_bar(line))
        ]
        if len(held) == len(lines):
            return held
        lines = held


def _hugs_edge(line: Line, shape: tuple[int, ...]) -> bool:
    width, height = shape if line.is_vertical else shape[::-1]
    row = line.row_at((line.start + line.stop) / 2)
    return is_cell(shape) and line.length > width / 2 and min(row, height - 1 - row) < EDGE * height


def _matches(upright: Line, base: Line) -> bool:
    return abs(upright.slope + base.slope) < 0.07 and upright.darkness < 1.6 * base.darkness


def _meets(line: Line, base: Line) -> bool:
    return line.ends_on(base, line.start) or line.ends_on(base, line.stop)


def _teeth(base: Line, lines: list[Line]) -> list[Line]:
    """The uprights of an open comb: of one length, and evenly spaced all along its base."""
    standing = [line for line in lines if line.ends_on(base, line.stop)]
    usual = np.median([line.length for line in standing]) if standing else 0
    teeth = [line for line in standing if abs(line.length - usual) <= 2]
    places = np.sort([line.row_at(line.stop) for line in teeth])
    if len(teeth) < 3 or np.ptp(places) < 0.85 * base.length:
        return []
    pitches = np.diff(places) / np.median(np.diff(places))
    return teeth if np.abs(pitches - np.rint(pitches)).max() < 0.08 else []
