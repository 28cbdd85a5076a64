"""The loop that every stage of training shares: batches, the rate schedule, the history and checkpoints."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import CourseRandomness, Randomness
from rbm_engine.data.dataset import Split
from rbm_engine.errors import DivergedError
from rbm_engine.training.loop.batches import Batches, Block
from rbm_engine.training.loop.histograms import UpdateMonitor
from rbm_engine.training.loop.optimisers import scheduled_rate
from rbm_engine.training.loop.progress import Reporter
from rbm_engine.training.loop.state import Parameters, Record, TrainingState
from rbm_engine.training.recipe.options import Schedule, TrainingOptions

# Healthy weights stay below about 10. Bounded units never overflow, so waiting for a NaN is not enough.
LARGEST_WEIGHT = 1000.0


class Purpose(IntEnum):
    """Each use of randomness has its own stream, so that changing one option does not reshuffle the rest."""

    HOLD_OUT = 0
    WEIGHTS = 1
    BATCHES = 2
    MONITORING = 3
    GAPS = 4
    LIKELIHOOD = 5
    NEGATIVES = 10
    REHEARSAL = 11


def random_stream(options: TrainingOptions, purpose: Purpose, layer: int = 0, epoch: int = 0) -> Randomness:
    source = CourseRandomness if options.randomness == "course" else Randomness
    return source(options.seed, purpose, layer, epoch)


class Learner(Protocol):
    parameters: Parameters

    def update(self, batch: Split, rate: float, epoch: int, randomness: Randomness) -> None:
        """Learn from one batch. Epochs count from 0."""

    def measure(self) -> Record:
        """What the history should hold about the epoch that has just ended."""


@dataclass(frozen=True)
class Stage:
    name: str
    layer: int
    """The RBM's number, from 1; 0 for a classifier."""
    batches: Batches
    epochs: int
    rate: float
    schedule: Schedule
    is_recorded: bool = True
    """Whether its epochs go into the history, and count as progress."""

    @property
    def updates(self) -> int:
        return self.epochs * self.batches.per_epoch


@dataclass(frozen=True)
class Trainer:
    """What all the stages of one job share."""

    options: TrainingOptions
    state: TrainingState
    reporter: Reporter

    def run(self, stage: Stage, learner: Learner, is_done: Callable[[], bool] = lambda: False) -> None:
        """Train the epochs of `stage` that the history lacks, or until it `is_done`.

        A stage that diverged raises the same error when the job is resumed, with no work done again.
        """
        state = self.state
        try:
            if stage.name in state.failures:
                raise DivergedError(state.failures[stage.name])
            self._run_epochs(stage, learner, is_done)
        except DivergedError as error:
            state.failures[stage.name] = str(error)
            raise
        finally:
            state.forget(f"{stage.name}/")

    def _run_epochs(self, stage: Stage, learner: Learner, is_done: Callable[[], bool]) -> None:
        remaining = range(len(self.state.records(stage.name)), stage.epochs)
        self.reporter.begin(stage.name, remaining.start / max(stage.epochs, 1))
        monitor = UpdateMonitor(learner.parameters, random_stream(self.options, Purpose.MONITORING))
        orders = (random_stream(self.options, Purpose.BATCHES, stage.layer, epoch) for epoch in remaining)
        with closing(stage.batches.stream(orders)) as batches:
            for epoch in remaining:
                if is_done():
                    break
                change = self._run_epoch(stage, learner, epoch, batches, monitor)
                if stage.is_recorded:
                    self._record(stage, epoch, learner.measure() | monitor.measure(change))

    def _run_epoch(
        self, stage: Stage, learner: Learner, epoch: int, batches: Iterator[Block], monitor: UpdateMonitor
    ) -> Floats:
        """Gives the change that the epoch's middle update made to the weights that `monitor` watches."""
        per_epoch, total = stage.batches.per_epoch, stage.updates
        updates = range(epoch * per_epoch, (epoch + 1) * per_epoch)
        watched = updates[per_epoch // 2]
        for update in updates:
            rate = scheduled_rate(stage.rate, stage.schedule, (update + 0.5) / total)
            if update == watched:
                before = monitor.weights()
            batch, randomness = next(batches)
            learner.update(batch, rate, epoch, randomness)
            if update == watched:
                change = monitor.weights() - before
            self.reporter.advance((update + 1) / total if stage.is_recorded else 0)
        vector = learner.parameters.vector
        if not -LARGEST_WEIGHT < vector.min() <= vector.max() < LARGEST_WEIGHT:
            raise _diverged(stage, epoch, f"its weights grew past {LARGEST_WEIGHT:g}")
        return change

    def _record(self, stage: Stage, epoch: int, measures: Record) -> None:
        if not all(math.isfinite(value) for value in measures.values() if isinstance(value, float)):
            raise _diverged(stage, epoch, "its activities overflowed")
        self.state.history.append(
            {"stage": stage.name, "epoch": epoch + 1, "learning_rate": stage.rate} | measures
        )
        self.reporter.report(epoch_ended=True)


def _diverged(stage: Stage, epoch: int, cause: str) -> DivergedError:
    option = "pretrain" if stage.layer else "classifier"
    return DivergedError(
        f"Training diverged in epoch {epoch + 1} of {stage.name}: {cause}. "
        f"Lower {option}.learning_rate from {stage.rate:g}."
    )
