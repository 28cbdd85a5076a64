"""Estimates of time, as the multiply-adds that BLAS could have done in it."""

import math
from typing import TypeAlias

UNIT_WORK = 100
"""Activating and sampling one unit of one case."""
CALL_WORK = 1e6
"""The interpreter's share of one update or sweep, however small."""
WEIGHT_UPDATE_WORK = 30
EPOCH_WORK = 2e7

Shapes: TypeAlias = list[tuple[int, int]]
"""Each layer's inputs and outputs."""


def pass_work(shapes: Shapes) -> float:
    """Taking one case through the layers."""
    return sum(inputs * outputs + UNIT_WORK * (inputs + outputs) / 2 for inputs, outputs in shapes)


def epoch_work(shapes: Shapes, cases: int, batch_size: int, passes: float) -> float:
    """Learning from each case once, which takes it through the layers `passes` times."""
    weights = sum(inputs * outputs for inputs, outputs in shapes)
    update = WEIGHT_UPDATE_WORK * weights + passes * (len(shapes) * CALL_WORK / 2 + 2 * weights)
    return EPOCH_WORK + cases * passes * pass_work(shapes) + math.ceil(cases / batch_size) * update
