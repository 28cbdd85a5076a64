"""Signs of how learning is going, after Hinton's "A Practical Guide to Training RBMs" (2010).

Each is measured on a small fixed sample, so that watching costs little beside learning.
"""

import numpy as np

from rbm_engine.core.arrays import spread_cases
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import (
    free_energy,
    mean_hidden_from_visible,
    mean_visible_from_hidden,
    pseudo_log_likelihood,
)
from rbm_engine.core.units import Binary, Rectified
from rbm_engine.data.dataset import Dataset
from rbm_engine.training.loop.state import Record
from rbm_engine.training.rbm.imputation import Imputer


def measure_rbm(imputer: Imputer, data: Dataset, randomness: Randomness) -> Record:
    """A measure that the RBM's units or its data do not allow is None."""
    rbm, count = imputer.rbm, int(np.clip(len(data.train) // 50, 32, 1000))
    train = imputer.present(spread_cases(data.train.inputs, count), randomness)
    errors = np.abs(mean_visible_from_hidden(rbm, mean_hidden_from_visible(rbm, train)) - train)
    record: Record = {
        "reconstruction_l1": float(errors.mean()),
        "reconstruction_squared": float(np.square(errors).mean()),
        "pseudo_likelihood": None,
        "free_energy_gap": None,
    }
    if isinstance(rbm.hidden, Rectified):
        return record
    if data.validation:
        # It grows when the RBM overfits.
        held_out = imputer.present(spread_cases(data.validation.inputs, count), randomness)
        record["free_energy_gap"] = float(free_energy(rbm, held_out).mean() - free_energy(rbm, train).mean())
    if rbm.visible.is_discrete and isinstance(binary := rbm.visible.blocks[0], Binary):
        states = rbm.visible.sample(train, randomness)
        flips = randomness.generator.integers(binary.size, size=len(states))
        record["pseudo_likelihood"] = float(pseudo_log_likelihood(rbm, states, flips).mean())
    return record
