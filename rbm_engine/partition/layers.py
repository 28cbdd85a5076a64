"""Equivalent forms of an RBM, and the sum over a layer whose units are independent."""

from dataclasses import replace

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.rbm import RBM
from rbm_engine.units import log_sum_over_states


def with_precision(rbm: RBM, dtype: type[np.floating]) -> RBM:
    return replace(
        rbm,
        weights=np.ascontiguousarray(rbm.weights, dtype),
        visible_bias=np.asarray(rbm.visible_bias, dtype),
        hidden_bias=np.asarray(rbm.hidden_bias, dtype),
    )


def with_layers_swapped(rbm: RBM) -> RBM:
    """The same distribution with the hidden layer called visible. The RBM must have no label units."""
    return RBM(rbm.weights.T, rbm.hidden_bias, rbm.visible_bias, rbm.hidden_type, rbm.visible_type)


def log_sum_over_visible(rbm: RBM, total_input: Floats) -> Floats:
    """log Σᵥ exp(vᵀ input), with −v²/2 for Gaussian units: cases × visible → cases."""
    inputs, labels = np.hsplit(total_input, [rbm.input_units])
    total = log_sum_over_states(rbm.visible_type, inputs)
    if rbm.label_units:
        total += np.logaddexp.reduce(labels, axis=1)
    return total
