"""Training curves: a chart for each quantity that a model's history records."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from rbm_engine.drawing.canvas import caption, check_size, png
from rbm_engine.drawing.chart import HEIGHT, WIDTH, Line, line_chart

_COLUMNS = 3
_LARGEST_VALUE = 1e30


class _Panel(NamedTuple):
    title: str
    field: str
    training_field: str | None = None
    logarithmic: bool = False


class _Chart(NamedTuple):
    title: str
    lines: list[Line]
    logarithmic: bool = False


_PANELS = (
    _Panel("Reconstruction error (squared, per unit)", "reconstruction_squared"),
    _Panel("Pseudo-log-likelihood", "pseudo_likelihood"),
    _Panel("Free-energy gap (validation - train)", "free_energy_gap"),
    _Panel("Loss", "validation_loss", "train_loss", logarithmic=True),
    _Panel("Error rate", "validation_error_rate", "train_error_rate", logarithmic=True),
    _Panel("Update / weight (near 0.001, then fading)", "update_ratio", logarithmic=True),
)


def training_curves(history: list[dict[str, Any]], scale: int = 1) -> bytes:
    """Quantities that were not recorded get no chart."""
    found = [chart for panel in _PANELS if (chart := _chart(panel, history)).lines]
    found = found or [_Chart("No training history", [])]
    rows = math.ceil(len(found) / _COLUMNS)
    columns = math.ceil(len(found) / rows)
    check_size(columns * WIDTH, rows * HEIGHT, scale)
    picture = Image.new("RGB", (columns * WIDTH * scale, rows * HEIGHT * scale), "white")
    for index, chart in enumerate(found):
        row, column = divmod(index, columns)
        drawn = line_chart(chart.title, chart.lines, scale, chart.logarithmic)
        picture.paste(drawn, (column * drawn.width, row * drawn.height))
    return png(picture)


def _chart(panel: _Panel, history: list[dict[str, Any]]) -> _Chart:
    """A line for each stage. A lone stage shows its training and validation values together."""
    stages = _by_stage(history, panel.field)
    if not panel.training_field:
        # A stage keeps its colour in every chart, whichever others appear there.
        order = {name: place for place, name in enumerate(dict.fromkeys(map(_stage_name, history)))}
        lines = [replace(line, colour=order[name]) for name, line in zip(stages, _lines(stages), strict=True)]
        return _Chart(panel.title, lines, panel.logarithmic)
    if len(stages) > 1:
        return _Chart(f"{panel.title} on validation, by learning rate", _lines(stages), panel.logarithmic)
    both = {"train": _by_stage(history, panel.training_field), "validation": stages}
    lines = [replace(line, name=name) for name, found in both.items() for line in _lines(found)]
    return _Chart(panel.title, lines, panel.logarithmic)


def _by_stage(history: list[dict[str, Any]], field: str) -> dict[str, list[tuple[float, float]]]:
    points = defaultdict(list)
    for record in history:
        if _plottable(record.get(field)) and _plottable(record.get("epoch")):
            points[_stage_name(record)].append((record["epoch"], record[field]))
    return points


def _lines(stages: dict[str, list[tuple[float, float]]]) -> list[Line]:
    return [Line(caption(name), *np.array(points, float).T) for name, points in stages.items()]


def _stage_name(record: dict[str, Any]) -> str:
    """The stages of a learning-rate search are numbered, and are better known by their rates."""
    stage, rate = str(record.get("stage", "")), record.get("learning_rate")
    return f"{rate:g}" if stage.startswith("classifier ") and _plottable(rate) else stage


def _plottable(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < _LARGEST_VALUE
