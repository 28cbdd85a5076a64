"""Reading any table into a sheet. Polars parses the rows, a batch at a time so that memory stays low."""

import re
import tempfile
from collections import deque
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import IO, TYPE_CHECKING

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.data.cells import (
    ERROR,
    SWAPPED_MARKS,
    Decimal,
    fold,
    is_gap,
    is_word,
    swap_marks,
    tidy,
    to_number,
)
from rbm_engine.data.decimal_marks import Marks
from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.failures import listed, quoted
from rbm_engine.files.formats import Opened
from rbm_engine.files.limits import Limits
from rbm_engine.files.text import Line, batches, numbered_lines, records
from rbm_engine.tables.conversions import convert
from rbm_engine.tables.dialect import Dialect, TableOptions, is_blank, is_comment, no_rows, sniff, split
from rbm_engine.tables.sheets import Sheet, is_id_heading, spell_numbers

if TYPE_CHECKING:
    import polars as pl

_MOST_COLUMNS = 200_000  # Polars spends kilobytes on each
_WIDEST_IN_DOUBLES = 100
_MOST_FOOTERS = 5
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum)\W*(\(.*\))?")
_NEXT_VARIABLE = re.compile(r"(?i)#\s*(name:|\w*[ _]?bias(es)?:?\s*$)")  # as Octave and people write
_LONG_NUMBER = re.compile(r"-?\d{8}")  # a date or a time, whose last digits a float32 would lose
_HABITS: dict[str, Decimal] = {";": "comma", ",": "point"}  # the mark that goes with a delimiter
_END = "$"  # closes each row, since Polars pads a short row with gaps


def read_sheet(
    opened: Opened,
    options: TableOptions,
    limits: Limits,
    headings: Collection[str] = (),
    *,
    doubles: bool = False,
    categories: Collection[str] | None = None,
    trained: Decimal | None = None,
) -> Sheet:
    """`headings` are names that the caller expects. They show a header, and their columns' text is kept.

    Give a model's `categories` if each row is to be answered: none of them is then taken for a total, and
    a row of empty cells keeps its place. `trained` is the training file's decimal mark.
    """
    headings = set(map(fold, headings))
    read = partial(_read, limits=limits, headings=headings, categories=categories)
    # Only a file that sets the scale is assumed to have points. One that must match a scale has to show it.
    habit: Decimal | None = "point" if categories is None and not trained else None
    if opened.format == "table":
        dialect = _sniff(opened.file, options, headings)
        if not dialect.decimal:
            habit = _HABITS.get(dialect.delimiter, habit) if dialect.width > 1 else habit
            dialect = replace(
                dialect, decimal=_find_decimal(opened.file, dialect, Marks(trained, habit), limits)
            )
        sheet = read(opened.file, dialect, doubles=doubles)
        note = f"The table has {dialect}; data starts on line {dialect.first_line}."
        return replace(
            sheet, decimal=dialect.decimal, categorical=_quoted_columns(dialect), notes=[note, *sheet.notes]
        )
    with tempfile.TemporaryFile() as file:
        converted, decimal = convert(opened, file, options, limits, Marks(trained, habit))
        if names := list(map(tidy, converted.names)):
            dialect = Dialect(",", "point", len(names), names, is_typed=False)
        else:
            as_converted = TableOptions(delimiter="comma", decimal="point", header=options.header)
            dialect = _sniff(file, as_converted, headings)
        sheet = read(file, dialect, doubles=doubles or dialect.width <= _WIDEST_IN_DOUBLES)
    others = converted.other_sheets
    notes = [f"The largest sheet was read, and not {listed(others)}; see sheet."] if others else []
    return replace(
        sheet,
        decimal=decimal,
        categorical=converted.categorical,
        other_sheets=others,
        notes=[*notes, *sheet.notes],
    )


def _quoted_columns(dialect: Dialect) -> frozenset[int]:
    """Weka's CSV puts single quotes around categories that look like numbers."""
    first_row = dialect.sample[0] if dialect.sample else []
    found = frozenset(column for column, cell in enumerate(first_row) if re.fullmatch(r"'.+'", cell))
    return found if len(found) < dialect.width else frozenset()


def _sniff(file: IO[bytes], options: TableOptions, headings: Collection[str]) -> Dialect:
    with closing(numbered_lines(file)) as lines:
        dialect = sniff(next(batches(records(lines)), []), options, headings)
    return replace(dialect, names=list(map(tidy, dialect.names)))


