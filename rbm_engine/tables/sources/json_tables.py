"""A table in JSON: records, JSON Lines, and each orientation that pandas writes."""

import re
from typing import IO, Any

from rbm_engine.files.formats import JSON_LINES
from rbm_engine.files.json_body import read_cells
from rbm_engine.files.limits import Limits
from rbm_engine.tables.sheet import Sheet
from rbm_engine.tables.sources.frames import IDS, sheet_of, sheet_of_rows


def read_json_table(file: IO[bytes], limits: Limits) -> Sheet:
    text = file.read(limits.max_json_bytes + 1)
    limits.check("max_json_bytes", len(text), "The JSON's size in bytes")
    if re.match(JSON_LINES, text):
        text = b"[" + re.sub(rb"\}(?=\s*[\r\n]\s*\{)", b"},", text) + b"]"
    match read_cells(text, limits):
        case {"columns": list(names), "data": list(rows), **rest}:
            sheet = sheet_of_rows(rows, () if names == list(range(len(names))) else names)
            if "index" in rest and sheet.names:
                sheet = _indexed(rest["index"], [dict(zip(names, row, strict=True)) for row in rows], limits)
        case {"schema": dict(schema), "data": list(rows)}:
            sheet = sheet_of_rows(rows, limits=limits)
            keys = schema.get("primaryKey", ())
            sheet.unusable |= {place: IDS for place, name in enumerate(sheet.names) if name in keys}
        case [*rows] | {"rows": [*rows]} | {"data": [dict(), *_] as rows}:
            rows = [row if isinstance(row, list | dict) else [row] for row in rows]
            sheet = sheet_of_rows(rows, limits=limits)
        case dict(nested) if nested and all(isinstance(inner, dict) for inner in nested.values()):
            sheet = _from_nested(nested, limits)
        case columns:
            sheet = sheet_of(columns)
    limits.check("max_array_values", len(sheet) * sheet.width, "The number of values in the table")
    sheet.null = ""
    return sheet


def _from_nested(nested: dict[str, dict[str, Any]], limits: Limits) -> Sheet:
    """Objects in an object, by column or by row. Rows are numbered, mix types, or at least are more."""
    keys = list(dict.fromkeys(key for inner in nested.values() for key in inner))
    limits.check("max_array_values", len(keys) * len(nested), "The number of values in the table")
    turned = {key: {name: inner.get(key) for name, inner in nested.items()} for key in keys}

    def likeness(rows: dict[str, dict[str, Any]]) -> tuple[bool, bool, int]:
        mixed = any(len({type(c) is str for c in row.values() if c is not None}) > 1 for row in rows.values())
        return mixed, all(map(str.isdecimal, rows)), len(rows)

    rows = max(turned, nested, key=likeness)
    return _indexed(list(rows), list(rows.values()), limits)


def _indexed(index: Any, rows: list[dict[Any, Any]], limits: Limits) -> Sheet:
    sheet = sheet_of_rows([{None: key} | row for key, row in zip(index, rows, strict=True)], limits=limits)
    sheet.names[0], sheet.unusable[0] = "", IDS
    return sheet
