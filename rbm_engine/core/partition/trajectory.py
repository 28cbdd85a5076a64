"""Following log Z while an RBM learns, by annealing chains from each checkpoint to the next.

This is the trajectory AIS of Béreux, Decelle, Furtlehner and Seoane (2025), with resampling. Neighbouring
checkpoints are close, so few steps do. A mode that grows where no chain is goes uncounted.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.partition.annealing import draw_evenly
from rbm_engine.core.partition.diagnostics import effective_size, log_mean, normalise
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, free_energy, hidden_input, mean_hidden_from_visible, visible_input

Pulse: TypeAlias = Callable[[], None]

SMALLEST_MEAN = 0.005
LUCK = 1.0
"""In nats. Without this handicap, the luckiest of all the fresh estimates would be carried along."""


def follow(
    old: RBM, log_z: float, new: RBM, visible: Floats, steps: int, randomness: Randomness, pulse: Pulse
) -> float:
    """The `new` RBM's log Z, from the `old` one's and its samples in `visible`, which become the new one's.

    Annealing errs low, and along a trajectory the errors would add up. So chains also start afresh from
    independent units with the samples' means, and take over if their estimate is clearly higher.
    """
    means = visible.mean(axis=0), mean_hidden_from_visible(old, visible).mean(axis=0)
    biases = new.visible.bias_for(means[0], SMALLEST_MEAN), new.hidden.bias_for(means[1], SMALLEST_MEAN)
    base, fresh_log_z, fresh = uncoupled(new.with_arrays(new.weights, *biases), len(visible), randomness)
    fresh_log_z += anneal_between(base, new, fresh, steps, randomness, pulse)
    log_z += anneal_between(old, new, visible, steps, randomness, pulse)
    fresh_log_z -= LUCK
    if fresh_log_z > log_z:
        visible[:] = fresh
    return max(log_z, fresh_log_z)


def uncoupled(rbm: RBM, chains: int, randomness: Randomness) -> tuple[RBM, float, Floats]:
    """Where a trajectory can begin: the RBM with no weights, its log Z, and exact samples of it."""
    log_z = rbm.visible.log_sum(rbm.visible_bias[None]) + rbm.hidden.log_sum(rbm.hidden_bias[None])
    visible = rbm.visible.draw(np.tile(rbm.visible_bias, (chains, 1)), randomness)
    return rbm.with_arrays(np.zeros_like(rbm.weights), *rbm.arrays[1:]), float(log_z[0]), visible


def anneal_between(
    old: RBM, new: RBM, visible: Floats, steps: int, randomness: Randomness, pulse: Pulse
) -> float:
    """log Z of `new` less that of `old`. The samples of `old` in `visible` become samples of `new`."""
    log_ratio, log_weights, rbm = 0.0, np.zeros(len(visible)), old
    changes = [(end - start) / steps for start, end in zip(old.arrays, new.arrays, strict=True)]
    for step in range(1, steps + 1):
        log_weights += free_energy(rbm, visible)
        rbm = rbm.with_arrays(*map(np.add, rbm.arrays, changes))
        total = hidden_input(rbm, visible)
        log_weights += rbm.hidden.log_sum(total) + visible @ rbm.visible_bias - rbm.visible.energy(visible)
        if step == steps or effective_size(log_weights) < len(visible) / 2:
            log_ratio += log_mean(log_weights)
            total = total[draw_evenly(normalise(log_weights), len(visible), randomness)]
            log_weights[:] = 0
        visible[:] = rbm.visible.draw(visible_input(rbm, rbm.hidden.draw(total, randomness)), randomness)
        pulse()
    return log_ratio
