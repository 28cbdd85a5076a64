"""Which lines of a text file or a worksheet are the table: its header and rows, without titles or totals.

A line is judged by whether its cells fit the columns below it. Every line that is left out is recorded.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import mode
from typing import cast

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.text import Line
from rbm_engine.tables.cells import (
    ERROR,
    fold,
    is_gap_among_numbers,
    is_number,
    is_word,
    split_unit,
    tidy,
    to_number,
)
from rbm_engine.tables.options import Expected
from rbm_engine.tables.sheet import LinesLeftOut

SEPARATOR = "\x1f"
"""Between the cells of a line, whatever its file had there."""

COMMENTS, EMPTY_ROWS = "comments", "empty rows"

_HEAD_LINES = 200
_HEAD_CHARACTERS = 60_000
_MOST_FOOTERS = 10
_JUDGED_COLUMNS = 200
_NEAR_A_YEAR = re.compile(r"(1[5-9]|2[0-4])\d\d([.,]\d*)?")
_RULE = re.compile(r"[-=+:]{3,}")
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|average|mean)\W*(\(.*\))?")


def take_head(lines: Iterator[Line]) -> list[Line]:
    """The opening comments, and enough lines after them to outvote titles and a header."""
    head, count, size = [], 0, 0
    for line in lines:
        head.append(line)
        if not line[1].startswith("#"):
            count, size = count + 1, size + len(line[1])
        if count >= _HEAD_LINES or (size > _HEAD_CHARACTERS and count > 10):
            break
    return head


def cells_of(text: str) -> list[str]:
    return [cell.strip() for cell in text.split(SEPARATOR)]


class Layout:
    """`names` is empty without a header. `sample` holds the first rows of data."""

    def __init__(self, lines: Iterator[Line], header: bool | None, expected: Expected) -> None:
        self._head, self._rest, self._expected = take_head(lines), lines, expected
        self.left_out: dict[str, LinesLeftOut] = {}
        filled = [(number, text) for number, text in self._head if not _is_empty(text)]
        unmarked = [line for line in filled if line[1][0] != "#"]
        widths = [text.count(SEPARATOR) + 1 for _, text in unmarked or filled]
        self.width = mode([*reversed(widths), *widths[len(widths) // 2 :]] or [1])  # titles count for less
        rows = {number: cells_of(text) for number, text in filled if not self._is_comment(text)}
        self._header_line, self.first_line = self._find_start(rows, header)
        self.sample = [c for number, c in rows.items() if number >= self.first_line and len(c) == self.width]
        self._header = rows.get(self._header_line, [])
        above = [
            (number, text.lstrip(f"# {SEPARATOR}")) for number, text in filled if number < self.first_line
        ]
        for number, text in above[-1:] if not self._header and header is not False else ():
            if self._is_header(cells_of(text), self.sample):  # numpy.savetxt writes it as a comment
                self._header_line, self._header = number, cells_of(text)
        self.names = list(map(tidy, self._as_names(self._header, self.sample)))

    def rows(self) -> Iterator[Line]:
        """The lines of data. The last few are held back until it is known that they are no footer."""
        held: deque[Line] = deque()
        empty = SEPARATOR * (self.width - 1)
        for line in self._body():
            held.append(line)
            while len(held) > _MOST_FOOTERS and line[1] != empty:
                yield held.popleft()
        footers = []
        while held and (_is_empty(held[-1][1]) or (len(held) > 1 and self._is_footer(cells_of(held[-1][1])))):
            footers.append(held.pop())
        for line in reversed(footers):
            self._leave_out(line, EMPTY_ROWS if _is_empty(line[1]) else "totals or remarks")
        if not held:
            raise InvalidInputError(
                "The file has no rows of data. Put one case on each line, or set header to false."
            )
        yield from held

    def _body(self) -> Iterator[Line]:
        heading = self._header[-1] if any(map(is_word, self._header)) else None
        for line in chain(self._head, self._rest):
            number, text = line
            if _is_empty(text):
                if number > self._header_line and (SEPARATOR in text or self.width == 1):
                    if self._expected.is_query and (self._header_line or number > self.first_line):
                        yield number, SEPARATOR * (self.width - 1)
                    else:
                        self._leave_out(line, EMPTY_ROWS)
            elif number == self._header_line:
                continue
            elif text[0] == "#" and self._is_comment(text):
                self._leave_out(line, COMMENTS)
            elif number < self.first_line:
                self._leave_out(line, "more headings" if 0 < self._header_line < number else "titles")
            elif heading is not None and text.endswith(heading) and cells_of(text) == self._header:
                self._leave_out(line, "repeats of the header")
            else:
                yield line

    def _leave_out(self, line: Line, reason: str) -> None:
        if reason not in self.left_out:
            first = ", ".join(filter(None, cells_of(line[1][:200])))
            self.left_out[reason] = LinesLeftOut(reason=reason, first=first)
        found = self.left_out[reason]
        found.count += 1
        found.lines += [line[0]] * (found.count <= 20)

    def _is_comment(self, text: str) -> bool:
        """A cell may start with #, so a line of the table's width is a comment only if the # stands alone."""
        cells = cells_of(text)
        is_marked = text.startswith("#") and not ERROR.fullmatch(cells[0])
        return is_marked and (f"{text} ".startswith(("# ", "##")) or len(cells) != self.width)

    def _find_start(self, rows: dict[int, list[str]], header: bool | None) -> tuple[int, int]:
        """The header's line, or 0, and the first line of data. The fullest heading is the header."""
        found, passed = 0, []
        for number, cells in rows.items():
            below = [row for later, row in rows.items() if later > number and len(row) == self.width]
            names = self._as_names(cells, below)
            if not found and not names and sum(map(is_word, cells)) >= max(sum(map(is_number, cells)), 1):
                passed.append(number)  # a title, if a header follows
                continue
            is_fuller = (
                names and header is not False and len({*cells} - {""}) > len({*rows.get(found, ())} - {""})
            )
            if is_fuller and ((header and not found) or self._is_header(cells, below)):
                found = number
                continue
            if found and self._is_subheading(cells, below):
                continue
            if not found:  # with no header, a sparse line of the table's width is a row unless it misfits
                wide = (n for n in passed if len(rows[n]) == self.width)
                below = [row for row in (cells, *below) if len(row) == self.width]
                number = next((n for n in wide if not self._misfits(rows[n], below)), number)
            return found, number
        return (found, max(rows) + 1) if found else (0, min(rows, default=1))

    def _as_names(self, cells: list[str], below: list[list[str]]) -> list[str]:
        """The cells as a name for each column, if there are enough of them."""
        named = cells if cells[:1] != [""] else cells[1:]  # row names have no heading
        if 2 * sum(map(bool, named)) <= len(named):  # a title, padded out by a spreadsheet
            return []
        if len(cells) == self.width or (len(cells) == self.width + 1 and not cells[-1]):
            return cells[: self.width]
        if len(cells) == self.width - 1 and below:
            if not any(row[-1] for row in below):  # rows close with a delimiter
                return [*cells, ""]
            firsts = {row[0] for row in below}
            if len(firsts) == len(below) and all(name.isdecimal() or is_word(name) for name in firsts):
                return ["", *cells]  # R gives its row names no heading
        return []

    def _judge(self, cells: Sequence[str], below: list[list[str]]) -> tuple[int, set[str], int]:
        """How many cells fit their columns, those that do not, and how many are new words among others."""
        fits, misfits, new = 0, set(), 0
        for place, cell in enumerate(cells[:_JUDGED_COLUMNS]):
            column = [row[place] for row in below[:50] if not is_gap_among_numbers(row[place])]
            is_numeric = 2 * sum(map(_is_amount, column[-10:])) >= len(column[-10:]) > 0
            if is_gap_among_numbers(cell) or (is_numeric and _is_far_off(cell, column)):
                continue
            if _is_amount(cell) if is_numeric else cell in column or cell in self._expected.categories:
                fits += 1
            elif is_numeric or len(column) > 5 * len(set(column)):
                misfits.add(cell)
            else:
                new += 1
        return fits, misfits, new

    def _misfits(self, cells: list[str], below: list[list[str]]) -> bool:
        fits, misfits, _ = self._judge(cells, below)
        return bool(misfits) and not fits

    def _is_header(self, cells: list[str], below: list[list[str]]) -> bool:
        if not (names := self._as_names(cells, below)):
            return False
        if not any(map(is_number, cells)) and any(is_number(cell) for row in below[:5] for cell in row):
            below = [row for row in below if row != cells]  # files that were joined repeat their header
        fits, misfits, new = self._judge(names, below)
        known, categories = self._expected.names, self._expected.categories
        expected = {
            c: name for c, name in enumerate(names) if name and fold(name) in known and name not in categories
        }
        return (
            len(misfits) > fits
            or 0 < new == len({*filter(is_word, names)}) == sum(map(bool, names))
            or (self._expected.is_query and len(expected) >= len(known) > 0)
            or any(is_word(name) and all(row[c] != name for row in below) for c, name in expected.items())
            or _are_numbered(names, below)
        )

    def _is_subheading(self, cells: list[str], below: list[list[str]]) -> bool:
        """A rule, units or a second line of names: nothing in it could be data."""
        if all(map(_RULE.fullmatch, filter(None, cells))):
            return True
        if len(cells) != self.width:
            return False
        fits, misfits, new = self._judge(cells, below)
        count = sum(cell in misfits for cell in cells)
        return not fits and not new and count > (self._expected.is_query or self.width == 1)

    def _is_footer(self, cells: list[str]) -> bool:
        place, first = next((place, cell) for place, cell in enumerate(cells) if cell)
        recurs = sum(row[place : place + 1] == [first] for row in self.sample) > 1
        if recurs or first in self._expected.categories:
            return False
        is_alone = self.width > 1 and is_word(first) and not any(cells[place + 1 :])
        if is_alone and len(cells) == self.width and self._expected.is_query:
            is_alone = self._misfits(cells, self.sample[:-1])
        return (is_alone and (" " in first or len(cells) != self.width)) or bool(_TOTAL.fullmatch(first))


