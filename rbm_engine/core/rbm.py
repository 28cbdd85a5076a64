"""The restricted Boltzmann machine.

goodness(v, h) = hᵀWv + aᵀv + bᵀh, less the units' own energies, and p(v, h) = exp(goodness) / Z.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rbm_engine.core.arrays import Floats, Integers, as_floats
from rbm_engine.core.units import Binary, Softmax, Units, joined, log_softmax, softplus
from rbm_engine.errors import EngineError

_FEW_CASES = 64


@dataclass(frozen=True, repr=False)
class RBM:
    """`weights` is hidden × visible."""

    weights: Floats
    visible_bias: Floats
    hidden_bias: Floats
    visible: Units
    hidden: Units

    @classmethod
    def from_weights(
        cls,
        weights: ArrayLike,
        visible_bias: ArrayLike | None = None,
        hidden_bias: ArrayLike | None = None,
        label_units: int = 0,
    ) -> "RBM":
        """A binary RBM in which a missing bias is zero. Its last `label_units` are one softmax group."""
        weights = as_floats(weights, "weights")
        if weights.ndim != 2:
            raise EngineError(f"The weights have shape {weights.shape}; give a hidden × visible matrix.")
        hidden, visible = weights.shape
        if label_units and not 0 < label_units < visible:
            raise EngineError(f"label_units must be fewer than the {visible} visible units.")
        return cls(
            weights,
            np.zeros(visible, weights.dtype) if visible_bias is None else as_floats(visible_bias, "biases"),
            np.zeros(hidden, weights.dtype) if hidden_bias is None else as_floats(hidden_bias, "biases"),
            joined(Binary(visible - label_units), Softmax(label_units)),
            Binary(hidden),
        )

    def __repr__(self) -> str:
        return f"RBM(visible={' + '.join(map(repr, self.visible.blocks))}, hidden={self.hidden!r})"

    @property
    def hidden_units(self) -> int:
        return len(self.hidden_bias)

    @property
    def visible_units(self) -> int:
        return len(self.visible_bias)

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.weights, self.visible_bias, self.hidden_bias

    def with_arrays(self, weights: Floats, visible_bias: Floats, hidden_bias: Floats) -> "RBM":
        return replace(self, weights=weights, visible_bias=visible_bias, hidden_bias=hidden_bias)

    def astype(self, dtype: DTypeLike) -> "RBM":
        return self.with_arrays(*(np.ascontiguousarray(array, dtype) for array in self.arrays))

    def transposed(self) -> "RBM":
        """The same distribution with the layers swapped."""
        return RBM(self.weights.T, self.hidden_bias, self.visible_bias, self.hidden, self.visible)


def hidden_input(rbm: RBM, visible: Floats, out: Floats | None = None) -> Floats:
    """Wv + b: cases × visible → cases × hidden."""
    # With few cases most of the time goes on BLAS packing the weights, which is quicker untransposed.
    is_few = len(visible) <= _FEW_CASES
    product = (
        (rbm.weights @ np.transpose(visible)).T if is_few else np.matmul(visible, rbm.weights.T, out=out)
    )
    return np.add(product, rbm.hidden_bias, out=out if is_few else product, order="C")


def visible_input(rbm: RBM, hidden: Floats, out: Floats | None = None) -> Floats:
    """Wᵀh + a: cases × hidden → cases × visible."""
    total: Floats = np.matmul(hidden, rbm.weights, out=out)
    total += rbm.visible_bias
    return total


def mean_hidden_from_visible(rbm: RBM, visible: Floats, out: Floats | None = None) -> Floats:
    """E[h | v]: cases × visible → cases × hidden."""
    return rbm.hidden.mean(hidden_input(rbm, visible, out))


def mean_visible_from_hidden(rbm: RBM, hidden: Floats, out: Floats | None = None) -> Floats:
    """E[v | h]: cases × hidden → cases × visible."""
    return rbm.visible.mean(visible_input(rbm, hidden, out))


def goodness(rbm: RBM, visible: Floats, hidden: Floats) -> Floats:
    """The negative energy of each case's joint state."""
    total: Floats = (hidden * hidden_input(rbm, visible)).sum(axis=1) + visible @ rbm.visible_bias
    return total - rbm.visible.energy(visible) - rbm.hidden.energy(hidden)


def goodness_gradient(visible: Floats, hidden: Floats) -> Floats:
    """The gradient of the mean goodness with respect to the weights: hidden × visible."""
    return hidden.T @ visible / len(visible)


def free_energy(rbm: RBM, visible: Floats) -> Floats:
    """−log Σₕ exp(goodness(v, h)) for each case, so that log p(v) = −free energy − log Z."""
    visible = np.asarray(visible)
    hidden_part = rbm.hidden.log_sum(hidden_input(rbm, visible))
    return rbm.visible.energy(visible) - visible @ rbm.visible_bias - hidden_part


def pseudo_log_likelihood(rbm: RBM, states: Floats, flips: Integers) -> Floats:
    """Σᵢ log p(vᵢ | the other units) over the first block, which is binary.

    Each case's is estimated from the one unit that `flips` names, which should be chosen at random.
    """
    flipped, chosen = states.copy(), (np.arange(len(states)), flips)
    flipped[chosen] = 1 - states[chosen]
    return -rbm.visible.blocks[0].size * softplus(free_energy(rbm, states) - free_energy(rbm, flipped))


def split_labels(rbm: RBM) -> tuple[RBM, Floats, Floats]:
    """Take off the last block, a softmax group: the RBM of the rest, and the labels' weights and biases.

    The weights are labels × hidden. With a label on, its row adds to the hidden biases.
    """
    inputs = joined(*rbm.visible.blocks[:-1])
    rest = RBM(
        rbm.weights[:, : inputs.size], rbm.visible_bias[: inputs.size], rbm.hidden_bias, inputs, rbm.hidden
    )
    return rest, np.ascontiguousarray(rbm.weights[:, inputs.size :].T), rbm.visible_bias[inputs.size :]


def label_log_probabilities(rbm: RBM, inputs: Floats) -> Floats:
    """log p(label | inputs), exactly, from each label's free energy: cases × inputs → cases × labels."""
    rest, label_weights, label_bias = split_labels(rbm)
    shared = inputs @ rest.weights.T + rest.hidden_bias
    return log_softmax(rbm.hidden.log_sum_of_pairs(label_weights, shared).T + label_bias)
