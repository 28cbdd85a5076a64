"""Which column of a table is its label, if the user has not said."""

import re
from collections.abc import Sequence

import numpy as np

from rbm_engine.errors import InvalidInputError
from rbm_engine.tables.cells import DATE, is_gap, meaning
from rbm_engine.tables.inference import FEW_VALUES, number_unit
from rbm_engine.tables.sheet import Sheet

LABEL_HEADINGS = ("label", "labels", "class", "digit", "target", "category", "species", "y")

_REMARKS = re.compile(r"(?i)(remark|comment|note)s?")
_MOST_WORDS = 100
_NEIGHBOURS = 10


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


def likely_label(sheet: Sheet, columns: Sequence[int]) -> list[int]:
    """The last column if it looks like classes, or else the first if no other does."""
    columns = [column for column in columns if not _REMARKS.fullmatch(sheet.name(column))]
    if len(columns) < 2:
        return []
    if columns[-1] in sheet.categorical or _stands_apart(sheet, columns[::-1]):
        return [columns[-1]]
    rivals = (_stands_apart(sheet, columns[at:]) for at in range(1, min(len(columns) - 1, 100)))
    return [columns[0]] if _stands_apart(sheet, columns) and not any(rivals) else []


def looks_like_classes(sheet: Sheet, column: int) -> bool:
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
    if not looks_like_classes(sheet, columns[0]):
        return False

    def stem(column: int) -> str:
        return re.sub(r"[\W_]?\d+$|_[^_]*$", "", sheet.name(column))

    own = {*sheet.text(columns[0]).levels} - {""}
    series = [column for column in columns[1 : 1 + _NEIGHBOURS] if stem(column) == stem(columns[0])]
    others = [{*sheet.text(column).levels} - {""} for column in series]
    alike = sum(2 * len(own & other) >= len(own | other) for other in others)
    return not series or 2 * alike <= len(series)
