"""Making a classifier's confidence match its accuracy, by temperature scaling (Guo et al. 2017)."""

from dataclasses import replace

import numpy as np

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.core.units import log_softmax
from rbm_engine.model.classifiers import Classifier, Network, cross_entropies
from rbm_engine.training.loop.state import Record

NEWTON_STEPS = 6
LEAST, MOST = 0.1, 4.0


def best_inverse_temperature(log_probabilities: Floats, labels: Integers) -> float:
    """The factor on the logits that gives held-out cases the lowest loss.

    As in Platt's (1999) scaling, one case's worth of each target is spread over the classes, so that a few
    cases with no error among them do not call for certainty.
    """
    logits = np.ascontiguousarray(log_probabilities.T, np.float64)
    doubt = 1 / (len(labels) + 2)
    wanted = doubt * logits.mean() - (1 - doubt) * cross_entropies(log_probabilities, labels).mean()
    factor = 1.0
    for _ in range(NEWTON_STEPS):
        probabilities = np.exp(factor * (logits - logits.max(axis=0)))
        probabilities /= probabilities.sum(axis=0)
        means = (probabilities * logits).sum(axis=0)
        curvature = (probabilities * np.square(logits - means)).sum(axis=0).mean()
        step = (wanted - means.mean()) / (curvature + 1e-12)
        factor = float(np.clip(factor + np.clip(step, -factor / 2, factor), LEAST, MOST))
    return factor


def held_out_scores(log_probabilities: Floats, labels: Integers, inverse_temperature: float) -> Record:
    predicted = log_softmax(inverse_temperature * log_probabilities)
    losses = cross_entropies(predicted, labels).astype(np.float64)
    return {
        "validation_loss": float(losses.mean()),
        "validation_loss_noise": float(losses.std() / np.sqrt(len(losses))),
        "validation_error_rate": float((predicted.argmax(axis=1) != labels).mean()),
    }


def at_inverse_temperature(classifier: Classifier, factor: float) -> Classifier:
    """A belief net's probabilities are exact under its own weights, and stay as they are."""
    if not isinstance(classifier, Network):
        return classifier
    *hidden, output = classifier.layers
    scaled = replace(output, weights=factor * output.weights, bias=factor * output.bias)
    return replace(classifier, layers=(*hidden, scaled))
