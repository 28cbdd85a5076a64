"""The two kinds of classifier: a feed-forward network, and a belief net with label units."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rbm_engine.arrays import Floats, Integers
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


def upward_layer(rbm: RBM) -> Layer:
    return Layer(rbm.weights, rbm.hidden_bias, rbm.hidden_type)


def untied(rbms: Sequence[RBM]) -> BeliefNet:
    """The greedy stack as a belief net: each lower RBM gives one layer up and one layer down."""
    recognition = tuple(upward_layer(rbm) for rbm in rbms[:-1])
    generative = tuple(Layer(rbm.weights.T, rbm.visible_bias, rbm.visible_type) for rbm in rbms[:-1])
    return BeliefNet(recognition, generative, rbms[-1])


def cross_entropies(log_probabilities: Floats, labels: Integers) -> Floats:
    """−log p(label) for each case."""
    return -log_probabilities[np.arange(len(labels)), labels]
