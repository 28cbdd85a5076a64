"""Following a template with an unsteady pen, so that no two writings of it are alike."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline

from rbm_engine.core.arrays import Floats

TEMPLATES = tomllib.loads(Path(__file__).with_name("templates.toml").read_text("utf-8"))
POINTS_A_CURVE = 24


def pen_paths(templates: Sequence[str], rng: np.random.Generator) -> list[Floats]:
    """One writing of a template. Each path is points × (x, y); together they fit the unit square."""
    template = templates[int(rng.integers(len(templates)))]
    strokes = [_follow(stroke, rng) for stroke in template.split("/")]
    points = _in_a_new_hand(np.concatenate(strokes), rng)
    low, high = points.min(axis=0), points.max(axis=0)
    points = (points - (low + high) / 2) / (high - low).max() + 0.5
    return np.split(points, np.cumsum([len(stroke) for stroke in strokes[:-1]], dtype=int))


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
