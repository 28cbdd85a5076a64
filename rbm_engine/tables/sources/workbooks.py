"""Excel's workbooks, old and new."""

import io
import re
import zipfile
from dataclasses import replace
from typing import IO, Any

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.archives import read_member
from rbm_engine.files.failures import listed, quoted
from rbm_engine.files.formats import Opened
from rbm_engine.files.limits import Limits
from rbm_engine.tables.cells import spell
from rbm_engine.tables.options import Expected, TableOptions
from rbm_engine.tables.sheet import Sheet
from rbm_engine.tables.sources.frames import sheet_of_rows
from rbm_engine.tables.sources.layout import SEPARATOR, Layout

_FILLED_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})["'][^<>/]*+>(?!</)""")
_CELL_BYTES = 32  # what calamine spends on each cell of a sheet's bounding box
_FORMULA_WITHOUT_VALUE = re.compile(rb"<f[ >][^<]*+(?:</f>)?(?:<v>0?</v>|<v ?/>)?(?=</c>)")


def read_workbook(opened: Opened, options: TableOptions, limits: Limits, expected: Expected) -> Sheet:
    file, formulas = _checked(opened.file, opened.archive, limits) if opened.archive else (opened.file, 0)
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    if options.sheet and options.sheet not in workbook.sheet_names:
        raise InvalidInputError(
            f"The workbook has no sheet {quoted(options.sheet)}. "
            f"Set sheet to one of {listed(workbook.sheet_names)}."
        )
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [sheet.name for sheet in workbook.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    sheets = [
        workbook.get_sheet_by_name(n, load_merged_cells=True)
        for n in ([options.sheet] if options.sheet else names)
    ]
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    limits.check("max_array_values", largest.height * largest.width, "The number of cells in the sheet")
    rows = _rows(largest) if largest.height else []
    texts = ((number, SEPARATOR.join(map(spell, row))) for number, row in enumerate(rows, 1))
    layout = Layout(texts, options.header, expected)
    lines = [number for number, _ in layout.rows()]
    others = [sheet.name for sheet in sheets if sheet.height and sheet is not largest]
    notes = [f"The largest sheet was read, and not {listed(others)}; see sheet."] if others else []
    if formulas:
        notes.append(f"{formulas:,} formulas were never computed, and are gaps. Open and save the workbook.")
    return replace(
        sheet_of_rows([rows[number - 1] for number in lines], layout.names),
        lines=np.array(lines),
        other_sheets=others,
        lines_left_out=list(layout.left_out.values()),
        notes=notes,
    )


def _rows(sheet: CalamineSheet) -> list[list[Any]]:
    """A cell that is merged down over several rows belongs to each of them."""
    found: Any = sheet.iter_rows(preserve_errors=True)
    rows = [[c.value if type(c) is CellError else None if c == "" else c for c in row] for row in found]
    margin = sheet.start[1] if sheet.start else 0
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top : bottom + 1] if 0 <= left - margin < sheet.width else ():
            row[left - margin] = rows[top][left - margin]
    return rows


def _checked(file: IO[bytes], archive: zipfile.ZipFile, limits: Limits) -> tuple[IO[bytes], int]:
    """The workbook without the formulas that were never computed, and how many those were.

    Programs that write a formula store 0 or nothing for its value, and ask Excel to compute all on opening.
    """
    members = {member.filename: read_member(archive, member, limits) for member in archive.infolist()}
    cells = sum(map(_bounding_box, members.values()))
    limits.check("max_decompressed_bytes", cells * _CELL_BYTES, "The size in bytes of the workbook's cells")
    if not re.search(rb'fullCalcOnLoad="(1|true)"', members["xl/workbook.xml"]):
        return file, 0
    count = 0
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        for name, content in members.items():
            content, found = _FORMULA_WITHOUT_VALUE.subn(b"", content)
            target.writestr(name, content)
            count += found
    return copy, count


def _bounding_box(xml: bytes) -> int:
    """calamine allocates every cell up to the farthest, so two cells in a tiny file can ask for terabytes."""
    addresses = _FILLED_CELL.findall(xml)
    rows = max(map(int, {number for _, number in addresses}), default=0)
    last = max({letters.upper() for letters, _ in addresses}, key=lambda each: (len(each), each), default=b"")
    return rows * sum((letter - 64) * int(26**place) for place, letter in enumerate(reversed(last)))
