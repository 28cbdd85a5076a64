"""What each `classifier.method` makes of the trained stack, before it learns from labels."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from rbm_engine.core.arrays import spread_cases
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.units import Correlated, Gaussian, Rectified
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.data.standardisation import Standardisation
from rbm_engine.model import Model
from rbm_engine.model.classifiers import (
    Classifier,
    Layer,
    Network,
    downward_layer,
    propagate,
    untied,
    upward_layer,
)
from rbm_engine.model.outputs import InputOutput
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.rbm.pretraining import initial_activity
from rbm_engine.training.recipe.options import TrainingOptions
from rbm_engine.training.supervised.network import with_output_layer

CASES_SAMPLED = 256
SPARSEST_START = 0.25
RECTIFIED_JITTER = 0.5
RECTIFIED_OUTPUT = 0.1
"""The factor on an autoencoder's last weights once their inputs are rectified, and so far larger."""


def network_scale(options: TrainingOptions, model: Model, cases: Dataset) -> Standardisation | None:
    """A network that is free to leave the RBMs' weights sees a table's numbers on a straight scale."""
    if not (options.method == "fine_tune" and model.standardisation and model.standardisation.quantiles):
        return None
    gains, (reals, span) = 1 / model.standardisation.scale, model.input_units.real_span
    if isinstance(reals, Correlated):
        # Columns that follow one another are magnified, so that weight decay does not hide their differences.
        gains[span] = reals.precision.diagonal() ** 0.25
    linear = Standardisation.linear(cases.description.encode(cases.train.inputs), model.input_units)
    return replace(linear, scale=linear.scale / gains)


def for_network(model: Model, cases: Dataset, visible: Dataset) -> Dataset:
    """The cases on the network's scale, with their gaps as they were drawn in `visible`."""

    def rescaled(name: str) -> Split:
        inputs, drawn = cases.splits[name].inputs, visible.splits[name]
        return Split(model.for_network(inputs, drawn.inputs[:, None])[:, 0], drawn.labels)

    return replace(visible, train=rescaled("train"), validation=visible.validation and rescaled("validation"))


def starting_classifier(
    options: TrainingOptions, model: Model, data: Dataset, earlier: Classifier | None
) -> Classifier:
    """`data` is as the classifier will see it, and `earlier` is any classifier that is being continued."""
    layers, randomness = [upward_layer(rbm) for rbm in model.rbms], random_stream(options, Purpose.WEIGHTS)
    if options.method == "frozen" and isinstance(earlier, Network):
        return replace(earlier, layers=(*layers, earlier.layers[-1]))
    if earlier or options.has_label_units:
        return earlier or untied(model.rbms)
    rectifies = options.classifier and options.classifier.rectify and options.method != "frozen"
    if not options.is_autoencoder:
        layers = _rectified(layers, options, data, randomness) if rectifies else layers
        return with_output_layer(layers, options, data, randomness)
    # The deep autoencoder of Hinton and Salakhutdinov (2006): up the stack and down again, untied.
    *hidden, last = [*layers, *map(downward_layer, reversed(model.rbms))]
    if rectifies:
        hidden = _rectified(hidden, options, data, randomness, code=len(model.rbms))
        bias = last.units.bias_for(model.mean_visible, margin=1e-3) if options.biases else last.bias
        last = Layer(RECTIFIED_OUTPUT * last.weights, bias, last.units)
    return Network((*hidden, replace(last, units=Gaussian(len(last.bias)))), output=InputOutput(last.units))


def _rectified(
    layers: Sequence[Layer], options: TrainingOptions, data: Dataset, randomness: Randomness, code: int = 0
) -> list[Layer]:
    """The same features in rectified units, rescaled, and each on for a quarter to a half of the cases.

    A rectified unit acts like a set of binary ones that share their weights (Nair and Hinton 2010). A young
    RBM's features are near copies of one another, so a little noise is added to set them apart. The layer
    numbered `code`, from 1, is rescaled but keeps its kind of unit.
    """
    converted, inputs = [], spread_cases(data.train.inputs, CASES_SAMPLED)
    for number, layer in enumerate(layers, 1):
        jitter = RECTIFIED_JITTER * layer.weights.std() * randomness.normal(layer.weights.shape)
        weights = layer.weights + jitter
        totals = inputs @ weights.T
        scale = 1 / max(float(np.sqrt(totals.var(axis=0).mean())), 0.02)
        threshold = NormalDist().inv_cdf(1 - max(initial_activity(len(weights)), SPARSEST_START))
        bias = -scale * totals.mean(axis=0) - threshold if options.biases else layer.bias
        units = Rectified(len(bias)) if layer.units.is_discrete and number != code else layer.units
        converted.append(Layer(scale * weights, bias, units))
        inputs = propagate(converted[-1:], inputs)
    return converted
