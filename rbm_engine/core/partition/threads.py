"""Threads that do the work while the caller's own thread reports progress and may cancel."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

REPORT_SECONDS = 0.1


class Threads:
    def __init__(self, count: int, on_progress: Callable[[float], object] | None = None) -> None:
        self._count = count
        self._on_progress = on_progress or (lambda fraction: None)
        self.fraction = 0.0
        self._lock = threading.Lock()
        self._cancelled = False

    def advance(self, fraction: float) -> None:
        """Tasks call this as they finish each small share of the whole job. It raises once cancelled."""
        if self._cancelled:
            raise CancelledError
        with self._lock:
            self.fraction += fraction

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Each item's result, in order. Overflow is silent in a task: the final result is checked instead."""
        with ThreadPoolExecutor(self._count, "log-z", initializer=np.seterr, initargs=("ignore",)) as pool:
            futures = [pool.submit(task, item) for item in items]
            try:
                self._on_progress(min(self.fraction, 1.0))
                while wait(futures, REPORT_SECONDS).not_done:
                    self._on_progress(min(self.fraction, 1.0))
            except BaseException:
                self._cancelled = True
                raise
        return [future.result() for future in futures]
