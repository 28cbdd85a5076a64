"""What one cell of a table says: a number, a gap or a word."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, TypeAlias

Decimal: TypeAlias = Literal["point", "comma"]

ERROR = re.compile(r"#(?:[^\s,;|#]{2,14}[!?]|N/[AD]|NV|GETTING_DATA)(?![^\s,;|])|Err:\d{3}")
"""A spreadsheet's errors, such as #DIV/0! and #N/A, in any language."""

_GAPS = frozenset({"", "?", "na", "n/a", "<na>", "nan", "-nan", "null", "\\n"})
_GAPS_AMONG_NUMBERS = frozenset({"-", "--", "–", "—", ".", "..", "none", "missing", "unknown", "n.a."})
_NUMBER = re.compile(
    r"""'?(?P<bracket>\()?(?P<sign>[-+]?)[$€£¥]?\s?(?P<later_sign>-?)
    (?P<digits>(?:[1-9]\d{0,2}(?:[,'’\s]\d{3})+(?:\.\d*)?|\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?
    |[iI]nf(?:inity)?)\s?(?P<unit>[%$€£¥]?)(?(bracket)\))'?""",
    re.VERBOSE,
)
LONGEST_NUMBER = 400
SWAPPED_MARKS = bytes.maketrans(b",.", b".,")


def to_number(cell: str) -> float | None:
    """A number with a decimal point, however a spreadsheet dresses it: 1,234.5, $4, (3.5) or 12%."""
    found = (
        _NUMBER.fullmatch(cell.replace("−", "-").replace("–", "-")) if len(cell) < LONGEST_NUMBER else None
    )
    if not found:
        return None
    number = float(re.sub(r"[,'’\s]", "", found["digits"]))
    is_negative = found["bracket"] or "-" in (found["sign"], found["later_sign"])
    return (-number if is_negative else number) / (100 if found["unit"] == "%" else 1)


def swap_marks(text: str) -> str:
    """Decimal commas become points. Swapping the two, unlike replacing one, can be undone in words."""
    return text.encode().translate(SWAPPED_MARKS).decode()


@lru_cache(maxsize=1024)
def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return to_number(cell) is not None or to_number(swap_marks(cell)) is not None


def is_gap(cell: str) -> bool:
    return cell.lower() in _GAPS or ERROR.fullmatch(cell) is not None


def is_gap_among_numbers(cell: str) -> bool:
    """Among words, "none" and "unknown" are categories like any other."""
    return is_gap(cell) or cell.lower() in _GAPS_AMONG_NUMBERS


@lru_cache(maxsize=1024)
def is_word(cell: str) -> bool:
    return not (is_gap_among_numbers(cell) or is_number(cell))


def tidy(cell: str) -> str:
    """Text that looks the same is the same, however macOS, a web page or Weka wrote it."""
    cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").replace("\u200b", "").strip()
    if len(cell) > 1 and cell[0] == cell[-1] == "'":
        return cell[1:-1]
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell  # marked as no formula


def meaning(word: str) -> str:
    """What Male, MALE and male. share, or 2 and 2.0. Short codes, such as Aa and AA, differ by their case."""
    plain = unicodedata.normalize("NFKC", word).casefold().removesuffix(".")
    if re.fullmatch(r"-?\d+\.0", plain):
        return plain[:-2]
    return plain if len(set(plain)) > 2 or plain == "no" else word


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each word, the commonest of those with its meaning."""
    usual = {meaning(word): word for word in sorted(counts, key=lambda word: (counts[word], word))}
    return {word: usual[meaning(word)] for word in counts}


def fold(name: str) -> str:
    """What is left of a column's name without its case, spaces and separators."""
    return re.sub(r"[\s_.-]", "", name).casefold()
