"""Find the teeth of a comb: the ticks, of any height, that divide a printed line into cells."""

import numpy as np
from scipy import ndimage

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.reading.lines import Line

SHORTEST_TOOTH = 3
THICKEST = 0.12
"""As a share of the base's length. A bolder ⊔ is part of a digit."""
HEAVIEST = 2.0
"""A tooth's weight over its base's."""
UNEVENNESS = 0.08


def teeth_of(base: Line, darkness: Floats) -> list[Line]:
    """The uprights of one length that stand evenly all along a line."""
    if (
        base.thickness > THICKEST * base.length
        or base.row_at(base.start) < base.thickness + 2 * SHORTEST_TOOTH
    ):
        return []
    standing = _standing_on(base, darkness)
    corners = [tick for tick in standing if _is_corner(tick, base, darkness.shape[1])]
    teeth: list[Line] = []
    for length in sorted({tick.length for tick in standing}):
        alike = [tick for tick in standing if abs(tick.length - length) <= 1.5 + 0.04 * length]
        if _spans(base, {*alike, *corners}, darkness.shape[1]):
            teeth += [tick for tick in dict.fromkeys(alike + corners) if tick not in teeth]
    return teeth


def is_evenly_spaced(upright: Line, others: list[Line]) -> bool:
    """Whether it is one of three at a steady pitch, which leaves room for a digit."""
    offsets = np.array([_place(line) - _place(upright) for line in others])
    offsets = offsets[np.abs(offsets) > 0.45 * upright.length]
    ratios = offsets[:, None] / offsets
    return bool(((np.abs(ratios + 1) < UNEVENNESS) | (np.abs(ratios - 2) < UNEVENNESS)).any())


def is_tooth(line: Line, teeth: list[Line]) -> bool:
    """Whether a line is one of the teeth, found again."""
    return line.is_vertical and any(
        abs(_place(line) - _place(tooth)) <= 2 + tooth.thickness and abs(line.start - tooth.start) <= 4
        for tooth in teeth
    )


def _place(upright: Line) -> float:
    return upright.row_at(upright.stop)


def _is_corner(tick: Line, base: Line, width: int) -> bool:
    return any(
        abs(_place(tick) - end) <= 3 + base.thickness
        for end in (base.start, base.stop)
        if 1 < end < width - 1
    )


def _spans(base: Line, ticks: set[Line], width: int) -> bool:
    """Whether the ticks are evenly spaced, and go on to each end of the base or to the picture's edge."""
    places = np.sort([_place(tick) for tick in ticks])
    if len(places) < 2:
        return False
    gaps = np.diff(places)
    pitch = np.median(gaps)
    is_even = np.abs(gaps / pitch - np.rint(gaps / pitch).clip(1)).max() < UNEVENNESS + 1 / pitch
    ends = [(places[0] - base.start, base.start <= 1), (base.stop - places[-1], base.stop >= width - 1)]
    is_whole = all(-2 <= rest <= 3 + base.thickness + is_cut * pitch for rest, is_cut in ends)
    return bool(is_even and is_whole and pitch * THICKEST > base.thickness)


def _standing_on(base: Line, darkness: Floats) -> list[Line]:
    """The ticks in the base's own ink that rise square from it, end loose, and do not go on below it."""
    clear = int(base.thickness / 2 + 2)
    rises = np.arange(-clear - 1, int(base.row_at(base.start)) + 3)[:, None]
    along = np.arange(base.start - 2 * clear - 2, base.stop + 2 * clear + 2)
    places = [base.row_at(0) + base.slope * along - rises, along + base.slope * rises]
    ink = ndimage.map_coordinates(darkness, places, order=1)
    below, above = ink[0], ink[2 * clear + 1 :]
    inked = above > 0.4 * base.darkness
    heights = ndimage.maximum_filter1d(inked, 3, axis=1).argmin(axis=0)
    feet, _ = ndimage.label(inked[:SHORTEST_TOOTH].all(axis=0))
    ticks = []
    for (foot,) in ndimage.find_objects(feet):
        span = slice(max(foot.start - 1, 0), foot.stop + 1)
        height, middle = int(heights[foot].max()), (foot.start + foot.stop - 1) // 2
        if height < SHORTEST_TOOTH or foot.stop - foot.start > 2 * base.thickness + 2:
            continue
        weight = float(np.median(above[:height, span].sum(axis=1)))
        beside = inked[:height, max(span.start - 2, 0) : span.stop + 2].sum(axis=1) > span.stop - span.start
        if weight < HEAVIEST * base.weight and below[middle] < 0.4 * base.darkness and not beside[-3:].any():
            ticks.append(_tick(base, along[span], clear + height, weight, darkness.shape))
    return ticks


def _tick(base: Line, columns: Integers, height: int, weight: float, shape: tuple[int, ...]) -> Line:
    middle = float(columns.mean())
    foot = round(base.row_at(middle))
    start, stop = max(foot - height, 0), min(foot + 1, shape[0])
    rows = np.arange(max(start - 1, 0), min(stop + int(base.thickness) + 1, shape[0]))[:, None]
    across = np.rint(np.arange(columns[0] - 1, columns[-1] + 2) + base.slope * (foot - rows)).astype(np.intp)
    pixels = across.clip(0, shape[1] - 1).ravel(), np.broadcast_to(rows, across.shape).ravel()
    level = middle + base.slope * foot
    return Line(True, *pixels, start, stop, level, -base.slope, base.thickness, base.darkness, weight)
