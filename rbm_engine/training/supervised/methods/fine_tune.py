"""Backpropagation through a copy of the whole stack, under a new output layer."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from rbm_engine.core.arrays import spread_cases
from rbm_engine.core.effort import Shapes, epoch_work
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.units import Rectified
from rbm_engine.data.dataset import Dataset
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Classifier, Layer, Network, propagate, upward_layer
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.rbm.pretraining import initial_activity
from rbm_engine.training.recipe.holdout import Counts
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions
from rbm_engine.training.supervised.methods import Method, Start
from rbm_engine.training.supervised.network import NetworkLearner, with_output_layer

CASES_SAMPLED = 256
SPARSEST_START = 0.25
RECTIFIED_JITTER = 0.5


def _cost(
    options: ClassifierOptions, shapes: Shapes, classes: int, counts: Counts, predicting: float
) -> float:
    learning = epoch_work([*shapes, (shapes[-1][1], classes)], counts.labelled, options.batch_size, 2.7)
    return learning + counts.labelled_validation * predicting


def _start(
    options: TrainingOptions, model: Model, data: Dataset, earlier: Classifier | None
) -> Start[Network]:
    if isinstance(earlier, Network):
        return Start(earlier)
    layers, randomness = [upward_layer(rbm) for rbm in model.rbms], random_stream(options, Purpose.WEIGHTS)
    if options.classifier and options.classifier.rectify:
        layers = rectified(layers, options, data, randomness)
    return Start(with_output_layer(layers, options, data, randomness))


def rectified(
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


METHOD = Method(cost=_cost, start=_start, learner=NetworkLearner)
