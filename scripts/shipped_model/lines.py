"""Made-up photographs of numbers, and the right and wrong cuts that the line reader makes in them."""

from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.data.dataset import UNLABELLED, Split
from rbm_engine.reading.geometry import bounds, rescale
from rbm_engine.reading.normalising import open_picture
from rbm_engine.reading.segmentation import cut, trace_line
from rbm_engine.reading.writing import find_writing
from scripts.shipped_model.characters import any_font, glyph
from service.store.built_in.drawn import draw, pen_paths
from service.store.built_in.drawn_templates import TEMPLATES

HEIGHT = 48
NONE = UNLABELLED

Hand: TypeAlias = Callable[[int], Floats]
"""Gives the ink of a digit."""


class Line(NamedTuple):
    digits: list[int]
    file: bytes
    owners: Integers
    """For each pixel, the place of the digit whose ink is there, or NONE."""


def compose_line(real: Split, rng: Generator) -> Line:
    """A number in one hand or font, on paper. `real` holds 28 × 28 handwritten digits."""
    digits = rng.integers(10, size=rng.integers(2, 7))
    if rng.random() < 0.3:  # round amounts
        digits[rng.integers(1, len(digits)) :] = 0
    ink, owners = _write(digits.tolist(), _any_hand(real, rng), rng)
    slant, tilt, scale = rng.normal(0.12, 0.2), rng.normal(0, 0.025), HEIGHT / rng.uniform(22, 46)
    ink = ndimage.gaussian_filter(ink, rng.uniform(0.4, 0.9) * scale)
    ink, owners = _warp(ink, slant, tilt, scale, order=1), _warp(owners + 1, slant, tilt, scale, order=0) - 1
    rows, columns = bounds(ink > 0.1)
    top, bottom, left, right = rng.integers(1, 12, 4)
    crop = np.s_[
        max(rows.start - top, 0) : rows.stop + bottom, max(columns.start - left, 0) : columns.stop + right
    ]
    return Line(digits.tolist(), _on_paper(ink[crop] / ink.max(), rng), owners[crop])


def labelled_cuts(line: Line) -> Iterator[tuple[Floats, int]]:
    """Each run of pieces that is clearly one digit, with that digit; or clearly not, with NONE."""
    picture = open_picture(line.file, None)
    if (writing := find_writing(picture, picture.view())) is None:
        return
    strokes = trace_line(writing.pixels)
    pieces, box = cut(strokes), writing.box
    rows, sheared = np.nonzero(pieces.labels)
    owners = line.owners[
        (box.top + (rows + 0.5) * (box.bottom - box.top) / len(strokes)).astype(int),
        (box.left + (pieces.columns[rows, sheared] + 0.5) * (box.right - box.left) / strokes.shape[1]).astype(
            int
        ),
    ]
    areas = np.zeros((len(pieces), len(line.digits) + 1))
    np.add.at(areas, (pieces.labels[rows, sheared] - 1, owners), 1)
    totals = np.maximum(areas.sum(axis=0), 1)
    for run in pieces.runs():
        inside = areas[run.start : run.stop].sum(axis=0)
        shares = (inside / totals)[:-1]
        place = int(shares.argmax())
        foreign = shares.sum() - shares[place]
        if shares[place] > 0.9 and foreign < 0.13 and inside[-1] < 0.3 * totals[place]:
            yield pieces.character(run), line.digits[place]
        elif shares[place] < 0.68 or foreign > 0.35:
            yield pieces.character(run), NONE


def _any_hand(real: Split, rng: Generator) -> Hand:
    kind = rng.random()
    if kind < 0.35:
        return partial(_real_digit, real, rng.uniform(0.35, 0.85), rng)
    if kind < 0.42:
        font = any_font(rng)
        return lambda digit: glyph(str(digit), font)
    pen = rng.uniform(0.04, 0.11)
    return lambda digit: np.asarray(draw(pen_paths(TEMPLATES[digit], rng), 64, pen), np.float32) / 255


def _real_digit(real: Split, level: float, rng: Generator, digit: int) -> Floats:
    image = rescale(real.inputs[rng.choice(np.flatnonzero(real.labels == digit))].reshape(28, 28), 3)
    ink: Floats = (6 * (image - level * image.max()) + 0.5).clip(0, 1)
    return ink


