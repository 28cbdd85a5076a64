"""Delimited text, parsed by NumPy a batch of lines at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.arrays import Floats, Integers
from rbm_engine.io.formats.budget import TEXT
from rbm_engine.io.formats.cells import bad_cell, parse_batch
from rbm_engine.io.formats.dialect import (
    Dialect,
    TableOptions,
    is_filler,
    is_number,
    is_word,
    no_rows,
    sniff,
)
from rbm_engine.io.formats.lines import Line, batches, numbered_lines
from rbm_engine.io.limits import Limits

_ROW_NAME_HEADINGS = frozenset(
    {"id", "index", "unnamed: 0", "row", "rowid", "imageid", "image_id", "filename"}
)
_MOST_COUNTING_LABELS = 30  # a first column of 0, 1, 2, ... that is any longer numbers the rows


@dataclass(frozen=True)
class Table:
    """`values` is rows × columns. A column that may hold labels is also in `texts`, and may have NaNs."""

    values: Floats
    texts: dict[int, NDArray[Any]]
    line_numbers: Integers
    dialect: Dialect

    def name(self, column: int) -> str:
        return self.dialect.names[column] if self.dialect.names else ""

    def numbers(self, columns: Sequence[int]) -> Floats:
        """A copy of these columns, which must be numbers throughout."""
        for column in sorted(self.texts.keys() & columns):
            for row in np.flatnonzero(~np.isfinite(self.values[:, column]))[:1]:
                raise bad_cell(int(self.line_numbers[row]), column, self.texts[column][row], self.dialect)
        return self.values.take(columns, axis=1)

    def word_columns(self) -> list[int]:
        """The columns that are mostly words, as opposed to numbers with a slip among them."""
        found = []
        for column, cells in self.texts.items():
            numbers = np.isfinite(self.values[:, column])
            others, counts = np.unique(cells[~numbers], return_counts=True)
            if counts[[is_word(cell) for cell in others]].sum() > numbers.sum():
                found.append(column)
        return sorted(found)

    def padding_columns(self) -> list[int]:
        """The unnamed, empty columns that a spreadsheet or a closing delimiter leaves."""
        return [
            column for column, cells in self.texts.items() if not self.name(column) and (cells == "").all()
        ]

    def row_name_columns(self) -> list[int]:
        """The columns that only number or name the rows, as pandas, R and Kaggle write them."""
        found = []
        for column, cells in self.texts.items():
            name, numbers = self.name(column).lower(), self.values[:, column]
            counts_up = cells[0] in ("0", "1") and np.array_equal(
                numbers, numbers[0] + np.arange(len(numbers))
            )
            unheaded = not name if self.dialect.names else counts_up and len(cells) > _MOST_COUNTING_LABELS
            likely = (column == 0 and unheaded) or name in _ROW_NAME_HEADINGS
            if likely and len(np.unique(cells)) == len(cells):
                found.append(column)
        return found


def read(
    file: IO[bytes],
    options: TableOptions,
    limits: Limits,
    dtype: type[np.floating[Any]] = np.float32,
    keep_text: Callable[[Dialect], Collection[int]] = lambda _: (),
) -> Table:
    """`keep_text` names further columns that need not be numbers."""
    with closing(numbered_lines(file)) as lines:
        dialect = sniff(next(batches(lines), []), options)
    count = _count_rows(file, dialect, limits)
    texts = {column: np.empty(count, TEXT) for column in {*_text_columns(dialect), *keep_text(dialect)}}
    table = Table(np.empty((count, dialect.width), dtype), texts, np.empty(count, np.int64), dialect)
    place = slice(0, 0)
    with closing(numbered_lines(file)) as lines:
        for batch in batches(_rows(lines, dialect)):
            place = slice(place.stop, place.stop + len(batch))
            table.values[place], cells = parse_batch(batch, dialect, texts.keys(), dtype)
            table.line_numbers[place] = [number for number, _ in batch]
            for column, text in texts.items():
                text[place] = cells[column]
    return table


def _rows(lines: Iterator[Line], dialect: Dialect) -> Iterator[Line]:
    return (
        line for line in lines if line[0] >= dialect.first_line and not is_filler(line[1], dialect.delimiter)
    )


def _count_rows(file: IO[bytes], dialect: Dialect, limits: Limits) -> int:
    """Far quicker than parsing, so a table that is too large is refused before that starts."""
    with closing(numbered_lines(file)) as lines:
        rows = sum(1 for _ in islice(_rows(lines, dialect), limits.max_array_values // dialect.width + 1))
    limits.check("max_array_values", rows * dialect.width, "The number of values in the table so far")
    if not rows:
        raise no_rows()
    return rows


def _text_columns(dialect: Dialect) -> set[int]:
    """Where labels, row names and padding can be: the ends, and columns that do not start as numbers."""
    rows = [cells for cells in dialect.sample if len(cells) == dialect.width]
    columns = range(dialect.width)
    numeric = [c for c in columns if not rows or any(is_number(cells[c]) for cells in rows)]
    headed = [c for c, name in enumerate(dialect.names) if name.lower() in _ROW_NAME_HEADINGS]
    return {*columns} - {*numeric[2:-1]} | {*headed}
