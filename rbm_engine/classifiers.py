"""The two kinds of classifier: a feed-forward network, and a belief net with label units."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from rbm_engine.arrays import Floats
from rbm_engine.rbm import RBM, label_log_probabilities
from rbm_engine.units import UnitType, activate, log_softmax


@dataclass(frozen=True)
class Layer:
    """Directed connections. `weights` is outputs × inputs; Gaussian units are linear."""

    weights: Floats
    bias: Floats
    unit_type: UnitType


def propagate(layers: Iterable[Layer], activity: Floats) -> Floats:
    """Pass mean activities through each layer in turn."""
    for layer in layers:
        total = activity @ layer.weights.T
        total += layer.bias
        activity = activate(layer.unit_type, total)
    return activity


@dataclass(frozen=True)
class Network:
    """A copy of the RBM stack, fine-tuned or not, and then a linear layer that gives the logits."""

    layers: tuple[Layer, ...]

    def log_probabilities(self, inputs: Floats) -> Floats:
        return log_softmax(propagate(self.layers, inputs))


@dataclass(frozen=True)
class BeliefNet:
    """The net of Hinton, Osindero and Teh (2006). `generative[i]` is the way back down `recognition[i]`."""

    recognition: tuple[Layer, ...]
    generative: tuple[Layer, ...]
    top: RBM

    def log_probabilities(self, inputs: Floats) -> Floats:
        return label_log_probabilities(self.top, propagate(self.recognition, inputs))


Classifier: TypeAlias = Network | BeliefNet