def _write(digits: list[int], hand: Hand, rng: Generator) -> tuple[Floats, Integers]:
    """Digits apart, touching or linked, with a separator and a closing dash now and then."""
    layers = [Image.new("L", (3 * HEIGHT * (len(digits) + 2), 2 * HEIGHT)) for _ in range(len(digits) + 1)]
    pen = partial(ImageDraw.Draw(layers[-1]).line, fill=255, width=int(rng.integers(3, 5)))
    spacing, nought, breadth = rng.uniform(-0.05, 0.3), rng.uniform(0.5, 1.1), rng.uniform(0.8, 1.35)
    is_linked, separated = rng.random() < 0.3, len(digits) - 3 if rng.random() < 0.5 else 0
    right, handle = HEIGHT // 4, None
    for place, (digit, layer) in enumerate(zip(digits, layers, strict=False)):
        if place and place == separated:
            x, y = right + rng.uniform(2, 8), 1.45 * HEIGHT + rng.normal(0, 3)
            pen([x, y, x - rng.uniform(0, 4), y + rng.uniform(3, 14)])
            right += int(rng.integers(5, 18))
        ink = hand(digit)
        ink = ink[bounds(ink > 0.2)]
        size = HEIGHT * min(rng.normal(1, 0.1) * (min(nought, 1) if digit == 0 and place else 1), 1.3)
        height = size / max(1, ink.shape[1] / len(ink) / 1.2)
        aspect = min(ink.shape[1] / len(ink) * breadth * (HEIGHT / size) ** 0.5, 1.6)
        ink = np.asarray(Image.fromarray(ink).resize((1 + int(aspect * height), int(height)))).clip(0, 1)
        left = right + round(
            HEIGHT * max(rng.normal(spacing - 0.12 * (is_linked and digit == 0), 0.09), -0.22)
        )
        top = round(HEIGHT - len(ink) / 2 + rng.uniform(0, 0.5) * (HEIGHT - size) + rng.normal(0, 2))
        layer.paste(Image.fromarray((255 * ink).astype(np.uint8)), (left, top))
        row = int(len(ink) * rng.uniform(0.03, 0.25))
        inked = np.flatnonzero(ink[row] >= ink[row].max() / 2)
        if handle and is_linked and rng.random() < (0.8 if digit == 0 else 0.3):
            pen([*handle, left + int(inked[0]), top + row])
        right, handle = (
            left + ink.shape[1],
            (left + int(inked[-1]), top + row) if digit in (0, 5, 8) else None,
        )
    for _ in range(rng.choice(3, p=[0.6, 0.28, 0.12])):
        x, y = right + rng.uniform(4, 16), HEIGHT * rng.uniform(0.85, 1.45)
        pen([x, y, x + rng.uniform(3, 40), y + rng.normal(-2, 3)])
    inks = np.stack([np.asarray(layer.crop((0, 0, right + HEIGHT, layer.height))) for layer in layers])
    owners = np.full(inks.shape[1:], NONE, np.int8)
    for place, layer_ink in enumerate(inks[:-1]):
        owners[layer_ink > 0] = place
    return inks.max(axis=0) / np.float32(255), np.where(
        owners == NONE, ndimage.maximum_filter(owners, 3), owners
    )


def _warp(array: NDArray[Any], slant: float, tilt: float, scale: float, order: Literal[0, 1]) -> NDArray[Any]:
    shape = np.rint((np.array(array.shape) + HEIGHT / 2) / scale).astype(int)
    matrix = scale * np.array([[1, tilt], [slant, 1]])
    offset = np.array(array.shape) / 2 - matrix @ (shape / 2)
    return ndimage.affine_transform(array, matrix, offset, tuple(shape), order=order)


def _on_paper(ink: Floats, rng: Generator) -> bytes:
    """A JPEG of the ink, from a pen of uneven pressure, on plain, ruled or finely patterned paper."""
    rows, columns = np.indices(ink.shape)
    paper = np.full(ink.shape, rng.uniform(0.5, 0.95))
    for _ in range(rng.integers(3)):
        angle, pitch = rng.choice([0, rng.uniform(0, np.pi)]), rng.uniform(2.5, 9)
        across = rows * np.cos(angle) + columns * np.sin(angle) + rng.uniform(0, 3) * np.sin(columns / 20)
        paper *= 1 - rng.uniform(0.03, 0.2) * (1 - np.abs(across % pitch - 1)).clip(0)
    if rng.random() < 0.3:
        level = len(ink) * rng.uniform(0.7, 1) + rng.normal(0, 0.01) * columns
        paper *= 1 - rng.uniform(0.1, 0.6) * (1.2 - np.abs(rows - level)).clip(0, 1)
    pressure = np.asarray(Image.fromarray(rng.uniform(0.55, 1, (5, 20))).resize(ink.shape[::-1]))
    grey = paper * (1 - rng.uniform(0.55, 1) * pressure * ink) + rng.normal(0, 0.012, ink.shape)
    file = BytesIO()
    Image.fromarray((255 * grey.clip(0, 1)).astype(np.uint8)).save(
        file, "JPEG", quality=int(rng.integers(60, 95))
    )
    return file.getvalue()
