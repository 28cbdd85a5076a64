"""Which column of a table or a matrix is its label, if the user has not said."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.data.picture_shape import square_shape
from rbm_engine.datasets.options import Context
from rbm_engine.errors import InvalidInputError
from rbm_engine.tables.cells import DATE, is_gap, meaning
from rbm_engine.tables.inference import FEW_VALUES, number_unit
from rbm_engine.tables.sheet import Sheet

LABEL_HEADINGS = ("label", "labels", "class", "digit", "target", "category", "species", "y")

_REMARKS = re.compile(r"(?i)(remark|comment|note)s?")
_MOST_WORDS = 100
_NEIGHBOURS = 10
_SAMPLE_VALUES = 500_000


def guess_label(sheet: Sheet, candidates: list[int], numeric: list[int], context: Context) -> list[int]:
    """The label's columns, when no heading names them. `numeric` are the columns that could be pixels."""
    found = _beside_pictures(sheet, numeric, context)
    if found is not None:
        words = (c for c in candidates if sheet.has_words(c) and number_unit(sheet, c) is None)
        return found or [c for c in words if _looks_like_classes(sheet, c)][:1]
    chosen = _likely_label(sheet, candidates)
    taken = sheet.describe(chosen[0]) if chosen else "no column"
    context.note(f"For the label, {taken} was taken. Set label_column to choose another, or none.")
    return chosen


def headed_as_label(sheet: Sheet, columns: Sequence[int]) -> list[int]:
    """The column that is headed as the label, or the one-hot columns that are."""
    headed = {sheet.name(column).lower(): column for column in columns}
    found = [headed[heading] for heading in LABEL_HEADINGS if heading in headed]
    if "x" in headed:  # then y is a coordinate
        found = [column for column in found if column != headed.get("y")]
    if len(found) > 1 and columns[-1] not in found:
        raise InvalidInputError(
            f"The columns {sheet.listed(found)} could each hold the labels. Set label_column to one."
        )
    prefixes = tuple(f"{heading}_" for heading in LABEL_HEADINGS)
    one_hot = [column for column in columns if sheet.name(column).lower().startswith(prefixes)]
    is_one_hot = len(one_hot) > 1 and np.isin(sheet.matrix(one_hot), (0, 1)).all()
    return sorted(found)[-1:] or (one_hot if is_one_hot else [])


def _likely_label(sheet: Sheet, columns: Sequence[int]) -> list[int]:
    """The last column if it looks like classes, or else the first if no other does."""
    columns = [column for column in columns if not _REMARKS.fullmatch(sheet.name(column))]
    if len(columns) < 2:
        return []
    if columns[-1] in sheet.categorical or _stands_apart(sheet, columns[::-1]):
        return [columns[-1]]
    rivals = (_stands_apart(sheet, columns[at:]) for at in range(1, min(len(columns) - 1, 100)))
    return [columns[0]] if _stands_apart(sheet, columns) and not any(rivals) else []


def _looks_like_classes(sheet: Sheet, column: int) -> bool:
    """Whether it has a few words or whole numbers, which recur. Years do not count."""
    if number_unit(sheet, column) is None:
        words = {meaning(word) for word in sheet.text(column).levels[: 10 * _MOST_WORDS] if not is_gap(word)}
        return 1 < len(words) <= min(max(5, len(sheet) / 2), _MOST_WORDS) and not any(
            map(DATE.fullmatch, words)
        )
    numbers = sheet.numbers(column).values
    values = np.unique(numbers[np.isfinite(numbers)])
    recur = len(values) <= len(sheet) / 2 or np.isin(values, (-1, 0, 1)).all()
    return bool(1 < len(values) <= FEW_VALUES and recur and not (values % 1).any() and values.max() < 1000)


def _stands_apart(sheet: Sheet, columns: Sequence[int]) -> bool:
    """Whether the first looks like classes, and is not one of a series such as q1, q2, q3 or pixels.

    The columns of a series have names that start alike, or none, and mostly the same values.
    """
    if not _looks_like_classes(sheet, columns[0]):
        return False

    def stem(column: int) -> str:
        return re.sub(r"[\W_]?\d+$|_[^_]*$", "", sheet.name(column))

    own = {*sheet.text(columns[0]).levels} - {""}
    series = [column for column in columns[1 : 1 + _NEIGHBOURS] if stem(column) == stem(columns[0])]
    others = [{*sheet.text(column).levels} - {""} for column in series]
    alike = sum(2 * len(own & other) >= len(own | other) for other in others)
    return not series or 2 * alike <= len(series)


def _beside_pictures(sheet: Sheet, columns: list[int], context: Context) -> list[int] | None:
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
