"""Delimited text, parsed by NumPy a batch of lines at a time."""

import math
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import numpy as np

from rbm_engine.arrays import Floats, Integers
from service.errors import InvalidInputError
from service.limits import Limits
from service.readers.failures import quoted
from service.readers.formats.dialect import (
    Dialect,
    TableOptions,
    is_filler,
    is_number,
    is_word,
    no_rows,
    sniff,
    split,
)
from service.readers.formats.lines import Line, batches, numbered_lines

_ROW_NAME_HEADINGS = frozenset(
    {"id", "index", "unnamed: 0", "row", "rowid", "imageid", "image_id", "filename"}
)
_SWAP_MARKS = bytes.maketrans(b",.", b".,")


@dataclass(frozen=True)
class Table:
    """`values` is rows × columns. A column that may hold labels is also in `texts`, and may have NaNs."""

    values: Floats
    texts: dict[int, list[str]]
    line_numbers: Integers
    dialect: Dialect

    def name(self, column: int) -> str:
        return self.dialect.names[column] if self.dialect.names else ""

    def numbers(self, columns: Sequence[int]) -> Floats:
        """A copy of these columns, which must be numbers throughout."""
        for column in sorted(self.texts.keys() & columns):
            for row in np.flatnonzero(~np.isfinite(self.values[:, column]))[:1]:
                raise _bad_cell(int(self.line_numbers[row]), column, self.texts[column][row], self.dialect)
        return self.values.take(columns, axis=1)

    def word_columns(self) -> list[int]:
        """The columns that are mostly words, as opposed to numbers with a slip among them."""
        found = []
        for column, cells in self.texts.items():
            numbers = np.isfinite(self.values[:, column])
            words = sum(is_word(cells[row]) for row in np.flatnonzero(~numbers))
            if words > numbers.sum():
                found.append(column)
        return sorted(found)

    def padding_columns(self) -> list[int]:
        """The unnamed, empty columns that a spreadsheet or a closing delimiter leaves."""
        return [column for column, cells in self.texts.items() if not self.name(column) and not any(cells)]

    def row_name_columns(self) -> list[int]:
        """The columns that only number or name the rows, as pandas, R and Kaggle write them."""
        found = []
        for column, cells in self.texts.items():
            name = self.name(column).lower()
            if len(set(cells)) < len(cells):
                continue
            counts_up = bool((np.diff(self.values[:, column]) == 1).all()) and cells[0] in ("0", "1")
            unnamed = (
                column == 0 and not name and (bool(self.dialect.names) or (counts_up and len(cells) > 30))
            )
            if unnamed or name in _ROW_NAME_HEADINGS:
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
        head = next(batches(lines), [])
        dialect = sniff(head, options)
        texts: dict[int, list[str]] = {
            column: [] for column in {*_text_columns(dialect), *keep_text(dialect)}
        }
        rows = (
            line
            for line in chain(head, lines)
            if line[0] >= dialect.first_line and not is_filler(line[1], dialect.delimiter)
        )
        blocks, line_numbers, count = [], [], 0
        for batch in batches(rows):
            count += len(batch) * dialect.width
            limits.check("max_array_values", count, "The number of values in the table")
            blocks.append(_parse(batch, dialect, texts, dtype))
            line_numbers.append(np.array([number for number, _ in batch]))
    if not blocks:
        raise no_rows()
    return Table(np.concatenate(blocks), texts, np.concatenate(line_numbers), dialect)


def _text_columns(dialect: Dialect) -> set[int]:
    """Where labels, row names and padding can be: the ends, and columns that do not start as numbers."""
    rows = [cells for cells in dialect.sample if len(cells) == dialect.width]
    columns = range(dialect.width)
    numeric = [c for c in columns if not rows or any(is_number(cells[c]) for cells in rows)]
    headed = [c for c, name in enumerate(dialect.names) if name.lower() in _ROW_NAME_HEADINGS]
    return {*columns} - {*numeric[2:-1]} | {*headed}


