"""How a table is written, judged from its first lines: delimiter, decimal mark, titles and header."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from service.errors import InvalidInputError
from service.readers.failures import quoted
from service.readers.formats.lines import Line

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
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
    return not is_number(cell) and cell.lower() not in MISSING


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
    first_line = _find_first_line(rows, data, width, options.header)
    above = [split(text.lstrip("# "), delimiter) for number, text in sample if number < first_line]
    body = [cells for number, cells in rows.items() if number >= first_line]
    names = _find_names(above, width, delimiter) if options.header is not False else []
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
    rows: dict[int, list[str]], data: dict[int, list[str]], width: int, header: bool | None
) -> int:
    """Step over titles and the header, but never over a row of data that is merely faulty."""
    last = next(cells for cells in reversed(data.values()) if len(cells) == width)
    numeric = [column for column, cell in enumerate(last) if not is_word(cell)]
    header_due = header is True
    for number, cells in rows.items():
        filled = [cell for cell in cells if cell]
        is_title = len(filled) <= width / 2 and 2 * sum(map(is_word, filled)) >= len(filled) > 0
        is_title |= len(cells) != width and number not in data
        if is_title and not _is_data(cells[1:]):
            header_due &= len(cells) != width - 1
            continue
        if header_due:
            header_due = False
        elif header is False or not _is_header(cells, numeric, guess=header is None):
            return number
    raise no_rows()


def _is_header(cells: list[str], numeric_columns: list[int], guess: bool) -> bool:
    above_numbers = [cells[column] for column in numeric_columns if column < len(cells)]
    numbers = [cell for cell in above_numbers if is_number(cell)]
    if sum(map(is_word, above_numbers)) > len(numbers):
        return True
    # pandas names columns 0, 1, 2, ... unless told otherwise.
    counts_up = any(numbers == [str(start + n) for n in range(len(numbers))] for start in (0, 1))
    return guess and counts_up and len(numbers) >= (8 if len(numbers) == len(cells) else 3)


def _find_names(above: list[list[str]], width: int, delimiter: str) -> list[str]:
    """The first line that names most columns: a second would give their units."""
    for cells in above:
        if len(cells) == width - 1 and delimiter == " " and width > 2:
            continue  # a title of several words
        if abs(len(cells) - width) <= 1 and sum(map(bool, cells)) >= max(width - 2, width // 2 + 1):
            return [*cells, ""][:width]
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
