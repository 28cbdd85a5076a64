"""Whether a sheet's columns are ids, numbers or categories, and the cases that they make."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Floats
from rbm_engine.data.cells import fold, is_gap, is_number, meaning, usual_spellings
from rbm_engine.data.columns import BLANK, Column
from rbm_engine.data.inputs import Table
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import listed
from rbm_engine.tables.sheets import Sheet, is_id_heading

LARGEST_MEASUREMENT = 1e15  # its square still fits a float32
ARE_NEW = "are new, and count as gaps"

_MOST_COUNTING_LABELS = 30  # a first column of 0, 1, 2, ... that is any longer numbers the rows
_MOST_GRADES = 20
_SERIAL_HEADING = re.compile(r"(?i)(number|code|no\.?|nr\.?|ref|serial|patient|account|customer|sample)$")
_QUANTITY = re.compile(r"-?\d+(?:[.,]\d+)?\s?([^\d\s.,-][^\d\s]{0,7})")


def id_columns(sheet: Sheet) -> list[int]:
    """The columns that only number or name the rows."""
    filled = sheet.filled_columns()
    headed = [c for c in filled if is_id_heading(sheet.name(c)) and (sheet.name(c) or c == filled[0])]
    found = [c for c in headed if sheet.names and 2 * len(sheet.text(c).levels) > len(sheet)]
    if sheet.dialect and len(filled) > 1 and filled[0] not in found and _is_serial(sheet, filled[0]):
        found.insert(0, filled[0])
    return found


def _is_serial(sheet: Sheet, column: int) -> bool:
    """A count of the rows, or long numbers that hardly repeat and, unlike amounts, are not rounded."""
    numbers = sheet.values[:, column]
    if not sheet.names and len(sheet) > _MOST_COUNTING_LABELS and counts_rows(numbers):
        return True
    if len(sheet) < 10 or not np.isfinite(numbers).all() or np.median(numbers) < 100_000:
        return False
    levels = sheet.text(column).levels
    is_serial = all(map(str.isdecimal, levels)) and 2 * sum(text[-1] == "0" for text in levels) < len(levels)
    is_named_so = (
        not sheet.names or _SERIAL_HEADING.search(sheet.name(column)) or np.ptp(numbers) < 2 * len(sheet)
    )
    return bool(is_serial and is_named_so and len(levels) >= 0.9 * len(sheet))


def counts_rows(numbers: Floats) -> bool:
    return numbers[0] in (0, 1) and np.array_equal(numbers, numbers[0] + np.arange(len(numbers)))


def text_columns(sheet: Sheet) -> list[int]:
    """The columns of words, as opposed to numbers with a slip among them."""
    return sorted(column for column in sheet.cells if _is_text(sheet, column))


def _is_text(sheet: Sheet, column: int) -> bool:
    words = {cell: count for cell, count in sheet.words(column).items() if not is_number(cell)}
    if not words or _are_quantities(words):
        return False
    numbers = sheet.values[np.isfinite(sheet.values[:, column]), column]
    count = sum(words.values())
    # Whole numbers also mix with words in grades (2, 4, 5more) and in codes (113803, PC 17599).
    are_grades = len(sheet.text(column).levels) <= _MOST_GRADES and count >= max(2, len(sheet) / 100)
    are_codes = len(words) > 10 and count >= len(sheet) / 10
    return count > len(numbers) or ((are_grades or are_codes) and not (numbers % 1).any())


def _are_quantities(words: Collection[str]) -> bool:
    """Numbers that carry their unit, such as 39.1 mm, are faulty numbers. A few whole ones are grades."""
    if len(words) <= (5 if any("." in word for word in words) else _MOST_GRADES):
        return False
    units = {found and found[1] for found in map(_QUANTITY.fullmatch, words)}
    return None not in units and len(units) <= 3


def categories(sheet: Sheet, column: int, kept: Collection[str] = ()) -> list[str]:
    """`kept` are words that would otherwise be gaps."""
    counts = {
        cell: count for cell, count in sheet.text(column).counts().items() if cell in kept or not is_gap(cell)
    }
    return sorted(
        {
            meaning(cell) if cell.endswith(".0") and is_number(cell) else cell
            for cell in usual_spellings(counts).values()
        }
    )


def describe_category(sheet: Sheet, column: int, name: str, is_declared: bool) -> Column:
    """Categories that are all whole numbers stay numbers, so that they are given back as numbers."""
    texts = categories(sheet, column, kept=["NA"] if is_declared and sheet.words(column) else ())
    if len(texts) == 1 and not is_number(texts[0]) and "" in sheet.text(column).levels:
        return Column(name, "binary", (BLANK, texts[0]))  # a tick-box, where blank means no
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,6}", text) for text in texts):
        return Column(name, "categorical", tuple(sorted(map(int, texts))))
    return Column.of_texts(name, texts)


def input_names(sheet: Sheet, columns: Sequence[int]) -> list[str]:
    """A name for each that no other has. Without a header, inputs go by their numbers."""
    if not sheet.names:
        return Table.unnamed(len(columns), "real").names
    counts = Counter(sheet.name(column) for column in columns)
    names = [sheet.name(column) for column in columns]
    return [
        name if name and counts[name] == 1 else f"{name} (column {column + 1})".lstrip()
        for name, column in zip(names, columns, strict=True)
    ]


def match_by_name(sheet: Sheet, wanted: Sequence[str]) -> list[int] | None:
    """Where each of the wanted columns is, or None if only position is left to go by."""
    columns = sheet.filled_columns()
    if not sheet.names or list(wanted) == Table.unnamed(len(wanted), "real").names:
        return None
    own = input_names(sheet, columns)
    for spell in (str, fold):
        places = dict(zip(map(spell, own), columns, strict=True))
        missing = [name for name in wanted if spell(name) not in places]
        if not missing and len({places[spell(name)] for name in wanted}) == len(wanted):
            return [places[spell(name)] for name in wanted]
    if any(all(name.isdecimal() for name in names if name) for names in (sheet.names, wanted)):
        return None
    raise InvalidInputError(
        f"The file lacks these columns of the training data: {listed(missing or wanted)}. "
        f"It has {listed(own)}. "
        "Give them the same names, or remove the header to match them by position."
    )


def to_cases(
    values: NDArray[Any], sheet: Sheet, columns: Sequence[int], table: Table
) -> tuple[NDArray[Any], list[str]]:
    """Cases of the table, and notes. `values` are those of the sheet's `columns`, and are overwritten."""
    pairs = list(zip(columns, table.columns, strict=True))
    remedy = "Correct it, or train with the column in categorical_columns"
    sheet.refuse_words([column for column, described in pairs if not described.is_text], remedy)
    for at, (column, described) in enumerate(pairs):
        if described.is_text and sheet.dialect:  # an array holds positions already
            levels, codes = sheet.text(column)
            values[:, at] = described.numbers(levels)[codes]
    check_finite(values, sheet, columns, gaps=True)
    if not any(described.values for described in table.columns):
        return values, []
    unknown, notes = table.unknown(values), []
    for at in np.flatnonzero(unknown.any(axis=0)).tolist():
        cells = listed(sheet.text(columns[at]).counts(unknown[:, at]))
        first = (
            "" if sheet.lines is None else f" The first is on line {sheet.lines[unknown[:, at].argmax()]}."
        )
        notes.append(f"In {sheet.describe(columns[at])}, these {ARE_NEW}: {cells}.{first}")
    return values, notes


def check_finite(
    values: NDArray[Any],
    sheet: Sheet,
    columns: Sequence[int],
    *,
    gaps: bool = False,
    remedy: str = "",
    largest: float = LARGEST_MEASUREMENT,
) -> None:
    """`values` are those of the sheet's `columns`."""
    least, most = (np.fmin, np.fmax) if gaps else (np.minimum, np.maximum)
    low, high = float(least.reduce(values, axis=None)), float(most.reduce(values, axis=None))
    if -largest <= low <= high <= largest or (gaps and np.isnan(low)):
        return
    with np.errstate(over="ignore"):
        sizes = np.abs(values.astype(np.float64))
    row, place = np.argwhere(sizes > largest if gaps else ~(sizes <= largest))[0]
    where, value = sheet.place(row, columns[place]), values[row, place]
    if np.isnan(value):
        raise InvalidInputError(f"{where} is empty, NaN or a spreadsheet error. Fill it in{remedy}.")
    raise InvalidInputError(f"{where} is {value:g}. Every value must lie within ±{largest:g}.")
