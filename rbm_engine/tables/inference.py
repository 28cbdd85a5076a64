"""A table's schema, from its values: which columns can be learnt from, and the kind of each."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Floats
from rbm_engine.tables.cells import (
    DATE,
    is_gap,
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
IS_FAR_OFF = "lies far from the rest, and was read as a gap. If it is real, set missing_values to none."
FEW_VALUES = 20

_MOST_CATEGORIES = 200
_BINARY_CODINGS = ((0, 1), (-1, 1), (1, 2))
_CODE = re.compile(r"^'?0[0-9]+'?$", re.MULTILINE)
_NINES = re.compile(r"-9|-?99+(\.9+)?")
_ID_HEADING = re.compile(
    r"(?i:|#|id|index|unnamed: 0|row|row_?names?|key|no\.?|nr\.?|record|file_?name|uuid|id[\s_].*"
    r"|.*[\s_.-]id|(row|image|passenger|customer|patient|user|sample|record|case)(id|[\s_]?(no|number)))"
    r"|.*[a-z]I[dD]"
)
_SERIAL_HEADING = re.compile(r"(?i)(number|code|no\.?|nr\.?|ref|serial|patient|account|customer|sample)$")
_UNLIKELY_COLLISIONS = 10
"""If independent columns are on together in this many rows on average, 1 pair in 20,000 never is."""


def infer_schema(
    splits: Sequence[tuple[Sheet, Sequence[int]]],
    categorical: Collection[int] = (),
    missing_values: Collection[str] = (),
    real_valued: bool = False,
) -> tuple[tuple[Column, ...], tuple[OneHot, ...], list[str]]:
    """The first sheet's columns and one-hot runs, with notes. Binary means so in every sheet."""
    (sheet, places), columns, notes, bits = splits[0], [], [], {}
    for at, (place, name) in enumerate(zip(places, input_names(sheet, places), strict=True)):
        column, where = with_missing(Column(name, "real"), missing_values), sheet.describe(place)
        is_declared = place in categorical or place in sheet.categorical
        if is_declared or (unit := number_unit(sheet, place, column.missing_words)) is None:
            column = _as_categories(sheet.text(place).counts(), column, keeps_na=place in categorical)
            if column.is_text and "NA" in sheet.text(place).levels and "NA" not in column.values:
                notes.append(f"In {where}, NA is a gap. If it is a category, set categorical_columns.")
            if [str(value).lower() for value in column.values] == list(TRUTHS):
                bits[at] = np.concatenate([each.text(own[at]).map(column.number) for each, own in splits])
        else:
            numbers = column.blanked(pooled([each.numbers(own[at], unit).values for each, own in splits]))
            far = far_off(numbers, missing_values)
            notes += [f"In {where}, {code:g} {IS_FAR_OFF}" for code in far]
            words = (word for word, _ in sheet.numbers(place, unit).others.most_common(FEW_VALUES))
            column = replace(column, missing=(*column.missing, *far, *filter(is_word, words)), unit=unit)
            if not real_valued and (coding := _binary_coding(numbers := column.blanked(numbers))):
                column = replace(column, kind="binary", values=coding)
            if column.values == (0, 1):
                bits[at] = numbers
        columns.append(column)
    return tuple(columns), tuple(_one_hot_runs(bits)), notes


