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
    training_field: str | None = None
    logarithmic: bool = False


class _Line(NamedTuple):
    name: str
    points: Points
    colour: int


class _Chart(NamedTuple):
    title: str
    lines: list[_Line]
    logarithmic: bool = False


class _Axis(NamedTuple):
    ticks: Floats
    start: int
    end: int

    def place(self, values: Floats) -> Floats:
        return np.interp(values, self.ticks[[0, -1]], (self.start, self.end))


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
    charts = [chart for panel in _PANELS if (chart := _chart(panel, history)).lines]
    charts = charts or [_Chart("No training history", [])]
    rows = math.ceil(len(charts) / _COLUMNS)
    columns = math.ceil(len(charts) / rows)
    check_size(columns * WIDTH, rows * HEIGHT, scale)
    picture = Image.new("RGB", (columns * WIDTH * scale, rows * HEIGHT * scale), "white")
    for index, chart in enumerate(charts):
        row, column = divmod(index, columns)
        drawn = _draw(chart, _OVERSAMPLING * scale).reduce(_OVERSAMPLING)
        picture.paste(drawn, (column * drawn.width, row * drawn.height))
    return png(picture)


def _draw(chart: _Chart, zoom: int) -> Image.Image:
    picture = Image.new("RGB", (WIDTH * zoom, HEIGHT * zoom), "white")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(11 * zoom)

    def write(x: float, y: float, text: str, anchor: str, colour: str = "#333333") -> None:
        pen.text((x * zoom, y * zoom), text, colour, font, anchor)

    write(_LEFT, _TOP - 14, chart.title, "ls")
    if not (lines := chart.lines[: len(_COLOURS)]):
        return picture
    epochs, values = np.array([point for line in lines for point in line.points], float).T
    is_logarithmic = chart.logarithmic and 1 / _LARGEST_VALUE < values.min() < values.max() / 10
    across, up = _Axis(_ticks(epochs, 1), _LEFT, _RIGHT), _Axis(_ticks(values), _BOTTOM, _TOP)
    if is_logarithmic:
        up = _Axis(_ticks(np.log10(values), 1), _BOTTOM, _TOP)
    for tick, y in zip(up.ticks, up.place(up.ticks), strict=True):
        pen.line((_LEFT * zoom, y * zoom, _RIGHT * zoom, y * zoom), "#e4e7eb", zoom)
        write(_LEFT - 6, y, f"{10**tick if is_logarithmic else tick:.5g}", "rm")
    for tick, x in zip(across.ticks, across.place(across.ticks), strict=True):
        write(x, _BOTTOM + 6, f"{tick:.5g}", "mt")
    write((_LEFT + _RIGHT) / 2, _BOTTOM + 21, "epoch", "mt")
    for place, line in enumerate(lines):
        colour, (xs, ys) = _COLOURS[line.colour % len(_COLOURS)], np.array(line.points, float).T
        path = zoom * np.column_stack([across.place(xs), up.place(np.log10(ys) if is_logarithmic else ys)])
        pen.line(path.ravel().tolist(), colour, round(1.5 * zoom))
        pen.circle(path[-1].tolist(), 2.5 * zoom, colour)
        write(_RIGHT, _TOP + 4 + 13 * place, caption(line.name), "rt", colour)
    return picture


def _ticks(values: Floats, least_step: float = 1 / _LARGEST_VALUE) -> Floats:
    """A few round numbers, evenly spaced, that span the values."""
    low, high = values.min(), values.max()
    rough = max((high - low) / 5, abs(high) / 1000, least_step)
    decade = 10.0 ** math.floor(math.log10(rough))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= rough)
    first = math.floor(low / step)
    return step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)


def _chart(panel: _Panel, history: History) -> _Chart:
    """A line for each stage. A lone stage shows its training and validation values together."""
    title, stages = panel.title, _by_stage(history, panel.field)
    if not panel.training_field:
        # A stage keeps its colour in every chart, whichever others appear there.
        order = {name: place for place, name in enumerate(dict.fromkeys(map(_stage_name, history)))}
        lines = [_Line(name, points, order[name]) for name, points in stages.items()]
    elif len(stages) > 1:
        title = f"{title} on validation, by stage or learning rate"
        lines = [_Line(name, points, place) for place, (name, points) in enumerate(stages.items())]
    else:
        lines = [_Line("train", points, 0) for points in _by_stage(history, panel.training_field).values()]
        lines += [_Line("validation", points, 1) for points in stages.values()]
    return _Chart(title, lines, panel.logarithmic)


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
