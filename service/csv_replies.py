"""A reply as a table, with a line for each case, that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from service.errors import ConflictError

CSV_MEDIA_TYPE = "text/csv"

# Where the list separator is another, a spreadsheet starts a new cell after a semicolon or a tab.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=\s*[-=+@－＝＋＠])")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_COLUMNS = {"labels": "label"} | {
    name: name
    for name in ("confidence", "error", "free_energy", "log_likelihood", "stack_bound", "unfamiliar")
}


def to_csv(reply: dict[str, Any]) -> bytes:
    """`reply` is parsed JSON, so that its numbers are written just as JSON has them."""
    columns = list(_columns(reply))
    if not columns:
        raise ConflictError("This result has no line for each case, so it has no CSV. Ask for JSON.")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    writer.writerow(_spell(name) for name, _ in columns)
    writer.writerows(zip(*(map(_spell, cells) for _, cells in columns), strict=True))
    return text.getvalue().encode()


def _columns(reply: dict[str, Any]) -> Iterator[tuple[str, Iterable[Any]]]:
    if "ids" in reply:
        yield reply["id_column"], reply["ids"]
    if "rows" in reply:
        yield from ((name, [row[name] for row in reply["rows"]]) for name in reply["rows"][0])
    elif "images" in reply:
        yield from _numbered("", reply["images"])
    yield from (
        (name, reply[field]) for field, name in _COLUMNS.items() if isinstance(reply.get(field), list)
    )
    if "probabilities" in reply:
        names = (f"p_{name}" for name in reply["classes"])
        yield from zip(names, zip(*reply["probabilities"], strict=True), strict=True)
    yield from _numbered("feature_", reply.get("features", []))


def _numbered(prefix: str, rows: list[list[float]]) -> Iterator[tuple[str, Iterable[Any]]]:
    return ((f"{prefix}{number}", cells) for number, cells in enumerate(zip(*rows, strict=True), 1))


def _spell(cell: Any) -> Any:
    """Text that a spreadsheet would run gets the apostrophe that marks it as text."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if type(cell) is bool:
        return "true" if cell else "false"
    return _FORMULA.sub("'", cell) if type(cell) is str and not _NUMBER.fullmatch(cell) else cell
