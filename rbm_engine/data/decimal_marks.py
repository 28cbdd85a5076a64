"""Whether numbers that come as text have decimal points or commas. 2.500 and 1,250 could have either."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from rbm_engine.data.cells import LONGEST_NUMBER, Decimal, swap_marks, to_number
from rbm_engine.errors import InvalidInputError


class Marks:
    """The evidence in a table's cells.

    `trained` is the training file's mark, and `habit` the one that is usual in a file of this form.
    """

    def __init__(self, trained: Decimal | None = None, habit: Decimal | None = None) -> None:
        self._trained, self._habit = trained, habit
        self._votes: Counter[Decimal] = Counter()
        self._voters: set[int] = set()
        self._doubts: dict[tuple[int, bool], tuple[int, str]] = {}  # by column, and whether it has a comma

    @property
    def needs_more(self) -> bool:
        """Whether later rows could change the reading of a point."""
        takes_points = self._habit == "point" and self._trained != "comma"
        return not self._votes and (bool(self._doubts) or not takes_points)

    def see(self, cells: Iterable[tuple[int, int, Any]]) -> None:
        """Each cell comes after the numbers of its row and column."""
        for row, column, cell in cells:
            if isinstance(cell, str) and ("." in cell or "," in cell) and len(cell) < LONGEST_NUMBER:
                by_point, by_comma = _readings(cell)
                if by_point != by_comma:
                    self._votes["point" if by_point else "comma"] += 1
                    self._voters.add(column)
                elif by_point:
                    self._doubts.setdefault((column, "," in cell), (row, cell))

    def settle(self, place: str = "On line", remedy: str = "Set decimal to point or comma") -> Decimal | None:
        """The mark that most numbers need, or else the training file's. None if no number has a mark."""
        shown = max(self._votes, key=lambda mark: (self._votes[mark], mark), default=None)
        # One column may hold codes, such as 1.2, so it cannot overrule the training file for another.
        doubts = sorted(doubt for (column, _), doubt in self._doubts.items() if column not in self._voters)
        if not doubts or (shown and (self._trained in (None, shown) or self._habit == shown)):
            return shown
        if not shown and self._trained and self._habit in (None, self._trained):
            return self._trained
        if not self._trained and self._habit == "point":
            doubts = [(row, cell) for row, cell in doubts if "," in cell]
            if not doubts:
                return "point"
        row, cell = doubts[0]
        conflict = f"The training file had decimal {self._trained}s, but this looks otherwise. "
        raise InvalidInputError(
            f"{place} {row}, the mark in {cell.strip()!r} could be a decimal mark or separate thousands. "
            f"{conflict if self._trained else ''}{remedy}."
        )


def with_point(cell: Any) -> Any:
    """Text that is a number with a decimal comma, respelt. Any other cell stays as it is."""
    if isinstance(cell, str) and to_number((swapped := swap_marks(cell)).strip()) is not None:
        return swapped
    return cell


@lru_cache(maxsize=4096)  # dates have marks too, and repeat
def _readings(cell: str) -> tuple[bool, bool]:
    """Whether it is a number with a decimal point, and whether with a decimal comma."""
    return to_number(cell.strip()) is not None, to_number(swap_marks(cell).strip()) is not None
