"""Tables whose cells have types already: data frames, Parquet files, and rows of Python objects."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Number
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.limits import Limits
from rbm_engine.tables.cells import Cell, tidy
from rbm_engine.tables.sheet import Sheet

if TYPE_CHECKING:
    import polars as pl

IDS = "only name the rows"
NESTED = "hold lists, bytes or other objects"


def sheet_of(rows: Any) -> Sheet:
    """A data frame, a mapping of columns, or one or more rows, each a mapping or a list."""
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "biuf":
        return Sheet(rows)
    if hasattr(rows, "columns"):
        names = [] if list(rows.columns) == list(range(len(rows.columns))) else list(rows.columns)
        is_pandas = hasattr(rows, "iloc")
        return sheet_of_columns([cells for _, cells in rows.items()] if is_pandas else list(rows), names)
    if isinstance(rows, Mapping):
        columns = [cells if _is_sequence(cells) else [cells] for cells in rows.values()]
        return replace(sheet_of_columns(columns, list(rows)), null="?")
    rows = list(rows) if _is_sequence(rows) else []
    is_one_row = rows and not isinstance(rows[0], Mapping) and not _is_sequence(rows[0])
    return replace(sheet_of_rows([rows] if is_one_row else rows), null="?")


def sheet_of_rows(rows: Sequence[Any], names: Sequence[Any] = (), limits: Limits | None = None) -> Sheet:
    """Rows that are all mappings, or all lists of one length."""
    by_name = bool(rows) and isinstance(rows[0], Mapping)
    width = len(names or rows[0]) if rows and _is_sequence(rows[0]) else 0
    for number, row in enumerate(rows, 1):
        if not (isinstance(row, Mapping) if by_name else _is_sequence(row) and len(row) == width):
            form = "an object" if by_name else f"a list of {width} cells"
            raise InvalidInputError(f"Row {number} is not {form}. Make the rows alike, with null for a gap.")
    if not by_name:
        return sheet_of_columns(list(zip(*rows, strict=True)), names)
    names = list(dict.fromkeys(name for row in rows for name in row))
    (limits or Limits()).check("max_array_values", len(rows) * len(names), "The number of cells")
    return sheet_of_columns([[row.get(name) for row in rows] for name in names], names)


def sheet_of_columns(columns: Sequence[Any], names: Iterable[Any]) -> Sheet:
    import polars as pl

    if len({len(cells) for cells in columns}) != 1 or not len(columns[0]):
        raise InvalidInputError("Give one or more rows, and columns that are all of the same length.")
    converted = [
        _from_polars(cells) if isinstance(cells, pl.Series) else _from_python(cells) for cells in columns
    ]
    kinds = [type(getattr(cells, "dtype", None)).__name__ for cells in columns]
    return Sheet(
        pl.DataFrame({str(place): cells for place, (cells, _) in enumerate(converted)}),
        [tidy(str(name)) for name in names],
        categorical=frozenset(c for c, kind in enumerate(kinds) if kind.startswith(("Categorical", "Enum"))),
        unusable={place: NESTED for place, (_, is_nested) in enumerate(converted) if is_nested},
    )


def read_parquet(file: IO[bytes], limits: Limits) -> Sheet:
    import polars as pl

    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")  # or an offset such as +05:30 panics
    try:
        table = pl.scan_parquet(file)
        names = table.collect_schema().names()
        count = table.select(pl.len()).collect().item()
        limits.check("max_array_values", count * len(names), "The number of values in the table")
        frame = table.collect()
        pandas = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
    except pl.exceptions.PanicException as error:  # which is no Exception
        raise ValueError(str(error)) from error
    sheet = sheet_of_columns(
        frame.get_columns(), ["" if n.startswith("__index_level_") else n for n in names]
    )
    declared = {
        each["field_name"] for each in pandas.get("columns", ()) if each["pandas_type"] == "categorical"
    }
    sheet.categorical |= {place for place, name in enumerate(names) if name in declared}
    sheet.unusable |= {
        place: IDS for place, name in enumerate(names) if name in pandas.get("index_columns", ())
    }
    return sheet


def _is_sequence(value: Any) -> bool:
    return type(value) is list or (
        isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    )


def _from_polars(cells: "pl.Series") -> tuple["pl.Series", bool]:
    """A column of numbers or of text, and whether its cells were neither."""
    import polars as pl

    kind = cells.dtype
    if kind in (pl.Decimal, pl.Float16, pl.Int128):
        return cells.cast(pl.Float64), False
    if kind.is_numeric():
        return cells, False
    if kind == pl.Duration:
        return cells.dt.total_microseconds() / 1e6, False
    if isinstance(kind, pl.Datetime):  # in UTC, if it has a zone
        cells = cells.to_physical().cast(pl.Datetime(kind.time_unit))
    if kind == pl.Boolean:
        return cells.cast(pl.String).str.to_titlecase(), False
    with suppress(pl.exceptions.PolarsError):
        if not kind.is_nested():
            return cells.cast(pl.String), False
    return _from_python(cells.to_list())[0], kind != pl.Object


def _from_python(column: Any) -> tuple["pl.Series", bool]:
    """As `_from_polars`. Numbers among text stay numbers, so that no decimal mark applies to them."""
    import polars as pl

    if isinstance(getattr(column, "dtype", None), np.dtype) and column.dtype.kind in "iuf":
        return pl.Series(np.asarray(column, np.result_type(column.dtype, np.int16))), False
    cells = list(column)
    kinds = set(map(type, cells))
    is_nested = any(issubclass(kind, list | tuple | set | dict | np.ndarray) for kind in kinds)
    if not kinds <= {str, int, float, type(None)}:
        cells = list(map(plain_cell, cells))
        kinds = set(map(type, cells))
    for dtype, allowed in ((pl.String, {str}), (pl.Int64, {int}), (pl.Float64, {int, float})):
        with suppress(TypeError, OverflowError):  # for a whole number of over 64 bits
            if kinds - {type(None)} <= allowed and (float in kinds) == (float in allowed):
                return pl.Series(cells, dtype=dtype), is_nested
    return pl.Series([None if cell != cell else cell for cell in cells], dtype=pl.Object), is_nested


def plain_cell(cell: Any) -> Cell:
    """Any object as text, a number or None. A duration is its seconds."""
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, Number) and not isinstance(cell, bool | complex | np.timedelta64):
        number: Any = cell
        return int(number) if isinstance(cell, int | np.integer) else None if cell != cell else float(number)
    if hasattr(cell, "total_seconds"):
        return float(cell.total_seconds())
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
