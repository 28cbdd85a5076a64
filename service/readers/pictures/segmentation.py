"""Find the digit among the other marks: specks, ruled lines, edges of the sheet and cut-off neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rbm_engine.arrays import Booleans, Floats, Integers
from service.readers.pictures.geometry import bounds, extent, is_solid
from service.readers.pictures.rules import erase_rules

FAINTEST_INK = 0.04
FAINTEST_STROKE = 0.2
"""As a share of the digit's darkest ink."""
SMALLEST_DIGIT = 5
TIGHT_CROP = 0.85
MAX_MARKS = 40
EIGHT_NEIGHBOURS = np.ones((3, 3), dtype=bool)


@dataclass(frozen=True)
class Mark:
    """A connected patch of ink."""

    label: int
    mass: float
    length: int
    at_border: bool
    centrality: float

    @property
    def prominence(self) -> float:
        return self.mass * self.centrality * (0.15 if self.at_border else 1.0)


def isolate_digit(darkness: Floats) -> Floats | None:
    """The digit's darkness, cropped and with everything else wiped; or None if there is no digit."""
    digit = _digit(darkness)
    if digit is None:
        return None
    unruled = erase_rules(darkness)
    if np.array_equal(unruled, darkness):
        return digit
    remainder = _digit(unruled)
    # In a tight crop, a line from edge to edge is the bar of a 7 or the stem of a 1 or a 4.
    if remainder is None:
        return digit if _is_lone_stem(digit) else None
    return digit if max(np.divide(remainder.shape, darkness.shape)) > TIGHT_CROP else remainder


def _is_lone_stem(digit: Floats) -> bool:
    return bool(digit.shape[0] > 2 * digit.shape[1])


def _digit(darkness: Floats) -> Floats | None:
    # A first look with a low threshold tells how dark the digit is, even if a speck is darker.
    labels, marks = _marks(darkness, FAINTEST_STROKE / 2 * float(darkness.max()))
    if not marks:
        return None
    darkest = float(np.quantile(darkness[labels == marks[0].label], 0.95))
    if darkest < FAINTEST_INK:
        return None
    strokes = _gather(*_marks(darkness, FAINTEST_STROKE * darkest))
    if extent(strokes) < max(SMALLEST_DIGIT, max(darkness.shape) / 60):
        return None
    box = bounds(strokes)
    with_fringe = ndimage.maximum_filter(strokes[box], 3)
    digit: Floats = darkness[box] * with_fringe
    return None if is_solid(digit > 0.6 * digit.max()) else digit


def _marks(darkness: Floats, threshold: float) -> tuple[Integers, list[Mark]]:
    """Each pixel's mark, and the heaviest marks with the most prominent first."""
    inked = darkness > threshold
    labels, _ = ndimage.label(inked, EIGHT_NEIGHBOURS)
    masses = np.bincount(labels[inked], darkness[inked])[1:]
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
    if mark.length > 3 * size or mark.mass < 0.01 * main.mass:
        return 0.0
    is_stroke = mark.length > 0.25 * size and mark.mass > 0.06 * main.mass
    is_cut_off = mark.at_border and not main.at_border
    return 0.35 if is_stroke and not is_cut_off else 0.08
