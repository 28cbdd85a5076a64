"""Summaries of importance weights, which are given as logarithms."""

import numpy as np

from rbm_engine.arrays import Floats


def normalise(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    shares: Floats = weights / weights.sum()
    return shares


def log_mean(log_weights: Floats) -> float:
    return float(np.logaddexp.reduce(log_weights) - np.log(len(log_weights)))


def effective_size(log_weights: Floats) -> float:
    """How many equally weighted chains would be as informative."""
    return float(1 / np.square(normalise(log_weights)).sum())


def standard_error(log_weights: Floats) -> float:
    """Of `log_mean`, to first order."""
    return float(normalise(log_weights).std(ddof=1) * np.sqrt(len(log_weights)))
