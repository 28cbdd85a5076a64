"""Signs of how learning is going, after Hinton's "A Practical Guide to Training RBMs" (2010).

Each is measured on a small fixed sample, so that watching costs little beside learning.
"""

import numpy as np

from rbm_engine.arrays import Floats, spread_cases
from rbm_engine.randomness import Randomness
from rbm_engine.rbm import RBM, free_energy, mean_hidden_from_visible, mean_visible_from_hidden
from rbm_engine.training.state import Parameters, Record
from rbm_engine.units import Binary, Rectified, softplus

HISTOGRAM_BINS = 20
WEIGHTS_SAMPLED = 2048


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

    def __init__(self, rbm: RBM, train: Floats, validation: Floats | None, randomness: Randomness) -> None:
        count = int(np.clip(len(train) // 50, 32, 1000))
        self._rbm = rbm
        self._train = spread_cases(train, count)
        self._validation = None if validation is None else spread_cases(validation, count)
        first = rbm.visible.blocks[0]
        self._binary_units = first.size if isinstance(first, Binary) and rbm.visible.is_discrete else 0
        if self._binary_units:
            self._states = rbm.visible.sample(self._train, randomness)
            self._flipped = self._states.copy()
            cases = np.arange(len(self._states))
            units = randomness.generator.integers(self._binary_units, size=len(cases))
            self._flipped[cases, units] = 1 - self._states[cases, units]

    def measure(self) -> Record:
        has_free_energy = not isinstance(self._rbm.hidden, Rectified)
        return reconstruction_errors(self._rbm, self._train) | {
            "pseudo_likelihood": self._pseudo_likelihood() if has_free_energy else None,
            "free_energy_gap": self._free_energy_gap() if has_free_energy else None,
        }

    def _pseudo_likelihood(self) -> float | None:
        """Σᵢ log p(vᵢ | the other units) for a case, estimated from one random binary unit in each."""
        if not self._binary_units:
            return None
        advantage = free_energy(self._rbm, self._states) - free_energy(self._rbm, self._flipped)
        return -self._binary_units * float(softplus(advantage).mean())

    def _free_energy_gap(self) -> float | None:
        """Validation minus training. It grows when the RBM overfits."""
        if self._validation is None:
            return None
        return float(
            free_energy(self._rbm, self._validation).mean() - free_energy(self._rbm, self._train).mean()
        )


class UpdateMonitor:
    """Compares a sample of the weights before and after one update."""

    def __init__(self, parameters: Parameters, randomness: Randomness) -> None:
        self._vector = parameters.vector
        sizes = [array.size for array in parameters.arrays]
        is_weight = np.repeat([array.ndim == 2 for array in parameters.arrays], sizes)
        places = randomness.generator.choice(len(is_weight), min(len(is_weight), WEIGHTS_SAMPLED), False)
        self._places = np.sort(places[is_weight[places]])

    def weights(self) -> Floats:
        return np.asarray(self._vector[self._places], np.float64)

    def measure(self, updates: Floats) -> Record:
        """`updates` is the change that one batch made to `weights()`."""
        weights = self.weights()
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
