"""The built-in data set `drawn`: digits in styles that American mail lacks, drawn from stroke templates."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy.interpolate import make_interp_spline

from rbm_engine.core.arrays import Floats
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.data.framing import Framing, frame
from rbm_engine.reading.tracing import trace_character
from service.store.built_in.drawn_templates import TEMPLATES

SHAPE = (16, 16)
COUNT = 5000
CANVAS_SIDE = 64
POINTS_A_CURVE = 24
PEN_SKIPS = 0.025


def drawn_digits(count: int = COUNT, seed: int = 0) -> Dataset:
    """`count` digits, the classes in turn, each in a hand of its own."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % len(TEMPLATES)
    strokes = [photographed(written(TEMPLATES[digit], rng), rng) for digit in labels.tolist()]
    images = frame(strokes, SHAPE, Framing()).reshape(count, -1)
    return Dataset(train=Split(images, labels), classes=tuple(TEMPLATES), image_shape=SHAPE)


def written(templates: Sequence[str], rng: np.random.Generator, boldest: float = 0.13) -> Image.Image:
    return draw(pen_paths(templates, rng), CANVAS_SIDE, rng.uniform(0.03, boldest))


def photographed(sharp: Image.Image, rng: np.random.Generator) -> Floats:
    """The strokes as a camera might see them: small, blurred, and from a pen that fades and skips."""
    side = int(rng.integers(22, 48))
    ink = np.asarray(sharp.resize((side, side)).filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.8)))) / 255
    pressure = rng.uniform(0.5, 1, (8, 8)) * (rng.random((8, 8)) > PEN_SKIPS)
    return trace_character(ink * np.asarray(Image.fromarray(pressure).resize((side, side))).clip(0.1, 1))


def pen_paths(templates: Sequence[str], rng: np.random.Generator) -> list[Floats]:
    """One writing of a template. Each path is points × (x, y); together they fit the unit square."""
    template = templates[int(rng.integers(len(templates)))]
    strokes = [_follow(stroke, rng) for stroke in template.split("/")]
    points = _in_a_new_hand(np.concatenate(strokes), rng)
    low, high = points.min(axis=0), points.max(axis=0)
    points = (points - (low + high) / 2) / (high - low).max() + 0.5
    return np.split(points, np.cumsum([len(stroke) for stroke in strokes[:-1]], dtype=int))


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


def _follow(stroke: str, rng: np.random.Generator) -> Floats:
    """Follow a template's stroke, missing each of its points a little. The result is centred on zero."""
    unsteadiness = rng.uniform(0.1, 0.45)
    start = np.empty((0, 2))
    curves = []
    for curve in stroke.split(","):
        aims = np.array([[int(figure) for figure in point] for point in curve.split()])
        knots = np.vstack([start, aims + rng.normal(0, unsteadiness, aims.shape)])
        curves.append(_curve_through(knots))
        start = knots[-1:]
    path = _with_loose_end(_with_loose_end(np.concatenate(curves), rng)[::-1], rng)
    traced: Floats = (path + rng.normal(0, 0.2, 2)) / 9 - 0.5
    return traced


def _with_loose_end(path: Floats, rng: np.random.Generator) -> Floats:
    """Now and then the pen stops short, runs on, or leaves a small hook."""
    heading = (path[-1] - path[-3]) / np.linalg.norm(path[-1] - path[-3])
    endings = [
        path,
        path[: -rng.integers(1, 4)],
        np.vstack([path, path[-1] + heading * rng.uniform(0, 1.5)]),
        np.vstack([path, path[-1] + rng.normal(0, 0.6, 2)]),
    ]
    return endings[rng.choice(len(endings), p=[0.55, 0.15, 0.15, 0.15])]


def _curve_through(knots: Floats) -> Floats:
    """A centripetal spline, which neither overshoots nor loops between close points."""
    times = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(knots, axis=0), axis=1) ** 0.5)])
    spline = make_interp_spline(times, knots, k=min(2, len(knots) - 1))
    return np.asarray(spline(np.linspace(0, times[-1], POINTS_A_CURVE)))


def _in_a_new_hand(points: Floats, rng: np.random.Generator) -> Floats:
    """Vary the wobble, the height of the waist, the taper, the aspect, the slant and the tilt."""
    waves = np.sin(points @ rng.normal(0, 4, (2, 3)) + rng.uniform(0, 2 * np.pi, 3))
    x, y = (points + waves @ rng.normal(0, 0.025, (3, 2))).T
    y = y + rng.normal(0, 0.35) * (0.25 - y**2)
    x = x * (1 + rng.normal(0, 0.25) * y) * rng.triangular(0.25, 0.6, 1.5) - rng.normal(0.08, 0.15) * y
    tilt = rng.normal(0, 0.14)
    return np.column_stack([x * np.cos(tilt) - y * np.sin(tilt), x * np.sin(tilt) + y * np.cos(tilt)])
