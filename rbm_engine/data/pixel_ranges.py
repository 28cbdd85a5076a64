"""The values of paper and of ink, parsed and checked alike for data sets and for queries."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import InvalidInputError

OVERSHOOT = 1e-3
"""The share of a range by which resampled or rounded pixels may pass its ends."""


def parse_pixel_range(value: Any) -> tuple[float, float]:
    """Paper and ink, from a pair of numbers or from text such as "0,255", "[-1, 1]" or "0..16"."""
    if isinstance(value, list) and len(value) == 1:  # how a form delivers text for a field that is a pair
        (value,) = value
    ends = re.split(r"\s*(?:,|\.\.|\s)\s*", value[:200].strip("[] ")) if isinstance(value, str) else value
    try:
        paper, ink = map(float, ends)
        if 1e-30 < abs(ink - paper) < 1e30:
            return paper, ink
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidInputError("paper and ink must be two numbers that differ, such as 0,255")


PixelRange: TypeAlias = Annotated[tuple[float, float], BeforeValidator(parse_pixel_range)]


def within(low: float, high: float, paper: float, ink: float) -> bool:
    """Whether values from `low` to `high` fit the range."""
    slack = OVERSHOOT * abs(ink - paper)
    return min(paper, ink) - slack <= low and high <= max(paper, ink) + slack


def rescale(
    values: NDArray[Any],
    pixel_range: tuple[float, float],
    out: Floats | None = None,
    names: Sequence[str] = (),
) -> Floats:
    """The values with paper at 0 and ink at 1. NaN stays, and values outside the range are refused."""
    (paper, ink), (low, high) = pixel_range, extent(values)
    if not (within(low, high, paper, ink) or math.isnan(low)):
        outside = (
            name
            for name, cells in zip(names, values.T, strict=False)
            if np.isin(cells, low if low < min(pixel_range) else high).any()
        )
        raise InvalidInputError(
            f"The values run from {low:g} to {high:g}, outside the range {paper:g} to {ink:g}"
            f"{f', as in the column {next(outside)!r}' if names else ''}. Set pixel_range to "
            "the values of paper and of ink, such as 0,255 or -1,1 or 255,0."
        )
    scaled: Floats = np.subtract(values, paper, out=out, dtype=np.float64 if out is None else out.dtype)
    scaled /= ink - paper
    return np.clip(scaled, 0, 1, out=scaled)


def extent(values: NDArray[Any]) -> tuple[float, float]:
    """The least and the most, apart from NaN."""
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))
