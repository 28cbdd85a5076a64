"""The loop that every stage of training shares: batches, the rate schedule, the history and checkpoints."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import IntEnum
from itertools import takewhile

import numpy as np

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.core.randomness import CourseRandomness, Randomness
from rbm_engine.data.dataset import Split
from rbm_engine.errors import DivergedError
from rbm_engine.training.loop.batches import Batches, Block
from rbm_engine.training.loop.optimisers import scheduled_rate
from rbm_engine.training.loop.progress import Reporter
from rbm_engine.training.loop.state import Parameters, Record, TrainingState
from rbm_engine.training.recipe.options import ClassifierOptions, PretrainOptions, TrainingOptions

# Healthy weights stay below about 10. Bounded units never overflow, so waiting for a NaN is not enough.
LARGEST_WEIGHT = 1000.0
WEIGHTS_SAMPLED = 2048
"""The size of the weights and of their updates is measured on this many."""
HISTOGRAM_BINS = 20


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


@dataclass(frozen=True)
class Trainer:
    """What all the stages of one job share."""

    options: TrainingOptions
    state: TrainingState
    reporter: Reporter


class Learner(ABC):
    """One stage of a job. `layer` is the RBM's number, from 1, or 0 for a classifier."""

    options: PretrainOptions | ClassifierOptions
    batches: Batches
    rate: float

    def __init__(self, trainer: Trainer, name: str, layer: int, initial: Sequence[Floats]) -> None:
        self.trainer, self.name, self.layer, precision = trainer, name, layer, trainer.options.precision
        self.parameters = trainer.state.keep(name, [np.asarray(array, precision) for array in initial])
        self.keep = trainer.state.scratch(name, precision)
        self.records = [record for record in trainer.state.history if record["stage"] == name]

    @abstractmethod
    def update(self, batch: Split, rate: float, randomness: Randomness) -> None:
        """Learn from one batch."""

    @abstractmethod
    def measure(self) -> Record:
        """What the history should hold about the epoch that has just ended."""

    def is_done(self) -> bool:
        """Whether to stop before the last epoch."""
        return False

    def run(self, is_recorded: bool = True) -> None:
        """Train the epochs that the history lacks. If not `is_recorded`, they add nothing to it.

        A stage that diverged raises the same error when the job is resumed, with no work done again.
        """
        state, option = self.trainer.state, "pretrain" if self.layer else "classifier"
        if self.name not in state.failures and (failure := self._run_epochs(is_recorded)):
            state.failures[self.name] = f"{failure} Lower {option}.learning_rate from {self.rate:g}."
        state.forget(f"{self.name}/")
        if self.name in state.failures:
            raise DivergedError(state.failures[self.name])

    def _run_epochs(self, is_recorded: bool) -> str | None:
        """Says how training diverged, if it did."""
        options, reporter, vector = self.trainer.options, self.trainer.reporter, self.parameters.vector
        remaining = range(len(self.records), self.options.epochs)
        reporter.begin(self.name, remaining.start / max(self.options.epochs, 1))
        watched = _sample_of_weights(self.parameters, random_stream(options, Purpose.MONITORING))
        orders = (random_stream(options, Purpose.BATCHES, self.layer, epoch) for epoch in remaining)
        with closing(self.batches.stream(orders)) as batches:
            for epoch in takewhile(lambda _: not self.is_done(), remaining):
                change = self._run_epoch(epoch, batches, watched, is_recorded)
                where = f"Training diverged in epoch {epoch + 1} of {self.name}"
                if not -LARGEST_WEIGHT < vector.min() <= vector.max() < LARGEST_WEIGHT:
                    return f"{where}: its weights grew past {LARGEST_WEIGHT:g}."
                if is_recorded:
                    record = {"stage": self.name, "epoch": epoch + 1, "learning_rate": self.rate}
                    record |= self.measure() | _measure_update(vector[watched].astype(np.float64), change)
                    if not all(math.isfinite(value) for value in record.values() if isinstance(value, float)):
                        return f"{where}: its activities overflowed."
                    self.records.append(record)
                    self.trainer.state.history.append(record)
                    reporter.report(epoch_ended=True)
        return None

    def _run_epoch(self, epoch: int, batches: Iterator[Block], watched: Integers, counts: bool) -> Floats:
        """Gives the change that the epoch's middle update made to the `watched` weights."""
        per_epoch, total = self.batches.per_epoch, self.options.epochs * self.batches.per_epoch
        for update in range(epoch * per_epoch, (epoch + 1) * per_epoch):
            batch, randomness = next(batches)
            rate = scheduled_rate(self.rate, self.options.schedule, (update + 0.5) / total)
            if is_middle := update % per_epoch == per_epoch // 2:
                before = self.parameters.vector[watched].astype(np.float64)
            self.update(batch, rate, randomness)
            if is_middle:
                change = self.parameters.vector[watched] - before
            self.trainer.reporter.advance((update + 1) / total if counts else 0)
        return change


def _sample_of_weights(parameters: Parameters, randomness: Randomness) -> Integers:
    """Their places in the parameters' vector."""
    sizes = [array.size for array in parameters.arrays]
    is_weight = np.repeat([array.ndim == 2 for array in parameters.arrays], sizes)
    places = randomness.generator.choice(len(is_weight), min(len(is_weight), WEIGHTS_SAMPLED), False)
    return np.sort(places[is_weight[places]])


def _measure_update(weights: Floats, updates: Floats) -> Record:
    """`updates` is the change that one batch made to the `weights`."""
    size = float(np.linalg.norm(weights))
    return {
        "update_ratio": float(np.linalg.norm(updates)) / size if size else 0.0,
        "weight_histogram": _histogram(weights),
        "update_histogram": _histogram(updates),
    }


def _histogram(values: Floats) -> Record:
    """Counts in equal bins from −limit to +limit."""
    limit = float(np.abs(values).max(initial=1e-30))
    bins = np.minimum(((values / limit + 1) * (HISTOGRAM_BINS / 2)).astype(np.intp), HISTOGRAM_BINS - 1)
    return {"limit": limit, "counts": np.bincount(bins, minlength=HISTOGRAM_BINS).tolist()}
