"""Signs of how learning is going, after Hinton's "A Practical Guide to Training RBMs" (2010).

Each is measured on a small fixed sample, so that watching costs little beside learning.
"""

from collections.abc import Callable

import numpy as np

from rbm_engine.core.arrays import Floats, spread_cases
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import (
    RBM,
    free_energy,
    mean_hidden_from_visible,
    mean_visible_from_hidden,
    pseudo_log_likelihood,
)
from rbm_engine.core.units import Binary, Rectified
from rbm_engine.training.loop.state import Record


def reconstruction_errors(rbm: RBM, visible: Floats) -> Record:
    """Mean error for each visible unit, after one mean-field pass up and down."""
    errors = mean_visible_from_hidden(rbm, mean_hidden_from_visible(rbm, visible)) - visible
    errors = np.abs(errors)
    return {
        "reconstruction_l1": float(errors.mean()),
        "reconstruction_squared": float(np.square(errors).mean()),
    }


class RbmMonitor:
    """Watches one RBM. A measure that its units or data do not allow is None."""

    def __init__(self, rbm: RBM, train: Floats, validation: Floats | None) -> None:
        count = int(np.clip(len(train) // 50, 32, 1000))
        self._rbm = rbm
        self._train = spread_cases(train, count)
        self._validation = None if validation is None else spread_cases(validation, count)

    def measure(self, present: Callable[[Floats, Randomness], Floats], randomness: Randomness) -> Record:
        """`present` makes cases into complete visible units."""
        rbm, train = self._rbm, present(self._train, randomness)
        record = reconstruction_errors(rbm, train) | {"pseudo_likelihood": None, "free_energy_gap": None}
        if isinstance(rbm.hidden, Rectified):
            return record
        if self._validation is not None:
            # It grows when the RBM overfits.
            validation = present(self._validation, randomness)
            record["free_energy_gap"] = float(
                free_energy(rbm, validation).mean() - free_energy(rbm, train).mean()
            )
        if rbm.visible.is_discrete and isinstance(binary := rbm.visible.blocks[0], Binary):
            states = rbm.visible.sample(train, randomness)
            flips = randomness.generator.integers(binary.size, size=len(states))
            record["pseudo_likelihood"] = float(pseudo_log_likelihood(rbm, states, flips).mean())
        return record
