"""Over-segmentation: cut a line of writing into pieces, so that every digit is a short run of them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from rbm_engine.core.arrays import Booleans, Floats, Integers
from rbm_engine.data.framing import shear
from rbm_engine.reading.geometry import EIGHT_NEIGHBOURS, quantile, stroke_width
from rbm_engine.reading.tracing import trace

HEIGHT = 40
"""A digit's height in pixels, once traced. Other lengths here are shares of it."""
SLANTS = np.linspace(-0.9, 0.4, 14)
NARROWEST_PAIR = 0.55
SIDESTEP = 0.4
"""What a seam pays to move a column, where a pixel of ink costs 1."""
SHARED_PIXELS = 2
MOST_PIECES = 7
WIDEST = 1.9
SHORTEST = 0.28
WIDEST_GAP = 0.4


class Run(NamedTuple):
    """Some pieces in a row, with the widest gap between them and their box."""

    start: int
    stop: int
    gap: float
    top: float
    left: float
    bottom: float
    right: float


@dataclass(frozen=True)
class Pieces:
    """The pieces of a line, from left to right once its slant is sheared away."""

    ink: Floats
    labels: Integers
    """Each pixel's piece, counting from 1."""
    columns: Integers
    """Each pixel's column before the shear."""
    edges: Integers
    """Pieces × (top, left, bottom, right)."""
    marks: Integers
    """The connected mark that each piece was cut from."""
    lengths: Floats
    """How far the pen went in each piece."""
    leans: Floats
    """How far a straight piece leans to the right of the tall, curved ones; 0 for any other."""

    def __len__(self) -> int:
        return len(self.marks)

    @cached_property
    def is_part(self) -> Booleans:
        """Whether each piece is only part of its mark."""
        is_part: Booleans = np.bincount(self.marks)[self.marks] > 1
        return is_part

    def runs(self) -> list[Run]:
        """The runs of pieces that are shaped like a digit, in order of their starts."""
        runs, edges = [], (self.edges / HEIGHT).tolist()
        for start, (top, left, bottom, right) in enumerate(edges):
            gap = 0.0
            for stop, piece in enumerate(edges[start : start + MOST_PIECES], start + 1):
                gap = max(gap, piece[1] - right)
                top, left = min(top, piece[0]), min(left, piece[1])
                bottom, right = max(bottom, piece[2]), max(right, piece[3])
                if gap > WIDEST_GAP or right - left > WIDEST:
                    break
                if bottom - top >= SHORTEST:
                    runs.append(Run(start, stop, gap, top, left, bottom, right))
        return runs

    def character(self, run: Run) -> Floats:
        """The run's ink. Digits that touch often share a stroke, so it reaches a little across each cut."""
        box, own = self._mask(run)
        inked = self.labels[box] > 0
        for _ in range(SHARED_PIXELS):
            own[:, 1:] |= own[:, :-1] & inked[:, 1:]
            own[:, :-1] |= own[:, 1:] & inked[:, :-1]
        return self.ink[box] * own

    def unsheared_box(self, run: Run) -> tuple[slice, slice]:
        box, own = self._mask(run)
        columns = self.columns[box][own]
        return box[0], slice(int(columns.min()), int(columns.max()) + 1)

    def _mask(self, run: Run) -> tuple[tuple[slice, slice], Booleans]:
        top, left, bottom, right = (round(HEIGHT * edge) for edge in run[3:])
        box = np.s_[top:bottom, max(left - SHARED_PIXELS, 0) : right + SHARED_PIXELS]
        return box, (self.labels[box] > run.start) & (self.labels[box] <= run.stop)


def trace_line(darkness: Floats) -> Floats:
    """The strokes, scaled so that a usual digit has HEIGHT."""
    labels, _ = ndimage.label(darkness > 0.3 * quantile(darkness[darkness > 0], 0.95), EIGHT_NEIGHBOURS)
    heights = np.array([rows.stop - rows.start for rows, *_ in ndimage.find_objects(labels)])
    areas = np.bincount(labels.ravel())[1:]
    usual = float(np.quantile(heights, 0.6, weights=areas, method="inverted_cdf"))
    return trace(darkness, max(usual, len(darkness) / 3), HEIGHT)


def cut(ink: Floats) -> Pieces:
    """Each connected mark is a piece, unless it is wide enough to be two digits and has places to cut."""
    strokes = ink > 0
    numbered = np.where(strokes, np.arange(1, strokes.shape[1] + 1, dtype=np.int32), 0)
    marked, _ = ndimage.label(strokes, EIGHT_NEIGHBOURS)
    slants = np.full(2, _slant(strokes))
    marks, columns = shear(np.stack([marked, numbered]), slants)
    pen = stroke_width(strokes)
    labels, owners = np.zeros_like(marks), [0]
    for mark, box in enumerate(ndimage.find_objects(marks), 1):
        mask = marks[box] == mark
        if np.count_nonzero(mask) >= 0.3 * pen**2:
            parts = _parts(mask, pen)
            labels[box][mask] = len(owners) + parts
            owners += [mark] * (int(parts.max()) + 1)
    rows, places = np.nonzero(labels)
    areas, centres, leans = _moments(labels[rows, places] - 1, rows, places)
    order = np.argsort(centres)
    labels = np.append(0, np.argsort(order) + 1).astype(np.int32)[labels]
    edges = np.array([(r.start, c.start, r.stop, c.stop) for r, c in ndimage.find_objects(labels)])
    sheared = shear(ink[None], slants[:1])[0]
    return Pieces(
        sheared,
        labels,
        columns - 1,
        edges,
        np.array(owners[1:])[order],
        areas[order] / (pen * HEIGHT),
        leans[order],
    )


