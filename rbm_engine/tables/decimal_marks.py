"""Whether numbers that come as text have decimal points or commas. 2.500 and 1,250 could have either."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from rbm_engine.tables.cells import Decimal, split_unit, to_number

TWO_READINGS = re.compile(r"^[^\w\n]*[1-9]\d{0,2}([.,])\d{3}[^\d\n]*$", re.MULTILINE)

_MARKED = re.compile(r"^[^a-zA-Z\n]*[.,]\d.*", re.MULTILINE)
_VOTERS_IN_A_COLUMN = 20
_ENOUGH_VOTES = 500


def shown_mark(columns: Iterable[str]) -> Decimal | None:
    """The mark that most numbers need in order to be numbers. Each column is its cells, a line each."""
    votes: Counter[Decimal] = Counter()
    for column in (column for column in columns if "." in column or "," in column):
        telling = (found[0] for found in _MARKED.finditer(column) if not TWO_READINGS.match(found[0]))
        for amount, _ in map(split_unit, islice(telling, _VOTERS_IN_A_COLUMN)):
            by_point, by_comma = (to_number(amount, mark) is not None for mark in ("point", "comma"))
            if by_point != by_comma:
                votes["point" if by_point else "comma"] += 1
        if votes.total() >= _ENOUGH_VOTES:
            break
    return max(votes, key=lambda mark: (votes[mark], mark), default=None)


def settles(mark: str, shown: Decimal | None, trained: Decimal | None, usual: Decimal | None) -> bool:
    """Whether text with two readings, which has this `mark`, can be read without asking.

    `shown` is what the table's other numbers show, `trained` is the training file's decimal mark, and
    `usual` is the one that goes with the file's delimiter.
    """
    if shown:
        return trained in (None, shown) or usual == shown
    return usual in (None, trained) if trained else usual == "point" and mark == "."
