"""The values of paper and of ink, parsed and checked alike for data sets and for queries."""

import re
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator

from rbm_engine.data.inputs import OVERSHOOT
from rbm_engine.errors import InvalidInputError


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
    """Whether values from `low` to `high` fit the range. The caller clips those that overshoot."""
    slack = OVERSHOOT * abs(ink - paper)
    return min(paper, ink) - slack <= low and high <= max(paper, ink) + slack
