"""A reply as a table, with a line for each case, that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from service.errors import ConflictError

CSV_MEDIA_TYPE = "text/csv"

# Where the list separator is another, a spreadsheet starts a new cell after a semicolon or a tab.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=\s*[-=+@－＝＋＠])")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_COLUMNS = {"labels": "label", "values": "value", "low": "low", "high": "high"} | {
    name: name
    for name in ("confidence", "error", "free_energy", "log_likelihood", "stack_bound", "unfamiliar")
}
_BY_CASE = ("ids", "rows", "images", "probabilities", "features", "intervals", *_COLUMNS)
_LINES = 500
_CELLS_REMEMBERED = 4096


def to_csv(reply: Mapping[str, Any]) -> bytes:
    """A few lines at a time, since a cell takes far more memory in Python than in the table."""
    fields = {name: reply[name] for name in _BY_CASE if hasattr(reply.get(name), "__len__")}
    if not fields:
        raise ConflictError("This result has no line for each case, so it has no CSV. Ask for JSON.")
    table, spell = io.BytesIO(), lru_cache(_CELLS_REMEMBERED, typed=True)(_spell)
    for start in range(0, max(map(len, fields.values())), _LINES):
        part = {name: _as_list(cases[start : start + _LINES]) for name, cases in fields.items()}
        names, columns = zip(*_columns({**reply, **part}), strict=True)
        writer = csv.writer(text := io.StringIO())
        writer.writerows([] if start else [map(spell, names)])
        writer.writerows(zip(*(map(spell, cells) for cells in columns), strict=True))
        table.write(text.getvalue().encode())
    return table.getvalue()


def _as_list(cases: Any) -> Any:
    """An array's numbers are written as in JSON, where a float32 has no more digits than it means."""
    if isinstance(cases, list):
        return cases
    from service.serialising import to_json  # the command line has only lists, and starts without NumPy

    return json.loads(to_json(cases))


def _columns(reply: dict[str, Any]) -> Iterator[tuple[str, Iterable[Any]]]:
    if "ids" in reply and reply["id_column"] not in reply.get("rows", [()])[0]:
        yield reply["id_column"], reply["ids"]
    if "rows" in reply:
        yield from ((name, [row[name] for row in reply["rows"]]) for name in reply["rows"][0])
        if "classes" not in reply:  # a sample's or a fill's rows hold their labels
            reply.pop("labels", None)
    elif "images" in reply:
        yield from _numbered("", reply["images"])
    if "intervals" in reply:
        reply["low"], reply["high"] = map(list, zip(*reply["intervals"], strict=True))
    yield from (
        (name, reply[field]) for field, name in _COLUMNS.items() if isinstance(reply.get(field), list)
    )
    if "probabilities" in reply and "classes" in reply:
        names = (f"p_{name}" for name in reply["classes"])
        yield from zip(names, zip(*reply["probabilities"], strict=True), strict=True)
    yield from _numbered("feature_", reply.get("features", []))


def _numbered(prefix: str, rows: list[list[float]]) -> Iterator[tuple[str, Iterable[Any]]]:
    return ((f"{prefix}{number}", cells) for number, cells in enumerate(zip(*rows, strict=True), 1))


def _spell(cell: Any) -> Any:
    """Text that a spreadsheet would run gets the apostrophe that marks it as text."""
    if type(cell) is float:
        if cell.is_integer() and abs(cell) < 2**53:
            return int(cell)
        text = repr(cell)  # 2.125 could be read as thousands, and 2.1250 cannot
        return text + "0" if text[-4:-3] == "." and 1 < abs(cell) < 1000 else text
    if type(cell) is bool:
        return "true" if cell else "false"
    return _FORMULA.sub("'", cell) if type(cell) is str and not _NUMBER.fullmatch(cell) else cell
