"""A table's schema, from its values: which columns can be learnt from, and the kind of each."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Floats
from rbm_engine.tables.cells import (
    DATE,
    is_gap,
    is_gap_among_numbers,
    is_number,
    is_word,
    meaning,
    split_unit,
    to_number,
    usual_spellings,
)
from rbm_engine.tables.columns import BLANK, TRUTHS, Column, OneHot
from rbm_engine.tables.sheet import Sheet
from rbm_engine.tables.sources.frames import IDS

EMPTY = "are empty"
FEW_VALUES = 20

_MOST_CATEGORIES = 200
_BINARY_CODINGS = ((0, 1), (-1, 1), (1, 2))
_NINES = re.compile(r"-9|-?99+(\.9+)?")
_ID_HEADING = re.compile(
    r"(?i:|#|id|index|unnamed: 0|row|row_?names?|key|no\.?|nr\.?|record|file_?name|uuid|id[\s_].*"
    r"|.*[\s_.-]id|(row|image|passenger|customer|patient|user|sample|record|case)(id|[\s_]?(no|number)))"
    r"|.*[a-z]I[dD]"
)
_SERIAL_HEADING = re.compile(r"(?i)(number|code|no\.?|nr\.?|ref|serial|patient|account|customer|sample)$")
_UNLIKELY_COLLISIONS = 10
"""Independent columns that should be on together in this many rows never are, once in 20,000 times."""


class Schema(NamedTuple):
    columns: tuple[Column, ...]
    one_hot: tuple[OneHot, ...]
    notes: list[str]


def infer_schema(
    splits: Sequence[tuple[Sheet, Sequence[int]]],
    categorical: Collection[int] = (),
    missing_values: Collection[str] = (),
    real_valued: bool = False,
) -> Schema:
    """The schema of these columns of the first sheet. They are binary only if they are so in every sheet."""
    (sheet, places), columns, notes, bits = splits[0], [], [], {}
    for at, (place, name) in enumerate(zip(places, input_names(sheet, places), strict=True)):
        column = with_missing(Column(name, "real"), missing_values)
        if (
            place in categorical
            or place in sheet.categorical
            or (unit := number_unit(sheet, place, column)) is None
        ):
            column = _as_categories(sheet, place, column, keeps_na=place in categorical)
            levels, codes = sheet.text(place)
            if column.is_text and "NA" in levels and "NA" not in column.values:
                notes.append(
                    f"In {sheet.describe(place)}, NA is a gap. If it is a category, set categorical_columns."
                )
            if {*map(str.lower, levels)} == TRUTHS.keys():
                bits[at] = np.array([TRUTHS[level.lower()] for level in levels], np.float32)[codes]
        else:
            numbers = np.concatenate([each.numbers(own[at], unit).values for each, own in splits])
            words = tuple(
                word for word, _ in sheet.numbers(place, unit).others.most_common(FEW_VALUES) if is_word(word)
            )
            values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
            if len(column.missing_numbers):
                is_kept = ~np.isin(values, column.missing_numbers.astype(np.result_type(values, np.float32)))
                values, counts = values[is_kept], counts[is_kept]
            if far := missing_codes(values, counts, missing_values):
                notes.append(
                    f"In {sheet.describe(place)}, {far[0]:g} lies far from the other values, and was "
                    "read as a gap. Set missing_values to none if it is a measurement."
                )
            known = set(values[:4].tolist()) - {*far}
            coding = next((pair for pair in _BINARY_CODINGS if known <= {*pair} and not real_valued), ())
            column = Column(
                name, "binary" if coding else "real", coding, (*column.missing, *far, *words), unit
            )
            if coding == (0, 1) and not far:
                bits[at] = numbers
        columns.append(column)
    return Schema(tuple(columns), tuple(_one_hot_groups(bits)), notes)


def with_missing(column: Column, texts: Collection[str]) -> Column:
    """The column, with more cells that mark a gap."""
    codes = [text if (number := to_number(text)) is None else number for text in texts if text != "none"]
    return replace(column, missing=(*column.missing, *codes)) if codes else column


def input_names(sheet: Sheet, columns: Sequence[int]) -> list[str]:
    """A name for each that no other has. Without a header, inputs go by their numbers."""
    if not sheet.names:
        return [str(number + 1) for number in range(len(columns))]
    counts = Counter(map(sheet.name, columns))
    return [
        name if (name := sheet.name(c)) and counts[name] == 1 else f"{name} (column {c + 1})".lstrip()
        for c in columns
    ]


def number_unit(sheet: Sheet, place: int, column: Column | None = None) -> str | None:
    """The unit that a column's numbers have, which is usually "". None if the column is of words or codes."""
    if not sheet.holds_text(place):
        return ""
    values, others = sheet.numbers(place)
    missing = column.missing_words if column else set()
    # A number with the other decimal mark is no word: it is refused later.
    words = {
        w: n
        for w, n in others.items()
        if not (is_gap_among_numbers(w) or is_number(w) or (missing and meaning(w) in missing))
    }
    numbers, count, unit = values[~np.isnan(values)], sum(words.values()), ""
    units = Counter(split_unit(word)[1] for word in list(words)[:1000])
    if (
        len(units.keys() - {""}) == 1
        and units.total() - units[""] > max(units[""], 1)
        and count > len(numbers)
    ):
        (unit,) = units.keys() - {""}
        values, others = sheet.numbers(place, unit)
        words = {word: n for word, n in words.items() if word in others}
        numbers, count = values[~np.isnan(values)], sum(words.values())
    if not len(numbers):
        return "" if all(map(is_gap, others)) else None
    are_whole = not has_fractions(numbers)
    if are_whole and not unit and sheet.has_match(place, r"^'?0[0-9]+'?$"):
        return None
    if len(words) > FEW_VALUES / 2:  # codes such as 113803 and PC 17599 mix digits and words
        return unit if count < len(numbers) / 10 else None
    if not words or len(np.unique(numbers)) > FEW_VALUES:
        return unit
    is_rare = count < (len(numbers) / 100 if re.search(r"\d", "".join(words)) else len(sheet) / 10)
    are_grades = are_whole and count > 1 and not is_rare  # such as 2, 4 and 5more
    return None if are_grades or count > len(numbers) else unit


