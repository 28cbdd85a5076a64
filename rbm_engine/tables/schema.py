"""Applying a schema: finding its columns in a sheet, and turning their cells into cases."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import listed
from rbm_engine.tables.cells import fold, is_gap, is_gap_among_numbers, is_number, meaning
from rbm_engine.tables.columns import TRUTHS, Column
from rbm_engine.tables.inference import input_names, is_id
from rbm_engine.tables.sheet import Sheet
from rbm_engine.tables.sources.frames import NESTED

LARGEST_MEASUREMENT = 1e15  # its square still fits a float32


def apply_schema(
    sheet: Sheet, places: Sequence[int], columns: Sequence[Column], dtype: type[np.floating[Any]] = np.float64
) -> tuple[Floats, list[str]]:
    """The cases that these columns of the sheet make, and notes on the cells that became gaps."""
    cases, notes = np.empty((len(columns), len(sheet)), dtype), []
    for numbers, place, column in zip(cases, places, columns, strict=True):
        if column.is_text and not sheet.is_matrix:  # a matrix holds positions already
            if sheet.unusable.get(place) == NESTED:
                raise InvalidInputError(
                    f"In {sheet.describe(place)}, each cell must be text, a number or null."
                )
            numbers[:] = sheet.text(place).map(column.number)
        elif gaps := _read_numbers(sheet, place, column, numbers):
            notes.append(
                f"In {sheet.describe(place)}, these are no numbers, and were read as gaps: {listed(gaps)}."
            )
    return cases.T, notes


def _read_numbers(sheet: Sheet, place: int, column: Column, target: Floats) -> list[str]:
    """Fill `target`, and give the cells that were taken for gaps. Only rare or known words may be."""
    values, others = sheet.numbers(place, column.unit)
    values = column.blanked(values)
    if gaps := ["inf"] * bool(np.isinf(values).any()):
        values = np.where(np.isinf(values), np.nan, values)
    require_finite(values[:, None], sheet, [place], gaps=True)
    target[:] = values
    if not others:
        return gaps
    words = {word for word in others if not is_gap_among_numbers(word) and word.lower() not in TRUTHS}
    unknown = {word for word in words if meaning(word) not in column.missing_words}
    if any(map(is_number, words)):
        remedy = "but other numbers have the other decimal mark. Use one throughout, or set decimal"
        raise sheet.refuse(place, np.isnan(values) & sheet.text(place).map(is_number), remedy)
    if sum(others[word] for word in unknown) > len(sheet) / 10:
        remedy = "where a number is expected. Correct it, or list it in missing_values"
        raise sheet.refuse(place, sheet.text(place).map(unknown.__contains__), remedy)
    for word in others:
        if word.lower() in TRUTHS:
            target[sheet.text(place).map(word.__eq__)] = TRUTHS[word.lower()]
    return [*gaps, *(word for word in others if word.lower() not in TRUTHS)]


def describe_new(sheet: Sheet, places: Sequence[int], is_new: Booleans) -> list[str]:
    """Notes on the cells that training lacked. `is_new` has a column for each of the `places`."""
    return [
        f"In {sheet.describe(places[at])}, these are new, and count as gaps: "
        f"{listed(sheet.text(places[at]).counts(is_new[:, at]))}. "
        f"The first is on {sheet.row_name(int(is_new[:, at].argmax())).lower()}."
        for at in np.flatnonzero(is_new.any(axis=0)).tolist()
    ]


def match_by_name(sheet: Sheet, wanted: Sequence[str]) -> list[int] | None:
    """Where each of the wanted columns is, or None if only position is left to go by."""
    columns, is_unnamed = sheet.filled_columns, list(wanted) == [str(n + 1) for n in range(len(wanted))]
    if not sheet.names or (is_unnamed and (sheet.lines is not None or "0" in sheet.names)):
        return None
    own = input_names(sheet, columns)
    for spelling in (str, fold):
        places = dict(zip(map(spelling, own), columns, strict=True))
        missing = [name for name in wanted if spelling(name) not in places]
        if not missing and len({places[spelling(name)] for name in wanted}) == len(wanted):
            return [places[spelling(name)] for name in wanted]
    if any(all(name.isdecimal() for name in names if name) for names in (sheet.names, wanted)):
        return None
    raise InvalidInputError(
        f"The rows lack these columns of the training data: {listed(missing or wanted)}. They have "
        f"{listed(own)}. Give each column under the same name, with null or an empty cell where its value is "
        "unknown. Or give no names, to match the columns by position."
    )


def match_by_position(
    sheet: Sheet, width: int, classes: Collection[object] = (), ignore_columns: str | None = None
) -> list[int]:
    """With no names to go by, ids are passed over, and so is one end if it holds the model's classes."""
    columns = sheet.kept_columns(ignore_columns)
    found = len(columns)
    if found < width <= sheet.width and not ignore_columns:  # a column of gaps alone is no margin
        columns = list(range(width))
    if len(columns) > width:
        columns = [column for column in columns if not (column in sheet.unusable or is_id(sheet, column))]
    if len(columns) == width + 1 and classes:
        labels = {meaning(str(name)) for name in classes}
        ends = [
            column
            for column in (columns[0], columns[-1])
            if all(is_gap(cell) or meaning(cell) in labels for cell in sheet.text(column).levels)
        ]
        columns = [column for column in columns if [column] != ends]
    if len(columns) != width:
        raise InvalidInputError(
            f"The rows have {found} columns, but the model takes {width}. "
            "Give the training data's inputs in their order, and set ignore_columns to any others."
        )
    return columns


def require_finite(
    values: NDArray[Any],
    sheet: Sheet,
    columns: Sequence[int],
    remedy: str = "",
    gaps: bool = False,
    largest: float = LARGEST_MEASUREMENT,
) -> None:
    """Refuse what is no number of a usable size. `values` are those of the sheet's `columns`."""
    least, most = (np.fmin, np.fmax) if gaps else (np.minimum, np.maximum)
    low, high = float(least.reduce(values, axis=None)), float(most.reduce(values, axis=None))
    if -largest <= low <= high <= largest:
        return
    sizes = np.abs(values.astype(np.float64))
    for row, at in np.argwhere(is_bad := sizes > largest if gaps else ~(sizes <= largest))[:1].tolist():
        size = f" within ±{largest:g}" * bool(np.isfinite(sizes[row, at]))
        raise sheet.refuse(columns[at], is_bad[:, at], f"where a number{size} is expected{remedy}")
