"""What is built on a stack of RBMs: a feed-forward network, or a belief net with label units."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, label_log_probabilities
from rbm_engine.core.units import Units, log_softmax
from rbm_engine.model.outputs import CLASS_OUTPUT, Output


@dataclass(frozen=True, repr=False)
class Layer:
    """Directed connections. `weights` is outputs × inputs; Gaussian units are linear."""

    weights: Floats
    bias: Floats
    units: Units

    def __repr__(self) -> str:
        return f"Layer({self.weights.shape[1]} → {self.units!r})"


def propagate(layers: Iterable[Layer], activity: Floats) -> Floats:
    """Pass mean activities through each layer in turn."""
    for layer in layers:
        total = activity @ layer.weights.T
        total += layer.bias
        activity = layer.units.mean(total)
    return activity


def sample_through(
    layers: Iterable[Layer], start: Floats, randomness: Randomness
) -> tuple[list[Floats], list[Floats]]:
    """The means and the sampled states of each layer in turn. Both begin with `start`."""
    means, states = [start], [start]
    for layer in layers:
        means.append(propagate([layer], states[-1]))
        states.append(layer.units.sample(means[-1], randomness))
    return means, states


@dataclass(frozen=True)
class Network:
    """A copy of the RBM stack, fine-tuned or not, and then a linear layer for the `output`."""

    layers: tuple[Layer, ...]
    rejects: bool = False
    """Whether there is a last logit for "none of the classes"."""
    output: Output = CLASS_OUTPUT

    def totals(self, inputs: Floats) -> Floats:
        totals = propagate(self.layers, inputs)
        return totals[:, :-1] if self.rejects else totals

    def log_probabilities(self, inputs: Floats) -> Floats:
        return log_softmax(self.totals(inputs))

    def cost(self) -> int:
        """The multiply-adds for one case."""
        return sum(layer.weights.size for layer in self.layers)


@dataclass(frozen=True)
class BeliefNet:
    """The net of Hinton, Osindero and Teh (2006). `generative[i]` is the way back down `recognition[i]`.

    As a classifier, the last visible block of its `top` is the label.
    """

    recognition: tuple[Layer, ...]
    generative: tuple[Layer, ...]
    top: RBM
    output: ClassVar[Output] = CLASS_OUTPUT

    def log_probabilities(self, inputs: Floats) -> Floats:
        return label_log_probabilities(self.top, propagate(self.recognition, inputs))

    totals = log_probabilities

    def cost(self) -> int:
        """The multiply-adds that one case takes as long as, with a pass over the top for each label."""
        labels = self.top.visible.blocks[-1].size
        return sum(layer.weights.size for layer in self.recognition) + labels * self.top.weights.size


Classifier: TypeAlias = Network | BeliefNet


def with_label_posterior(rbm: RBM, inputs: Floats) -> Floats:
    """The RBM's visible units, given its inputs. Any label units take their posterior."""
    has_labels = inputs.shape[1] < rbm.visible_units
    return np.hstack([inputs, np.exp(label_log_probabilities(rbm, inputs))]) if has_labels else inputs


def upward_layer(rbm: RBM) -> Layer:
    return Layer(rbm.weights, rbm.hidden_bias, rbm.hidden)


def downward_layer(rbm: RBM) -> Layer:
    return Layer(rbm.weights.T, rbm.visible_bias, rbm.visible)


def untied(rbms: Sequence[RBM]) -> BeliefNet:
    """The greedy stack as a belief net: each lower RBM gives one layer up and one layer down."""
    *lower, top = rbms
    return BeliefNet(tuple(map(upward_layer, lower)), tuple(map(downward_layer, lower)), top)
