"""A small line chart."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from rbm_engine.arrays import Floats
from rbm_engine.drawing.canvas import font

WIDTH, HEIGHT = 380, 250

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, WIDTH - 18, 56, HEIGHT - 40
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's
_TEXT, _FAINT_TEXT, _GRID = "#1f2933", "#66717d", "#e4e7eb"
_MOST_POINTS = 1000
_SMOOTHING = 2  # Pillow's lines are jagged, so draw large and reduce.


@dataclass(frozen=True)
class Line:
    name: str
    epochs: Floats
    values: Floats
    colour: int | None = None
    """Which of the palette; by default, the next."""


@dataclass(frozen=True)
class _Axis:
    """Maps `low`..`high` to the positions `start`..`end`."""

    low: float
    high: float
    start: float
    end: float

    def place(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self, least_step: float = 0) -> list[float]:
        """A few round numbers within the range."""
        rough = max((self.high - self.low) / 5, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
        return [index * step for index in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


class _Pen:
    """Draws in the chart's own coordinates, whatever the picture's size."""

    def __init__(self, zoom: int) -> None:
        self.picture = Image.new("RGB", (WIDTH * zoom, HEIGHT * zoom), "white")
        self._draw = ImageDraw.Draw(self.picture)
        self._zoom = zoom
        self._fonts = {size: font(size * zoom) for size in (11, 14)}

    def line(self, points: list[tuple[float, float]], colour: str, width: int = 1) -> None:
        zoomed = [(x * self._zoom, y * self._zoom) for x, y in points]
        self._draw.line(zoomed, colour, width * self._zoom, joint="curve")

    def dot(self, x: float, y: float, colour: str) -> None:
        self._draw.circle((x * self._zoom, y * self._zoom), 3 * self._zoom, colour)

    def text(
        self, x: float, y: float, text: str, anchor: str, colour: str = _FAINT_TEXT, size: int = 11
    ) -> None:
        self._draw.text((x * self._zoom, y * self._zoom), text, colour, self._fonts[size], anchor)

    def length(self, text: str) -> float:
        return self._fonts[11].getlength(text) / self._zoom


def line_chart(title: str, lines: list[Line], scale: int, logarithmic: bool = False) -> Image.Image:
    """The first few lines against epochs. A `logarithmic` axis is used only if all values are positive."""
    pen = _Pen(scale * _SMOOTHING)
    pen.text(14, 18, title, "lm", _TEXT, size=14)
    lines = lines[: len(_COLOURS)]
    if not lines:
        return pen.picture.reduce(_SMOOTHING)
    logarithmic = logarithmic and all(line.values.min() > 1e-30 for line in lines)
    if logarithmic:
        lines = [Line(line.name, line.epochs, np.log10(line.values)) for line in lines]
    x = _Axis(*_range(np.concatenate([line.epochs for line in lines]), margin=0), _LEFT, _RIGHT)
    y = _Axis(*_range(np.concatenate([line.values for line in lines]), margin=0.06), _BOTTOM, _TOP)
    _draw_axes(pen, x, y, logarithmic)
    legend_x = 18.0
    for place, line in enumerate(lines):
        colour = _COLOURS[(place if line.colour is None else line.colour) % len(_COLOURS)]
        shown = np.linspace(0, len(line.epochs) - 1, min(len(line.epochs), _MOST_POINTS), dtype=int)
        points = [(x.place(line.epochs[index]), y.place(line.values[index])) for index in shown]
        pen.line(points, colour, width=2)
        pen.dot(*points[-1], colour)
        pen.dot(legend_x, 39, colour)
        pen.text(legend_x + 8, 39, line.name, "lm")
        legend_x += pen.length(line.name) + 24
    return pen.picture.reduce(_SMOOTHING)


def _range(values: Floats, margin: float) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    size = max(abs(low), abs(high))
    if high - low <= max(1e-4 * size, 1e-12):
        return low - max(size / 10, 1e-3), high + max(size / 10, 1e-3)
    return low - margin * (high - low), high + margin * (high - low)


def _draw_axes(pen: _Pen, x: _Axis, y: _Axis, logarithmic: bool) -> None:
    for height, label in _logarithmic_ticks(y) if logarithmic else [(tick, tick) for tick in y.ticks()]:
        pen.line([(_LEFT, y.place(height)), (_RIGHT, y.place(height))], _GRID)
        pen.text(_LEFT - 7, y.place(height), f"{label:.5g}", "rm")
    pen.line([(_LEFT, _BOTTOM), (_RIGHT, _BOTTOM)], _FAINT_TEXT)
    for epoch in x.ticks(least_step=1):
        pen.text(x.place(epoch), _BOTTOM + 11, f"{epoch:g}", "mm")
    pen.text((_LEFT + _RIGHT) / 2, _BOTTOM + 26, "epoch", "mm")


def _logarithmic_ticks(y: _Axis) -> list[tuple[float, float]]:
    """The height and value of each tick, on an axis that holds log₁₀ of the values."""
    decades = y.high - y.low
    if decades > 2.5:
        return [(tick, 10**tick) for tick in y.ticks(least_step=1)]
    if decades > 0.8:
        values = [
            factor * 10.0**power
            for power in range(math.floor(y.low), math.ceil(y.high))
            for factor in (1, 2, 5)
        ]
    else:
        values = _Axis(10**y.low, 10**y.high, 0, 1).ticks()
    return [(math.log10(value), value) for value in values if y.low <= math.log10(value) <= y.high]
