"""The restricted Boltzmann machine.

With binary units, goodness(v, h) = hᵀWv + aᵀv + bᵀh and p(v, h) = exp(goodness) / Z. A Gaussian unit
has unit variance, and adds −x²/2 to the goodness.
"""

from dataclasses import dataclass, replace

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.units import UnitType, activate, log_softmax, log_sum_over_states

_FEW_CASES = 64


@dataclass(frozen=True)
class RBM:
    """`weights` is hidden × visible. The last `label_units` visible units are one softmax group."""

    weights: Floats
    visible_bias: Floats
    hidden_bias: Floats
    visible_type: UnitType = "binary"
    hidden_type: UnitType = "binary"
    label_units: int = 0

    @classmethod
    def from_weights(
        cls, weights: Floats, visible_bias: Floats | None = None, hidden_bias: Floats | None = None
    ) -> "RBM":
        """A binary RBM in which a missing bias is zero."""
        hidden, visible = weights.shape
        return cls(
            weights,
            np.zeros(visible, weights.dtype) if visible_bias is None else visible_bias,
            np.zeros(hidden, weights.dtype) if hidden_bias is None else hidden_bias,
        )

    @property
    def hidden_units(self) -> int:
        return len(self.hidden_bias)

    @property
    def visible_units(self) -> int:
        return len(self.visible_bias)

    @property
    def input_units(self) -> int:
        """The visible units that are not labels."""
        return self.visible_units - self.label_units


def given_label(rbm: RBM, label: int) -> RBM:
    """The RBM over the other units when one label is on. It leaves out that label's own bias."""
    inputs = rbm.input_units
    return replace(
        rbm,
        weights=rbm.weights[:, :inputs],
        visible_bias=rbm.visible_bias[:inputs],
        hidden_bias=rbm.hidden_bias + rbm.weights[:, inputs + label],
        label_units=0,
    )


def hidden_input(rbm: RBM, visible: Floats, out: Floats | None = None) -> Floats:
    """Wv + b: cases × visible → cases × hidden."""
    # With few cases most of the time goes on BLAS packing the weights, which is quicker untransposed.
    is_few = len(visible) <= _FEW_CASES
    product = (rbm.weights @ visible.T).T if is_few else np.matmul(visible, rbm.weights.T, out=out)
    total: Floats = np.add(product, rbm.hidden_bias, out=out if is_few else product, order="C")
    return total


def mean_hidden_from_visible(rbm: RBM, visible: Floats, out: Floats | None = None) -> Floats:
    """E[h | v]: cases × visible → cases × hidden."""
    return activate(rbm.hidden_type, hidden_input(rbm, visible, out))


def mean_visible_from_hidden(rbm: RBM, hidden: Floats, out: Floats | None = None) -> Floats:
    """E[v | h]: cases × hidden → cases × visible."""
    total: Floats = np.matmul(hidden, rbm.weights, out=out)
    total += rbm.visible_bias
    return activate_visible(rbm, total)


def activate_visible(rbm: RBM, total: Floats) -> Floats:
    """Overwrite the visible layer's total input with its mean activity, label units included."""
    activate(rbm.visible_type, total[:, : rbm.input_units])
    if rbm.label_units:
        labels = total[:, rbm.input_units :]
        np.exp(log_softmax(labels), out=labels)
    return total


def goodness(rbm: RBM, visible: Floats, hidden: Floats) -> Floats:
    """The negative energy of each case's joint state."""
    total: Floats = (hidden * hidden_input(rbm, visible)).sum(axis=1) + visible @ rbm.visible_bias
    if rbm.visible_type != "binary":
        total -= np.square(visible[:, : rbm.input_units]).sum(axis=1) / 2
    if rbm.hidden_type != "binary":
        total -= np.square(hidden).sum(axis=1) / 2
    return total


def goodness_gradient(visible: Floats, hidden: Floats) -> Floats:
    """The gradient of the mean goodness with respect to the weights: hidden × visible."""
    return hidden.T @ visible / len(visible)


def free_energy(rbm: RBM, visible: Floats) -> Floats:
    """−log Σₕ exp(goodness(v, h)) for each case, so that log p(v) = −free energy − log Z."""
    hidden_part = log_sum_over_states(rbm.hidden_type, hidden_input(rbm, visible))
    energy: Floats = -(visible @ rbm.visible_bias) - hidden_part
    if rbm.visible_type != "binary":
        energy += np.square(visible[:, : rbm.input_units]).sum(axis=1) / 2
    return energy


def label_log_probabilities(rbm: RBM, inputs: Floats) -> Floats:
    """log p(label | inputs), exactly, from each label's free energy: cases × inputs → cases × labels."""
    shared = inputs @ rbm.weights[:, : rbm.input_units].T + rbm.hidden_bias
    label_weights = np.ascontiguousarray(rbm.weights[:, rbm.input_units :].T)
    goodness = np.column_stack(
        [log_sum_over_states(rbm.hidden_type, shared + weights) for weights in label_weights]
    )
    return log_softmax(goodness + rbm.visible_bias[rbm.input_units :])