def pooled(splits: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """As float32 if any split is, since -99.9 would otherwise become two different numbers."""
    is_single = any(numbers.dtype == np.float32 for numbers in splits)
    with np.errstate(over="ignore"):
        return np.concatenate(splits, dtype=np.float32 if is_single else None)


def _binary_coding(numbers: NDArray[Any]) -> tuple[int, int] | None:
    known = numbers[np.isfinite(numbers)]
    return next(((no, yes) for no, yes in _BINARY_CODINGS if ((known == no) | (known == yes)).all()), None)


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


def number_unit(sheet: Sheet, place: int, missing_words: Collection[str] = ()) -> str | None:
    """The unit that a column's numbers have, which is usually "". None if the column is of words or codes."""
    if not sheet.holds_text[place]:
        return ""
    values, others = sheet.numbers(place)
    units = Counter(split_unit(word)[1] for word in islice(others, 1000))
    unit = max(units, key=units.__getitem__, default="")
    is_constant = (
        units[unit] > 1 and units.keys() <= {unit, ""} and others.total() > np.isfinite(values).sum()
    )
    values, others = sheet.numbers(place, unit := unit if is_constant else "")
    words = [
        word for word in others if is_word(word) and not (missing_words and meaning(word) in missing_words)
    ]
    numbers, count = values[~np.isnan(values)], sum(others[word] for word in words)
    if not len(numbers):
        return "" if all(map(is_gap, others)) else None
    are_whole = not has_fractions(numbers)
    if are_whole and not unit and _CODE.search(sheet.joined(place)):
        return None
    if len(words) > FEW_VALUES / 2:  # codes such as 113803 and PC 17599 mix digits and words
        return unit if count < len(numbers) / 10 else None
    if not words or len(np.unique(numbers)) > FEW_VALUES:
        return unit
    is_rare = count < (len(numbers) / 100 if re.search(r"\d", "".join(words)) else len(sheet) / 10)
    are_grades = are_whole and count > 1 and not is_rare  # such as 2, 4 and 5more
    return None if are_grades or count > len(numbers) else unit


def _as_categories(counts: Counter[str], column: Column, keeps_na: bool) -> Column:
    """Categories that are all whole numbers stay numbers, so that they are given back as numbers."""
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
    if len(texts) == 1 and "" in counts and not is_number(*texts):  # a tick-box, where blank means no
        return replace(column, kind="binary", values=(BLANK, *texts))
    return replace(Column.of_texts(column.name, texts), missing=column.missing)


def far_off(numbers: NDArray[Any], missing_values: Collection[str]) -> tuple[float, ...]:
    """The least or the greatest number, if it recurs and lies so far from the others that it marks a gap.

    A run of nines needs less distance, since that is how such codes are usually written. Zero is never one.
    """
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if len(values) < 3 or "none" in missing_values:
        return ()
    for end, others in ((0, values[1:]), (-1, values[:-1])):
        if counts[end] > 1 and (code := float(str(values[end]))):
            low, high = float(others[0]), float(others[-1])
            distance = max(low - code, code - high) / (high - low)
            is_nines = _NINES.fullmatch(f"{code:.15g}") and (distance > 5 or code < 0 <= low)
            if is_nines or (distance > 10 and len(others) > FEW_VALUES):
                return (code,)
    return ()


def _one_hot_runs(bits: dict[int, Floats]) -> list[OneHot]:
    """Runs of adjacent 0/1 columns that are never on together, where chance cannot explain that."""
    groups, start = [], 0
    for first in bits:
        if first < start:
            continue
        taken, stop, collisions = bits[first] == 1, first + 1, 0.0
        has_gap = np.isnan(bits[first])
        while stop in bits and not (taken | has_gap).all():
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
        elif (unit := number_unit(sheet, column)) is None:
            counts = {cell: n for cell, n in sheet.text(column).counts().items() if not is_gap(cell)}
            distinct = len(counts if len(counts) > 10 * _MOST_CATEGORIES else {*map(meaning, counts)})
            filled = sum(counts.values())
            if distinct > min(_MOST_CATEGORIES, max(5, filled / 2)) or filled == 1 < len(sheet) / 3:
                is_dates = all(map(DATE.fullmatch, counts))
                reasons[column] = "hold dates" if is_dates else "hold text or codes that hardly repeat"
        elif np.isnan((numbers := sheet.numbers(column, unit).values)[0]) and np.isnan(numbers).all():
            reasons[column] = EMPTY
    return reasons


def describe_unusable(sheet: Sheet, reasons: dict[int, str]) -> list[str]:
    alike = {why: [column for column in reasons if reasons[column] == why] for why in {*reasons.values()}}
    return [f"These columns {why}, and were left out: {sheet.listed(alike[why])}." for why in sorted(alike)]


def has_fractions(numbers: NDArray[Any]) -> bool:
    return bool((numbers > np.floor(numbers)).any())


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
