"""Telling the caller how far training has come."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rbm_engine.core.rbm import RBM
from rbm_engine.training.loop.state import Record, TrainingState

SECONDS_BETWEEN_REPORTS = 0.1


@dataclass(frozen=True)
class Progress:
    """`first_layer` and `checkpoint` see the live state, so use them before the callback returns."""

    stage: str
    fraction: float
    """Of the whole job's work."""
    epoch: Record | None
    """The history's new record, when an epoch has just ended."""
    epochs_done: int
    """The length of the history, over all stages."""
    first_layer: RBM
    checkpoint: Callable[[], bytes] | None


class Reporter:
    """Turns each stage's own fraction into the job's, and keeps reports frequent but not constant."""

    def __init__(
        self,
        on_progress: Callable[[Progress], None] | None,
        work: dict[str, float],
        state: TrainingState,
        first_layer: RBM,
    ) -> None:
        self._on_progress, self._state, self.first_layer = on_progress, state, first_layer
        ends = np.cumsum([0, *work.values()])
        self._spans = dict(zip(work, pairwise((ends / ends[-1]).tolist()), strict=True))
        self._stage, self._done, self._fraction, self._due = next(iter(work)), 0.0, 0.0, 0.0

    def begin(self, stage: str, done: float = 0.0) -> None:
        self._stage, self._done = stage, done
        self.report()

    def advance(self, done: float) -> None:
        """Note the fraction of this stage that is done."""
        self._done = done
        self.pulse()

    def pulse(self, _done: float = 0.0) -> None:
        """Report if it is time to. Side work, whose own fraction does not count, calls this."""
        if time.monotonic() >= self._due:
            self.report()

    def report(self, epoch_ended: bool = False) -> None:
        if self._on_progress:
            history, (start, end) = self._state.history, self._spans[self._stage]
            self._fraction = max(self._fraction, end - (1 - self._done) * (end - start))
            epoch, checkpoint = (history[-1], self._state.to_bytes) if epoch_ended else (None, None)
            self._on_progress(
                Progress(self._stage, self._fraction, epoch, len(history), self.first_layer, checkpoint)
            )
        self._due = time.monotonic() + SECONDS_BETWEEN_REPORTS
