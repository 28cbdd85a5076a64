"""Refit the output for "none" of models/default.npz, so that it also rejects transposed digits.

    python -m scripts.shipped_model.transposed MNIST_FOLDER

Only that output changes, so every label and probability stays as it was. Its bias is then set to flag as
many held-out digits as before.
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from rbm_engine import Split, load
from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import Randomness
from rbm_engine.model.classifiers import Network, propagate
from rbm_engine.shipped import SHIPPED_MODEL
from rbm_engine.training.recipe.options import DistortionOptions
from rbm_engine.training.supervised.distortion import distort
from rbm_engine.training.supervised.negatives import make_negatives
from scripts.shipped_model.__main__ import MNIST_TRAINED_ON, framed, joined, read_mnist, sources
from service.settings import Settings
from service.store.built_in.drawn import SHAPE
from service.store.built_in.usps import fetch_usps

CASES_A_SOURCE = 24_000
NEGATIVES = 10_000
DIGIT_WEIGHT, OTHER_WEIGHT, TRANSPOSED_WEIGHT = 3, 1.5, 1.3
PRIOR_PRECISION = 10


def evidence(network: Network, pictures: Floats) -> tuple[Floats, Floats]:
    """The last hidden layer with a 1 for the bias, and how far "none" is ahead of the likeliest digit."""
    hidden = propagate(network.layers[:-1], pictures.astype(np.float32))
    logits = propagate(network.layers[-1:], hidden)
    return np.insert(hidden, hidden.shape[1], 1, axis=1), logits[:, -1] - logits[:, :-1].max(axis=1)


def refit(network: Network, digits: Split, others: Floats) -> Floats:
    """The change to the weights and bias of "none", by logistic regression."""
    is_held_out = np.arange(len(digits)) % 7 == 0
    held_out, digits = digits.select(is_held_out), digits.select(~is_held_out)
    transposed = digits.inputs.reshape(-1, *SHAPE).transpose(0, 2, 1).reshape(len(digits), -1)
    found = np.exp(network.log_probabilities(transposed))
    misread = transposed[(found.argmax(axis=1) != digits.labels) & (found.max(axis=1) > 0.8)]
    counts = [len(digits), len(others), len(misread)]
    features, leads = evidence(network, np.vstack([digits.inputs, others, misread]))
    signs, weights = np.repeat([[-1, 1, 1], [DIGIT_WEIGHT, OTHER_WEIGHT, TRANSPOSED_WEIGHT]], counts, axis=1)

    def loss(change: Floats) -> tuple[float, Floats]:
        margins = signs * (leads + features @ change.astype(np.float32))
        slope = PRIOR_PRECISION * change - (weights * signs * expit(-margins)).astype(np.float32) @ features
        return weights @ np.logaddexp(0, -margins) + PRIOR_PRECISION * change @ change / 2, slope

    change: Floats = minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x
    features, leads = evidence(network, held_out.inputs)
    change[-1] -= np.quantile(leads + features @ change, (leads <= 0).mean())
    return change


def main() -> None:
    model, usps = load(SHIPPED_MODEL), fetch_usps(Settings().dataset_mirror).train
    assert isinstance(model.classifier, Network)
    mnist, rng = read_mnist(Path(sys.argv[1])).select(slice(MNIST_TRAINED_ON)), np.random.default_rng(99)
    # The network knows USPS's training digits by heart, so distorted copies stand in for unseen ones.
    copies = [
        Split(distort(SHAPE, DistortionOptions(), usps.inputs, Randomness(n)), usps.labels) for n in range(4)
    ]
    drawn = [framed(islice(make(rng), CASES_A_SOURCE)) for make in sources(usps, mnist).values()]
    made = joined([usps, *copies, *drawn])
    digits = made.labelled()
    negatives = make_negatives(
        digits.inputs.reshape(-1, *SHAPE), digits.labels, model.framing, NEGATIVES, rng
    )
    others = np.vstack([made.inputs[made.labels < 0], negatives.reshape(len(negatives), -1)])
    change = refit(model.classifier, digits, others)
    with np.load(SHIPPED_MODEL) as file:
        arrays = dict(file)
    arrays["reject_weights"] += change[:-1]
    arrays["reject_bias"] += change[-1]
    np.savez(SHIPPED_MODEL, **arrays)


if __name__ == "__main__":
    main()