def _parse(
    batch: list[Line], dialect: Dialect, texts: dict[int, list[str]], dtype: type[np.floating[Any]]
) -> Floats:
    # NumPy knows only decimal points. Swapping the two marks, unlike replacing one, can be undone in labels.
    swap = _swap_marks if dialect.decimal_comma else str

    def keeper(cells: list[str]) -> Callable[[str], float]:
        def keep(cell: str) -> float:
            cell = cell.strip()
            number = _to_float(cell)
            cells.append(sys.intern(swap(cell) if math.isnan(number) else cell))
            return number

        return keep

    try:
        with np.errstate(over="ignore"):
            block = np.loadtxt(
                [swap(_tidy(text, dialect.delimiter)) for _, text in batch],
                dtype,
                comments=None,
                delimiter=None if dialect.delimiter == " " else swap(dialect.delimiter),
                converters={column: keeper(cells) for column, cells in texts.items()},
                quotechar='"',
                ndmin=2,
            )
    except ValueError as error:
        raise _find_fault(batch, dialect, texts) from error
    if block.shape != (len(batch), dialect.width):
        raise _find_fault(batch, dialect, texts)
    for column in np.flatnonzero(~np.isfinite(block).all(axis=0)):
        if column not in texts:
            row = int(np.isfinite(block[:, column]).argmin())
            cell = split(batch[row][1], dialect.delimiter)[column : column + 1]
            raise _bad_cell(batch[row][0], int(column), "".join(cell), dialect)
    return block


def _tidy(text: str, delimiter: str) -> str:
    """NumPy takes neither a typeset minus nor a space before an opening quote."""
    if '"' in text and delimiter != " ":
        text = text.replace(f'{delimiter} "', f'{delimiter}"')
    return text.replace("−", "-")


def _swap_marks(text: str) -> str:
    return text.encode().translate(_SWAP_MARKS).decode()


def _to_float(cell: str) -> float:
    """NaN for anything that NumPy would not take as a number."""
    try:
        return float(cell) if cell.isascii() and "_" not in cell else math.nan
    except ValueError:
        return math.nan


def _find_fault(batch: list[Line], dialect: Dialect, texts: Collection[int]) -> InvalidInputError:
    """NumPy's message counts rows within the batch, so look for the line and column again."""
    for number, text in batch:
        if text.count('"') % 2:
            return InvalidInputError(f"Line {number} has an unclosed quote. Keep each row on one line.")
        cells = split(_tidy(text, dialect.delimiter), dialect.delimiter)
        if len(cells) != dialect.width:
            fault = "is missing" if len(cells) < dialect.width else "is extra"
            return InvalidInputError(
                f"Line {number} has {len(cells)} columns where the table has {dialect.width}: "
                f"column {min(len(cells), dialect.width) + 1} {fault}. Complete the row or remove it."
            )
        for column, cell in enumerate(cells):
            written = _swap_marks(cell) if dialect.decimal_comma else cell
            if column not in texts and not math.isfinite(_to_float(written)):
                return _bad_cell(number, column, cell, dialect)
    return InvalidInputError(
        f"Lines {batch[0][0]} to {batch[-1][0]} are not rows of one table. Check their quotes and delimiters."
    )


def _bad_cell(line: int, column: int, cell: str, dialect: Dialect) -> InvalidInputError:
    name = f" ({quoted(dialect.names[column])})" if dialect.names else ""
    place = f"Line {line}, column {column + 1}{name}"
    if not cell:
        return InvalidInputError(f"{place} is empty. Fill in the value or remove the row.")
    if is_number(cell) and ("." if dialect.decimal_comma else ",") in cell:
        return InvalidInputError(
            f"{place} is {quoted(cell)}, with another decimal mark than the first rows. "
            "Use one mark throughout, and set decimal to point or comma."
        )
    return InvalidInputError(
        f"{place} is {quoted(cell)}, which is not a finite number. Correct the value or remove the row."
    )