def _as_categories(sheet: Sheet, place: int, column: Column, keeps_na: bool = False) -> Column:
    """Categories that are all whole numbers stay numbers, so that they are given back as numbers."""
    counts = sheet.text(place).counts()
    keeps_na = keeps_na and not all(is_gap(cell) or is_number(cell) for cell in counts)
    kept = {
        cell: count
        for cell, count in counts.items()
        if (not is_gap(cell) or (keeps_na and cell == "NA")) and meaning(cell) not in column.missing_words
    }
    texts = {meaning(t) if t.endswith(".0") and is_number(t) else t for t in usual_spellings(kept).values()}
    if not texts:
        return column
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,6}", text) for text in texts):
        return replace(column, kind="categorical", values=tuple(sorted(map(int, texts))))
    is_tick_box = len(texts) == 1 and "" in counts and not is_number(*texts)  # where blank means no
    found = (
        Column(column.name, "binary", (BLANK, *texts)) if is_tick_box else Column.of_texts(column.name, texts)
    )
    return replace(found, missing=column.missing)


def missing_codes(values: NDArray[Any], counts: NDArray[Any], declared: Collection[str]) -> tuple[float, ...]:
    """The least or the greatest of these sorted values, if it recurs and lies far from all the others.

    A run of nines needs less distance, since that is how such codes are usually written. Zero is never one.
    """
    for end, others in (
        ((0, values[1:]), (-1, values[:-1])) if len(values) > 2 and "none" not in declared else ()
    ):
        if counts[end] > 1 and (code := float(str(values[end]))):
            low, high = float(others[0]), float(others[-1])
            distance = max(low - code, code - high) / (high - low)
            is_nines = _NINES.fullmatch(f"{code:.15g}") and (distance > 5 or code < 0 <= low)
            if is_nines or (distance > 10 and len(others) > FEW_VALUES):
                return (code,)
    return ()


