"""Arrays of any reasonable shape and scale, as rows that a model takes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Floats, extremes
from rbm_engine.data.inputs import Table
from rbm_engine.data.pixel_ranges import rescale
from rbm_engine.errors import InvalidInputError
from rbm_engine.model import ROUNDING, Model
from service.memory import reserve


def as_rows(array: NDArray[Any], name: str, width: int, image_shape: tuple[int, int] | None) -> NDArray[Any]:
    """One case or a batch, flat or in rows, with or without an axis for a single channel."""
    if array.size == 0:
        raise InvalidInputError(f"{name} is empty; send one or more lists of {width} numbers.")
    if array.shape[1:] == (width,):
        return array
    forms = [_without_ones(form) for form in ((width,), image_shape) if form]
    if _without_ones(array.shape) not in forms and _without_ones(array.shape[1:]) not in forms:
        place, found = (f"{name}[0]", array.shape[1:]) if array.ndim > 1 else (name, array.shape or (1,))
        in_rows = f", or {image_shape[0]} rows of {image_shape[1]}" if image_shape else ""
        raise InvalidInputError(
            f"{place} has {' × '.join(map(str, found))} numbers; expected {width}{in_rows}."
        )
    reserve(0 if array.flags.c_contiguous else array.nbytes)
    return array.reshape(-1, width)


def on_model_scale(
    rows: NDArray[Any], model: Model, pixel_range: tuple[float, float] | None, *, gaps: bool = False
) -> Floats:
    """Checked and rescaled. NaN is a gap in a table's row and, with `gaps`, an unknown pixel."""
    if isinstance(table := model.description, Table):
        # Only columns that lie in 0..1 can be pixels that were given no shape.
        codings = {column.values if column.kind == "binary" else None for column in table.columns}
        if not (pixel_range and codings <= {(), (0, 1)}):
            return _on_own_scale(rows, table, pixel_range)
        gaps = True
    least, most = _finite_extremes(rows, gaps)
    # A copy in the model's own precision, and the doubles that scaling or a table's coding goes through.
    is_plain = pixel_range is None and not model.real_valued
    reserve(rows.size * (model.dtype.itemsize * (rows.dtype != model.dtype) if is_plain else 24))
    if model.real_valued:
        return _on_own_scale(rows, None, pixel_range)
    if not pixel_range and least >= 0 and most <= 1:
        return rows.astype(model.dtype, copy=False)
    return rescale(rows, pixel_range or (0, 1)).astype(model.dtype, copy=False)


def _on_own_scale(rows: NDArray[Any], table: Table | None, pixel_range: tuple[float, float] | None) -> Floats:
    if pixel_range:
        raise InvalidInputError("This model takes values on its training data's own scale; drop pixel_range.")
    cases = rows.astype(np.float64, copy=False)
    if table:
        reserve(24 * rows.size)
        table.check(cases, ROUNDING)
    return cases


def _finite_extremes(rows: NDArray[Any], gaps: bool) -> tuple[float, float]:
    known = rows[~np.isnan(rows)] if gaps else rows
    if known.size == 0:
        raise InvalidInputError("Every pixel is null; use sample to make an image from nothing.")
    least, most = extremes(known)
    if not (math.isfinite(least) and math.isfinite(most)):
        image, pixel = np.argwhere(np.isinf(rows) if gaps else ~np.isfinite(rows))[0]
        raise InvalidInputError(
            f"images[{image}][{pixel}] is {rows[image, pixel]}; expected a finite number."
        )
    return least, most


def _without_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)
