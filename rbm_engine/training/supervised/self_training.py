"""Learning from unlabelled cases: the classifier labels them, and trains on the ones that it is surest of.

Each round takes a larger share, class by class so that easy classes do not crowd out the rest, and labels
every case afresh (Cascante-Bonilla, Tan, Qi and Ordonez 2021). Distortions make it work far better, since
the label of a clean picture then teaches the network about its neighbours.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rbm_engine.core.arrays import map_chunks
from rbm_engine.data.dataset import UNLABELLED, Dataset, Split
from rbm_engine.model.classifiers import Classifier
from rbm_engine.training.loop.epochs import Trainer
from rbm_engine.training.recipe.options import ClassifierOptions
from rbm_engine.training.supervised.selection import train_classifier

SHARES = (0.2, 0.4, 0.6, 0.75, 0.9, 1.0)
LARGEST_BATCH = 128
FEWEST_BATCHES = 20


def self_training_stages(options: ClassifierOptions) -> list[str]:
    return [f"self-training {number + 1}" for number in range(len(SHARES)) if options.self_training_epochs]


def self_train(trainer: Trainer, options: ClassifierOptions, first: Classifier, data: Dataset) -> Classifier:
    """Go on from `first`, trained on the given labels, and return it if it validates clearly better."""
    classifier, unlabelled = first, data.train.count_unlabelled()
    for name, share in zip(self_training_stages(options) if unlabelled else [], SHARES, strict=False):
        wanted = len(data.train) - unlabelled + round(share * unlabelled)
        batch_size = max(options.batch_size, min(wanted // FEWEST_BATCHES, LARGEST_BATCH))
        changes = {"epochs": options.self_training_epochs, "batch_size": batch_size, "folds": 0}
        cases = replace(data, train=_self_labelled(classifier, data.train, wanted, trainer.reporter.pulse))
        classifier, _ = train_classifier(trainer, options.model_copy(update=changes), classifier, cases, name)
    if classifier is first or not (validation := data.validation and data.validation.labelled()):
        return classifier
    was_right, is_right = (
        map_chunks(each.log_probabilities, validation.inputs).argmax(axis=1) == validation.labels
        for each in (first, classifier)
    )
    # McNemar's test, at one standard error.
    is_worse = was_right.sum() - is_right.sum() > math.sqrt((was_right != is_right).sum())
    return first if is_worse else classifier


def _self_labelled(
    classifier: Classifier, cases: Split, labelled: int, pulse: Callable[[float], None]
) -> Split:
    """With the classifier's surest guesses as labels, until about `labelled` cases have one."""
    unknown = np.flatnonzero(cases.labels == UNLABELLED)
    share = 1 - (len(cases) - labelled) / len(unknown)
    predicted = map_chunks(classifier.log_probabilities, cases.inputs[unknown], pulse)
    guesses, margins = predicted.argmax(axis=1), np.diff(np.sort(predicted)[:, -2:]).ravel()
    labels = cases.labels.astype(np.intp)
    for label in np.unique(guesses):
        members = np.flatnonzero(guesses == label)
        surest = members[np.argsort(-margins[members])[: math.ceil(share * len(members))]]
        labels[unknown[surest]] = label
    return Split(cases.inputs, labels)
