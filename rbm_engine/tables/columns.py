"""A column of a table: its kind, its categories, and the numbers that stand for its cells."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.errors import EngineError
from rbm_engine.tables.cells import (
    Cell,
    is_gap,
    is_number,
    meaning,
    spell,
    swap_marks,
    to_number,
    without_padding,
)

ColumnKind: TypeAlias = Literal["binary", "real", "categorical"]

UNKNOWN = -1
"""In a case, text that is none of its column's values."""

BLANK = "(blank)"
"""The category of a tick-box that is not ticked, for which an empty cell is no gap."""

TRUTHS = {"false": 0, "true": 1}


@dataclass(frozen=True)
class Column:
    """`values` are a categorical column's categories, or a binary one's two; with none, it lies in 0..1.

    `missing` are the cells that mark a gap in this column, such as -999. `unit` is dropped from its numbers.
    """

    name: str
    kind: ColumnKind
    values: tuple[str, ...] | tuple[int | float, ...] = ()
    missing: tuple[str | float, ...] = field(default=(), compare=False)
    unit: str = field(default="", compare=False)

    @classmethod
    def of_texts(cls, name: str, texts: Iterable[str]) -> "Column":
        values = tuple(sorted(set(texts)))
        return cls(name, "binary" if len(values) == 2 else "categorical", values)

    @cached_property
    def is_text(self) -> bool:
        return bool(self.values) and isinstance(self.values[0], str)

    @cached_property
    def codes(self) -> Floats:
        """The number that stands for each of `values` in a case."""
        return np.array(range(len(self.values)) if self.is_text else self.values, np.float64)

    def blanked(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """The numbers, with NaN for each that marks a gap."""
        if self.is_text or not (codes := [code for code in self.missing if not isinstance(code, str)]):
            return numbers
        return np.where(
            np.isin(numbers, np.array(codes, np.result_type(numbers, np.float32))), np.nan, numbers
        )

    def number(self, text: str) -> float:
        """What a case holds for a cell."""
        if self.is_text and text in self._positions:
            return self._positions[text]
        if is_gap(text) or meaning(text) in self.missing_words:
            return math.nan
        if self.is_text:
            return self._positions.get(without_padding(meaning(text)), UNKNOWN)
        if (number := TRUTHS.get(text.lower(), to_number(text))) is None:
            raise EngineError(f"The column {self.name!r} takes numbers, not {text[:40]!r}.")
        return number

    def cells(self, numbers: Floats) -> list[Cell]:
        """The cells that a column of cases stands for. A gap and an unknown category are None."""
        if not self.values:
            return [None if math.isnan(number) else number for number in numbers.tolist()]
        values: dict[float, Cell] = dict(zip(self.codes.tolist(), self.values, strict=True))
        return [values.get(n, None if self.is_text or math.isnan(n) else n) for n in numbers.tolist()]

    def translated(self, source: "Column", numbers: Floats) -> Floats:
        """Another column's numbers, as this one's."""
        if not (self.is_text or source.is_text):
            return self.blanked(numbers)
        distinct, places = np.unique(numbers, return_inverse=True)
        return np.array([self.number(spell(cell) or "?") for cell in source.cells(distinct)])[places]

    @cached_property
    def missing_words(self) -> set[str]:
        return {meaning(spell(code)) for code in self.missing}

    @cached_property
    def _positions(self) -> dict[str, int]:
        """Besides its own spelling, a category is known by those that other programs turn it into."""
        exact = {str(value): position for position, value in enumerate(self.values)}
        others = {"": exact[BLANK]} if BLANK in exact else {}
        for text, position in exact.items():
            others[without_padding(meaning(text))] = position
            if is_number(text):
                others[swap_marks(text)] = position
            elif text.lower() in TRUTHS:
                others[str(TRUTHS[text.lower()])] = position
        return others | exact


@dataclass(frozen=True)
class OneHot:
    """Binary columns, by their places, of which a row has one on. If `may_be_empty`, it may have none."""

    places: tuple[int, ...]
    may_be_empty: bool

    def encode(self, cases: Floats) -> Floats:
        """A unit for each choice. All are NaN if gaps leave the choice open, or the cells allow none."""
        is_possible = self.possible(cases)
        is_settled = is_possible.sum(axis=1, keepdims=True) == 1
        return np.where(is_settled, is_possible, np.nan).astype(cases.dtype)

    def possible(self, cases: Floats) -> Booleans:
        """For each case, the choices that agree with its known cells."""
        cells = cases[:, self.places]
        is_open = np.isnan(cells)
        count = ((cells != 0) & ~is_open).sum(axis=1, keepdims=True)
        chosen = np.where(count == 0, is_open, (cells == 1) & (count == 1))
        return np.hstack([chosen, count == 0]) if self.may_be_empty else chosen