def _is_empty(text: str) -> bool:
    return not text or text.isspace()  # as SEPARATOR is


def _is_amount(cell: str) -> bool:
    return is_number(cell) or is_number(split_unit(cell)[0])


def _is_far_off(cell: str, column: list[str]) -> bool:
    """Whether a number lies ten ranges from those below it, as a wavelength does that heads its column."""
    numbers, number = {to_number(each) for each in column} - {None}, to_number(cell)
    if number is None or len(numbers) < 5:
        return False
    low, *_, high = sorted(cast(set[float], numbers))
    return max(low - number, number - high) > 10 * (high - low)


def _are_numbered(names: list[str], below: list[list[str]]) -> bool:
    """Whether names that are numbers count up, from 0 or 1 as in pandas or by year, unlike the rows below."""
    numbered = {place: int(name) for place, name in enumerate(names) if re.fullmatch("[0-9]{1,6}", name)}
    counts, under = list(numbered.values()), [row[place] for row in below[:10] for place in numbered]
    if len(counts) < max(sum(map(is_number, names)), 1) or counts != [*range(counts[0], counts[-1] + 1)]:
        return False
    if 1900 <= counts[0] <= 2100:
        return (len(counts) > 1 or any(map(is_word, names))) and not any(map(_NEAR_A_YEAR.fullmatch, under))
    over_fractions = 3 * sum(not cell.lstrip("-").isdecimal() for cell in under) > len(under)
    is_unlike = len(counts) >= len(names) - 1 and (not names[0] or (counts[0] == 0 and over_fractions))
    return counts[0] in (0, 1) and len(counts) >= (2 if is_unlike else 8)
