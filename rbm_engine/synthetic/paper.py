"""Putting made-up writing on paper: ink, a form's lines, patterns, shadows, the camera and the crop."""

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.core.compiling import compiled

ROWS = 32
FAR = 1000.0


def stamp(shape: tuple[int, ...], discs: Floats, pressure: Floats) -> tuple[Floats, Integers]:
    """The ink of discs (x, y, radius, owner), and the owner of the nearest disc at each pixel by one."""
    ink, owners, nearest = np.zeros(shape, np.float32), np.full(shape, -1), np.full(shape, 1.5)
    _stamp(ink, owners, nearest, np.ascontiguousarray(discs, np.float64), pressure)
    return ink, owners


@compiled(fastmath=True)
def _stamp(ink: Floats, owners: Integers, nearest: Floats, discs: Floats, pressure: Floats) -> None:
    for index in range(len(discs)):
        x, y, radius, owner = discs[index]
        for row in range(max(int(y - radius - 1), 0), min(int(y + radius + 2), ink.shape[0])):
            for column in range(max(int(x - radius - 1), 0), min(int(x + radius + 2), ink.shape[1])):
                beyond = np.sqrt((column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2) - radius
                ink[row, column] = max(ink[row, column], pressure[index] * min(0.5 - beyond, 1))
                if beyond < nearest[row, column]:
                    nearest[row, column], owners[row, column] = beyond, int(owner)


class _Sheet:
    """Printed lines of one weight, all a little askew."""

    def __init__(self, shape: tuple[int, int], rng: Generator) -> None:
        self.lines, self.weight = np.zeros(shape, np.float32), rng.uniform(0.2, 1.2)
        rows, columns = np.arange(0.5, shape[0])[:, None], np.arange(0.5, shape[1])
        tilt = rng.normal(0, 0.015 if rng.random() < 0.85 else 0.05)
        self._rows = (rows + tilt * (columns - shape[1] / 2)).astype(np.float32)
        self._columns = (columns - 1.5 * tilt * (rows - ROWS / 2)).astype(np.float32)

    def draw(self, left: float, top: float, right: float, bottom: float, *, darkness: float = 1) -> None:
        across = np.abs(self._columns - float(left + right) / 2) - float(right - left) / 2
        down = np.abs(self._rows - float(top + bottom) / 2) - float(bottom - top) / 2
        cover = (self.weight + 0.5 - np.maximum(across, down)).clip(0, 1)
        np.maximum(self.lines, darkness * cover, out=self.lines)


def page_rules(shape: tuple[int, int], low: Floats, high: Floats, rng: Generator) -> Floats:
    """The sides of a cell, the rules of columns and black margins, in a picture from `low` to `high`."""
    sheet = _Sheet(shape, rng)
    has_margin = rng.random() < 0.5
    for _ in range(rng.choice([0, 0, 1, 2]) if has_margin else rng.integers(1, 5)):
        axis, side = int(rng.random() < 0.4), rng.integers(2)
        inset = rng.exponential(0.09) if rng.random() < 0.75 else rng.uniform(0, 0.36)
        place = low[axis] + (high - low)[axis] * abs(side - inset)
        edges = np.array([low - 9, high + 9])
        edges[1 - side, axis] = place
        if rng.random() < 0.8:  # or else all is dark beyond it
            edges[side, axis] = place
        if rng.random() < 0.2:
            edges[:, 1 - axis] = low[1 - axis] + rng.uniform(-2, 4), high[1 - axis] - rng.uniform(-2, 4)
        sheet.draw(*edges.ravel(), darkness=rng.uniform(0.15, 1))
    if has_margin:  # a scanner's
        side = rng.integers(2)
        edges = np.array([low - 9, high + 9])
        edges[1 - side, 0] = low[0] + (high - low)[0] * abs(side - rng.uniform(0.05, 0.6))
        sheet.draw(*edges.ravel())
    return sheet.lines


def ruling(
    shape: tuple[int, int], low: Floats, high: Floats, cells: Floats | None, rng: Generator
) -> tuple[Floats, Floats, Floats]:
    """A form's lines round writing that runs from corner `low` to corner `high`, and the corners of both.

    `cells` are the columns between which each character stands, if there are such.
    """
    sheet, kind = _Sheet(shape, rng), rng.random()
    if cells is None and kind < 0.08:
        cells = np.array([low[0] - rng.uniform(2, 12), high[0] + rng.uniform(2, 12)])
    if cells is not None:
        return sheet.lines, *_boxes(
            sheet, cells, low[1] - rng.uniform(1.5, 8), high[1] + rng.uniform(0, 7), rng
        )
    if kind < 0.33:
        for row in (high[1] + rng.uniform(-4, 4), low[1] - rng.uniform(-1, 5))[: rng.integers(1, 3)]:
            sheet.draw(-FAR, row, FAR, row)
    elif kind < 0.43:  # ruled or squared paper
        step, darkness = rng.uniform(8, 30), rng.uniform(0.2, 0.9)
        sheet.weight = min(sheet.weight, 0.6)
        for row in np.arange(rng.uniform(0, step), ROWS, step):
            sheet.draw(-FAR, row, FAR, row, darkness=darkness)
        for column in np.arange(rng.uniform(0, step), shape[1] * (rng.random() < 0.6), step):
            sheet.draw(column, -FAR, column, FAR, darkness=0.7 * darkness)
    if rng.random() > 0.15:
        return sheet.lines, low, high
    for side in rng.choice([-1, 1], rng.integers(1, 4)):  # a column's rule, or the black beyond a page's edge
        edge = (high if side > 0 else low)[0] + side * rng.uniform(1, 16)
        left, right = sorted([edge, edge + side * rng.choice([0, 0, rng.uniform(0, 4), FAR])])
        sheet.draw(left, -FAR, right, FAR, darkness=rng.uniform(0.4, 1))
    room = np.array([14, 6])
    return sheet.lines, low - room, high + room


def _boxes(sheet: _Sheet, cells: Floats, top: float, bottom: float, rng: Generator) -> tuple[Floats, Floats]:
    """Draw joined boxes, separate ones or a comb, and give their corners."""
    # A lone cell is cut from a grid, so its lines may run on, and any of its sides may be missing.
    is_cut = len(cells) == 2 and rng.random() < 0.7
    top, bottom = top - 1.5 * is_cut, bottom + 2.5 * is_cut
    on, is_comb = FAR * (rng.random() < 0.5) * is_cut, not is_cut and rng.random() < 0.3
    gap = rng.uniform(1, 2.5) * (len(cells) > 2 and rng.random() < 0.25)
    teeth = bottom - rng.uniform(0.2, 0.7) * (bottom - top) if is_comb else top - on
    for left, right in zip(cells[:-1] + gap, cells[1:] - gap, strict=True):
        sides = [(left, teeth, left, bottom + on), (right, teeth, right, bottom + on)]
        sides += [(left - on, row, right + on, row) for row in (bottom, top)[: 2 - is_comb]]
        for side in sides:
            if not is_cut or rng.random() < 0.6:
                sheet.draw(*side, darkness=rng.uniform(0.4, 1) if is_cut else 1)
    return np.array([cells[0], top]) - sheet.weight, np.array([cells[-1], bottom]) + sheet.weight


def photographed(ink: Floats, lines: Floats, most_blur: float, rng: Generator) -> Floats:
    """The brightness of each pixel."""
    rows, columns = (np.arange(side, dtype=np.float32) for side in ink.shape)
    rows, strength = rows[:, None], rng.uniform(0.15, 1)
    grey: Floats = (1 - strength * ink) * (1 - min(strength * rng.lognormal(-0.1, 0.55), 1) * lines)
    for _ in range(rng.choice(3, p=[0.6, 0.25, 0.15])):  # a cheque's fine waves
        angle, pitch = rng.normal(0, rng.choice([0.15, 1.5])), rng.uniform(2, 7)
        bend = rng.uniform(0, 5) * np.sin(columns / rng.uniform(8, 40) + rng.uniform(0, 7))
        phase = (rows * float(np.cos(angle)) + (columns * float(np.sin(angle)) + bend)) * (2 * np.pi / pitch)
        grey *= 1 - strength * rng.uniform(0.03, 0.3) * np.maximum(np.sin(phase), 0) ** 2
    if rng.random() < 0.15:  # a shadow
        across = (columns - rng.uniform(0, len(columns))) * rng.normal() + (rows - ROWS / 2) * rng.normal()
        grey *= 1 - strength**0.5 * rng.uniform(0, 0.36) * (1 + np.tanh(across / rng.uniform(1, 30)))
    grey += (
        strength * rng.uniform(0, 0.09) * (rng.random() < 0.6) * rng.standard_normal(ink.shape, np.float32)
    )
    blur = most_blur * rng.uniform(0.15, 1 if rng.random() < 0.45 else 0.5)
    grey = ndimage.gaussian_filter(grey, blur * rng.uniform(0.7, 1.3, 2))
    if rng.random() < 0.06:  # the halo of a sharpened photograph
        grey += rng.uniform(0.5, 2) * (grey - ndimage.gaussian_filter(grey, 1.5))
    elif rng.random() < 0.05 and (ink.max() > 0.8 or not ink.any()):  # a fax
        grey = np.tanh((grey - 1 + 0.33 * strength) * 12 / strength) / 2 + 0.5
    grey += strength * rng.uniform(0, 0.012) * rng.standard_normal(ink.shape, np.float32)
    return grey


def cropped(grey: Floats, low: Floats, high: Floats) -> Floats:
    """With NaN beyond these corners. A pixel is left even if they hold none."""
    low = low.clip(0, np.subtract(grey.shape[::-1], 1))
    high = np.maximum(high, low + 1)
    rows, columns = np.arange(0.5, len(grey))[:, None], np.arange(0.5, grey.shape[1])
    grey[(rows < low[1]) | (rows > high[1]) | (columns < low[0]) | (columns > high[0])] = np.nan
    return grey


def distorted(grey: Floats, rng: Generator) -> Floats:
    """A real line of 2 × ROWS, with NaN outside its picture, as if written a little otherwise, in ROWS."""
    height, breadth = np.exp(rng.normal((-0.03, 0), (0.08, 0.12)))
    width = max(round(grey.shape[1] * breadth), 8) // 2 * 2
    rows, columns = np.mgrid[-ROWS:ROWS, :width].astype(np.float32)
    knots = rng.normal(0, 1.2, (2, 4, 2 + width // 20))
    down, across = (np.asarray(Image.fromarray(each).resize((width, 2 * ROWS))) for each in knots)
    tilt = rng.normal(0, 4) * (columns / width - 0.5)
    from_rows = ROWS + rows / height + rng.normal(0, 1.5) + tilt + down
    from_columns = columns / breadth + rng.normal(0, 0.15) * rows + across
    moved = ndimage.map_coordinates(grey, (from_rows, from_columns), order=1, mode="nearest")
    if rng.random() < 0.3:  # a broader pen
        moved = np.minimum(moved, np.roll(moved, 1, rng.integers(2)))
    halved: Floats = (moved[::2, ::2] + moved[1::2, ::2] + moved[::2, 1::2] + moved[1::2, 1::2]) / 4
    return halved
