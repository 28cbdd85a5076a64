"""A table's cells as they were found, before any column has a meaning."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Booleans, Integers
from rbm_engine.data.cells import Decimal, fold, is_gap_among_numbers, is_number, swap_marks, tidy, to_number
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import listed, quoted
from rbm_engine.tables.dialect import Dialect

if TYPE_CHECKING:
    import polars as pl

_ID_HEADING = re.compile(
    r"(?i:|#|id|index|unnamed: 0|row|row_?names?|key|no\.?|nr\.?|record|file_?name|uuid|id[\s_].*"
    r"|.*[\s_.-]id|(row|image|passenger|customer|patient|user|sample|record|case)(id|[\s_]?(no|number)))"
    r"|.*[a-z]I[dD]"
)


class Text(NamedTuple):
    """A column as its different cells, and which of them each row has."""

    levels: list[str]
    codes: Integers

    def counts(self, rows: Booleans | slice = slice(None)) -> Counter[str]:
        counts: Counter[str] = Counter()
        for code, count in zip(*np.unique(self.codes[rows], return_counts=True), strict=True):
            counts[self.levels[code]] += int(count)
        return counts


@dataclass(frozen=True)
class Sheet:
    """`values` is rows × columns, with NaN for a gap or a word. A matrix from a binary file has only that.

    `cells` has the text of each column that holds a word, and of those whose spelling may matter.
    """

    values: NDArray[Any]
    dialect: Dialect | None = None
    lines: Integers | None = None
    cells: "dict[int, pl.Series]" = field(default_factory=dict)
    decimal: Decimal | None = None  # of the numbers that were text
    categorical: frozenset[int] = frozenset()  # as the format declares
    first_empty_row: int | None = None  # by its line, among the rows that were kept
    other_sheets: Sequence[str] = ()
    notes: Sequence[str] = ()
    _texts: dict[int, Text] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def names(self) -> list[str]:
        return self.dialect.names if self.dialect else []

    def name(self, column: int) -> str:
        return self.names[column] if self.names else ""

    def describe(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({quoted(self.name(column))})" if self.name(column) else "")

    def listed(self, columns: Sequence[int]) -> str:
        names = [
            quoted(self.name(column)) if self.name(column) else str(column + 1) for column in columns[:8]
        ]
        return ", ".join(names + ["..."] * (len(columns) > 8))

    def place(self, row: int, column: int) -> str:
        where = f"Case {row + 1}" if self.lines is None else f"Line {self.lines[row]}"
        return f"{where}, {self.describe(column)}"

    def filled_columns(self) -> list[int]:
        """All but the unnamed, empty ones that a spreadsheet or a closing delimiter leaves."""
        unnamed = [c for c in self.cells if not self.name(c) and np.isnan(self.values[:, c]).all()]
        padding = {column for column in unnamed if not any(self.text(column).levels)}
        return [column for column in range(self.width) if column not in padding]

    def kept_columns(self, ignore_columns: str | None) -> list[int]:
        return sorted({*self.filled_columns()} - {*self.select_all(ignore_columns, "ignore_columns")})

    def select(self, text: str, option: str) -> list[int]:
        """The columns that an option's value stands for."""
        text, columns = text.strip(), self.filled_columns()
        for spell in (str, fold):
            if spell(text) in (names := list(map(spell, self.names))) and not text.isdecimal():
                return [names.index(spell(text))]
        words = {"none": [], "first": columns[:1], "last": columns[-1:], "-1": columns[-1:]}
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
        return [c for text in filter(str.strip, (texts or "").split(",")) for c in self.select(text, option)]

    def text(self, column: int) -> Text:
        if column not in self._texts:
            if column in self.cells:
                cells = self.cells[column].fill_null("")
                levels, codes = cells.unique().sort().to_list(), cells.rank("dense").to_numpy() - 1
                if self.dialect and self.dialect.decimal == "comma":
                    levels = [swap_marks(text) if to_number(text) is None else text for text in levels]
            else:
                numbers, codes = np.unique(self.values[:, column], return_inverse=True)
                levels = spell_numbers(numbers)
            self._texts[column] = Text(list(map(tidy, levels)), codes)
        return self._texts[column]

    def written(self, column: int) -> list[str]:
        """Each row's cell. Unlike in `text`, one that looks like a number keeps its own marks."""
        levels, codes = self.text(column)
        if column in self.cells and self.dialect and self.dialect.decimal == "comma":
            levels = [tidy(swap_marks(cell)) for cell in self.cells[column].fill_null("").unique().sort()]
        return [levels[code] for code in codes.tolist()]

    def words(self, column: int) -> dict[str, int]:
        """How often each cell occurs that is neither a number nor a gap."""
        if column not in self.cells or not (unread := np.isnan(self.values[:, column])).any():
            return {}
        return {
            cell: n for cell, n in self.text(column).counts(unread).items() if not is_gap_among_numbers(cell)
        }

    def refuse_words(self, columns: Sequence[int], remedy: str = "Correct it") -> None:
        for column in sorted(self.cells.keys() & columns):
            if words := self.words(column):
                levels, codes = self.text(column)
                is_word = np.array([cell in words for cell in levels])[codes] & np.isnan(
                    self.values[:, column]
                )
                row = int(is_word.argmax())
                cell = levels[codes[row]]
                if is_number(cell):
                    remedy = "Use one decimal mark throughout, and set decimal to point or comma"
                raise InvalidInputError(
                    f"{self.place(row, column)} is {quoted(cell)}, where a number is expected. {remedy}."
                )

    def numbers(self, columns: Sequence[int]) -> NDArray[Any]:
        """These columns, which may have gaps but no words."""
        self.refuse_words(columns)
        return self.take(columns)

    def take(self, columns: Sequence[int]) -> NDArray[Any]:
        """A view if the columns are adjacent, since a copy would double the memory that reading needs."""
        if columns and list(columns) == list(range(columns[0], columns[-1] + 1)):
            return self.values[:, columns[0] : columns[-1] + 1]
        return self.values.take(columns, axis=1)


def is_id_heading(name: str) -> bool:
    """As pandas, R, Kaggle and databases head the column that names the rows."""
    return _ID_HEADING.fullmatch(name) is not None


def spell_numbers(numbers: NDArray[Any]) -> list[str]:
    return ["" if text == "nan" else text.removesuffix(".0") for text in numbers.astype(str).tolist()]
