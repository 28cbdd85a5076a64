"""Workbooks, Parquet, ARFF and JSON records as CSV, so that one reader judges every table."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from rbm_engine.data.cells import Decimal
from rbm_engine.data.decimal_marks import Marks, with_point
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import damage_reported, listed, quoted
from rbm_engine.files.formats import Opened
from rbm_engine.files.json_body import read_cells
from rbm_engine.files.limits import MEBIBYTE, Limits
from rbm_engine.files.text import numbered_lines
from rbm_engine.tables.dialect import TableOptions

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_CELL_ADDRESS = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,7})(\d{1,10})["']""")
_CELL_BYTES = 32  # what calamine spends on each cell of a sheet's bounding box

_Respell: TypeAlias = Callable[[int, int, str], str]
"""What to write for a cell of text, given its row and column."""


@dataclass(frozen=True)
class Converted:
    """A workbook has no `names`: like text, it may have titles and a header among its rows."""

    pieces: Iterable[bytes]
    names: list[str] = field(default_factory=list)
    categorical: frozenset[int] = frozenset()
    other_sheets: list[str] = field(default_factory=list)


def convert(
    opened: Opened, target: IO[bytes], options: TableOptions, limits: Limits, marks: Marks
) -> tuple[Converted, Decimal | None]:
    """Write the table to `target`, with decimal points.

    Return what its format says about it, and the decimal mark of any numbers that it holds as text.
    """
    if options.decimal != "comma":
        converted = _write(opened, target, options.sheet, limits, partial(_seen, marks))
        if (decimal := options.decimal or marks.settle("In row")) != "comma":
            return converted, decimal
    return _write(
        opened, target, options.sheet, limits, lambda _row, _column, cell: with_point(cell)
    ), "comma"


def _seen(marks: Marks, row: int, column: int, cell: str) -> str:
    marks.see([(row, column, cell)])
    return cell


def _write(
    opened: Opened, target: IO[bytes], sheet: str | None, limits: Limits, respell: _Respell
) -> Converted:
    opened.file.seek(0)
    target.seek(0)
    with damage_reported(opened.format):
        if opened.archive:
            converted = _from_workbook(opened.file, opened.archive, sheet, limits, respell)
        else:
            readers = {"parquet": _from_parquet, "arff": _from_arff, "records": _from_records}
            converted = readers[opened.format](opened.file, limits, respell)
        for piece in converted.pieces:
            limits.check("max_decompressed_bytes", target.tell() + len(piece), "The table's size in bytes")
            target.write(piece)
    target.truncate()
    target.flush()
    return converted


def _from_workbook(
    file: IO[bytes], archive: zipfile.ZipFile, name: str | None, limits: Limits, respell: _Respell
) -> Converted:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    cells = sum(_bounding_box(archive, member) for member in archive.infolist())
    limits.check("max_decompressed_bytes", cells * _CELL_BYTES, "The size in bytes of the workbook's cells")
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    if name and name not in workbook.sheet_names:
        raise InvalidInputError(
            f"The workbook has no sheet {quoted(name)}. Set sheet to one of {listed(workbook.sheet_names)}."
        )
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [name] if name else [s.name for s in workbook.sheets_metadata if (s.typ, s.visible) == shown]
    sheets = [
        sheet for name in names if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=True)).height
    ]
    if not sheets:
        return Converted(())
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    return Converted(
        _as_csv(_workbook_rows(largest), respell),
        other_sheets=[sheet.name for sheet in sheets if sheet is not largest],
    )


def _workbook_rows(sheet: "CalamineSheet") -> Iterator[list[Any]]:
    """A cell that is merged down over several rows belongs to each of them."""
    from python_calamine import CellError

    margin = sheet.start[1] if sheet.start else 0
    merged = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        merged[top].append((left - margin, bottom))
    carried: dict[int, tuple[Any, int]] = {}
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for number, cells in enumerate(rows):
        row = [cell.value if isinstance(cell, CellError) else cell for cell in cells]
        carried = {column: (cell, bottom) for column, (cell, bottom) in carried.items() if bottom >= number}
        carried |= {
            column: (row[column], bottom)
            for column, bottom in merged.get(number, ())
            if 0 <= column < len(row)
        }
        for column, (cell, _) in carried.items():
            row[column] = cell
        yield row


