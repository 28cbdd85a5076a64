"""The kinds of unit, each as a function of its total input."""

from typing import Literal, TypeAlias

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.errors import UnsupportedError

UnitType: TypeAlias = Literal["binary", "gaussian", "rectified"]

_LOG_TWO_PI = float(np.log(2 * np.pi))


def activate(unit_type: UnitType, total_input: Floats) -> Floats:
    """Overwrite `total_input` with the units' mean activity, and return it."""
    if unit_type == "binary":
        # σ(x) = (1 + tanh(x / 2)) / 2 cannot overflow, and NumPy vectorises tanh.
        total_input *= 0.5
        np.tanh(total_input, out=total_input)
        total_input *= 0.5
        total_input += 0.5
    elif unit_type == "rectified":
        np.maximum(total_input, 0, out=total_input)
    return total_input


def logit(mean: Floats, margin: float) -> Floats:
    """The total input that gives a binary unit this mean, once that is `margin` or more from 0 and 1."""
    mean = mean.clip(margin, 1 - margin)
    log_odds: Floats = np.log(mean / (1 - mean))
    return log_odds


def log_sum_over_states(unit_type: UnitType, total_input: Floats) -> Floats:
    """log Σₓ exp(xᵀ input), with −x²/2 for Gaussian units: cases × units → cases."""
    if unit_type == "rectified":
        raise UnsupportedError("Rectified hidden units have no free energy; train with binary ones.")
    each_unit = softplus(total_input) if unit_type == "binary" else (np.square(total_input) + _LOG_TWO_PI) / 2
    total: Floats = each_unit.sum(axis=1)
    return total


def softplus(x: Floats) -> Floats:
    """log(1 + eˣ) for any finite x, several times faster than `logaddexp`."""
    result: Floats = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return result


def log_softmax(logits: Floats) -> Floats:
    """Each row of cases × classes, normalised to log-probabilities."""
    shifted: Floats = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted
