"""Text with a row on each line, and commas or another delimiter between the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import IO, TYPE_CHECKING

import numpy as np

from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.limits import Limits
from rbm_engine.files.text import Line, numbered_lines
from rbm_engine.tables.cells import Decimal, is_number
from rbm_engine.tables.decimal_marks import shown_mark
from rbm_engine.tables.options import Expected, TableOptions
from rbm_engine.tables.sheet import Sheet
from rbm_engine.tables.sources.layout import SEPARATOR, Layout, take_head

if TYPE_CHECKING:
    import polars as pl

_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_USUAL_MARKS: dict[str, Decimal] = {"semicolon": "comma", "comma": "point"}
_MOST_COLUMNS = 200_000  # Polars spends kilobytes on each
_UNSPLIT = re.compile(r"[\t;|]|,(?! \w)|^[-\d.]+ +[-\d.]+$")
_SHORT_WHOLE = r"[-+]?(?:0|[1-9][0-9]{0,2})"


def read_delimited(file: IO[bytes], options: TableOptions, limits: Limits, expected: Expected) -> Sheet:
    with closing(numbered_lines(file)) as lines:
        head = take_head(lines)
        delimiter = options.delimiter or _find_delimiter([text for _, text in head])
        layout = Layout(_separated(chain(head, lines), _DELIMITERS[delimiter]), options.header, expected)
        data, numbers = _gather(layout, limits)
    sample = [] if expected.is_exact else ["\n".join(cells) for cells in zip(*layout.sample, strict=True)]
    decimal = options.decimal or shown_mark(sample)
    frame = _parse(data, layout.width, sample, decimal)
    header = "a header" if layout.names else "no header"
    return Sheet(
        frame,
        layout.names,
        np.array(numbers),
        stated_decimal=decimal,
        usual_decimal=_USUAL_MARKS.get(delimiter) if layout.width > 1 else None,
        lines_left_out=list(layout.left_out.values()),
        notes=[f"The table has {delimiter}s and {header}; data starts on line {numbers[0]}."],
    )


def _find_delimiter(lines: list[str]) -> str:
    """The one that gives the most regular table: rows of one length, whose cells hold no other delimiter."""
    lines = [line for line in lines if line.strip() and line[0] != "#"] or lines

    def regularity(name: str) -> float:
        try:
            texts = [text for _, text in _separated(enumerate(lines), _DELIMITERS[name])]
        except InvalidInputError:  # the head may end inside a quoted cell
            texts = [re.sub('"[^"]*"', "", line).replace(_DELIMITERS[name], SEPARATOR) for line in lines]
        widths = Counter(width for text in texts if (width := text.count(SEPARATOR)))
        if 2 * widths.total() < len(texts) or not widths:
            return 0
        cells = [cell.strip() for text in texts[-10:] for cell in text.split(SEPARATOR)[:50]]
        if name == "space" and SEPARATOR not in texts[0] and not any(map(is_number, cells)):
            return 0  # one heading over phrases
        whole = sum(is_number(cell) or not _UNSPLIT.search(cell) for cell in cells)
        return max(widths.values()) / len(texts) + whole / len(cells) / 2

    if lines[1:] and "," not in lines[0] and all(is_number(line) and " " not in line for line in lines[1:]):
        return "semicolon" if "," in "".join(lines) else "comma"  # one column, perhaps with decimal commas
    best = max(_DELIMITERS, key=regularity)  # a tie goes to the character that is rarer in text
    return best if regularity(best) > 0.75 else "comma"


def _separated(lines: Iterator[Line], delimiter: str) -> Iterator[Line]:
    """Each row with SEPARATOR between its cells, and without quotes. A quoted cell may run over lines."""
    split = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    for number, text in lines:
        if delimiter == " ":
            text = " ".join(text.split()) if "  " in text or "\t" in text else text.strip()
        if '"' not in text or text.startswith("# "):
            yield number, text.replace(delimiter, SEPARATOR)
            continue
        rows = split(chain([text], ("\n" + rest for _, rest in lines)), strict=True)
        try:
            cells = next(rows)
        except csv.Error as error:
            if rows.line_num > 1 or text.count('"') % 2 or len(text) > csv.field_size_limit():
                raise InvalidInputError(
                    f"Line {number} has an unclosed quote. Close it, or remove it."
                ) from error
            cells = next(split([text]))  # text follows a closing quote
        yield number, SEPARATOR.join(cells)


def _gather(layout: Layout, limits: Limits) -> tuple[bytes, list[int]]:
    """The rows, each closed by a NUL, and their lines. A table that is too large is refused unparsed."""
    if layout.width > _MOST_COLUMNS:
        raise LimitError(f"The table is over the limit of {_MOST_COLUMNS:,} columns. Send an .npy file.")
    data, numbers, most = io.BytesIO(), [], limits.max_array_values // layout.width
    data.write(SEPARATOR.join(map(str, range(layout.width))).encode() + b"\0")
    for number, text in layout.rows():
        if (length := text.count(SEPARATOR) + 1) != layout.width:
            fault = "is missing" if length < layout.width else "is extra"
            raise InvalidInputError(
                f"Line {number} has a length of {length}, but the table has {layout.width} columns: "
                f"column {min(length, layout.width) + 1} {fault}. Complete the row or remove it."
            )
        data.write(f"{text}\0".encode())
        numbers.append(number)
        if len(numbers) > most:
            limits.check("max_array_values", len(numbers) * layout.width, "The number of values so far")
    return data.getvalue(), numbers


def _parse(data: bytes, width: int, sample: list[str], decimal: Decimal | None) -> "pl.DataFrame":
    """Text, except for the columns that hold a short, plain number in every row.

    Their spelling tells nothing, and as numbers they take a third of the time and a quarter of the memory.
    """
    import polars as pl

    read = partial(pl.read_csv, separator=SEPARATOR, eol_char="\0", quote_char=None, infer_schema=False)
    fraction = {"point": r"(?:\.[0-9]+)?", "comma": "(?:,[0-9]+)?", None: ""}[decimal]
    plain = re.compile(rf"(?:{_SHORT_WHOLE}{fraction}(?:[eE][-+]\d\d)?\n)*+")
    tried = [str(place) for place, cells in enumerate(sample) if plain.fullmatch(cells + "\n")]
    found: dict[str, pl.Series] = {}
    if tried:
        numbers = read(
            data.translate(bytes.maketrans(b",.", b".,")) if decimal == "comma" else data,
            columns=tried,
            schema_overrides=dict.fromkeys(tried, pl.Float32 if decimal else pl.Int16),
            ignore_errors=True,
        )
        found = {cells.name: cells for cells in numbers if not cells.has_nulls()}
    if rest := [str(place) for place in range(width) if str(place) not in found]:
        texts = read(data, columns=rest)
        if b" " in data:
            texts = texts.select(pl.all().str.strip_chars().replace("", None))
        found |= texts.to_dict()
    return pl.DataFrame([found[str(place)] for place in range(width)])