def _find_decimal(file: IO[bytes], dialect: Dialect, marks: Marks, limits: Limits) -> Decimal | None:
    """From the first rows if they show it. A sorted file may have no thousands or fractions until later."""
    signs = {*".,"} - {dialect.delimiter} | {'"'}
    with closing(_rows(file, dialect, [])) as rows:
        for count, (number, text) in enumerate(islice(rows, limits.max_array_values // dialect.width)):
            if count >= len(dialect.sample) and not marks.needs_more:
                break
            if any(sign in text for sign in signs):
                marks.see((number, *cell) for cell in enumerate(split(text, dialect.delimiter)))
    return marks.settle()


def _read(
    file: IO[bytes],
    dialect: Dialect,
    limits: Limits,
    headings: Collection[str],
    doubles: bool,
    categories: Collection[str] | None,
) -> Sheet:
    import polars as pl

    if dialect.width > _MOST_COLUMNS:
        raise LimitError(f"The table is over the limit of {_MOST_COLUMNS:,} columns. Send an .npy file.")
    blanks: list[int] | None = [] if categories is None else None
    count, last_line, notes = _measure(_rows(file, dialect, blanks), dialect, limits, categories or ())
    if empty_row := next((number for number in blanks or () if number < last_line), None):
        notes.append(f"Empty rows were left out, the first on line {empty_row}.")
    doubles = doubles or any(_LONG_NUMBER.match(cell) for row in dialect.sample for cell in row)
    dtype, kind = (np.float64, pl.Float64()) if doubles else (np.float32, pl.Float32())
    values, lines = np.empty((count, dialect.width), dtype), np.empty(count, np.int64)
    cells: dict[int, list[pl.Series]] = {column: [] for column in _spelt_columns(dialect, headings)}
    done, errors = 0, set()
    for batch in batches(row for row in _rows(file, dialect, blanks) if row[0] <= last_line):
        place = slice(done, done + len(batch))
        frame = _parse(batch, dialect, cells.keys(), kind)
        values[place], unread = _to_numbers(frame, dialect, kind)
        lines[place] = [number for number, _ in batch]
        errors |= {cell for cell in unread if ERROR.fullmatch(cell)}
        if words := [cell for cell in unread if not is_gap(cell)]:
            for column in _columns_with(words, frame) - cells.keys():
                cells[column] = [pl.Series(spell_numbers(values[:done, column]), dtype=pl.String)]
        for column, parts in cells.items():
            parts.append(frame.to_series(column))
        done += len(batch)
    if errors:
        notes.append(f"Spreadsheet errors were read as gaps: {listed(sorted(errors))}.")
    return Sheet(
        values,
        dialect,
        lines,
        {c: pl.concat(parts) for c, parts in cells.items()},
        first_empty_row=empty_row,
        notes=notes,
    )


def _rows(file: IO[bytes], dialect: Dialect, blanks: list[int] | None) -> Generator[Line, None, None]:
    """The lines of data. The first empty row's number goes in `blanks`; without it, inner ones are rows."""
    delimiter, names, waiting = dialect.delimiter, dialect.names, []
    heading = names[0] if names and is_word(names[0]) else None
    with closing(numbered_lines(file)) as lines:
        for number, text in records(lines):
            if not dialect.is_typed:
                yield number, text
            elif number < dialect.first_line:
                continue
            elif is_blank(text, delimiter):
                waiting.append(number)
            elif text[0] == "#" and is_comment(text, delimiter, dialect.width):
                if _NEXT_VARIABLE.match(text):
                    raise InvalidInputError(
                        f"Line {number} starts another array. Save the arrays as .mat or .npz."
                    )
            # Files that were joined end to end repeat their header.
            elif not (
                heading and text.startswith(heading, text[0] == '"') and split(text, delimiter) == names
            ):
                if waiting and blanks is None:
                    yield from ((blank, delimiter * (dialect.width - 1)) for blank in waiting)
                elif waiting and blanks == []:
                    blanks.append(waiting[0])
                waiting.clear()
                yield number, text


def _measure(
    rows: Iterator[Line], dialect: Dialect, limits: Limits, categories: Collection[str]
) -> tuple[int, int, list[str]]:
    """The count of rows, the last one's line, and notes. A table that is too large is refused unparsed."""
    count, last = 0, deque[Line](maxlen=_MOST_FOOTERS + 1)
    most = limits.max_array_values // dialect.width
    for count, row in enumerate(rows, 1):
        last.append(row)
        if count > most:
            break
    limits.check("max_array_values", count * dialect.width, "The number of values in the table so far")
    if not count:
        raise no_rows()
    notes = []
    while len(last) > 1 and _is_footer(last[-1][1], dialect, categories):
        number, text = last.pop()
        notes.append(f"Line {number} is a total or a remark, and was left out: {quoted(text)}.")
        count -= 1
    return count, last[-1][0], notes


def _is_footer(line: str, dialect: Dialect, categories: Collection[str]) -> bool:
    cells = split(line, dialect.delimiter)
    column, first = next(((c, cell) for c, cell in enumerate(cells) if cell), (0, ""))
    if (
        not dialect.is_typed
        or first in categories
        or sum(row[column : column + 1] == [first] for row in dialect.sample) > 1
    ):
        return False
    is_remark = dialect.width > 1 and not any(cells[1:]) and is_word(first) and " " in first
    # Among a few rows, "average" may well be a category that happens to occur once.
    is_mean = len(dialect.sample) > 10 and first.lower().rstrip(":") in ("average", "mean")
    return is_remark or is_mean or _TOTAL.fullmatch(first) is not None


def _spelt_columns(dialect: Dialect, headings: Collection[str]) -> set[int]:
    """Where labels, ids and padding can be. As numbers, 007 and 20240101001 would not stay as they are."""
    named = {c for c, name in enumerate(dialect.names) if fold(name) in headings or is_id_heading(name)}
    empty = {c for row in dialect.sample[:1] for c, cell in enumerate(row[: dialect.width]) if not cell}
    return {0, dialect.width - 1} | named | empty


def _parse(
    batch: list[Line], dialect: Dialect, text_columns: Collection[int], floats: "pl.DataType"
) -> "pl.DataFrame":
    """Columns of floats where the batch allows, which is twice as quick, and otherwise of text."""
    import polars as pl

    data, delimiter = _as_plain_rows([line for _, line in batch], dialect.delimiter), dialect.delimiter
    if dialect.decimal == "comma":
        data, delimiter = data.translate(SWAPPED_MARKS), swap_marks(delimiter)
    text = pl.String()
    for kind in (floats, text):
        schema = {str(c): text if c in text_columns else kind for c in range(dialect.width)} | {_END: text}
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(data, has_header=False, separator=delimiter, schema=schema)
            if len(frame) == len(batch) == (frame.drop_in_place(_END) == _END).sum():
                return frame
    raise _find_fault(batch, dialect)


def _as_plain_rows(lines: list[str], delimiter: str) -> bytes:
    """Polars takes neither spaces around quotes nor a run of spaces as one delimiter."""
    end = f"{delimiter}{_END}\n"
    if delimiter != " ":
        return end.join(
            [*(_requote(line, delimiter) if '"' in line else line for line in lines), ""]
        ).encode()
    data = end.join([*map(str.strip, lines), ""]).encode()
    is_space = np.frombuffer(data, np.uint8) == ord(" ")  # far quicker than searching for a pair
    if b"\t" in data or (is_space[1:] & is_space[:-1]).any():
        return end.join([*(" ".join(line.split()) for line in lines), ""]).encode()
    return data


def _requote(line: str, delimiter: str) -> str:
    if ' "' not in line and '" ' not in line:
        return line
    return delimiter.join('"' + cell.replace('"', '""') + '"' for cell in split(line, delimiter))


def _to_numbers(frame: "pl.DataFrame", dialect: Dialect, floats: "pl.DataType") -> tuple[Floats, list[str]]:
    """The frame's numbers, with NaN for the rest, and the different cells that are not numbers."""
    import polars as pl

    texts = [column for column, kind in enumerate(frame.dtypes) if type(kind) is pl.String]
    cells = pl.concat([frame.to_series(column) for column in texts]).str.strip_chars()
    numbers = cells.cast(pl.Float64, strict=False)
    unread = cells.filter(numbers.is_null()).drop_nulls().unique().to_list()
    meanings = {cell: None if "," in cell and not dialect.decimal else to_number(cell) for cell in unread}
    if dressed := {cell: number for cell, number in meanings.items() if number is not None}:
        numbers = numbers.fill_null(cells.replace_strict(dressed, default=None, return_dtype=pl.Float64))
    numbers, parsed = numbers.cast(floats), frame.clone()
    for index, column in enumerate(texts):
        parsed.replace_column(column, numbers.slice(index * len(frame), len(frame)).alias(str(column)))
    return parsed.to_numpy(), [cell for cell in unread if cell not in dressed]


def _columns_with(words: list[str], frame: "pl.DataFrame") -> set[int]:
    import polars as pl

    found = frame.select(pl.col(pl.String).str.strip_chars().is_in(words).any()).row(0, named=True)
    return {int(name) for name, has_word in found.items() if has_word}


def _find_fault(batch: list[Line], dialect: Dialect) -> InvalidInputError:
    """Polars does not say on which line it stopped."""
    for number, text in batch:
        length = len(split(text, dialect.delimiter))
        if length != dialect.width:
            fault = "is missing" if length < dialect.width else "is extra"
            return InvalidInputError(
                f"Line {number} has a length of {length}, but the table has {dialect.width} columns: "
                f"column {min(length, dialect.width) + 1} {fault}. Complete the row or remove it."
            )
    whole_cell = '(?<![^{0}])"(?:[^"]|"")*+"(?![^{0}])'.format(re.escape(dialect.delimiter))
    number = next((n for n, text in batch if '"' in re.sub(whole_cell, "", text)), batch[0][0])
    return InvalidInputError(f'Line {number} has a stray quote. Put its cell in quotes, and write " as "".')
