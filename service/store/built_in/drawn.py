"""The built-in data set `drawn`: digits in styles that American mail lacks, drawn from stroke templates."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from rbm_engine.core.arrays import Floats
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.data.framing import Framing, frame
from rbm_engine.reading.tracing import trace_character
from rbm_engine.synthetic.pen import TEMPLATES, pen_paths

SHAPE = (16, 16)
COUNT = 5000
CANVAS_SIDE = 64
PEN_SKIPS = 0.025


def drawn_digits(count: int = COUNT, seed: int = 0) -> Dataset:
    """`count` digits, the classes in turn, each in a hand of its own."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 10
    strokes = [photographed(written(TEMPLATES["usual"][str(digit)], rng), rng) for digit in labels.tolist()]
    images = frame(strokes, SHAPE, Framing()).reshape(count, -1)
    return Dataset(train=Split(images, labels), classes=tuple(range(10)), image_shape=SHAPE)


def written(templates: Sequence[str], rng: np.random.Generator, boldest: float = 0.13) -> Image.Image:
    return draw(pen_paths(templates, rng), CANVAS_SIDE, rng.uniform(0.03, boldest))


def photographed(sharp: Image.Image, rng: np.random.Generator) -> Floats:
    """The strokes as a camera might see them: small, blurred, and from a pen that fades and skips."""
    side = int(rng.integers(22, 48))
    ink = np.asarray(sharp.resize((side, side)).filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.8)))) / 255
    pressure = rng.uniform(0.5, 1, (8, 8)) * (rng.random((8, 8)) > PEN_SKIPS)
    return trace_character(ink * np.asarray(Image.fromarray(pressure).resize((side, side))).clip(0.1, 1))


def draw(paths: list[Floats], side: int, pen_width: float) -> Image.Image:
    """White on black, with a margin and a round pen whose width is a share of the digit's size."""
    canvas = Image.new("L", (2 * side, 2 * side))  # halved at the end, to smooth the edges
    pen = ImageDraw.Draw(canvas)
    size = 0.75 * canvas.width
    width = max(1, round(pen_width * size))
    for path in paths:
        points = ((path - 0.5) * size + side).tolist()
        pen.line(points, fill=255, width=width)
        for point in points:
            pen.circle(point, (width - 1) / 2, fill=255)
    return canvas.reduce(2)
