"""Turning a batch of a table's lines into numbers, or into the line and column of a fault."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.io.failures import quoted
from rbm_engine.io.formats.dialect import Dialect, is_number, split
from rbm_engine.io.formats.lines import Line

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
