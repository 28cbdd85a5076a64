"""How a text table is written, judged from its first lines: delimiter, titles and header."""

import csv
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from rbm_engine.data.cells import ERROR, Decimal, fold, is_number, is_word
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.text import Line

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}

_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 60_000

_Rows: TypeAlias = dict[int, list[str]]  # cells, by line number


def as_text(value: Any) -> Any:
    """Form fields arrive as text; a caller in Python may give a number or a list."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value) if type(value) is int else value


TextOption: TypeAlias = Annotated[str | None, BeforeValidator(as_text)]


class TableOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    delimiter: Literal["comma", "semicolon", "tab", "space", "pipe"] | None = Field(
        None, description="What separates a table's cells"
    )
    decimal: Decimal | None = Field(None, description="A table's decimal mark")
    header: bool | None = Field(None, description="Whether a table has a line of column names")
    sheet: str | None = Field(None, description="A workbook's sheet, by name; by default the largest")
    ignore_columns: TextOption = Field(
        None, description="Columns to leave out: names or numbers, with commas. With none, ids are kept too"
    )


@dataclass(frozen=True)
class Dialect:
    """`names` is empty without a header. `sample` holds the first rows of data, from `first_line`.

    `decimal` is None if nothing showed it; points are then decimal marks, and commas are refused.
    """

    delimiter: str
    decimal: Decimal | None
    width: int
    names: list[str]
    first_line: int = 1
    sample: list[list[str]] = field(default_factory=list)
    is_typed: bool = True  # as by a person, and so with titles, comments and totals

    def __str__(self) -> str:
        delimiter = next(name for name, character in DELIMITERS.items() if character == self.delimiter)
        decimals = ", decimal commas" if self.decimal == "comma" else ""
        return f"{delimiter}s{decimals} and {'a header' if self.names else 'no header'}"


def split(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split() if delimiter == " " else [cell.strip() for cell in line.split(delimiter)]
    text = " ".join(line.split()) if delimiter == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:  # one enormous cell
        return [line]


def is_blank(line: str, delimiter: str) -> bool:
    return not line.strip(delimiter + ' "')


def is_comment(line: str, delimiter: str, width: int) -> bool:
    """A cell may start with #, so a line that fits the table is a comment only if the # stands alone."""
    if not line.startswith("#") or ERROR.match(line):
        return False
    return line.startswith(("# ", "##")) or len(split(line, delimiter)) != width


def sniff(lines: list[Line], options: TableOptions, headings: Collection[str] = ()) -> Dialect:
    """`headings` are folded names that a header is likely to have."""
    sample = _sample(lines)
    voters = [text for _, text in sample if not text.startswith("#")] or [text for _, text in sample]
    delimiter = DELIMITERS[options.delimiter] if options.delimiter else _find_delimiter(voters)
    width = _usual_length([split(text, delimiter) for text in voters if not is_blank(text, delimiter)])
    rows = {
        number: split(text, delimiter)
        for number, text in sample
        if not (is_blank(text, delimiter) or is_comment(text, delimiter, width))
    }
    if not rows:
        raise no_rows()
    first_line = _find_first_line(rows, width, options.header, headings)
    above = [split(text.lstrip("# "), delimiter) for number, text in sample if number < first_line]
    body = {number: cells for number, cells in rows.items() if number >= first_line}
    names = [] if options.header is False else _find_names(above, list(body.values()), width)
    if options.header and not names:
        names = _find_names([body.pop(first_line)], list(body.values()), width)
        first_line += 1
    return Dialect(delimiter, options.decimal, width, names, first_line, list(body.values()))


def no_rows() -> InvalidInputError:
    return InvalidInputError(
        "The file has no rows of data. Put one case on each line, or set header to false."
    )


