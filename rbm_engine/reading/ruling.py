"""Erase the printed lines of ruled paper, boxes, combs and cells, and keep the strokes that cross them.

A straight run of ink is printed if each end leaves the picture or meets another printed line, or if it is far
longer than any stroke. A pen's strokes have loose ends, except where a tight crop has cut them off.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from rbm_engine.core.arrays import Floats
from rbm_engine.reading.combs import is_evenly_spaced, is_tooth, teeth_of
from rbm_engine.reading.geometry import EIGHT_NEIGHBOURS, bounds, quantile, stroke_width
from rbm_engine.reading.lines import SLOPES, VISIBLE, Line, straight_runs

SHORTEST_LINE = 16
FINE = 0.04
"""A share of the line's length."""
LONG = 1.7
"""No stroke is this many times as long as the ink is tall."""
SQUARE = 0.065
EDGE = 0.12
"""The share of the picture, on each side, in which a cell's lines may fade in and out."""


class Unruled(NamedTuple):
    darkness: Floats
    line_darkness: float
    certainty: float
    """The chance that no 1 was taken for a line, nor a line for a 1."""


def _printed_lines(darkness: Floats) -> tuple[list[Line], list[Line]]:
    """The lines that are surely printed, and those that would be strokes if the crop were tight."""
    marked = darkness > VISIBLE * darkness.max()
    if min(darkness.shape) < SHORTEST_LINE or not marked.any():
        return [], []
    rows, columns = bounds(marked)
    height, width = rows.stop - rows.start, columns.stop - columns.start
    shortest = max(SHORTEST_LINE, int(0.4 * min(height, 2 * width)))
    lines = straight_runs(darkness, marked, shortest, is_vertical=False)
    if lines or height > len(marked) / 2:  # otherwise an upright has nothing to end on
        # A bold 1 that leans would outvote the faint uprights, which are square to the lines across.
        is_ruled = any(line.length > max(0.6 * width, 20 * line.thickness) for line in lines)
        slopes = SLOPES[np.abs(SLOPES + lines[0].slope) < SQUARE] if is_ruled else SLOPES
        lines += straight_runs(darkness.T, marked.T, shortest, is_vertical=True, slopes=slopes)
    long = [
        line
        for line in lines
        if not line.is_vertical and line.length > max(LONG * height, 20 * line.thickness, 2 * SHORTEST_LINE)
    ]
    if long:  # a box's uprights are square to its base, and no darker; a 1 between two rules seldom is
        base = max(long, key=lambda line: line.darkness)
        lines = [line for line in lines if not line.is_vertical or _matches(line, base)]
    bases = [line for line in lines if line in long or _underlies(line, rows)]
    combs = {base: teeth for base in bases if (teeth := teeth_of(base, darkness))}
    long += [base for base in combs if base not in long]
    teeth = [tooth for each in combs.values() for tooth in each]
    lines = [line for line in lines if not is_tooth(line, teeth)]  # their tips must hold no stroke
    edging = [line for line in lines if _hugs_edge(line, marked.shape)]
    printed = _anchored(lines, long + edging, marked.shape) + teeth
    across, down = ([line for line in printed if line.is_vertical == way] for way in (False, True))
    if min(len(across), len(down)) >= 2 or sum(line.thickness < FINE * line.length for line in printed) > 3:
        return printed, []
    uprights = [line for line in down if any(line.meets(base) for base in long)]
    sure = long + uprights if len(uprights) > 1 else long
    return sure, [line for line in printed if line not in sure]


def without_ruling(darkness: Floats) -> Unruled:
    sure, doubtful = _printed_lines(darkness)
    if not (lines := sure + doubtful):
        return Unruled(darkness, 0.0, 1.0)
    erased = _erase(darkness, lines)
    chances = _chances_of_ones(lines, erased)
    # A field is called empty only when that is sure, since `empty` has no confidence to lower.
    least = 0.5 if _writing_height(erased, lines) else 0.1
    if ones := [line for line, chance in chances.items() if chance > least]:
        sure, doubtful = ([line for line in each if line not in ones] for each in (sure, doubtful))
        erased = _erase(darkness, sure + doubtful)
    line_darkness = max((line.darkness for line in sure + doubtful), default=0)
    if doubtful and _are_strokes(doubtful, erased):
        return Unruled(_erase(darkness, sure), line_darkness, 1.0)
    return Unruled(erased, line_darkness, math.prod(p if p > least else 1 - p for p in chances.values()))