def _moments(pieces: Integers, rows: Integers, columns: Integers) -> tuple[Integers, Floats, Floats]:
    """Each piece's area, mean column and lean, from the pixels of them all."""
    areas = np.bincount(pieces)
    y, x, yy, xy, xx = (
        np.bincount(pieces, v) / areas for v in (rows, columns, rows**2, rows * columns, columns**2)
    )
    slopes = (xy - x * y) / (yy - y * y + 1)
    is_straight = xx - x * x - slopes * (xy - x * y) < (0.045 * HEIGHT) ** 2
    others = slopes[~is_straight & (yy - y * y > (0.2 * HEIGHT) ** 2)]
    usual = others.mean() if others.size else slopes
    return areas, x, np.where(is_straight, usual - slopes, 0)


def _slant(strokes: Booleans) -> float:
    """The slant whose removal piles the ink into the fewest columns."""
    rows, columns = np.nonzero(strokes)
    sheared = columns - np.rint(SLANTS[:, None] * np.arange(len(strokes))).astype(np.intp)[:, rows]
    return float(SLANTS[np.argmax([np.square(np.bincount(x - x.min())).sum() for x in sheared])])


def _parts(mask: Booleans, pen: float) -> Integers:
    """For each pixel of a mark, how many cuts lie to its left."""
    rows, columns = np.nonzero(mask)
    parts = np.zeros(len(rows), np.intp)
    if mask.shape[1] < NARROWEST_PAIR * HEIGHT or not (notches := _notches(mask, pen)):
        return parts
    down, up = _cheapest_steps(mask)
    seams = np.array([_follow(up, row, x, -1)[::-1] + _follow(down, row, x, 1)[1:] for row, x in notches])
    rights = columns > np.sort(seams, axis=0)[:, rows]
    remaining = len(rows)
    for right, area in zip(rights, rights.sum(axis=1).tolist(), strict=True):
        if min(area, remaining - area) >= 1.5 * pen**2:
            parts += right
            remaining = area
    return parts


def _notches(mask: Booleans, pen: float) -> list[tuple[int, int]]:
    """Where touching digits may meet: the valleys of the upper outline, and the arches of the lower."""
    notches, reach = [], HEIGHT // 8
    for from_below in (False, True):
        depths = (mask[::-1] if from_below else mask).argmax(axis=0)
        left, right = np.minimum.accumulate(depths), np.minimum.accumulate(depths[::-1])[::-1]
        is_deepest = depths == ndimage.maximum_filter1d(depths, 2 * reach + 1)
        columns = np.flatnonzero(is_deepest & (depths - np.maximum(left, right) >= 2))
        for flat in np.split(columns, np.flatnonzero(np.diff(columns) > reach) + 1):
            if flat.size:
                column = int(flat[len(flat) // 2])
                notches.append((len(mask) - 1 - depths[column] if from_below else depths[column], column))
    # A long link between two digits is cut at both ends, so that it can be left out.
    thin = mask.sum(axis=0) <= 1.6 * pen
    changes = np.flatnonzero(np.diff(thin, prepend=False, append=False)).reshape(-1, 2)
    for start, stop in changes.tolist():
        if start > 0 and stop < len(thin):
            ends = (start, stop - 1) if stop - start > 2 * reach else ((start + stop) // 2,)
            notches += [(mask[:, column].argmax(), column) for column in ends]
    return notches


def _cheapest_steps(mask: Booleans) -> Integers:
    """From each pixel, the sidestep on the cheapest way to the bottom; and likewise to the top."""
    ink = np.stack([mask[::-1], mask], axis=1).astype(np.float32)
    costs = np.full((len(ink) + 1, 2, mask.shape[1] + 2), np.inf, np.float32)
    costs[0, :, 1:-1] = 0
    for row, (before, after) in enumerate(pairwise(costs)):
        aside = np.minimum(before[:, :-2], before[:, 2:]) + SIDESTEP
        after[:, 1:-1] = np.minimum(before[:, 1:-1], aside) + ink[row]
    left, straight, right = costs[:-1, :, :-2], costs[:-1, :, 1:-1] - SIDESTEP, costs[:-1, :, 2:]
    steps = np.where(straight <= np.minimum(left, right), 0, np.where(left < right, -1, 1))
    return np.stack([steps[::-1, 0], steps[:, 1]])


def _follow(steps: Integers, row: int, column: int, way: int) -> list[int]:
    seam = [column]
    for current in range(row, len(steps) - 1 if way > 0 else 0, way):
        seam.append(seam[-1] + steps.item(current, seam[-1]))
    return seam
