"""The array types that the engine passes around, with cases as rows, and working through them in chunks."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rbm_engine.errors import EngineError

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Booleans: TypeAlias = NDArray[np.bool_]

CHUNK_ROWS = 512
"""Few enough cases that their hidden activities stay in cache."""


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Lists and whole numbers as float64, with NaN for None. An array of floats is not copied."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        return values
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise EngineError(f"The {name} must be numbers, in rows of equal length.") from error


def extremes(values: NDArray[Any]) -> tuple[float, float]:
    """The least and the most, or NaN if there is one."""
    if values.size > 4096:
        return float(values.min()), float(values.max())
    # These start four times sooner, but may copy the array.
    return float(values.item(values.argmin())), float(values.item(values.argmax()))


def chunks(
    count: int, on_chunk: Callable[[float], object] | None = None, size: int = CHUNK_ROWS
) -> Iterator[slice]:
    """Slices that cover `count` cases. Before each, `on_chunk` hears the fraction done."""
    for start in range(0, count, size):
        if on_chunk:
            on_chunk(start / count)
        yield slice(start, min(start + size, count))


def map_chunks(
    compute: Callable[[Floats], Floats], cases: Floats, on_chunk: Callable[[float], object] | None = None
) -> Floats:
    """`compute(cases)`, for a function that treats each row on its own."""
    return np.concatenate([compute(cases[rows]) for rows in chunks(len(cases), on_chunk)])


def spread_cases(cases: Floats, count: int) -> Floats:
    """At most `count` cases, evenly spaced, so that data sorted by class is fairly represented."""
    return cases if len(cases) <= count else cases[np.arange(count) * len(cases) // count]
