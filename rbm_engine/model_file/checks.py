"""Checks that the parts of a model from outside fit together, so that using it cannot fail."""

from collections.abc import Sequence

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.units import Rectified, Softmax, joined
from rbm_engine.data.inputs import Table
from rbm_engine.data.normal_scores import Quantiles
from rbm_engine.model import LARGEST_ACTIVITY, ROUNDING, Model
from rbm_engine.model.classifiers import BeliefNet, Layer, Network, untied, upward_layer
from rbm_engine.model_file.meta import invalid

# Free energies square a unit's input and sum over the layer, and float32 ends at 3e38.
_LARGEST_BEFORE_SQUARING = 1e15
_LARGEST_TOTAL = 1e36
_LARGEST_CONDITION = 2000


def check_table(table: Table) -> Table:
    _require(0 < len(set(table.names)) == table.width, "it lists no columns, or one twice")
    for column in table.columns:
        count = len(set(column.values))
        fits = {"binary": count in (0, 2), "real": count == 0, "categorical": count > 0}[column.kind]
        fits = fits and count == len(column.values) and bool((np.abs(column.codes) < 2**24).all())
        _require(fits, f"the values of the column {column.name[:60]!r} do not suit its kind")
    grouped = [place for run in table.one_hot for place in run.places]
    _require(all(len(run.places) > 1 for run in table.one_hot), "a one-hot run has fewer than two columns")
    binary = {place for place, column in enumerate(table.columns) if column.kind == "binary"}
    _require(len(binary.intersection(grouped)) == len(grouped), "the one-hot runs are not of binary columns")
    if table.pixel_range:
        paper, ink = table.pixel_range
        _require(1e-30 < abs(ink - paper) < 1e30, "the ends of pixel_range are too near or too far apart")
    return table


def check_quantiles(quantiles: Quantiles, name: str) -> Quantiles:
    rises = np.diff(quantiles.values).min(initial=1) > 1e-300 and np.diff(quantiles.scores).min(initial=1) > 0
    is_nested = np.diff(quantiles.knots[:, 1:].ravel()).min() >= 0
    _require(len(quantiles.values) > 2 and rises and is_nested, f"{name} do not rise")
    return quantiles


def check_whitening(whitening: Floats) -> Floats:
    sizes = np.linalg.svd(whitening, compute_uv=False)
    _require(sizes.min() > max(sizes.max(), 1) / _LARGEST_CONDITION, "whitening cannot be inverted")
    return whitening


def check_model(model: Model, label_units: list[int]) -> None:
    """Each array's own shape and values are already known to be right. Each RBM has `label_units`."""
    _require(len(set(model.classes)) == len(model.classes), "a class is listed twice")
    for name, scaling in (("standardisation", model.standardisation), ("network_scale", model.network_scale)):
        for field, values in (("scale", scaling.scale), ("spread", scaling.spread)) if scaling else ():
            _require(values is None or bool((values > 0).all()), f"{name}_{field} is not positive")
    _require(not any(label_units[:-1]), "an RBM below the top has label units")
    _require(
        bool(label_units[-1]) == isinstance(model.classifier, BeliefNet),
        "the top RBM must have label units if the classifier is a belief net, and not otherwise",
    )
    _require(not isinstance(model.input_units, Rectified), "the first RBM's visible units are rectified")
    for name in ("input_mean", "class_means", "prototypes"):
        means = getattr(model, name)
        for block, span in model.input_units.spans():
            if means is not None and block.is_discrete:
                is_within = np.abs(means[..., span] - 0.5) <= 0.5 + ROUNDING
                _require(bool(is_within.all()), f"{name} is not within 0..1")
    largest_input = 2.0 if model.input_units.is_discrete else LARGEST_ACTIVITY
    _largest_activity([upward_layer(rbm) for rbm in model.rbms], largest_input)
    _check_network(model, largest_input)


def _check_network(model: Model, largest_input: float) -> None:
    if isinstance(model.network, Network):
        _largest_activity(model.network.layers, largest_input)
    _require(
        bool(model.classifier) or not model.classes or not model.network,
        "it lists classes, but predicts none",
    )
    if model.regressor:
        _require(len(model.regressor.layers[-1].bias) == 2, "the regressor does not have two outputs")
    if model.autoencoder:
        sizes = [model.input_units.size, *(rbm.hidden_units for rbm in model.rbms)]
        found = [len(layer.bias) for layer in model.autoencoder.layers]
        _require(found == sizes[1:] + sizes[-2::-1], "the autoencoder does not mirror the RBMs")
    if isinstance(model.classifier, Network):
        _require(not model.rejects or model.image_shape is not None, "only a model of pictures can reject")
        _check_classes(len(model.classifier.layers[-1].bias) - model.classifier.rejects, model)
    elif model.classifier:
        for net in (untied(model.rbms), model.classifier):
            _check_belief_net(net, model, largest_input)


def _check_belief_net(net: BeliefNet, model: Model, largest_input: float) -> None:
    *inputs, labels = net.top.visible.blocks
    _check_classes(labels.size if inputs and isinstance(labels, Softmax) else 0, model)
    _require(not isinstance(net.top.hidden, Rectified), "an RBM with label units has rectified hidden units")
    largest = _largest_total(upward_layer(net.top), max(_largest_activity(net.recognition, largest_input), 1))
    _require(largest <= _LARGEST_BEFORE_SQUARING, "its weights are large enough to overflow")
    _require(
        (net.generative[0].units if net.generative else joined(*inputs)) == model.input_units,
        "the belief net and the RBMs differ in their visible units",
    )


def _check_classes(outputs: int, model: Model) -> None:
    classes = len(model.classes)
    _require(0 < outputs == classes, f"it lists {classes} classes for {outputs} class outputs")


def _largest_activity(layers: Sequence[Layer], largest: float) -> float:
    """A bound on the last layer's activities, given one on the inputs."""
    for layer in layers:
        total = _largest_total(layer, largest)
        largest = 1 if layer.units.is_discrete else total
    return largest


def _largest_total(layer: Layer, largest_input: float) -> float:
    gain = float(np.abs(layer.weights).sum(axis=1).max())
    total = gain * largest_input + float(np.abs(layer.bias).max())
    _require(total <= _LARGEST_TOTAL, "its weights are large enough to overflow")
    return total


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise invalid(cause)
