"""Checks that the parts of a model from outside fit together, so that using it cannot fail."""

import math
from collections.abc import Sequence

import numpy as np

from rbm_engine.classifiers import BeliefNet, Layer, Network, upward_layer
from rbm_engine.model import LARGEST_ACTIVITY, ROUNDING, Model
from rbm_engine.model_meta import invalid
from rbm_engine.rbm import RBM

# Free energies square a unit's input and sum over the layer, and float32 ends at 3e38.
_LARGEST_BEFORE_SQUARING = 1e15
_LARGEST_TOTAL = 1e36


def check_model(model: Model) -> None:
    """Each array's own shape and values are already known to be right."""
    _require(len(set(model.classes)) == len(model.classes), "a class is listed twice")
    if model.image_shape:
        fits = math.prod(model.image_shape) == model.width
        _require(fits, f"image_shape {list(model.image_shape)} does not hold {model.width} pixels")
    if model.standardisation:
        _require(bool((model.standardisation.scale > 0).all()), "standardisation_scale is not positive")
    _require(not any(rbm.label_units for rbm in model.rbms[:-1]), "an RBM below the top has label units")
    _require(
        bool(model.rbms[-1].label_units) == isinstance(model.classifier, BeliefNet),
        "the top RBM must have label units if the classifier is a belief net, and not otherwise",
    )
    _require(model.rbms[0].visible_type != "rectified", "the first RBM's visible units are rectified")
    for name, means in (("input_mean", model.input_mean), ("class_means", model.class_means)):
        if means is not None and model.rbms[0].visible_type == "binary":
            _require(bool((np.abs(means - 0.5) <= 0.5 + ROUNDING).all()), f"{name} is not within 0..1")
    largest_input = 2.0 if model.rbms[0].visible_type == "binary" else LARGEST_ACTIVITY
    _check_upward([upward_layer(rbm) for rbm in model.rbms[:-1]], model.rbms[-1], model, largest_input)
    if isinstance(model.classifier, Network):
        _check_network(model.classifier, model, largest_input)
    elif model.classifier:
        _check_belief_net(model.classifier, model, largest_input)


def _check_network(network: Network, model: Model, largest_input: float) -> None:
    _largest_activity(network.layers, largest_input)
    _check_classes(len(network.layers[-1].bias), model)


def _check_belief_net(net: BeliefNet, model: Model, largest_input: float) -> None:
    _check_classes(net.top.label_units, model)
    _check_upward(net.recognition, net.top, model, largest_input)
    visible_type = net.generative[0].unit_type if net.generative else net.top.visible_type
    _require(
        visible_type == model.rbms[0].visible_type,
        "the belief net and the RBMs differ in their visible units",
    )


def _check_upward(layers: Sequence[Layer], top: RBM, model: Model, largest_input: float) -> None:
    largest = _largest_total(upward_layer(top), max(_largest_activity(layers, largest_input), 1))
    if top.label_units:
        _check_classes(top.label_units, model)
        _require(top.hidden_type != "rectified", "an RBM with label units has rectified hidden units")
        _require(largest <= _LARGEST_BEFORE_SQUARING, "its weights are large enough to overflow")


def _check_classes(outputs: int, model: Model) -> None:
    classes = len(model.classes)
    _require(0 < outputs == classes, f"it lists {classes} classes for {outputs} class outputs")


def _largest_activity(layers: Sequence[Layer], largest: float) -> float:
    """A bound on the last layer's activities, given one on the inputs."""
    for layer in layers:
        total = _largest_total(layer, largest)
        largest = 1 if layer.unit_type == "binary" else total
    return largest


def _largest_total(layer: Layer, largest_input: float) -> float:
    gain = float(np.abs(layer.weights).sum(axis=1).max())
    total = gain * largest_input + float(np.abs(layer.bias).max())
    _require(total <= _LARGEST_TOTAL, "its weights are large enough to overflow")
    return total


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise invalid(cause)
