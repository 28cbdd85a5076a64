"""Working on cases a block at a time, which keeps hidden activities in cache and their memory bounded."""

from collections.abc import Callable, Iterator

import numpy as np

from rbm_engine.arrays import Floats

BLOCK_ROWS = 512


def blocks(count: int, on_block: Callable[[float], object] | None = None) -> Iterator[slice]:
    """Slices that cover `count` cases. Before each, `on_block` hears the fraction done."""
    for start in range(0, count, BLOCK_ROWS):
        if on_block:
            on_block(start / count)
        yield slice(start, min(start + BLOCK_ROWS, count))


def map_blocks(
    compute: Callable[[Floats], Floats], cases: Floats, on_block: Callable[[float], object] | None = None
) -> Floats:
    """`compute(cases)`, for a function that treats each row on its own."""
    return np.concatenate([compute(cases[rows]) for rows in blocks(len(cases), on_block)])
