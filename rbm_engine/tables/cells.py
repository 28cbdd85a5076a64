"""What one cell of a table says: a number, a gap or a word."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, TypeAlias

Decimal: TypeAlias = Literal["point", "comma"]
Cell: TypeAlias = str | float | None

ERROR = re.compile(r"#(?:[^\s,;|#]{2,14}[!?]|N/[AD]|NV|GETTING_DATA)|Err:\d{3}")
"""A spreadsheet's errors, such as #DIV/0! and #N/A, in any language."""
DATE = re.compile(r"\d{1,4}[-./ ](\d\d?|[^\W\d]{3})[-./ ]\d{1,4}([ T]\d\d?:\d\d.{0,24})?")

GAPS = frozenset({"", "?", "na", "n/a", "<na>", "nan", "-nan", "nat", "null", "\\n"})
_GAP_AMONG_NUMBERS = re.compile(r"(?i)\W*|none|missing|unknown|n\.a\.|[-+]?inf(inity)?")
_NUMBER = re.compile(
    r"""'?(?P<bracket>\()?(?P<sign>[-+]?)[$€£¥]?\s?(?P<later_sign>-?)
    (?P<digits>(?:[1-9]\d{0,2}(?:[,'’\s]\d{3})+(?:\.\d*)?|\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)
    \s?(?P<suffix>[-%$€£¥]?)(?(bracket)\))'?""",
    re.VERBOSE,
)
_LONGEST_NUMBER = 400
_QUANTITY = re.compile(r"([-+−]?\d[\d.,]{0,30})\s?((?:°|[^\W\d_])[^\d\s]{0,11}[23]?)")
_PADDED = re.compile(
    r"\+?(-?)0*(\d+)(?:\.0*|(\.\d*[1-9])0*)?"
    r"|(\d{4}-\d\d-\d\d)[ t](?:00:00:00|(\d\d:\d\d:\d\d))(?:\.0+)?"
)
_PLAIN_SIGNS = str.maketrans("−–－＋．，％", "---+.,%")
_SWAPPED_MARKS = str.maketrans(",.", ".,")


def to_number(cell: str, decimal: Decimal | None = "point") -> float | None:
    """A number, however a spreadsheet dresses it: 1,234.5, $4, (3.5), 3.5- or 12%."""
    cell = cell.translate(_PLAIN_SIGNS).strip()
    cell = swap_marks(cell) if decimal == "comma" else cell
    if not (found := len(cell) < _LONGEST_NUMBER and _NUMBER.fullmatch(cell)):
        return None
    number = float(re.sub(r"[,'’\s]", "", found["digits"]))
    is_negative = found["bracket"] or "-" in (found["sign"], found["later_sign"], found["suffix"])
    return (-number if is_negative else number) / (100 if found["suffix"] == "%" else 1)


def split_unit(cell: str) -> tuple[str, str]:
    """The amount and the unit of text such as 19.4 kg. Any other text has no unit."""
    found = _QUANTITY.fullmatch(cell)
    return (found[1], found[2]) if found else (cell, "")


def swap_marks(text: str) -> str:
    return text.translate(_SWAPPED_MARKS)


@lru_cache(maxsize=1024)
def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return to_number(cell) is not None or to_number(cell, "comma") is not None


def is_gap(cell: str) -> bool:
    return cell.lower() in GAPS or ERROR.fullmatch(cell) is not None


def is_gap_among_numbers(cell: str) -> bool:
    """Among words, "none" and "**" are categories like any other."""
    return is_gap(cell) or _GAP_AMONG_NUMBERS.fullmatch(cell) is not None


@lru_cache(maxsize=1024)
def is_word(cell: str) -> bool:
    return not (is_gap_among_numbers(cell) or is_number(cell))


def spell(cell: Any) -> str:
    """A cell as text. Many formats hold a whole number as a float."""
    return "" if cell is None or cell != cell else cell if type(cell) is str else str(cell).removesuffix(".0")


def tidy(cell: str) -> str:
    """Text that looks the same is the same, however macOS, a web page or Weka wrote it."""
    cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").replace("\u200b", "").replace("\0", "")
    cell = " ".join(filter(None, cell.splitlines())).strip()
    if len(cell) > 1 and cell[0] == cell[-1] == "'":
        return cell[1:-1]
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell  # marked as no formula


def meaning(word: str) -> str:
    """What Male, MALE and male. share, or 2 and 2.0. Codes such as Aa and AaBb differ by their case."""
    plain = unicodedata.normalize("NFKC", word).casefold().removesuffix(".")
    if re.fullmatch(r"-?\d+\.0", plain):
        return plain[:-2]
    is_code = re.fullmatch(r".?.?|((.)\2)+", plain) and plain not in ("no", "on", "ok")
    return word if is_code else plain


def without_padding(word: str) -> str:
    """What 07, +7 and 7.00 share, or a day and its midnight. Programs add and drop such zeros."""
    found = len(word) < _LONGEST_NUMBER and _PADDED.fullmatch(word)
    return "".join(found.groups("")) if found else word


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each word, the commonest of those with its meaning."""
    usual = {meaning(word): word for word in sorted(counts, key=lambda word: (counts[word], word))}
    return {word: usual[meaning(word)] for word in counts}


def fold(name: str) -> str:
    """What is left of a column's name without its case, spaces and separators."""
    return re.sub(r"[\s_.#-]", "", name).casefold()
