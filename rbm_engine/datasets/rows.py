"""Rows for a table's model, from a file or from JSON, matched to the columns that it was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.data.inputs import Table
from rbm_engine.datasets.reader import read_matrix
from rbm_engine.errors import InvalidInputError, UnsupportedError
from rbm_engine.files.formats import PathLike, open_file
from rbm_engine.files.limits import Limits
from rbm_engine.model import Model
from rbm_engine.tables.cells import Cell, fold, tidy
from rbm_engine.tables.inference import input_names, is_id, is_id_heading, with_missing
from rbm_engine.tables.options import Expected, TableOptions, entries
from rbm_engine.tables.schema import apply_schema, describe_new, match_by_name, match_by_position
from rbm_engine.tables.sheet import Sheet
from rbm_engine.tables.sources import read_sheet
from rbm_engine.tables.sources.frames import IDS, sheet_of


@dataclass(frozen=True)
class Rows:
    """`cases` is what the model takes. The rest lets an answer be written beside the rows that it is for."""

    cases: Floats
    id_column: str | None = None
    ids: list[Any] | None = None
    notes: list[str] = field(default_factory=list)
    source: dict[str, list[Cell]] = field(default_factory=dict)
    """With `keep_source`, every column that was sent, in order and as it was written."""
    source_names: list[str] = field(default_factory=list)
    """The key in `source` of each of the model's columns."""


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
    path: PathLike,
    table: Table,
    classes: Sequence[object],
    options: TableOptions,
    limits: Limits,
    keep_source: bool = False,
) -> Rows:
    names = {*map(fold, table.names)} if table.is_named else set()
    categories = {str(value) for column in table.columns if column.is_text for value in column.values}
    with open_file(path, limits, options.encoding) as opened:
        if opened.is_table:
            expected = Expected(names, categories, table.decimal, is_query=True, is_exact=True)
            sheet = read_sheet(opened, options, limits, expected)
        else:
            sheet = Sheet(read_matrix(opened, table.width, limits))
    return _rows_of(sheet, table, classes, options, keep_source)


def rows_from_json(rows: Any, table: Table, name: str = "rows", keep_source: bool = False) -> Rows:
    """One row or a list of them. Each is an object of cells by name, or a list of cells in order."""
    if not isinstance(rows, list | dict) or not rows:
        raise InvalidInputError(f"{name} must be a list of one or more rows.")
    sheet = replace(sheet_of([rows] if isinstance(rows, dict) else rows), trained_decimal=table.decimal)
    return _rows_of(sheet, table, (), TableOptions(), keep_source)


def _rows_of(
    sheet: Sheet, table: Table, classes: Sequence[object], options: TableOptions, keep_source: bool
) -> Rows:
    places = match_by_name(sheet, table.names) or match_by_position(
        sheet, table.width, classes, options.ignore_columns
    )
    declared = entries(options.missing_values)
    cases, notes = apply_schema(sheet, places, [with_missing(column, declared) for column in table.columns])
    spare = sorted({*sheet.filled_columns} - {*places})
    ids = [
        c
        for c in spare
        if sheet.unusable.get(c) == IDS or (sheet.names and is_id_heading(sheet.name(c))) or is_id(sheet, c)
    ][:1]
    if unused := [column for column in spare if column not in ids and not keep_source]:
        notes.append(f"The model does not use these columns: {sheet.listed(unused)}.")
    found = Rows(
        np.ascontiguousarray(cases if sheet.is_matrix else table.rescaled(cases)),
        notes=[*sheet.notes, *describe_new(sheet, places, table.unknown(cases)), *notes],
    )
    if ids:
        cells = [
            tidy(cell) if sheet.lines is not None and type(cell) is str else cell
            for cell in sheet.written(ids[0])
        ]
        found = replace(found, id_column=sheet.name(ids[0]) or "id", ids=cells)
    if keep_source:
        sent = sorted({*sheet.filled_columns, *places})
        keys = dict(zip(sent, input_names(sheet, sent), strict=True))
        if not sheet.names:
            keys = {c: f"column {c + 1}" for c in sent} | dict(zip(places, table.names, strict=True))
        source = {key: sheet.written(column) for column, key in keys.items()}
        found = replace(found, source=source, source_names=[keys[place] for place in places])
    return found
