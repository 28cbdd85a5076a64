"""Rows for a table's model, from a file or from JSON, matched to the columns that it was trained on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.data.cells import meaning
from rbm_engine.data.columns import UNKNOWN, Column
from rbm_engine.data.inputs import Table
from rbm_engine.datasets.reader import read_matrix
from rbm_engine.errors import EngineError, InvalidInputError, UnsupportedError
from rbm_engine.files.failures import listed, quoted
from rbm_engine.files.formats import Opened, PathLike, open_file
from rbm_engine.files.limits import Limits
from rbm_engine.model import Model
from rbm_engine.tables.dialect import TableOptions
from rbm_engine.tables.parsing import read_sheet
from rbm_engine.tables.schema import ARE_NEW, LARGEST_MEASUREMENT, id_columns, match_by_name, to_cases
from rbm_engine.tables.sheets import Sheet, is_id_heading


@dataclass(frozen=True)
class Rows:
    """`cases` is what the model takes. The rest lets an answer be written beside the rows that it is for."""

    cases: Floats
    id_column: str | None = None
    ids: list[Any] | None = None
    new_categories: list[tuple[int, str, str]] = field(default_factory=list)
    """The row, column and text of each cell that is none of its column's categories."""
    notes: list[str] = field(default_factory=list)


def read_rows(
    path: PathLike, model: Model, options: TableOptions | None = None, limits: Limits | None = None
) -> Rows:
    """The rows of any file that a data set can be read from. Columns that the model lacks are left out."""
    if not isinstance(model.description, Table):
        raise UnsupportedError("This model was trained on pictures, not on a table; use read_picture.")
    return read_table_rows(
        path, model.description, model.classes, options or TableOptions(), limits or Limits()
    )


def read_table_rows(
    path: PathLike, table: Table, classes: Sequence[object], options: TableOptions, limits: Limits
) -> Rows:
    with open_file(path, limits) as opened:
        if opened.is_table:
            sheet = _read_sheet(opened, table, options, limits)
        else:
            sheet = Sheet(read_matrix(opened, table.width, limits).astype(np.float64))
    columns = match_by_name(sheet, table.names) or _match_by_position(sheet, table, classes, options)
    spare = [column for column in sheet.filled_columns() if column not in columns]
    headed = [column for column in spare if sheet.names and is_id_heading(sheet.name(column))]
    ids = [column for column in (*id_columns(sheet), *headed) if column in spare][:1]
    cases, notes = to_cases(sheet.take(columns), sheet, columns, table)
    if unused := [column for column in spare if column not in ids]:
        notes.append(f"The model does not use these columns: {sheet.listed(unused)}.")
    new = _new_categories(cases, table, lambda at: sheet.written(columns[at])) if sheet.dialect else []
    rows = Rows(
        table.rescaled(cases) if sheet.dialect else cases, new_categories=new, notes=[*sheet.notes, *notes]
    )
    return replace(rows, id_column=sheet.name(ids[0]) or "id", ids=sheet.written(ids[0])) if ids else rows


def _new_categories(
    cases: Floats, table: Table, cells_of: Callable[[int], list[Any]]
) -> list[tuple[int, str, str]]:
    new: list[tuple[int, str, str]] = []
    for at, column in enumerate(table.columns):
        if column.is_text and (rows := np.flatnonzero(cases[:, at] == UNKNOWN).tolist()):
            cells = cells_of(at)
            new += [(row, column.name, str(cells[row])) for row in rows]
    return new


def _read_sheet(opened: Opened, table: Table, options: TableOptions, limits: Limits) -> Sheet:
    texts = [column for column in table.columns if column.is_text]
    categories = {str(value) for column in texts for value in column.values}
    headings = [column.name for column in texts if table.is_named]
    read = partial(
        read_sheet,
        opened,
        limits=limits,
        headings=headings,
        doubles=True,
        categories=categories,
        trained=table.decimal,
    )
    sheet = read(options)
    if options.header is None and sheet.dialect and sheet.dialect.sample:
        # Names that are numbers can pass for a row, and a row of categories for names.
        first_line = set(sheet.names or sheet.dialect.sample[0])
        has_names = table.is_named and first_line >= set(table.names)
        if (has_names or first_line <= categories | {"", "?"}) and has_names != bool(sheet.names):
            return read(options.model_copy(update={"header": has_names}))
    return sheet


