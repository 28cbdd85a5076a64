"""Results go to standard output and messages to standard error, with no control characters in either."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TextIO

from service.client import Record


def printable(value: object) -> str:
    """File names, labels and messages can hold escape sequences, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_line(*cells: object) -> None:
    print("\t".join(map(printable, cells)))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_outcome(record: Record, sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        print_line(sentence)


def print_record(record: Record, as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        print_table(_flatten(record))


def print_list(
    reply: object, heading: Sequence[str], rows: Iterable[Sequence[object]], as_json: bool
) -> None:
    if as_json:
        print_json(reply)
    else:
        print_table([heading, *rows])


def print_table(rows: Iterable[Sequence[object]], file: TextIO | None = None) -> None:
    """Aligned columns that are never wrapped or cropped, so that ids can be copied and lines searched."""
    table = [[printable(_as_cell(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), file=file)


def local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"


def _flatten(record: Record, prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in record.items():
        if value and isinstance(value, list) and all(isinstance(item, dict) for item in value):
            value = dict(enumerate(value, 1))
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _as_cell(value: object) -> str:
    match value:
        case None | []:
            return "-"
        case bool():
            return json.dumps(value)
        case float():
            return f"{value:.6g}"
        case list():
            cells = list(map(_as_cell, value))
            are_sentences = all(cell.endswith(".") for cell in cells)
            return (" " if are_sentences else ", ").join(cells)
    return str(value)