def _sample(lines: list[Line]) -> list[Line]:
    """The opening comments, and enough lines after them to outvote a title and a header."""
    start = next((index for index, (_, text) in enumerate(lines) if not text.startswith("#")), 0)
    longest = max((len(text) for _, text in lines[start : start + _SAMPLE_LINES]), default=1)
    return lines[: start + min(max(_SAMPLE_CHARACTERS // longest, 6), _SAMPLE_LINES)]


def _find_delimiter(lines: list[str]) -> str:
    """The one that gives rows of one length, and most numbers. A tie goes to the rarer character."""

    def score(delimiter: str) -> float:
        rows = [cells for line in lines[-20:] if len(cells := split(line, delimiter)) > 1]
        if 2 * len(rows) < len(lines[-20:]) or not rows:
            return 0
        even = max(Counter(map(len, rows)).values())
        numbers = sum(sum(map(is_number, row[:50])) / max(sum(map(bool, row[:50])), 1) for row in rows)
        # Text is full of spaces, so they delimit words only if nothing else does.
        weight = 0.5 if delimiter == " " and numbers < len(rows) / 2 else 1
        return round(weight * (even + numbers) / len(lines[-20:]), 1)

    best = max(DELIMITERS.values(), key=score)
    return best if score(best) >= 0.5 else ","


def _usual_length(rows: list[list[str]]) -> int:
    counts = Counter(len(cells) for cells in rows if any(map(is_number, cells)))
    counts = counts if 2 * counts.total() >= len(rows) - 2 and counts else Counter(map(len, rows))
    return max(counts, key=lambda length: (counts[length], length), default=1)


def _find_first_line(rows: _Rows, width: int, header: bool | None, headings: Collection[str]) -> int:
    """Step over titles, the header and its units, but never over a row of data that is merely faulty."""
    headed = False
    for number, cells in rows.items():
        below = [other for later, other in rows.items() if later > number and len(other) == width]
        words, numbers = sum(map(is_word, cells)), sum(map(is_number, cells))
        if not numbers and any(is_number(cell) for row in below[:1] for cell in row):
            below = [other for other in below if other != cells]  # joined files repeat their header
        if len(cells) != width:
            is_skipped = not headed and words >= max(numbers, 1)
        elif not below:
            is_skipped = not headed and header is not False and words == len(set(cells)) == width > 1
        elif headed:
            over_numbers = [cells[column] for column in _numeric_columns(below) if cells[column]]
            is_skipped = not numbers and sum(map(is_word, over_numbers)) > max(len(over_numbers) / 2, 1)
        elif sum(map(bool, cells)) <= width / 2 and words >= max(numbers, 1):
            is_skipped = not _recurs(cells, below)
        else:
            headed = is_skipped = header is not False and _is_header(cells, below, headings)
        if not is_skipped:
            return number
    raise no_rows()


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    columns = enumerate(zip(*rows[len(rows) // 2 :][:10], strict=True))
    return [column for column, cells in columns if sum(map(is_number, cells)) > sum(map(is_word, cells))]


def _recurs(cells: list[str], below: list[list[str]]) -> bool:
    """Whether most of a row's words come again in their own columns, as categories do and names do not."""
    again = [any(row[c] == cell for row in below) for c, cell in enumerate(cells) if is_word(cell)]
    return 2 * sum(again) > len(again)


def _is_header(cells: list[str], below: list[list[str]], headings: Collection[str]) -> bool:
    numeric = _numeric_columns(below)
    numbers = [cells[column] for column in numeric if is_number(cells[column])]
    words = sum(is_word(cells[column]) for column in numeric)
    if words > len(numbers):
        return True
    if _recurs(cells, below):
        return False
    if not numbers:
        return not numeric and any(map(is_word, cells))
    if any(is_word(cell) and fold(cell) in headings for cell in cells):
        return True
    # pandas names columns 0, 1, 2, and people name them by year. A short count can also be data.
    fractions = sum(not any(row[c].lstrip("-").isdecimal() for row in below[:10]) for c in numeric)
    is_over_fractions = cells[0] == "0" and fractions >= (1 if len(numbers) > 3 else 2)
    stands_out = words or not cells[0] or is_over_fractions or len(numbers[0]) == 4
    return _counts_up(numbers) and len(numbers) >= (2 if stands_out else 8)


def _counts_up(cells: list[str]) -> bool:
    start = int(cells[0]) if cells[0].isdecimal() and len(cells[0]) <= 4 else -1
    is_usual = start in (0, 1) or 1900 <= start <= 2100
    return is_usual and len(cells) > 1 and cells == [str(start + n) for n in range(len(cells))]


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
