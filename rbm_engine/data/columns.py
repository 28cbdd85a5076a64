"""A column of a table: its kind, its categories, and the numbers that stand for its cells."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.data.cells import (
    is_gap,
    is_gap_among_numbers,
    is_number,
    meaning,
    swap_marks,
    tidy,
    to_number,
    usual_spellings,
)
from rbm_engine.errors import EngineError

ColumnKind: TypeAlias = Literal["binary", "real", "categorical"]
Cell: TypeAlias = str | float | None

UNKNOWN = -1
"""In a case, text that is none of its column's values."""

BLANK = "(blank)"
"""The category of a tick-box that is not ticked, for which an empty cell is no gap."""

_BINARY_CODINGS = ((0, 1), (-1, 1), (1, 2))
_FEW_CATEGORIES = 20


@dataclass(frozen=True)
class Column:
    """`values` are a categorical column's categories, or a binary one's two; with none, it lies in 0..1."""

    name: str
    kind: ColumnKind
    values: tuple[str, ...] | tuple[float, ...] = ()

    @classmethod
    def of_numbers(cls, name: str, numbers: Floats) -> "Column":
        """Binary if the numbers are a usual coding of no and yes, and otherwise real."""
        known = numbers[~np.isnan(numbers)]
        for no, yes in _BINARY_CODINGS:
            if ((known == no) | (known == yes)).all():
                return cls(name, "binary", (no, yes))
        return cls(name, "real")

    @classmethod
    def of_texts(cls, name: str, texts: Iterable[str]) -> "Column":
        values = tuple(sorted(set(texts)))
        return cls(name, "binary" if len(values) == 2 else "categorical", values)

    @classmethod
    def of_cells(cls, name: str, cells: Sequence[Any], any_text: bool = False) -> "Column":
        """Numbers if every cell is one, however written. Text must repeat, unless `any_text` will do."""
        numbers = [None] if any_text else [_as_number(cell) for cell in cells]
        if None not in numbers:
            return cls.of_numbers(name, np.array(numbers, np.float64))
        counts = Counter(_as_text(cell) for cell in cells if not is_missing(cell))
        if not any_text and len(counts) > max(_FEW_CATEGORIES, counts.total() / 2):
            raise EngineError(
                f"The column {name!r} has text, such as {str(cells[numbers.index(None)])[:40]!r}, and values "
                "that hardly repeat. Mend it if it holds numbers, or else leave it out."
            )
        return cls.of_texts(name, usual_spellings(counts).values())

    @property
    def is_text(self) -> bool:
        return bool(self.values) and isinstance(self.values[0], str)

    @cached_property
    def codes(self) -> Floats:
        """The number that stands for each of `values` in a case."""
        return np.array(range(len(self.values)) if self.is_text else self.values, np.float64)

    def numbers(self, cells: Sequence[Any]) -> Floats:
        """The cells as a column of cases."""
        if self.is_text:
            return np.array([self._position(cell) for cell in cells], np.float64)
        numbers = [_as_number(cell) for cell in cells]
        if None in numbers:
            raise EngineError(
                f"The column {self.name!r} takes numbers, not {str(cells[numbers.index(None)])[:40]!r}."
            )
        return np.array(numbers, np.float64)

    def cells(self, numbers: Floats) -> list[Cell]:
        """The inverse of `numbers`. A gap and an unknown category are None."""
        if not self.values:
            return [None if math.isnan(number) else number for number in numbers.tolist()]
        values: dict[float, Cell] = dict(zip(self.codes.tolist(), self.values, strict=True))
        return [values.get(n, None if self.is_text or math.isnan(n) else n) for n in numbers.tolist()]

    def translated(self, source: "Column", numbers: Floats) -> Floats:
        """Another column's numbers, as this one's."""
        return self.numbers(source.cells(numbers)) if self.is_text or source.is_text else numbers

    @cached_property
    def _positions(self) -> dict[str, int]:
        exact = {str(value): position for position, value in enumerate(self.values)}
        exact |= {"": exact[BLANK]} if BLANK in exact else {}
        # A category such as 1,5 is held with a point, however its file wrote it.
        swapped = {swap_marks(text): position for text, position in exact.items() if is_number(text)}
        return swapped | {meaning(text): position for text, position in exact.items()} | exact

    def _position(self, cell: Any) -> float:
        if isinstance(cell, str) and cell in self._positions:
            return self._positions[cell]
        if is_missing(cell):
            return math.nan
        return self._positions.get(text := _as_text(cell), self._positions.get(meaning(text), UNKNOWN))


def columns_of(rows: Any) -> dict[str, Sequence[Any]] | list[Sequence[Any]]:
    """The cells of each column of a data frame, a mapping or rows; by name if the columns have names."""
    if hasattr(rows, "columns"):
        named: dict[str, Sequence[Any]] = {str(name): list(rows[name]) for name in rows.columns}
        return list(named.values()) if list(rows.columns) == list(range(len(named))) else named
    if isinstance(rows, Mapping):
        named = {str(name): cells if np.ndim(cells) else [cells] for name, cells in rows.items()}
        if len(set(map(len, named.values()))) != 1:
            raise EngineError("Give one or more columns, all of the same length.")
        return named
    rows = list(rows) if isinstance(rows, Iterable) else []
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return {str(name): [row.get(name) for row in rows] for name in names}
    cells = np.atleast_2d(np.array(rows, object))
    if (
        cells.ndim != 2
        or not cells.size
        or any(isinstance(cell, list | tuple | Mapping) for cell in cells[0])
    ):
        raise EngineError("Give one or more rows, all of the same length.")
    return [list(column) for column in cells.T]


def is_missing(cell: Any) -> bool:
    """None, NaN, the missing value of pandas, or text that marks a gap."""
    if isinstance(cell, str):
        return is_gap(cell.strip())
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def _as_text(cell: Any) -> str:
    """A category that looks like a whole number may arrive as one, even as a float."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else tidy(str(cell))


def _as_number(cell: Any) -> float | None:
    if isinstance(cell, str):
        return math.nan if is_gap_among_numbers(cell.strip()) else to_number(cell.strip())
    try:
        return math.nan if is_missing(cell) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return None
