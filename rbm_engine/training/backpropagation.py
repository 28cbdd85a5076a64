"""The gradient of a feed-forward network's log-likelihood (Rumelhart, Hinton and Williams 1986)."""

from collections.abc import Sequence

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.classifiers import Layer, propagate
from rbm_engine.dataset import Split
from rbm_engine.training.optimisers import Optimiser
from rbm_engine.units import UnitType, log_softmax


def backpropagate(
    optimiser: Optimiser, layers: Sequence[Layer], batch: Split, label_smoothing: float
) -> Floats:
    """Give the optimiser each layer's weight and bias gradients. Returns the batch's log-probabilities."""
    activities = [batch.inputs]
    for layer in layers:
        activities.append(propagate([layer], activities[-1]))
    log_probabilities = log_softmax(activities.pop())
    slope = label_smoothing / log_probabilities.shape[1] - np.exp(log_probabilities)
    slope[np.arange(len(batch)), batch.labels] += 1 - label_smoothing
    ones = np.ones(len(batch), slope.dtype)
    for index in reversed(range(len(layers))):
        above, below = slope, activities[index]
        if index:
            slope = _through_units(layers[index - 1].unit_type, below, above @ layers[index].weights)
        optimiser.add_gradient(2 * index, above, below)
        optimiser.add_gradient(2 * index + 1, ones, above)
    return log_probabilities


def _through_units(unit_type: UnitType, activity: Floats, slope: Floats) -> Floats:
    """Turn a slope with respect to activity into one with respect to total input, in place."""
    if unit_type == "binary":
        slope *= activity
        slope *= 1 - activity
    elif unit_type == "rectified":
        slope *= activity > 0
    return slope