def _chances_of_ones(lines: list[Line], erased: Floats) -> dict[Line, float]:
    """For each upright that ends on a line which runs on past it, the chance that it is a written 1.

    A form is printed in one ink, with its uprights evenly spaced, and taller or shorter than what is written.
    """
    across, down = ([line for line in lines if line.is_vertical == way] for way in (False, True))
    inner = [line for line in down if _is_inner(line, across, erased.shape)]
    if not inner:
        return {}
    height = _writing_height(erased, lines)
    frame = [line for line in down if line not in inner]
    pen = _pen_weight(erased) if height else None
    chances = {}
    for line in inner:
        printed = max(base.weight for base in across if line.meets(base))
        # The log odds of two Gaussians over log weight, one round the pen's and one round the print's.
        contrast = np.clip(math.log(pen / printed), -0.6, 0.6) if pen else 0.4
        evidence = np.clip(contrast * (math.log(line.weight / printed) - contrast / 2) / 0.06, -3, 7)
        alike = [other for other in down if _are_alike(line, other)]
        evidence -= 6 * is_evenly_spaced(line, alike + frame)
        evidence += 4 * (len(frame) > 1 and all(line.length < 0.87 * other.length for other in frame))
        if height:
            evidence += 1 - 14 * np.clip(abs(math.log(line.length / height) - 0.1) - 0.15, 0, 0.8)
        elif line.length < 0.25 * len(erased):
            evidence -= 6
        chances[line] = float(expit(evidence))
    return chances


def _are_alike(line: Line, other: Line) -> bool:
    return abs(math.log(other.weight / line.weight)) < 0.4 and abs(other.length / line.length - 1) < 0.12


def _is_inner(upright: Line, across: list[Line], shape: tuple[int, ...]) -> bool:
    """Whether it ends on a line, and is no corner, no side of a cell, and shorter than the picture."""
    bases = [base for base in across if upright.meets(base)]
    is_corner = any(
        base.ends_on(upright, end) and 1 < end < shape[1] - 1
        for base in bases
        for end in (base.start, base.stop)
    )
    return bool(bases) and not (is_corner or _hugs_edge(upright, shape) or upright.length > 0.9 * shape[0])


def _writing_height(erased: Floats, lines: list[Line]) -> int:
    """The height of the ink that is no line; 0 if there is too little to be a digit."""
    inked = erased > max(0.4 * erased.max(), 0.3 * max(line.darkness for line in lines))
    height = np.count_nonzero(inked.any(axis=1))
    return int(height) if height > len(erased) / 4 else 0


def _pen_weight(erased: Floats) -> float:
    """The ink in a cross-section of a usual stroke."""
    core = erased > erased.max() / 2
    return stroke_width(core) * quantile(erased[core], 0.7) if core.any() else 0.0


def _are_strokes(lines: list[Line], erased: Floats) -> bool:
    """In a tight crop, a line from edge to edge may be the bar of a 7 or the stem of a 1."""
    (height, width), darkness = erased.shape, max(line.darkness for line in lines)
    if darkness < 0.5 * erased.max():
        return False
    is_shaved = any(_hugs_edge(line, erased.shape) for line in lines)
    if not is_shaved and max(line.weight for line in lines) < 0.45 * _pen_weight(erased):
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


def _erase(darkness: Floats, lines: list[Line]) -> Floats:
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
            any(line.ends_on(upright, end) and not upright.meets(line) for upright in lines)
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


def _underlies(line: Line, inked: slice) -> bool:
    """Whether it runs below nearly all the ink, as the bar of a 4 does not."""
    row = line.row_at((line.start + line.stop) / 2)
    return not line.is_vertical and bool(inked.stop - row < 0.2 * (inked.stop - inked.start) + line.thickness)


def _hugs_edge(line: Line, shape: tuple[int, ...]) -> bool:
    width, height = shape if line.is_vertical else shape[::-1]
    row = line.row_at((line.start + line.stop) / 2)
    return is_cell(shape) and line.length > width / 2 and min(row, height - 1 - row) < EDGE * height


def _matches(upright: Line, base: Line) -> bool:
    return abs(upright.slope + base.slope) < SQUARE and upright.darkness < 1.6 * base.darkness
