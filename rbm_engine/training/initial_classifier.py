"""The classifier that training starts from."""

import numpy as np

from rbm_engine.classifiers import BeliefNet, Classifier, Layer, Network, untied, upward_layer
from rbm_engine.dataset import Dataset
from rbm_engine.model import Model
from rbm_engine.training.epochs import Purpose, random_stream
from rbm_engine.training.fine_tuning import rectified
from rbm_engine.training.monitoring import sample_cases
from rbm_engine.training.options import ClassifierOptions, TrainingOptions

CASES_SAMPLED = 256


def initial_classifier(
    options: TrainingOptions,
    classifier: ClassifierOptions,
    model: Model,
    data: Dataset,
    start_from: Model | None,
) -> Classifier:
    """A copy of the stack with a new output layer, or as much of `start_from`'s classifier as still fits."""
    earlier = start_from.classifier if start_from else None
    if classifier.method == "wake_sleep":
        return earlier if isinstance(earlier, BeliefNet) else untied(model.rbms)
    layers, randomness = [upward_layer(rbm) for rbm in model.rbms], random_stream(options, Purpose.WEIGHTS)
    if start_from and isinstance(earlier, Network):
        if start_from.classes == model.classes:
            return earlier
        layers = list(earlier.layers[:-1])
    elif classifier.rectify and classifier.method == "fine_tune":
        layers = rectified(layers, sample_cases(data.train.inputs, CASES_SAMPLED), options.biases, randomness)
    classes = len(model.classes)
    weights = randomness.initial_weights(classes, len(layers[-1].bias))
    output = Layer(weights.astype(options.precision), np.zeros(classes, options.precision), "gaussian")
    return Network((*layers, output))
