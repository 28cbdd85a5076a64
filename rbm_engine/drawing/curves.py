"""Training curves: a chart for each quantity that a model's history records."""

import io
import math
import threading
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from rbm_engine.drawing.canvas import caption, check_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

History: TypeAlias = list[dict[str, Any]]
Points: TypeAlias = list[tuple[float, float]]

WIDTH, HEIGHT = 380, 250
"""Of one chart, in pixels."""

_DPI = 100
_COLUMNS = 3
_PLOT_AREA = (0.15, 0.17, 0.81, 0.69)  # left, bottom, width and height, as parts of a chart
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's
_LARGEST_VALUE = 1e30
_MATPLOTLIB = threading.Lock()  # its figures share fonts and caches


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


_PANELS = (
    _Panel("Log-likelihood", "validation_log_likelihood", "train_log_likelihood"),
    _Panel("Reconstruction error (squared, per unit)", "reconstruction_squared"),
    _Panel("Pseudo-log-likelihood", "pseudo_likelihood"),
    _Panel("Free-energy gap (validation − train)", "free_energy_gap"),
    _Panel("Loss", "validation_loss", "train_loss", logarithmic=True),
    _Panel("Error rate", "validation_error_rate", "train_error_rate", logarithmic=True),
    _Panel("Mean absolute error", "validation_mean_absolute_error", "train_mean_absolute_error"),
    _Panel("Autoencoder's error", "validation_reconstruction_squared", "train_reconstruction_squared"),
    _Panel("Update / weight (near 0.001, then fading)", "update_ratio", logarithmic=True),
)


def training_curves(history: History, scale: int = 1) -> bytes:
    """Quantities that were not recorded get no chart."""
    from matplotlib.figure import Figure

    charts = [chart for panel in _PANELS if (chart := _chart(panel, history)).lines]
    charts = charts or [_Chart("No training history", [])]
    rows = math.ceil(len(charts) / _COLUMNS)
    columns = math.ceil(len(charts) / rows)
    check_size(columns * WIDTH, rows * HEIGHT, scale)
    left, bottom, width, height = _PLOT_AREA
    buffer = io.BytesIO()
    with _MATPLOTLIB:
        figure = Figure((columns * WIDTH / _DPI, rows * HEIGHT / _DPI), _DPI * scale, facecolor="white")
        for index, chart in enumerate(charts):
            row, column = divmod(index, columns)
            corner = (column + left) / columns, (rows - 1 - row + bottom) / rows
            _draw(chart, figure.add_axes((*corner, width / columns, height / rows)))
        figure.savefig(buffer, format="png", dpi="figure", metadata={"Software": None})
    return buffer.getvalue()


def _draw(chart: _Chart, axes: "Axes") -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator

    axes.set_title(chart.title, loc="left", fontsize=9, y=1, pad=8)
    if not (lines := chart.lines[: len(_COLOURS)]):
        axes.set_axis_off()
        return
    for line in lines:
        colour = _COLOURS[line.colour % len(_COLOURS)]
        axes.plot(*zip(*line.points, strict=True), color=colour, marker="o", markersize=3, markevery=[-1])
    values = [value for line in lines for _, value in line.points]
    if chart.logarithmic and 1 / _LARGEST_VALUE < min(values) < max(values) / 10:
        axes.set_yscale("log")
        if max(values) < 300 * min(values):
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.minorticks_off()
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=(1, 2, 5, 10)))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:.5g}")
    axes.set_xlabel("epoch", fontsize=8)
    axes.tick_params(labelsize=8, length=0)
    axes.grid(axis="y", color="#e4e7eb")
    axes.spines[["left", "right", "top"]].set_visible(False)
    names = [caption(line.name) for line in lines]
    legend = axes.legend(axes.lines, names, loc="best", fontsize=7, edgecolor="none")
    for text in legend.get_texts():
        text.set_parse_math(False)  # a stage's name comes from the model's file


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