def _bounding_box(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    """calamine allocates every cell up to the farthest, so two cells in a tiny file can ask for terabytes."""
    rows, letters, tail = 0, {b""}, b""
    with archive.open(member) as file:
        while piece := file.read(MEBIBYTE):
            if addresses := _CELL_ADDRESS.findall(tail + piece):
                rows = max(rows, *map(int, {number for _, number in addresses}))
                letters |= {column for column, _ in addresses}
            tail = piece[-100:]
    last = max(letters, key=lambda column: (len(column), column.upper())).upper()
    return rows * sum((letter - 64) * int(26**place) for place, letter in enumerate(reversed(last)))


def _from_parquet(file: IO[bytes], limits: Limits, respell: _Respell) -> Converted:
    import polars as pl

    table = pl.scan_parquet(file)
    schema = table.collect_schema()
    rows = table.select(pl.len()).collect().item()
    limits.check("max_array_values", rows * len(schema), "The number of values in the table")
    if nested := [name for name, kind in schema.items() if kind.is_nested() or kind == pl.Binary]:
        raise InvalidInputError(
            f"The columns {listed(nested)} hold lists or bytes. Save one number or word in each cell."
        )

    def pieces() -> Iterator[bytes]:
        done = 0
        for batch in table.collect_batches(chunk_size=max(250_000 // len(schema), 1)):
            for column, kind in enumerate(batch.dtypes):
                if kind == pl.String and (cells := batch.to_series(column)).str.contains("[.,]").any():
                    spelt = [cell and respell(row, column, cell) for row, cell in enumerate(cells, done + 1)]
                    batch.replace_column(column, pl.Series(cells.name, spelt, pl.String))
            done += len(batch)
            yield batch.write_csv(include_header=False).encode()

    return Converted(
        pieces(),
        # pandas stores an index that has no name under this one.
        ["" if name == "__index_level_0__" else name for name in schema],
        frozenset(c for c, kind in enumerate(schema.values()) if kind in (pl.Categorical, pl.Enum)),
    )


def _from_arff(file: IO[bytes], limits: Limits, respell: _Respell) -> Converted:
    # SciPy's reader takes no strings or sparse rows, and drops a row's extra cells without a word.
    from sklearn.externals import _arff

    lines = [line for _, line in numbered_lines(file)]
    rows = sum(line.lstrip()[:1] not in "%@" for line in lines)
    arff = _arff.load(iter(lines), return_type=_arff.DENSE_GEN)
    names, kinds = zip(*arff["attributes"], strict=True)
    limits.check("max_array_values", rows * len(names), "The number of values in the table")

    def data() -> Iterator[list[Any]]:
        done = 0
        try:
            for row in arff["data"]:
                yield row
                done += 1
        except _arff.ArffException as error:
            cause = quoted(str(error).replace(" at line -1", "").replace(" in line -1", ""))
            raise InvalidInputError(
                f"Row {done + 1} of the ARFF data does not fit its attributes: {cause}."
            ) from error

    nominal = frozenset(column for column, kind in enumerate(kinds) if isinstance(kind, list))
    return Converted(_as_csv(data(), respell), list(names), nominal)


def _from_records(file: IO[bytes], limits: Limits, respell: _Respell) -> Converted:
    text = file.read(limits.max_json_bytes + 1)
    limits.check("max_json_bytes", len(text), "The JSON's size in bytes")
    records = read_cells(text, limits)
    names = list(dict.fromkeys(name for record in records for name in record))
    limits.check("max_array_values", len(records) * len(names), "The number of values in the table")
    if any(isinstance(cell, list | dict) for record in records for cell in record.values()):
        raise InvalidInputError("The records hold lists or objects. Save one number or word in each field.")
    return Converted(_as_csv(([record.get(name) for name in names] for record in records), respell), names)


def _as_csv(rows: Iterator[list[Any]], respell: _Respell) -> Iterator[bytes]:
    numbered = enumerate(rows, 1)
    while batch := list(islice(numbered, 100)):
        text = io.StringIO()
        csv.writer(text).writerows(
            [_spell(respell(n, c, cell) if type(cell) is str else cell) for c, cell in enumerate(row)]
            for n, row in batch
        )
        yield text.getvalue().encode()


def _spell(cell: Any) -> Any:
    """These formats hold whole numbers as floats. A row stays on one line, so that its number is right."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    return " ".join(cell.splitlines()) if type(cell) is str else cell
