"""Cases from one array of numbers: which axis counts them, and whether labels are among the columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.errors import InvalidInputError
from rbm_engine.io.datasets import label_columns
from rbm_engine.io.datasets.labels import as_vector
from rbm_engine.io.datasets.options import DIGIT_SIZES, Cases, Context, Orientation
from rbm_engine.io.failures import quoted

_WIDEST_PLAIN_TABLE = 32


def from_matrix(
    array: NDArray[Any], source: str, labels: NDArray[Any] | None, context: Context, *, matlab: bool = False
) -> Cases:
    """`labels` are those kept apart from the array. MATLAB users often put the cases on the last axis."""
    if array.dtype.kind not in "biuf" or array.ndim < 2 or not array.size:
        raise InvalidInputError(
            f"The array {quoted(source)} is not a matrix of real numbers: it has shape {array.shape} and "
            f"type {array.dtype.name}. Save a plain, dense array with one case in each row."
        )
    if array.ndim > 2:
        return _from_pictures(array, source, labels, context, matlab)
    orientation = orient(array.shape, labels, context, matlab)
    values = array.T if orientation == "columns" else array
    columns = list(range(values.shape[1]))
    ignored = set(ignored_columns((), columns, context))
    usable = input_columns(columns, ignored)
    if (chosen := stated_labels(usable, (), context)) is None:
        chosen = implied_labels(values, usable, labels is not None, context)
    if not chosen and not ignored:
        return Cases(values, source, orientation=orientation, column_count=len(columns))
    return Cases(
        values.take(input_columns(usable, set(chosen)), axis=1),
        source,
        as_vector(values[:, chosen], len(values)) if chosen else None,
        describe_columns(chosen, ()),
        orientation=orientation,
        label_columns=tuple(chosen),
        column_count=len(columns),
    )


def orient(
    shape: tuple[int, ...], labels: NDArray[Any] | None, context: Context, matlab: bool
) -> Orientation:
    """Whether a matrix's cases are its rows or its columns."""
    rows, columns = shape
    if context.options.orientation:
        return context.options.orientation
    if context.training and rows == columns:
        return context.training.orientation
    if labels is not None and (rows in labels.shape) != (columns in labels.shape):
        return "rows" if rows in labels.shape else "columns"
    known = context.known_width()
    sizes = [size + label for size in ([known] if known else DIGIT_SIZES) for label in (0, 1)]
    down, across = rows in sizes, columns in sizes
    pictures_down, pictures_across = (context.fits_inputs(n) or context.fits_inputs(n - 1) for n in shape)
    if down and not across and (matlab or known):
        return "columns"
    if matlab:  # a square other than a digit's size is too weak a sign to turn the matrix on
        unclear = down or (pictures_down and not across and columns > _WIDEST_PLAIN_TABLE)
    else:
        unclear = down and not (across or pictures_across or columns <= _WIDEST_PLAIN_TABLE)
    if not unclear:
        return "rows"
    raise InvalidInputError(
        f"The matrix is {rows} × {columns}, so either its rows or its columns could be the cases. "
        "Set orientation to rows or columns."
    )


def stated_labels(columns: list[int], names: tuple[str, ...], context: Context) -> list[int] | None:
    """The label columns, if the options give them or a test file has no room for any."""
    if context.training and len(columns) == context.training.width:
        return []
    option = context.options.label_column
    return label_columns.select(option, names, columns, "label_column") if option else None


def implied_labels(values: NDArray[Any], columns: list[int], labelled: bool, context: Context) -> list[int]:
    """The label columns as in the training file, or as the numbers suggest."""
    if labelled:
        return []
    if context.training and context.training.column_count == values.shape[1]:
        return list(context.training.label_columns)
    return label_columns.infer(values, columns, context)


def ignored_columns(names: tuple[str, ...], columns: list[int], context: Context) -> list[int]:
    texts = filter(str.strip, (context.options.ignore_columns or "").split(","))
    return [c for text in texts for c in label_columns.select(text, names, columns, "ignore_columns")]


def input_columns(columns: list[int], taken: set[int]) -> list[int]:
    inputs = [column for column in columns if column not in taken]
    if not inputs:
        raise InvalidInputError(
            "The table has no columns of numbers besides its labels. Check the delimiter."
        )
    return inputs


def describe_columns(columns: list[int], names: tuple[str, ...]) -> str | None:
    if len(columns) > 1:
        return f"columns {columns[0] + 1}-{columns[-1] + 1}, one-hot"
    if not columns:
        return None
    return f"column {columns[0] + 1}" + (f" ({quoted(names[columns[0]])})" if names else "")


def _from_pictures(
    array: NDArray[Any], source: str, labels: NDArray[Any] | None, context: Context, matlab: bool
) -> Cases:
    """Cases × height × width or height × width × cases, perhaps with an axis for one channel."""
    orientation = context.options.orientation or _orient_pictures(array.shape, labels, matlab)
    pictures = np.moveaxis(array, -1, 0) if orientation == "columns" else array
    sides = [length for length in pictures.shape[1:] if length > 1]
    if len(sides) > 2:
        raise InvalidInputError(
            f"The array {quoted(source)} has shape {array.shape}, which looks like colour pictures. "
            "Convert them to grey, as cases × height × width."
        )
    shape = (sides[0], sides[1]) if len(sides) == 2 else None
    return Cases(pictures.reshape(len(pictures), -1), source, image_shape=shape, orientation=orientation)


def _orient_pictures(shape: tuple[int, ...], labels: NDArray[Any] | None, matlab: bool) -> Orientation:
    first, last = shape[0], shape[-1]
    if labels is not None and last > 1 and (first in labels.shape) != (last in labels.shape):
        return "rows" if first in labels.shape else "columns"
    sides = [length for length in shape if length > 1]
    if len(sides) == 3 and (sides[0] == sides[1]) != (sides[1] == sides[2]):
        return "columns" if sides[0] == sides[1] and (matlab or last > first) else "rows"
    return "columns" if matlab and last >= first else "rows"
