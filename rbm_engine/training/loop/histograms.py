"""How large the weights and their updates are, measured on a small fixed sample of them."""

import numpy as np

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.core.randomness import Randomness
from rbm_engine.training.loop.state import Parameters, Record

HISTOGRAM_BINS = 20
WEIGHTS_SAMPLED = 2048


def sample_of_weights(parameters: Parameters, randomness: Randomness) -> Integers:
    """Their places in the parameters' vector."""
    sizes = [array.size for array in parameters.arrays]
    is_weight = np.repeat([array.ndim == 2 for array in parameters.arrays], sizes)
    places = randomness.generator.choice(len(is_weight), min(len(is_weight), WEIGHTS_SAMPLED), False)
    return np.sort(places[is_weight[places]])


def measure_update(weights: Floats, updates: Floats) -> Record:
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
