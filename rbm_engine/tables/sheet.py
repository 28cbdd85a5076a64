"""A table as its source gave it, with each column's cells as numbers or as text on demand."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, Field

from rbm_engine.core.arrays import Booleans, Integers
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import listed, quoted
from rbm_engine.tables.cells import (
    GAPS,
    Decimal,
    fold,
    is_number,
    is_word,
    spell,
    swap_marks,
    tidy,
    to_number,
)
from rbm_engine.tables.decimal_marks import TWO_READINGS, settles, shown_mark
from rbm_engine.tables.options import entries

if TYPE_CHECKING:
    import polars as pl

_FEW_ROWS = 30  # which Python reads in the time that Polars takes to start on a column


class LinesLeftOut(BaseModel):
    """The lines of a file that are not rows of the table, for one reason."""

    reason: str = Field(description="What they are, such as titles, comments or totals")
    count: int = 0
    lines: list[int] = Field(default_factory=list, description="The numbers of the first twenty")
    first: str = Field(description="How the first of them starts")

    def __str__(self) -> str:
        numbers = ", ".join([*map(str, self.lines), *["..."] * (self.count > len(self.lines))])
        which = f"Line {numbers} was" if self.count == 1 else f"{self.count:,} lines ({numbers}) were"
        return f"{which} left out as {self.reason}" + (f": {quoted(self.first)}." if self.first else ".")


class Text(NamedTuple):
    """A column as its different cells, and which of them each row has."""

    levels: list[str]
    codes: Integers

    def counts(self, rows: Booleans | slice = slice(None)) -> Counter[str]:
        counts: Counter[str] = Counter()
        for code, count in enumerate(np.bincount(self.codes[rows]).tolist()):
            if count:
                counts[self.levels[code]] += count
        return counts

    def map(self, convert: Callable[[str], Any]) -> NDArray[Any]:
        converted: NDArray[Any] = np.array([convert(level) for level in self.levels])[self.codes]
        return converted


class Numbers(NamedTuple):
    """A column with NaN for all that is no number. `others` counts those cells, except for plain gaps."""

    values: NDArray[Any]
    others: Counter[str]


@dataclass
class Sheet:
    """A column of `frame` holds numbers, text, or Python objects of both kinds. A matrix is not copied.

    Columns go by their places, from 0. `names` is empty if the table has no header.
    """

    frame: "pl.DataFrame | NDArray[Any]"
    names: list[str] = field(default_factory=list)
    lines: Integers | None = None  # each row's, in its file
    categorical: frozenset[int] = frozenset()  # as the format declares
    unusable: dict[int, str] = field(default_factory=dict)  # why, if the format shows it
    null: str = ""  # the text that a null stands for
    stated_decimal: Decimal | None = None
    trained_decimal: Decimal | None = None
    usual_decimal: Decimal | None = None
    other_sheets: Sequence[str] = ()
    lines_left_out: Sequence[LinesLeftOut] = ()
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.width, self.is_matrix = int(self.frame.shape[1]), isinstance(self.frame, np.ndarray)
        self._columns: Any = self.frame.T if isinstance(self.frame, np.ndarray) else self.frame.get_columns()
        self.holds_text = [not self.is_matrix and not cells.dtype.is_numeric() for cells in self._columns]
        self._texts: dict[int, Text] = {}
        self._numbers: dict[tuple[int, str], Numbers] = {}
        self._distincts: dict[int, tuple[list[Any], Integers]] = {}
        self._has_two_readings = False

    def __len__(self) -> int:
        return len(self.frame)

    def name(self, column: int) -> str:
        return self.names[column] if self.names else ""

    def describe(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({quoted(self.name(column))})" if self.name(column) else "")

    def listed(self, columns: Sequence[int]) -> str:
        names = [quoted(self.name(c)) if self.name(c) else str(c + 1) for c in columns[:8]]
        return ", ".join(names + ["..."] * (len(columns) > 8))

    def row_name(self, row: int) -> str:
        return f"Row {row + 1}" if self.lines is None else f"Line {self.lines[row]}"

    @cached_property
    def filled_columns(self) -> list[int]:
        """All but the unnamed, empty ones that a spreadsheet's margin or a closing delimiter leaves."""
        return [
            column
            for column, cells in enumerate(self._columns)
            if self.lines is None or self.name(column) or cells.null_count() < len(cells)
        ]

    def kept_columns(self, ignore_columns: str | None) -> list[int]:
        return sorted({*self.filled_columns} - {*self.select_all(ignore_columns, "ignore_columns")})

    def select(self, text: str, option: str) -> list[int]:
        """The columns that an option's value stands for."""
        text, columns = text.strip(), self.filled_columns
        is_place = text.isdecimal() and 0 < int(text[:9]) <= self.width
        for spelling in () if is_place else (str, fold):
            if spelling(text) in (names := list(map(spelling, self.names))):
                return [names.index(spelling(text))]
        ends = [column for column in columns if column not in self.unusable]
        words = {"none": [], "first": ends[:1], "last": ends[-1:], "-1": ends[-1:]}
        if text.lower() in words:
            return words[text.lower()]
        count = max(columns, default=0) + 1
        if run := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text):
            first, last = int(run[1]), int(run[2] or run[1])
            if 1 <= first <= last <= count:
                return list(range(first - 1, last))
        known = f", or one of {listed(self.names)}" if self.names else ""
        raise InvalidInputError(
            f"{option} is {quoted(text)}, but there is no such column. "
            f"Give first, last, none, or a number from 1 to {count}{known}."
        )

    def select_all(self, texts: str | None, option: str) -> list[int]:
        return [column for text in entries(texts) for column in self.select(text, option)]

    def has_words(self, column: int) -> bool:
        return self.holds_text[column] and any(map(is_word, self.numbers(column).others))

    def written(self, column: int, count: int | None = None) -> list[Any]:
        """Each row's cell, or the first few, as the source has it."""
        cells = self._columns[column][:count] if count else self._columns[column]
        written: list[Any] = cells.tolist() if self.is_matrix else cells.to_list()
        return written

    def text(self, column: int) -> Text:
        """The tidied cells. One that is a number has a decimal point, however the source wrote it."""
        if column not in self._texts:
            if self.holds_text[column]:
                cells, codes = self._distinct(column)
                levels = [self.null if cell is None else self._tidied(cell) for cell in cells]
            else:
                numbers, codes = np.unique(self.numbers(column).values, return_inverse=True)
                levels = [spell(number) or self.null for number in numbers]
            self._texts[column] = Text(levels, codes)
        return self._texts[column]

    def numbers(self, column: int, unit: str = "") -> Numbers:
        """A `unit` is taken off the cells that end with it."""
        if not self.holds_text[column]:  # not kept, since Polars may have to copy it
            cells = self._columns[column] if self.is_matrix else self._columns[column].to_numpy()
            return Numbers(cells + 0 if cells.dtype == bool else cells, Counter())
        if (column, unit) not in self._numbers:
            self._numbers[column, unit] = self._parse(column, unit)
        return self._numbers[column, unit]

    def matrix(self, columns: Sequence[int], dtype: DTypeLike = np.float32, step: int = 1) -> NDArray[Any]:
        """The numbers in these columns. A matrix keeps its type, and its adjacent columns are not copied."""
        if isinstance(self.frame, np.ndarray):
            rows = self.frame[::step]
            is_run = bool(columns) and list(columns) == list(range(columns[0], columns[-1] + 1))
            return rows[:, columns[0] : columns[-1] + 1] if is_run else rows.take(columns, axis=1)
        values = np.empty((math.ceil(len(self) / step), len(columns)), dtype)
        with np.errstate(over="ignore"):
            for at in range(0, len(columns), 16):  # which fill a cache line of each row
                block = [self.numbers(column).values[::step] for column in columns[at : at + 16]]
                values[:, at : at + 16] = np.array(block).T
        return values

    def joined(self, column: int) -> str:
        """The different cells of text, a line each, so that one regular expression can search them all."""
        return _as_lines(self._distinct(column)[0]) if self.holds_text[column] else ""

    def _distinct(self, column: int) -> tuple[list[Any], Integers]:
        if column not in self._distincts:
            self._distincts[column] = _factorised(self.written(column))
        return self._distincts[column]

    def refuse(self, column: int, rows: Booleans, remedy: str) -> InvalidInputError:
        """The error for the first of these cells."""
        row = int(rows.argmax())
        cell = spell(self._columns[column][row])
        return InvalidInputError(
            f"{self.row_name(row)}, {self.describe(column)} is {quoted(cell) if cell else 'empty'}, {remedy}."
        )

    @property
    def decimal(self) -> Decimal | None:
        """The decimal mark that the numbers read so far are known to have."""
        assumed = self.trained_decimal or self.usual_decimal
        return self.stated_decimal or self._shown_decimal or (assumed if self._has_two_readings else None)

    @cached_property
    def _shown_decimal(self) -> Decimal | None:
        columns = [column for column in range(self.width) if self.holds_text[column]]
        return shown_mark(_as_lines(self.written(c, 200)) for c in columns) or shown_mark(
            map(self.joined, columns)
        )

    def _tidied(self, cell: str | float) -> str:
        text = tidy(spell(cell))
        return swap_marks(text) if "," in text and is_number(text) and self.decimal == "comma" else text

    def _parse(self, column: int, unit: str) -> Numbers:
        """Polars reads the plain numbers. Each of the other cells is read once, however often it occurs."""
        cells, others = self._columns[column], Counter[str]()
        self._check_readings(column)
        decimal, values = self.decimal, np.full(len(self), np.nan)
        if len(self) > _FEW_ROWS and not cells.dtype.is_object():
            plain = cells.str.strip_suffix(unit).str.strip_chars() if unit else cells
            plain = (
                plain.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
                if decimal == "comma"
                else plain
            )
            values = plain.cast(float, strict=False).to_numpy(writable=True)
        if not (is_left := np.isnan(values)).any():
            return Numbers(values, others)
        rest, codes = (
            self._distinct(column) if is_left.all() else _factorised(cells.filter(is_left).to_list())
        )
        read = [to_number(cell.removesuffix(unit), decimal) if type(cell) is str else cell for cell in rest]
        values[is_left] = np.array(read, np.float64)[codes]
        for cell, number, count in zip(rest, read, np.bincount(codes).tolist(), strict=True):
            if number is None and (text := tidy(spell(cell))).lower() not in GAPS:
                others[text] += count
        return Numbers(values, others)

    def _check_readings(self, column: int) -> None:
        """Refuse text such as 2.500 if nothing shows what its mark is."""
        evidence = (self._shown_decimal, self.trained_decimal, self.usual_decimal)
        if self.stated_decimal or (self._shown_decimal and settles(".", *evidence)):
            return
        text = self.joined(column)
        for found in (
            TWO_READINGS.finditer(text) if ("." in text or "," in text) and not shown_mark([text]) else ()
        ):
            self._has_two_readings = True
            if not settles(found[1], *evidence):
                rows = np.array([cell == found[0] for cell in self.written(column)])
                doubt = (
                    "whose mark could be a decimal mark or separate thousands. Set decimal to point or comma"
                )
                raise self.refuse(column, rows, doubt)


def _factorised(cells: list[Any]) -> tuple[list[Any], Integers]:
    """The different cells, and which of them each one is."""
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return list(places), np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))


def _as_lines(cells: list[Any]) -> str:
    return "\n".join([cell for cell in cells if type(cell) is str])
