"""Finding the labels among the columns of a table or matrix."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.data.picture_shape import square_shape
from rbm_engine.datasets.options import Context
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import listed
from rbm_engine.tables.sheets import Sheet

LABEL_HEADINGS = ("label", "labels", "class", "digit", "target", "category", "species", "y")

_SAMPLE_VALUES = 500_000
_MOST_UNNAMED_CLASSES = 20


def named_as_labels(sheet: Sheet, columns: list[int], words: Collection[int]) -> list[int]:
    """The column that is headed as labels, or the one-hot columns that are."""
    headed = {sheet.name(column).lower(): column for column in columns}
    found = [headed[heading] for heading in LABEL_HEADINGS if heading in headed]
    # "target" and "y" also head quantities to predict, and coordinates.
    found = [c for c in found if c in words or not (np.nan_to_num(sheet.values[:, c], posinf=0) % 1).any()]
    if "x" in headed:
        found = [column for column in found if column != headed.get("y")]
    if len(found) > 1:
        raise InvalidInputError(
            f"The columns {listed(map(sheet.name, found))} could each hold the labels. "
            "Set label_column to one."
        )
    prefixes = tuple(f"{heading}_" for heading in LABEL_HEADINGS)
    one_hot = [column for column in columns if sheet.name(column).lower().startswith(prefixes)]
    is_one_hot = len(one_hot) > 1 and np.isin(sheet.values[:, one_hot], (0, 1)).all()
    return found or (one_hot if is_one_hot else [])


def infer(values: NDArray[Any], columns: list[int], context: Context) -> list[int]:
    """The label columns among `columns`, judged by their numbers alone: none, one end, or a one-hot run."""
    if len(columns) < 2 or (context.known_width() == len(columns)):
        return []
    step = max(values.size // _SAMPLE_VALUES, 1)
    sample = values[::step].take(columns, axis=1).astype(np.float64)
    if one_hot := _one_hot_run(sample, context):
        return [columns[index] for index in one_hot]
    inner = sample[:, 1:-1] if len(columns) > 2 else sample[:, :0]
    ends = {column: values[:, column].astype(np.float64) for column in (columns[0], columns[-1])}
    ends = {column: end[np.isfinite(end)] for column, end in ends.items()}
    whole = {column: end for column, end in ends.items() if _is_whole(end)}
    inner = inner[:, np.isfinite(inner).all(axis=0)]
    if context.is_whole_case(sample[:, 1:]):
        return _beside_pixels(whole, inner)
    few = [column for column, end in whole.items() if _is_few(end)]
    if context.is_whole_case(sample):
        found = [column for column in few if _stands_out(whole[column], inner)][:1]
        doubtful = [column for column in few if whole[column].max() == 1 < inner.max(initial=0)]
    else:
        found, doubtful = _beside_measurements(whole, inner), few
    if doubtful and not found:
        context.note(
            f"No column was taken for labels. If column {' or '.join(str(c + 1) for c in doubtful)} "
            "holds them, set label_column to its number."
        )
    return found


def _one_hot_run(sample: NDArray[Any], context: Context) -> range | None:
    """Columns at one end that have a single 1 in a row, and leave a picture's worth of others."""
    width = sample.shape[1]
    if context.is_whole_case(sample):
        return None
    for count in range(2, min(width, context.limits.max_classes + 1)):
        if not (context.known_width() == width - count or square_shape(width - count)):
            continue
        for run in (range(width - count, width), range(count)):
            block = sample[:, run.start : run.stop]
            sums = block.sum(axis=1)
            is_one_hot = np.isin(block, (0, 1)).all() and sums.max() == 1
            # Blank margins can pass for rows that are unlabelled, so most rows must have their 1.
            if is_one_hot and sums.mean() > 0.5 and (block.any(axis=0).sum() > 1 or len(block) == 1):
                return run if context.is_whole_case(np.delete(sample, run, axis=1)) else None
    return None


def _beside_pixels(whole: dict[int, NDArray[Any]], inner: NDArray[Any]) -> list[int]:
    """There is one column more than a picture has, so one end should be the label."""
    unlike_pixels = [column for column, end in whole.items() if not _is_like(end, inner)]
    if len(unlike_pixels) == 1:
        return unlike_pixels
    if len(unlike_pixels) == 2:
        outside = [column for column in unlike_pixels if _stands_out(whole[column], inner)]
        if len(outside) == 1:
            return outside
    if len(whole) < 2:
        return list(whole)
    raise _ambiguous("Either the first or the last column could hold the labels")


def _beside_measurements(whole: dict[int, NDArray[Any]], inner: NDArray[Any]) -> list[int]:
    """The width is no guide, so an end is a label only if no other column is like it."""
    ends = [column for column, end in whole.items() if _is_few(end) and not _is_like(end, inner)]
    if not ends:
        return []
    if len(ends) == 1:
        rivals = any(_is_whole(column) and _is_few(column) for column in inner.T)
        if not rivals or _stands_out(whole[ends[0]], inner):
            return ends
    numbers = " and ".join(str(column + 1) for column in ends)
    raise _ambiguous(f"The few whole numbers in column {numbers} could be labels or measurements")


def _is_whole(values: NDArray[Any]) -> bool:
    return bool((values == np.round(values)).all())


def _is_few(values: NDArray[Any]) -> bool:
    distinct = np.unique(values)
    repeats = len(distinct) < len(values) or bool(np.isin(distinct, range(11)).all())
    return repeats and 2 <= len(distinct) <= max(_MOST_UNNAMED_CLASSES, len(values) ** 0.5 / 2)


def _stands_out(end: NDArray[Any], inner: NDArray[Any]) -> bool:
    return bool(end.size and inner.size and (end.max() > inner.max() or end.min() < inner.min()))


def _is_like(end: NDArray[Any], inner: NDArray[Any]) -> bool:
    """Whether a column of whole numbers could be one more pixel: mostly paper, or reaching full ink."""
    if not end.size or not inner.size or _stands_out(end, inner):
        return False
    paper = max(np.mean(end == inner.min()), np.mean(end == inner.max()))
    if not _is_whole(inner):
        return bool(paper > 0.9)
    return bool(paper > 0.6 or end.max() >= 0.75 * inner.max() or (inner.max() == 255 and end.max() > 99))


def _ambiguous(cause: str) -> InvalidInputError:
    return InvalidInputError(f"{cause}. Set label_column to first, last or none.")
