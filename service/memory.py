"""The memory budget. Work claims memory before it allocates any, and waits its turn or is refused.

Each request and each job has one claim. Code at any depth adds to it with `reserve` or `borrowed`, and it
is given back once the reply has been sent or the job has ended.
"""

import ctypes
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from rbm_engine.errors import LimitError
from rbm_engine.files.limits import MEBIBYTE
from service.errors import BusyError, CallerLeftError

MAX_WAITING = 16
"""Each claim that waits holds a thread."""
PATIENCE_SECONDS = 20
POLL_SECONDS = 0.1
PROCESS_BYTES = 400 * MEBIBYTE
"""What a process takes for itself, with every library loaded and an idle file reader."""
SMALLEST_SHARE = 320 * MEBIBYTE
"""Every preset trains on USPS in this much, so a process is never given less."""
_LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}
"""Where a control group keeps its limit, by its controller: none in version 2, and `memory` in version 1."""


def share_out(total: int, processes: int) -> tuple[int, int]:
    """The bytes that each process has for work, and for loaded models."""
    share = max(total // processes - PROCESS_BYTES, SMALLEST_SHARE)
    return share - share // 5, share // 5


def memory_in_use() -> BusyError:
    return BusyError("Other work is using the memory (RBM_MAX_MEMORY_BYTES). Try again shortly.")


class Budget:
    """Large claims leave the last eighth to ordinary ones, which therefore never wait behind them."""

    def __init__(self, capacity: int) -> None:
        self.held = 0
        self._capacity = capacity
        self._large_capacity = capacity - capacity // 8
        self._largest_ordinary = capacity // 64
        self._waiting: dict[Claim, int] = {}
        self.changed = threading.Condition()

    @contextmanager
    def claim(self, has_left: Callable[[], bool] = lambda: False) -> Iterator["Claim"]:
        claim = Claim(self, has_left)
        token = current_claim.set(claim)
        try:
            yield claim
        finally:
            current_claim.reset(token)
            claim.end()

    def try_to_grow(self, claim: "Claim", size: int) -> bool:
        with self.changed:
            if claim.has_left is None:
                raise CallerLeftError
            total = claim.held + size
            room = self._capacity if total <= self._largest_ordinary else self._large_capacity
            if fits := self.held + size <= room:
                claim.resize(total)
            return fits

    def check(self, size: float) -> None:
        """Refuse what would not fit even alone."""
        if size > self._large_capacity:
            raise LimitError(
                f"This needs at least {size / MEBIBYTE:,.0f} MiB of memory, over the limit of "
                f"{self._large_capacity / MEBIBYTE:,.0f} MiB. Ask for less, or raise RBM_MAX_MEMORY_BYTES."
            )

    def grow(self, claim: "Claim", size: int) -> None:
        self.check(claim.held + size)
        deadline = time.monotonic() + PATIENCE_SECONDS
        with self.changed:
            self._waiting[claim] = size
            try:
                while not self.try_to_grow(claim, size):
                    claim.check_wanted()
                    if time.monotonic() > deadline or self._must_give_way(claim):
                        raise memory_in_use()
                    self.changed.wait(POLL_SECONDS)
            finally:
                del self._waiting[claim]

    def _must_give_way(self, claim: "Claim") -> bool:
        """In a full queue the last one does. In a deadlock, the one that loses least does."""
        if claim in list(self._waiting)[MAX_WAITING:]:
            return True
        holders = [each for each in self._waiting if each.held]
        stuck = sum(each.held for each in holders)
        if any(stuck + self._waiting[each] <= self._large_capacity for each in holders):
            return False
        return claim is min(holders, key=lambda each: each.held, default=None)


class Claim:
    __slots__ = ("budget", "has_left", "held")

    def __init__(self, budget: Budget, has_left: Callable[[], bool]) -> None:
        self.budget = budget
        self.has_left: Callable[[], bool] | None = has_left
        self.held = 0

    def check_wanted(self) -> None:
        if self.has_left is None or self.has_left():
            raise CallerLeftError

    def resize(self, size: int) -> None:
        """Hold this much, whether or not there is room, as for memory that is already allocated or freed."""
        if size != self.held:
            with self.budget.changed:
                change = size - self.held if self.has_left else 0
                self.held += change
                self.budget.held += change
                if change < 0:
                    self.budget.changed.notify_all()

    def end(self) -> None:
        """A thread may outlive its request, if that was cancelled. It stops, and can claim no more."""
        with self.budget.changed:
            self.resize(0)
            self.has_left = None


current_claim: ContextVar[Claim | None] = ContextVar("claim", default=None)


def reserve(size: float) -> None:
    """Claim `size` more bytes. It may wait, so call it on a thread. It stops work that nobody waits for."""
    if claim := current_claim.get():
        claim.check_wanted()
        if size:
            claim.budget.grow(claim, int(size))


@contextmanager
def borrowed(size: float = 0) -> Iterator[Callable[[int], None]]:
    """Gives back all that the block reserves, but for what it passes to the function that this yields."""
    claim = current_claim.get()
    kept = [claim.held if claim else 0]
    try:
        reserve(size)
        yield kept.append
    finally:
        if claim:
            claim.resize(sum(kept))


def return_freed_memory() -> None:
    """By default glibc gives each thread a heap, and each heap may keep 64 MiB that has been freed."""
    trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # from malloc.h
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(arena_max, 1)
        # Smaller blocks are reused, since fresh pages would slow ordinary requests down.
        mallopt(mmap_threshold, 8 * MEBIBYTE)
        mallopt(trim_threshold, 32 * MEBIBYTE)


def machine_memory(root: Path = Path("/")) -> int:
    """The least of the machine's memory and the limits of this process's control groups."""
    groups = root / "sys/fs/cgroup"
    files = [groups / folder / name for folder, name in _LIMIT_FILES.values()]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            if controllers in _LIMIT_FILES:
                folder, name = _LIMIT_FILES[controllers]
                files += [groups / folder / group / name for group in Path(own.lstrip("/"), name).parents]
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in files:
        with suppress(OSError, ValueError):  # no such group, or "max"
            limits.append(int(file.read_text()))
    return min(limits)
