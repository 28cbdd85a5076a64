"""How a table is written, judged from its first lines: delimiter, decimal mark, titles and header."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from rbm_engine.errors import InvalidInputError
from rbm_engine.io.failures import quoted
from rbm_engine.io.text import Line

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
_DRESSED_NUMBER = re.compile(r"[-+($€£]{0,3}\d[\d.,'\s]{0,40}[-%)€]?")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 200_000


class TableOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    delimiter: Literal["comma", "semicolon", "tab", "space", "pipe"] | None = Field(
        None, description="What separates a table's cells"
    )
    decimal: Literal["point", "comma"] | None = Field(None, description="A table's decimal mark")
    header: bool | None = Field(None, description="Whether a table has a line of column names")


@dataclass(frozen=True)
class Dialect:
    """`names` is empty without a header. `sample` holds the first rows of data, from `first_line`."""

    delimiter: str
    decimal_comma: bool
    width: int
    names: list[str]
    first_line: int
    sample: list[list[str]]


def split(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split() if delimiter == " " else [cell.strip() for cell in line.split(delimiter)]
    text = " ".join(line.split()) if delimiter == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:  # one enormous cell
        return [line]


def is_number(cell: str) -> bool:
    return len(cell) < 400 and _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """A number that is dressed up, such as 1,234.5 or 12%, is a faulty number rather than a word."""
    return not (is_number(cell) or cell.lower() in MISSING or _DRESSED_NUMBER.fullmatch(cell))


def is_filler(line: str, delimiter: str) -> bool:
    """A comment, or a spreadsheet's empty row. A label may start with #, but a lone # starts a comment."""
    if line.startswith("#"):
        cells = split(line, delimiter)
        return cells[0].startswith("# ") or (cells[0], delimiter) == ("#", " ") or not _is_data(cells)
    return not line.strip(delimiter + ' "')


def sniff(lines: list[Line], options: TableOptions) -> Dialect:
    sample = _sample(lines)
    delimiter = DELIMITERS[options.delimiter] if options.delimiter else _find_delimiter(sample)
    rows = {number: split(text, delimiter) for number, text in sample if not is_filler(text, delimiter)}
    if not rows:
        raise no_rows()
    data = {number: cells for number, cells in rows.items() if _is_data(cells)} or rows
    width = _usual_length(list(data.values()))
    first_line = _find_first_line(rows, data, width, may_have_header=options.header is not False)
    above = [split(text.lstrip("# "), delimiter) for number, text in sample if number < first_line]
    body = [cells for number, cells in rows.items() if number >= first_line]
    names = _find_names(above, body, width) if options.header is not False else []
    if options.header and not names:
        names = _find_names([body.pop(0)], body, width)
        first_line += 1
    comma = options.decimal == "comma" if options.decimal else _has_decimal_commas(rows, first_line)
    return Dialect(delimiter, comma, width, names, first_line, body)


def no_rows() -> InvalidInputError:
    return InvalidInputError("The file has no rows of data. Send a table with one case on each line.")


def _sample(lines: list[Line]) -> list[Line]:
    """The opening comments, and enough lines after them to outvote a title and a header."""
    start = next((index for index, (_, text) in enumerate(lines) if not text.startswith("#")), 0)
    longest = max((len(text) for _, text in lines[start : start + _SAMPLE_LINES]), default=1)
    return lines[: start + min(max(_SAMPLE_CHARACTERS // longest, 6), _SAMPLE_LINES)]


def _find_delimiter(sample: list[Line]) -> str:
    """The one that leaves the most text in cells that are numbers. A tie goes to the rarer character."""
    texts = [text[:2000] for _, text in sample if not text.startswith("# ")][-20:]

    def score(delimiter: str) -> float:
        rows = [cells for text in texts if len(cells := split(text, delimiter)) > 1]
        shares = [sum(map(is_number, cells)) / max(sum(map(bool, cells)), 1) for cells in rows]
        return round(sum(shares) / len(texts), 1) if 2 * len(rows) >= len(texts) > 0 else 0

    best = max(DELIMITERS.values(), key=score)
    return best if score(best) else ","


def _is_data(cells: list[str]) -> bool:
    numbers = sum(map(is_number, cells))
    return numbers > 0 and numbers >= sum(map(is_word, cells))


def _usual_length(rows: list[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda length: (counts[length], length))


def _find_first_line(
    rows: dict[int, list[str]], data: dict[int, list[str]], width: int, may_have_header: bool
) -> int:
    """Step over titles and the header, but never over a row of data that is merely faulty."""
    typical = next(cells for cells in reversed(data.values()) if len(cells) == width)
    for number, cells in rows.items():
        filled = [cell for cell in cells if cell]
        is_short = len(filled) <= width / 2 and 2 * sum(map(is_word, filled)) >= len(filled) > 0
        is_title = is_short or (len(cells) != width and number not in data)
        if not is_title and not (may_have_header and _is_header(cells, typical)):
            return number
    raise no_rows()


def _is_header(cells: list[str], typical: list[str]) -> bool:
    """Words over columns of numbers, or the 0, 1, 2, ... by which pandas names columns."""
    pairs = [(cell, below) for cell, below in zip(cells, typical, strict=False) if not is_word(below)]
    numbers = [cell for cell, _ in pairs if is_number(cell)]
    words = sum(is_word(cell) for cell, _ in pairs)
    if words > len(numbers):
        return True
    counts_up = any(numbers == [str(start + n) for n in range(len(numbers))] for start in (0, 1))
    # A short count can be data, unless something else sets it apart.
    decimals = sum(is_number(below) and not below.lstrip("-").isdecimal() for _, below in pairs)
    over_decimals = cells[0] == "0" and decimals >= max(5 - len(numbers), 1)
    return counts_up and len(numbers) >= (3 if words or not cells[0] or over_decimals else 8)


def _find_names(above: list[list[str]], body: list[list[str]], width: int) -> list[str]:
    """The first line that names most columns: a second would give their units."""
    for cells in filter(any, above):
        named = cells if cells[0] else cells[1:]  # row names have no heading
        if 2 * sum(map(bool, named)) <= len(named):  # a title, padded out by a spreadsheet
            continue
        if len(cells) == width or (len(cells) == width + 1 and not cells[-1]):
            return cells[:width]
        if len(cells) == width - 1 and not any(row[-1] for row in body):  # rows close with a delimiter
            return [*cells, ""]
        if len(cells) == width - 1 and all(row[0] == str(n) for n, row in enumerate(body, 1)):
            return ["", *cells]  # R gives its row numbers no heading
    return []


def _has_decimal_commas(rows: dict[int, list[str]], first_line: int) -> bool:
    numbers = [(n, cell) for n, cells in rows.items() if n >= first_line for cell in cells if "," in cell]
    numbers = [(n, cell) for n, cell in numbers if is_number(cell)]
    if numbers and all(_MAY_BE_THOUSANDS.fullmatch(cell) for _, cell in numbers):
        line, cell = numbers[0]
        raise InvalidInputError(
            f"On line {line}, the comma in {quoted(cell)} could be a decimal mark or separate thousands. "
            "Set decimal to comma, or save the table without thousands separators."
        )
    return bool(numbers)
