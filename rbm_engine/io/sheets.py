"""Delimited text, parsed by NumPy a batch of lines at a time."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.arrays import Floats, Integers
from rbm_engine.errors import InvalidInputError
from rbm_engine.io.dialect import (
    Dialect,
    TableOptions,
    is_filler,
    is_number,
    is_word,
    no_rows,
    sniff,
    split,
)
from rbm_engine.io.failures import quoted
from rbm_engine.io.limits import Limits
from rbm_engine.io.named_arrays import TEXT
from rbm_engine.io.text import Line, batches, numbered_lines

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


_SWAP_MARKS = bytes.maketrans(b",.", b".,")


def parse_batch(
    batch: list[Line], dialect: Dialect, text_columns: Collection[int], dtype: type[np.floating[Any]]
) -> tuple[Floats, dict[int, list[str]]]:
    """The batch's numbers, and the cells of `text_columns`, which need not be numbers."""
    texts: dict[int, list[str]] = {column: [] for column in text_columns}
    # NumPy knows only decimal points. Swapping the two marks, unlike replacing one, can be undone in labels.
    swap = _swap_marks if dialect.decimal_comma else str

    def keeper(cells: list[str]) -> Callable[[str], float]:
        def keep(cell: str) -> float:
            cell = cell.strip()
            number = _to_float(cell)
            cells.append(swap(cell) if math.isnan(number) else cell)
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
            raise bad_cell(batch[row][0], int(column), "".join(cell), dialect)
    return block, texts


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
                f"Line {number} has a length of {len(cells)}, but the table has {dialect.width} columns: "
                f"column {min(len(cells), dialect.width) + 1} {fault}. Complete the row or remove it."
            )
        for column, cell in enumerate(cells):
            written = _swap_marks(cell) if dialect.decimal_comma else cell
            if column not in texts and not math.isfinite(_to_float(written)):
                return bad_cell(number, column, cell, dialect)
    return InvalidInputError(
        f"Lines {batch[0][0]} to {batch[-1][0]} are not rows of one table. Check their quotes and delimiters."
    )


def bad_cell(line: int, column: int, cell: str, dialect: Dialect) -> InvalidInputError:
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
