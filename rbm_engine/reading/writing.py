"""Find the writing among the other marks: specks, printed lines, shadows and cut-off neighbours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from rbm_engine.core.arrays import Booleans, Floats, Integers
from rbm_engine.reading.background import crop_to_sheet, darkness_of
from rbm_engine.reading.decoding import Box, Picture, View
from rbm_engine.reading.geometry import (
    EIGHT_NEIGHBOURS,
    bounds,
    edge_strength,
    is_solid,
    quantile,
    stroke_width,
)
from rbm_engine.reading.ruling import EDGE, is_cell, without_ruling

FAINTEST_INK = 0.04
FIRST_LOOK = 0.1
FAINTEST_STROKE = 0.09
FAINTEST_MARK = 0.5
"""These two are shares of the writing's darkest ink."""
SMALLEST_DIGIT = 5
AMPLE_HEIGHT = 30
"""Writing that has fewer pixels than this is looked at again more closely."""
MAX_MARKS = 120


@dataclass(frozen=True)
class Mark:
    """A connected patch of ink. Its `mass` is that of its edges, so a soft shadow weighs little."""

    label: int
    mass: float
    rows: slice
    columns: slice
    picture_shape: tuple[int, ...]

    @property
    def height(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def width(self) -> int:
        return int(self.columns.stop - self.columns.start)

    @property
    def length(self) -> int:
        return max(self.height, self.width)

    @property
    def at_side(self) -> bool:
        return bool(self.columns.start == 0 or self.columns.stop == self.picture_shape[1])

    @property
    def at_border(self) -> bool:
        return bool(self.at_side or self.rows.start == 0 or self.rows.stop == self.picture_shape[0])

    @property
    def is_marginal(self) -> bool:
        """Whether it lies along the edge of a cell, as the remains of a line or a shadow do."""
        spans = zip((self.rows, self.columns), self.picture_shape, strict=True)
        is_at_edge = any(min(span.stop, side - span.start) < 2 + 1.5 * EDGE * side for span, side in spans)
        is_stray = self.at_border or self.length > 0.3 * min(self.picture_shape)
        return is_cell(self.picture_shape) and is_at_edge and is_stray

    @property
    def prominence(self) -> float:
        spans = zip((self.rows, self.columns), self.picture_shape, strict=True)
        off_centre: float = max(abs((span.start + span.stop) / side - 1) for span, side in spans)
        return self.mass * self.height * (1 - off_centre**2) ** 2 * (0.4 if self.at_border else 1.0)


class Writing(NamedTuple):
    pixels: Floats
    """Its darkness, cropped and with everything else wiped."""
    box: Box
    certainty: float
    """The chance that printed lines and strokes were told apart rightly."""

    def is_inked(self, rows: slice, columns: slice, shape: tuple[int, ...]) -> bool:
        """Whether part of a rescaled copy of `shape` has the pen's ink, and not just the paper's pattern."""
        height, width = self.pixels.shape
        left, top, right, bottom = Box(0, 0, width, height).part(rows, columns, shape)
        part = self.pixels[int(top) : int(bottom) + 1, int(left) : int(right) + 1]
        return bool(part.max() > FAINTEST_MARK * quantile(self.pixels[self.pixels > 0], 0.95))


def find_writing(picture: Picture, whole: View, punctuated: bool = False) -> Writing | None:
    """None if there is none. Unless it is `punctuated`, dots and dashes that stand apart are wiped too."""
    writing = _writing_in(whole, punctuated)
    if writing and len(writing.pixels) < AMPLE_HEIGHT and whole.pixels.shape[1] < picture.height:
        left, top, right, bottom = writing.box
        margin = 0.6 * (bottom - top) + 4 * picture.height / whole.pixels.shape[1]
        closer = picture.view(Box(left - margin, top - margin, right + margin, bottom + margin))
        writing = _writing_in(closer, punctuated)
    if writing is None:
        return None
    smallest = max(picture.width, picture.height) / (60 if picture.width < 3 * picture.height else 200)
    return (
        writing if writing.box.bottom - writing.box.top >= smallest and _is_written(writing.pixels) else None
    )


def _writing_in(view: View, punctuated: bool) -> Writing | None:
    sheet = crop_to_sheet(view)
    unruled = without_ruling(darkness_of(sheet.pixels))
    darkness = _main_strokes(unruled.darkness, unruled.line_darkness, punctuated)
    if not darkness.any():
        return None
    crop = bounds(darkness > 0)
    return Writing(darkness[crop], sheet.box.part(*crop, darkness.shape), unruled.certainty)


def _is_written(darkness: Floats) -> bool:
    """Whether the marks are more than a dot, a blot or a dash."""
    level = 0.6 * quantile(darkness[darkness > 0], 0.8)
    core = darkness >= level
    height, width = core[bounds(core)].shape
    is_dash = width > 3 * height and height < 3 * stroke_width(core)
    boxes = ndimage.find_objects(ndimage.label(darkness > level / 2, EIGHT_NEIGHBOURS)[0])
    tallest = max(boxes, key=lambda box: box[0].stop - box[0].start)
    is_dot = len(core[tallest]) < SMALLEST_DIGIT + 1 or (core[tallest].any() and is_solid(core[tallest]))
    return not (is_dash or is_dot)


def _main_strokes(darkness: Floats, line_darkness: float, punctuated: bool) -> Floats:
    """Wipe all but the most prominent mark and its companions; wipe those too if they are faint."""
    # A first look with a low threshold tells how dark the writing is, even if a speck is darker.
    edges = edge_strength(darkness) ** 2
    labels, marks = _marks(darkness > FIRST_LOOK * darkness.max(), edges)
    darkest = quantile(darkness[labels == marks[0].label], 0.95) if marks else 0.0
    if darkest < FAINTEST_INK or (line_darkness and _is_left_by_lines(marks[0], darkest / line_darkness)):
        return np.zeros_like(darkness)
    labels, marks = _marks(darkness > FAINTEST_STROKE * darkest, edges)
    strokes = _gather(labels, marks)
    if punctuated and marks:
        for mark in _punctuation(darkness / darkest, strokes, marks):
            strokes[mark.rows, mark.columns] |= labels[mark.rows, mark.columns] == mark.label
    return np.where(ndimage.maximum_filter(strokes, 3), darkness, 0)


def _is_left_by_lines(mark: Mark, darkness: float) -> bool:
    """Whether the best mark is only grain, or a line's remains. `darkness` is a share of the lines'."""
    spans = zip((mark.rows, mark.columns), mark.picture_shape, strict=True)
    is_aside = mark.at_border and any(min(span.stop, side - span.start) < side / 3 for span, side in spans)
    is_grain = darkness < (0.3 if mark.height < mark.picture_shape[0] / 4 else 0.12)
    return is_grain or (is_aside and is_cell(mark.picture_shape))


def _marks(inked: Booleans, edges: Floats) -> tuple[Integers, list[Mark]]:
    """Each pixel's mark, and the heaviest marks with the most prominent first."""
    labels, _ = ndimage.label(inked, EIGHT_NEIGHBOURS)
    masses = np.bincount(labels[inked], edges[inked])[1:]
    boxes = ndimage.find_objects(labels)
    heaviest = np.argsort(-masses)[
        : min(MAX_MARKS, np.count_nonzero(masses > 1e-3 * masses.max(initial=0)))
    ].tolist()
    marks = [Mark(i + 1, float(masses[i]), boxes[i][0], boxes[i][1], inked.shape) for i in heaviest]
    marks.sort(key=lambda mark: -mark.prominence)
    inner = [mark for mark in marks if not mark.is_marginal]
    is_tight = inner and inner[0] is marks[0] and inner[0].height > 0.8 * len(labels)
    return labels, marks if is_tight else inner


def _gather(labels: Integers, marks: list[Mark]) -> Booleans:
    """The most prominent mark, any other that could be a digit, and those near enough for their size."""
    if not marks:
        return np.zeros(labels.shape, bool)
    main = marks[0]
    is_kept = np.zeros(labels.max() + 1, bool)
    digits = [mark for mark in marks if mark is main or _is_another_digit(mark, main)]
    is_kept[[mark.label for mark in digits]] = True
    if sum(mark.height > 0.6 * main.height for mark in digits) > 1:  # a caption is no part of a number
        top, bottom = min(mark.rows.start for mark in digits), max(mark.rows.stop for mark in digits)
        slack = 0.15 * main.height
        marks = [mark for mark in marks if mark.rows.stop > top - slack and mark.rows.start < bottom + slack]
    while others := [mark for mark in marks if not is_kept[mark.label] and mark.mass > 0.003 * main.mass]:
        strokes = is_kept[labels]
        height, width = strokes[bounds(strokes)].shape
        size = max(height, min(width, 2 * height))
        gaps = _gaps(strokes, labels, others, size)
        joining = [
            m.label for m, gap in zip(others, gaps, strict=True) if gap <= size * _reach(m, main, size)
        ]
        if not joining:
            break
        is_kept[joining] = True
    kept: Booleans = is_kept[labels]
    return kept


def _punctuation(darkness: Floats, strokes: Booleans, marks: list[Mark]) -> list[Mark]:
    """The small marks in the writing's own ink and on its line. `darkness` is a share of the writing's."""
    rows, columns = bounds(strokes)
    size = rows.stop - rows.start
    return [
        mark
        for mark in marks
        if rows.start + 0.2 * size < mark.rows.stop
        and mark.rows.start < rows.stop + 0.45 * size
        and columns.start - 1.2 * size < mark.columns.stop
        and mark.columns.start < columns.stop
        and mark.height < 0.5 * size
        and not (mark.at_border and mark.width < 2 * mark.height)
        and darkness[mark.rows, mark.columns].max() > FAINTEST_MARK
    ]


def _is_another_digit(mark: Mark, main: Mark) -> bool:
    overlap = min(mark.rows.stop, main.rows.stop) - max(mark.rows.start, main.rows.start)
    is_in_line = overlap > 0.4 * min(mark.height, main.height)
    is_cut_off = mark.at_side and not main.at_side and max(mark.width / 0.5, mark.height / 0.8) < main.height
    if (is_cut_off and is_cell(mark.picture_shape)) or (mark.at_border and not is_in_line):
        return False
    is_as_dark = mark.mass / (mark.height + mark.width) > 0.12 * main.mass / (main.height + main.width)
    return is_as_dark and (0.3 if is_in_line else 0.6) < mark.height / main.height < 3


def _gaps(strokes: Booleans, labels: Integers, marks: list[Mark], horizon: int) -> Floats:
    """Each mark's distance from the strokes; infinite for those far beyond `horizon`."""
    near = tuple(slice(max(0, span.start - horizon), span.stop + horizon) for span in bounds(strokes))
    inked = labels[near] > 0
    gaps = np.full(labels.max() + 1, np.inf)
    np.minimum.at(gaps, labels[near][inked], ndimage.distance_transform_edt(~strokes[near])[inked] - 1)
    return gaps[[mark.label for mark in marks]]


def _reach(mark: Mark, main: Mark, size: int) -> float:
    """How far from the writing a mark may lie and still be part of it, as a share of a digit's size."""
    if mark.length > 3 * size:
        return 0.0
    if mark.at_border and not main.at_border:  # most likely a neighbour that the crop has cut
        return 0.04
    is_stroke = mark.length > 0.25 * size and mark.mass > 0.02 * main.mass
    return 0.35 if is_stroke else 0.1
