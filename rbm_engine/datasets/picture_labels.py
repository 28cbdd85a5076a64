"""Finding the labels at one end of rows of pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.data.picture_shape import square_shape
from rbm_engine.datasets.options import Context
from rbm_engine.errors import InvalidInputError
from rbm_engine.tables.sheet import Sheet

_SAMPLE_VALUES = 500_000


def beside_pictures(sheet: Sheet, columns: list[int], context: Context) -> list[int] | None:
    """The label columns: none, one end, or a one-hot run. None if the other columns are no pictures."""
    width = len(columns)
    counts = range(min(width, context.limits.max_classes + 1))
    counts_left = [n for n in counts if context.known_width() == width - n or square_shape(width - n)]
    if not counts_left:
        return None
    sample = sheet.matrix(columns, step=max(len(sheet) * width // _SAMPLE_VALUES, 1)).astype(np.float64)
    if context.is_whole_case(sample):
        return []
    if context.is_whole_case(sample[:, 1:]):
        return _one_end(sheet, columns, sample[:, 1:-1])
    for count in counts_left:
        for run in (slice(width - count, width), slice(count)):
            if count > 1 and _is_one_hot(sample[:, run]) and context.is_whole_case(np.delete(sample, run, 1)):
                return columns[run]
    return None


def _is_one_hot(block: NDArray[Any]) -> bool:
    """Blank margins can pass for rows that are unlabelled, so most rows must have their 1."""
    sums = block.sum(axis=1)
    is_varied = block.any(axis=0).sum() > 1 or len(block) == 1
    return bool(np.isin(block, (0, 1)).all() and sums.max() == 1 and sums.mean() > 0.5 and is_varied)


def _one_end(sheet: Sheet, columns: list[int], inner: NDArray[Any]) -> list[int]:
    """There is one column more than a picture has, so the end that is least like a pixel is the label."""
    inner = inner[:, np.isfinite(inner).all(axis=0)]
    ends = {column: sheet.numbers(column).values for column in (columns[0], columns[-1])}
    ranks = {column: _unlikeness(end[np.isfinite(end)], inner) for column, end in ends.items()}
    found = [column for column, rank in ranks.items() if rank == max(ranks.values()) > 0]
    if len(found) > 1:
        raise InvalidInputError(
            "Either the first or the last column could hold the labels. "
            "Set label_column to first, last or none."
        )
    return found


def _unlikeness(end: NDArray[Any], inner: NDArray[Any]) -> int:
    """0 for fractions, 1 if it is mostly paper or reaches full ink, 3 if beyond the pixels, and else 2."""
    if (end % 1).any():
        return 0
    if not end.size or not inner.size:
        return 2
    if end.max() > inner.max() or end.min() < inner.min():
        return 3
    paper = max(np.mean(end == inner.min()), np.mean(end == inner.max()))
    if (inner % 1).any():
        return 1 if paper > 0.9 else 2
    return 1 if paper > 0.6 or end.max() >= min(0.75 * inner.max(), 100) else 2
