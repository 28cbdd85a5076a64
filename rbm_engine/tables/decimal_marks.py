"""Whether numbers that come as text have decimal points or commas. 2.500 and 1,250 could have either."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rbm_engine.tables.cells import Decimal, split_unit, to_number

if TYPE_CHECKING:
    import polars as pl

TWO_READINGS = r"^\W*[1-9]\d{0,2}[.,]\d{3}\D*$"

_VOTERS = 500


def shown_mark(cells: Iterable[str]) -> Decimal | None:
    """The mark that most of the cells need in order to be numbers."""
    votes: Counter[Decimal] = Counter()
    for amount, _ in map(split_unit, cells):
        by_point, by_comma = (to_number(amount, mark) is not None for mark in ("point", "comma"))
        if by_point != by_comma:
            votes["point" if by_point else "comma"] += 1
    return max(votes, key=lambda mark: (votes[mark], mark), default=None)


def mark_shown_in(cells: "pl.Series") -> Decimal | None:
    """As `shown_mark`, from a sample of the cells that could show it, wherever they are."""
    marked = cells.filter(cells.str.contains(r"^[^\pL]*[.,]\d"))
    if marked.is_empty():
        return None
    telling = marked.filter(~marked.str.contains(TWO_READINGS))
    return shown_mark(telling.gather_every(len(telling) // _VOTERS + 1))


def settles(mark: str, shown: Decimal | None, trained: Decimal | None, usual: Decimal | None) -> bool:
    """Whether text with two readings, which has this `mark`, can be read without asking.

    `shown` is what the table's other numbers show, `trained` is the training file's decimal mark, and
    `usual` is the one that goes with the file's delimiter.
    """
    if shown:
        return trained in (None, shown) or usual == shown
    return usual in (None, trained) if trained else usual == "point" and mark == "."
