"""Training curves: a chart for each quantity that a model's history records."""

import math
from collections import defaultdict
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rbm_engine.core.arrays import Floats
from rbm_engine.drawing.canvas import caption, check_size, png

History: TypeAlias = list[dict[str, Any]]
Points: TypeAlias = list[tuple[float, float]]
Lines: TypeAlias = list[tuple[str, Points, int]]
"""Each line's name, its points and the number of its colour."""

WIDTH, HEIGHT = 380, 250
"""Of one chart, in pixels."""

_COLUMNS = 3
_LEFT, _TOP, _RIGHT, _BOTTOM = 58, 36, WIDTH - 16, HEIGHT - 40
_OVERSAMPLING = 3
"""Pillow does not smooth lines, so a chart is drawn larger and then reduced."""
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's
_LARGEST_VALUE = 1e30


class _Panel(NamedTuple):
    title: str
    field: str
    training_field: str = ""
    logarithmic: bool = False


_PANELS = (
    _Panel("Log-likelihood", "validation_log_likelihood", "train_log_likelihood"),
    _Panel("Reconstruction error (squared, per unit)", "reconstruction_squared"),
    _Panel("Pseudo-log-likelihood", "pseudo_likelihood"),
    _Panel("Free-energy gap (validation - train)", "free_energy_gap"),
    _Panel("Loss", "validation_loss", "train_loss", logarithmic=True),
    _Panel("Error rate", "validation_error_rate", "train_error_rate", logarithmic=True),
    _Panel("Mean absolute error", "validation_mean_absolute_error", "train_mean_absolute_error"),
    _Panel("Autoencoder's error", "validation_reconstruction_squared", "train_reconstruction_squared"),
    _Panel("Update / weight (near 0.001, then fading)", "update_ratio", logarithmic=True),
)


def training_curves(history: History, scale: int = 1) -> bytes:
    """Quantities that were not recorded get no chart."""
    charts = [chart for panel in _PANELS if (chart := _chart(panel, history))[1]]
    charts = charts or [(_Panel("No training history", ""), [])]
    rows = math.ceil(len(charts) / _COLUMNS)
    columns = math.ceil(len(charts) / rows)
    check_size(columns * WIDTH, rows * HEIGHT, scale)
    picture = Image.new("RGB", (columns * WIDTH * scale, rows * HEIGHT * scale), "white")
    for index, (panel, lines) in enumerate(charts):
        row, column = divmod(index, columns)
        drawn = _draw(panel, lines[: len(_COLOURS)], _OVERSAMPLING * scale).reduce(_OVERSAMPLING)
        picture.paste(drawn, (column * drawn.width, row * drawn.height))
    return png(picture)


def _draw(panel: _Panel, lines: Lines, zoom: int) -> Image.Image:
    picture = Image.new("RGB", (WIDTH * zoom, HEIGHT * zoom), "white")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(11 * zoom)

    def write(x: float, y: float, text: str, anchor: str, colour: str = "#333333") -> None:
        pen.text((x * zoom, y * zoom), text, colour, font, anchor)

    write(_LEFT, _TOP - 14, panel.title, "ls")
    if not lines:
        return picture
    epochs, values = np.vstack([points for _, points, _ in lines], dtype=float).T
    is_logarithmic = panel.logarithmic and 1 / _LARGEST_VALUE < values.min() < values.max() / 10
    across, up = _ticks(epochs, 1), _ticks(np.log10(values), 1) if is_logarithmic else _ticks(values)
    for tick, y in zip(up, np.linspace(_BOTTOM, _TOP, len(up)), strict=True):
        pen.line((_LEFT * zoom, y * zoom, _RIGHT * zoom, y * zoom), "#e4e7eb", zoom)
        write(_LEFT - 6, y, f"{10**tick if is_logarithmic else tick:.5g}", "rm")
    for tick, x in zip(across, np.linspace(_LEFT, _RIGHT, len(across)), strict=True):
        write(x, _BOTTOM + 6, f"{tick:.5g}", "mt")
    write((_LEFT + _RIGHT) / 2, _BOTTOM + 21, "epoch", "mt")
    for place, (name, points, number) in enumerate(lines):
        colour, (epochs, values) = _COLOURS[number % len(_COLOURS)], np.array(points, float).T
        xs = np.interp(epochs, across[[0, -1]], (_LEFT, _RIGHT))
        ys = np.interp(np.log10(values) if is_logarithmic else values, up[[0, -1]], (_BOTTOM, _TOP))
        path = zoom * np.column_stack([xs, ys])
        pen.line(path.ravel().tolist(), colour, round(1.5 * zoom))
        pen.circle(path[-1].tolist(), 2.5 * zoom, colour)
        write(_RIGHT, _TOP + 4 + 13 * place, caption(name), "rt", colour)
    return picture


def _ticks(values: Floats, least_step: float = 1 / _LARGEST_VALUE) -> Floats:
    """A few round numbers, evenly spaced, that span the values."""
    low, high = values.min(), values.max()
    rough = max((high - low) / 5, abs(high) / 1000, least_step)
    decade = 10.0 ** math.floor(math.log10(rough))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= rough)
    first = math.floor(low / step)
    return step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)


def _chart(panel: _Panel, history: History) -> tuple[_Panel, Lines]:
    """A line for each stage. A lone stage shows its training and validation values together."""
    stages = _by_stage(history, panel.field)
    if not panel.training_field:
        # A stage keeps its colour in every chart, whichever others appear there.
        order = {name: place for place, name in enumerate(dict.fromkeys(map(_stage_name, history)))}
        return panel, [(name, points, order[name]) for name, points in stages.items()]
    if len(stages) > 1:
        panel = panel._replace(title=f"{panel.title} on validation, by stage or learning rate")
        return panel, [(name, points, place) for place, (name, points) in enumerate(stages.items())]
    train = [("train", points, 0) for points in _by_stage(history, panel.training_field).values()]
    return panel, train + [("validation", points, 1) for points in stages.values()]


def _by_stage(history: History, field: str) -> dict[str, Points]:
    points = defaultdict(list)
    for record in history:
        if _plottable(record.get(field)) and _plottable(record.get("epoch")):
            points[_stage_name(record)].append((record["epoch"], record[field]))
    return points


def _stage_name(record: dict[str, Any]) -> str:
    """The stages of a learning-rate search are numbered, and are better known by their rates."""
    stage, rate = str(record.get("stage", "")), record.get("learning_rate")
    return f"{rate:g}" if stage.startswith("classifier ") and _plottable(rate) else stage


def _plottable(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < _LARGEST_VALUE
