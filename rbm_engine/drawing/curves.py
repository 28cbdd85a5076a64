"""Training curves: a chart for each quantity that a model's history records."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from rbm_engine.drawing.canvas import caption, check_size, png
from rbm_engine.drawing.chart import HEIGHT, WIDTH, Line, line_chart

_COLUMNS = 3
_LARGEST_VALUE = 1e30


class _Panel(NamedTuple):
    title: str
    fields: dict[str, str]
    """Each of the history's fields, with its word in the legend."""
    logarithmic: bool = False


_PANELS = (
    _Panel("Reconstruction error (squared, per unit)", {"reconstruction_squared": ""}),
    _Panel("Pseudo-log-likelihood", {"pseudo_likelihood": ""}),
    _Panel("Free-energy gap", {"free_energy_gap": ""}),
    _Panel("Loss", {"train_loss": "train", "validation_loss": "validation"}, logarithmic=True),
    _Panel(
        "Error rate", {"train_error_rate": "train", "validation_error_rate": "validation"}, logarithmic=True
    ),
    _Panel("Update / weight (0.001 is healthy)", {"update_ratio": ""}, logarithmic=True),
)


def training_curves(history: list[dict[str, Any]], scale: int = 1) -> bytes:
    """Quantities that were not recorded get no chart."""
    found = [(panel, lines) for panel in _PANELS if (lines := _lines(panel, history))]
    found = found or [(_Panel("No training history", {}), [])]
    rows = math.ceil(len(found) / _COLUMNS)
    columns = math.ceil(len(found) / rows)
    check_size(columns * WIDTH, rows * HEIGHT, scale)
    picture = Image.new("RGB", (columns * WIDTH * scale, rows * HEIGHT * scale), "white")
    for index, (panel, lines) in enumerate(found):
        row, column = divmod(index, columns)
        chart = line_chart(panel.title, lines, scale, panel.logarithmic)
        picture.paste(chart, (column * chart.width, row * chart.height))
    return png(picture)


def _lines(panel: _Panel, history: list[dict[str, Any]]) -> list[Line]:
    points = defaultdict(list)
    for record in history:
        for field, word in panel.fields.items():
            if _plottable(record.get(field)) and _plottable(record.get("epoch")):
                points[_run_name(record), word].append((record["epoch"], record[field]))
    one_run = len({run for run, _ in points}) == 1
    return [
        Line(caption(word if one_run and word else f"{run} {word}".strip()), *np.array(pairs, float).T)
        for (run, word), pairs in points.items()
    ]


def _run_name(record: dict[str, Any]) -> str:
    return f"RBM {record['layer']}" if record.get("layer") else str(record.get("stage", ""))


def _plottable(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < _LARGEST_VALUE
