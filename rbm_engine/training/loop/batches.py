"""The order in which cases are seen, and their delivery in batches."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.core.randomness import Randomness
from rbm_engine.data.dataset import Split
from rbm_engine.training.recipe.options import Order

VALUES_IN_A_BLOCK = 2**19
WORTH_A_THREAD = 2**17
"""An epoch of fewer values is made sooner than another thread could hand it over."""

Block: TypeAlias = tuple[Split, Randomness]


@dataclass(frozen=True)
class Batches:
    """Batches are all one size: an epoch's last one is filled up from its first."""

    cases: Split
    requested_size: int
    order: Order
    distort: Callable[[Floats, Randomness], Floats] | None = None
    draws_a_case: int = 0
    """The Bernoulli samples that learning will take, which can then be drawn ahead."""

    @property
    def size(self) -> int:
        return min(self.requested_size, len(self.cases))

    @property
    def per_epoch(self) -> int:
        return -(-len(self.cases) // self.size)

    def stream(self, epochs: Iterator[Randomness]) -> Generator[Block, None, None]:
        """Each batch with the randomness to learn from it. An epoch depends only on its own randomness."""
        blocks = (block for randomness in epochs for block in self._blocks(randomness))
        is_large = len(self.cases) * (self.cases.inputs.shape[1] + self.draws_a_case) >= WORTH_A_THREAD
        for block, randomness in _one_ahead(blocks) if is_large else blocks:
            for start in range(0, len(block), self.size):
                yield block.select(slice(start, start + self.size)), randomness

    def _blocks(self, randomness: Randomness) -> Iterator[Block]:
        """An epoch in runs of whole batches: long enough to spread each call's cost, yet cached."""
        order = np.resize(case_order(self.cases.labels, self.order, randomness), self.per_epoch * self.size)
        values_a_batch = self.size * (self.cases.inputs.shape[1] + self.draws_a_case)
        length = self.size * max(1, VALUES_IN_A_BLOCK // values_a_batch)
        for start in range(0, len(order), length):
            block, sampling = self.cases.select(order[start : start + length]), randomness.branch()
            sampling.draw_ahead(len(block) * self.draws_a_case)
            if self.distort:
                block = Split(self.distort(block.inputs, randomness), block.labels)
            yield block, sampling


def case_order(labels: Integers, order: Order, randomness: Randomness) -> Integers:
    """Each case once. In `balanced` order, every run of cases has each class in its overall proportion."""
    if order == "file":
        return np.arange(len(labels))
    shuffled = randomness.generator.permutation(len(labels))
    if order == "shuffled" or labels.dtype.kind == "f":  # numbers have no classes to balance
        return shuffled
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    _, firsts, counts = np.unique(labels[by_class], return_index=True, return_counts=True)
    rank_in_class = np.arange(len(labels)) - firsts.repeat(counts)
    return by_class[np.argsort((rank_in_class + 0.5) / counts.repeat(counts), kind="stable")]


def _one_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """The same blocks, each made on a second thread while the one before is in use."""
    with ThreadPoolExecutor(1, "batches") as thread:
        coming = thread.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = thread.submit(next, blocks, None)
            yield block
