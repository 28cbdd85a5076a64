"""Exact log Z with an account of rounding, which matters only when huge parameters cancel each other."""

from dataclasses import replace

import numpy as np

from rbm_engine.partition.crew import Crew
from rbm_engine.partition.exact import exact_log_z
from rbm_engine.partition.result import LogZ
from rbm_engine.rbm import RBM

PROMISED_ERROR = 1e-9  # relative
ROUNDING = 1e-14  # relative to the parameters, after a sum's worth of float64 operations


def checked_exact_log_z(rbm: RBM, crew: Crew) -> LogZ:
    log_z = exact_log_z(rbm, crew)
    largest_term = sum(array.clip(min=0).sum() for array in (rbm.weights, rbm.visible_bias, rbm.hidden_bias))
    if ROUNDING * largest_term > PROMISED_ERROR * max(log_z, 1) and rbm.visible_type == rbm.hidden_type:
        # With binary units, log Z rises with every parameter, so moving them all one way brackets it.
        low, high = (exact_log_z(_nudged(rbm, step), crew) for step in (-ROUNDING, ROUNDING))
        if high - low > PROMISED_ERROR * abs(log_z):
            doubt = "Huge weights and biases cancel each other, so rounding limits log Z to this interval."
            return LogZ(log_z, "exact", (min(low, log_z), max(high, log_z)), reliable=False, doubts=(doubt,))
    return LogZ(log_z, "exact", (log_z, log_z))


def _nudged(rbm: RBM, step: float) -> RBM:
    return replace(
        rbm,
        weights=rbm.weights + step * np.abs(rbm.weights),
        visible_bias=rbm.visible_bias + step * np.abs(rbm.visible_bias),
        hidden_bias=rbm.hidden_bias + step * np.abs(rbm.hidden_bias),
    )