def _match_by_position(
    sheet: Sheet, table: Table, classes: Sequence[object], options: TableOptions
) -> list[int]:
    """With no names to go by, ids are passed over, and so is one end if it holds the model's classes."""
    columns = sheet.kept_columns(options.ignore_columns)
    found = len(columns)
    if len(columns) > table.width:
        ids = id_columns(sheet)
        columns = [column for column in columns if column not in ids]
    if len(columns) == table.width + 1:
        labels = {"", "?", *(meaning(str(name)) for name in classes)}
        ends = [c for c in (columns[0], columns[-1]) if set(map(meaning, sheet.text(c).levels)) <= labels]
        columns = [column for column in columns if [column] != ends]
    if len(columns) != table.width:
        raise InvalidInputError(
            f"The file has {found} columns, but the model takes {table.width}. "
            "Give it the training file's inputs in their order, and set ignore_columns to any others."
        )
    return columns


def rows_from_json(rows: Any, table: Table, name: str = "rows") -> Rows:
    """One row or a list of them. Each is an object of cells by name, or a list of cells in order."""
    if isinstance(rows, dict) or (isinstance(rows, list) and rows and not isinstance(rows[0], list | dict)):
        rows = [rows]
    if not isinstance(rows, list) or not rows:
        raise InvalidInputError(f"{name} must be a list of one or more rows.")
    by_name = isinstance(rows[0], dict)
    for index, row in enumerate(rows):
        if not (isinstance(row, dict) if by_name else isinstance(row, list) and len(row) == table.width):
            found = f"has {len(row)} cells" if isinstance(row, list) else "is not like the first"
            raise InvalidInputError(
                f"{name}[{index}] {found}; expected {table.width}: {listed(table.names)}."
            )
    keys = dict.fromkeys(key for row in rows for key in row) if by_name else dict.fromkeys(table.names)
    if missing := [column for column in table.names if column not in keys]:
        raise InvalidInputError(
            f"The rows lack the columns {listed(missing)}. Give each one, with null for a gap."
        )

    def cells(at: int) -> list[Any]:
        return [row.get(table.names[at]) for row in rows] if by_name else [row[at] for row in rows]

    spelt = table.with_points([cells(at) for at in range(table.width)])
    cases = np.column_stack(
        [_numbers(each, column, name) for each, column in zip(spelt, table.columns, strict=True)]
    )
    new = _new_categories(cases, table, cells)
    spare = sorted(keys.keys() - table.names)
    id_column = next(filter(is_id_heading, spare), None)
    unknown, notes = table.unknown(cases), []
    for at in np.flatnonzero(unknown.any(axis=0)).tolist():
        texts = sorted(set(map(str, compress(cells(at), unknown[:, at]))))
        notes.append(f"In {quoted(table.names[at])}, these {ARE_NEW}: {listed(texts)}.")
    if unused := [key for key in spare if key != id_column]:
        notes.append(f"The model does not use these columns: {listed(unused)}.")
    ids = None if id_column is None else [row.get(id_column) for row in rows]
    if ids and {list, dict} & set(map(type, ids)):
        raise InvalidInputError(f"Each row's {quoted(id_column)} must be a number, text or null.")
    return Rows(table.rescaled(cases), id_column, ids, new, notes)


def _numbers(cells: Sequence[Any], column: Column, name: str) -> Floats:
    """As `Column.numbers`, but a refusal names the row."""
    with suppress(EngineError):
        if not {list, dict} & set(map(type, cells)):
            numbers = column.numbers(cells)
            if not (np.abs(numbers) > LARGEST_MEASUREMENT).any():
                return numbers
    raise _first_fault(cells, column, name)


def _first_fault(cells: Sequence[Any], column: Column, name: str) -> InvalidInputError:
    row = 0
    with suppress(EngineError):
        while (
            not isinstance(cells[row], list | dict)
            and not abs(column.numbers([cells[row]])[0]) > LARGEST_MEASUREMENT
        ):
            row += 1
    expected = "text" if column.is_text else f"a number within ±{LARGEST_MEASUREMENT:g}"
    return InvalidInputError(
        f"In {name}[{row}], {quoted(column.name)} is {quoted(cells[row])}; expected {expected}, or null."
    )
