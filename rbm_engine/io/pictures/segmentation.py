"""Find the digit among the other marks: specks, ruled lines, edges of the sheet and cut-off neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rbm_engine.arrays import Booleans, Floats, Integers
from rbm_engine.io.pictures.geometry import bounds, edge_strength, extent, is_solid, stroke_width
from rbm_engine.io.pictures.ruling import erase_rules

FAINTEST_INK = 0.04
FIRST_LOOK = 0.1
FAINTEST_STROKE = 0.09
"""As a share of the digit's darkest ink."""
SMALLEST_DIGIT = 5
FLATTEST_DIGIT = 5
MARGIN = 0.05
FINE_LINE = 0.04
MAX_PARALLEL_STROKES = 3
MAX_MARKS = 40
EIGHT_NEIGHBOURS = np.ones((3, 3), dtype=bool)


@dataclass(frozen=True)
class Mark:
    """A connected patch of ink. Its `mass` is that of its edges, so a soft shadow weighs little."""

    label: int
    mass: float
    length: int
    at_border: bool
    centrality: float

    @property
    def prominence(self) -> float:
        return self.mass * self.length * self.centrality**2 * (0.4 if self.at_border else 1.0)


def isolate_digit(darkness: Floats) -> Floats | None:
    """The digit's darkness, cropped and with everything else wiped; or None if there is no digit."""
    digit = _without_rules(darkness)
    if not digit.any() or is_solid(digit >= 0.6 * np.quantile(digit[digit > 0], 0.8)):
        return None
    digit = digit[bounds(digit > 0)]
    return digit if digit.shape[1] < FLATTEST_DIGIT * digit.shape[0] else None


def _without_rules(darkness: Floats) -> Floats:
    """In a tight crop, a line from edge to edge may be no rule but the bar of a 7 or the stem of a 1."""
    unruled = erase_rules(darkness)
    remainder = _main_strokes(unruled)
    erased = darkness - unruled
    if not erased.any():
        return remainder
    lines = erased > erased.max() / 3
    is_paler = erased.max() < 0.5 * remainder.max()
    is_fine = stroke_width(lines) < FINE_LINE * extent(lines)
    if is_paler or _line_count(lines) > MAX_PARALLEL_STROKES or (is_fine and _has_margins(remainder)):
        return remainder
    return _main_strokes(darkness)


def _line_count(lines: Booleans) -> float:
    """How many of the lines a typical row or column crosses, whichever is more."""
    return max(float(np.median(np.diff(lines, axis=axis, prepend=False).sum(axis))) for axis in (0, 1)) / 2


def _has_margins(digit: Floats) -> bool:
    if not digit.any() or extent(digit > 0) < 2 * SMALLEST_DIGIT:
        return False
    spans = zip(bounds(digit > 0.4 * digit.max()), digit.shape, strict=True)
    return all(min(span.start, side - span.stop) > 1 + MARGIN * extent(digit > 0) for span, side in spans)


def _main_strokes(darkness: Floats) -> Floats:
    """Wipe all but the most prominent mark and its companions; wipe that too if it is faint or tiny."""
    # A first look with a low threshold tells how dark the digit is, even if a speck is darker.
    labels, marks = _marks(darkness, FIRST_LOOK * float(darkness.max()))
    darkest = float(np.quantile(darkness[labels == marks[0].label], 0.95)) if marks else 0.0
    if darkest < FAINTEST_INK:
        return np.zeros_like(darkness)
    strokes = _gather(*_marks(darkness, FAINTEST_STROKE * darkest))
    if extent(strokes) < max(SMALLEST_DIGIT, max(darkness.shape) / 60):
        return np.zeros_like(darkness)
    return np.where(ndimage.binary_dilation(strokes, EIGHT_NEIGHBOURS), darkness, 0)


def _marks(darkness: Floats, threshold: float) -> tuple[Integers, list[Mark]]:
    """Each pixel's mark, and the heaviest marks with the most prominent first."""
    inked = darkness > threshold
    labels, _ = ndimage.label(inked, EIGHT_NEIGHBOURS)
    masses = np.bincount(labels[inked], edge_strength(darkness)[inked] ** 2)[1:]
    boxes = ndimage.find_objects(labels)
    heaviest = np.argsort(-masses)[:MAX_MARKS]
    marks = [_describe(int(i) + 1, float(masses[i]), boxes[i], darkness.shape) for i in heaviest]
    return labels, sorted(marks, key=lambda mark: -mark.prominence)


def _describe(label: int, mass: float, box: tuple[slice, ...], shape: tuple[int, ...]) -> Mark:
    spans = [(span.start, span.stop, side) for span, side in zip(box, shape, strict=True)]
    off_centre = max(abs((start + stop) / side - 1) for start, stop, side in spans)
    return Mark(
        label=label,
        mass=mass,
        length=max(stop - start for start, stop, _ in spans),
        at_border=any(start == 0 or stop == side for start, stop, side in spans),
        centrality=1 - off_centre**2,
    )


def _gather(labels: Integers, marks: list[Mark]) -> Booleans:
    """Start from the most prominent mark, and add those that are near enough for their size."""
    main, *others = marks
    strokes: Booleans = labels == main.label
    while others:
        size = extent(strokes)
        gaps = _gaps(strokes, labels, others, size)
        joining = [m for m, gap in zip(others, gaps, strict=True) if gap <= size * _reach(m, main, size)]
        if not joining:
            break
        strokes |= np.isin(labels, [mark.label for mark in joining])
        others = [mark for mark in others if mark not in joining]
    return strokes


def _gaps(strokes: Booleans, labels: Integers, marks: list[Mark], horizon: int) -> Floats:
    """Each mark's distance from the strokes; infinite for those far beyond `horizon`."""
    near = tuple(slice(max(0, span.start - horizon), span.stop + horizon) for span in bounds(strokes))
    inked = labels[near] > 0
    gaps = np.full(labels.max() + 1, np.inf)
    np.minimum.at(gaps, labels[near][inked], ndimage.distance_transform_edt(~strokes[near])[inked] - 1)
    return gaps[[mark.label for mark in marks]]


def _reach(mark: Mark, main: Mark, size: int) -> float:
    """How far from the digit a mark may lie and still be part of it, as a share of the digit's size."""
    if mark.length > 3 * size or mark.mass < 0.003 * main.mass:
        return 0.0
    if mark.at_border and not main.at_border:  # most likely a neighbour that the crop has cut
        return 0.04
    is_stroke = mark.length > 0.25 * size and mark.mass > 0.02 * main.mass
    return 0.35 if is_stroke else 0.1