def _one_hot_groups(bits: dict[int, Floats]) -> list[OneHot]:
    """Runs of adjacent 0/1 columns that are never on together, where chance cannot explain that."""
    groups, start = [], 0
    for first in bits:
        if first < start:
            continue
        taken, stop, collisions = bits[first] == 1, first + 1, 0.0
        has_gap = np.isnan(bits[first])
        while stop in bits and len(bits[stop]) == len(taken) and not (taken | has_gap).all():
            if ((is_on := bits[stop] == 1) & taken).any() or not is_on.any() or not taken.any():
                break
            collisions += taken.sum() * is_on.mean()
            taken, has_gap, stop = taken | is_on, has_gap | np.isnan(bits[stop]), stop + 1
        is_complete = bool((taken | has_gap).all())
        if collisions >= (_UNLIKELY_COLLISIONS / 2 if is_complete else _UNLIKELY_COLLISIONS):
            groups.append(OneHot(tuple(range(first, stop)), may_be_empty=not is_complete))
            start = stop
    return groups


def unusable_columns(sheet: Sheet, columns: Sequence[int], keep_ids: bool = False) -> dict[int, str]:
    """The columns from which nothing can be learnt, each with the reason."""
    reasons = {}
    for column in columns:
        if column in sheet.unusable and not (keep_ids and sheet.unusable[column] == IDS):
            reasons[column] = sheet.unusable[column]
        elif not keep_ids and is_id(sheet, column):
            reasons[column] = IDS
        elif number_unit(sheet, column) is None:
            counts = {cell: n for cell, n in sheet.text(column).counts().items() if not is_gap(cell)}
            distinct = len(counts if len(counts) > 10 * _MOST_CATEGORIES else {*map(meaning, counts)})
            filled = sum(counts.values())
            if distinct > min(_MOST_CATEGORIES, max(5, filled / 2)) or filled == 1 < len(sheet) / 3:
                is_dates = all(map(DATE.fullmatch, counts))
                reasons[column] = "hold dates" if is_dates else "hold text or codes that hardly repeat"
        elif _is_empty(sheet.numbers(column, number_unit(sheet, column) or "").values):
            reasons[column] = EMPTY
    return reasons


def describe_unusable(sheet: Sheet, reasons: dict[int, str]) -> list[str]:
    alike = {
        reason: [c for c in reasons if reasons[c] == reason] for reason in dict.fromkeys(reasons.values())
    }
    return [f"These columns {why}, and were left out: {sheet.listed(found)}." for why, found in alike.items()]


def has_fractions(numbers: NDArray[Any]) -> bool:
    return bool((numbers > np.floor(numbers)).any())


def _is_empty(numbers: NDArray[Any]) -> bool:
    return bool(np.isnan(numbers[0]) and np.isnan(numbers).all())


def is_id_heading(name: str) -> bool:
    """As pandas, R, Kaggle and databases head the column that names the rows."""
    return _ID_HEADING.fullmatch(name) is not None


def is_id(sheet: Sheet, column: int) -> bool:
    """Whether the values hardly repeat, have no fractions, and are a count, long serials or headed as ids."""
    if sheet.is_matrix or len(sheet.filled_columns) < 2:
        return False
    name, is_first = sheet.name(column), column == sheet.filled_columns[0]
    is_headed = bool(sheet.names) and is_id_heading(name) and (bool(name) or is_first)
    numbers = sheet.numbers(column).values
    if not (is_headed or is_first or numbers[0] >= 100_000) or has_fractions(numbers):
        return False
    if is_headed:
        return 2 * len(sheet.text(column).levels) > len(sheet)
    if is_first and len(sheet) > 30 and counts_rows(numbers):
        return True
    if len(sheet) < 10 or not np.isfinite(numbers).all() or np.median(numbers) < 100_000:
        return False
    # Amounts are often rounded, and vary in length.
    is_serial = len(np.unique(numbers)) >= 0.9 * len(sheet) and (numbers % 10 == 0).mean() < 0.5
    is_long = numbers.min() >= 1e9 and numbers.max() < 10 * numbers.min()
    is_dense = is_first and (not sheet.names or np.ptp(numbers) < 2 * len(sheet))
    return bool(is_serial and (is_long or is_dense or _SERIAL_HEADING.search(name)))


def counts_rows(numbers: NDArray[Any]) -> bool:
    return numbers[0] in (0, 1) and np.array_equal(numbers, numbers[0] + np.arange(len(numbers)))
