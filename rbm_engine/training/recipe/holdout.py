"""Setting training cases aside for validation, class by class."""

from dataclasses import dataclass, replace

import numpy as np

from rbm_engine.core.arrays import Integers
from rbm_engine.core.randomness import Randomness
from rbm_engine.data.dataset import Dataset
from rbm_engine.training.recipe.statistics import Statistics, class_sizes, strata

FEWEST_TO_DECIDE = 100
"""Fewer labelled validation cases than this say too little to choose an epoch or calibrate confidence."""


@dataclass(frozen=True)
class Counts:
    """How many cases training will have, once some are held out."""

    train: int
    labelled: int
    validation: int
    labelled_validation: int


def count_cases(dataset: Statistics, fraction: float) -> Counts:
    train, validation = dataset.class_sizes["train"], dataset.class_sizes.get("validation")
    if validation is None:
        validation = _held_out(train, fraction)
        train = train - validation
    return Counts(int(train.sum()), int(train[1:].sum()), int(validation.sum()), int(validation[1:].sum()))


def hold_out(dataset: Dataset, fraction: float, randomness: Randomness) -> Dataset:
    """Move `fraction` of each class into a validation split, unless there is one already."""
    labels = dataset.train.labels
    sizes = class_sizes(labels)
    quotas = _held_out(sizes, fraction)
    if dataset.validation is not None or not quotas.any():
        return dataset
    shuffled = randomness.generator.permutation(len(labels))
    by_class = shuffled[np.argsort(strata(labels)[shuffled], kind="stable")]
    held = np.empty(len(labels), bool)
    held[by_class] = np.arange(len(labels)) < (sizes.cumsum() - sizes + quotas).repeat(sizes)
    return replace(dataset, train=dataset.train.select(~held), validation=dataset.train.select(held))


def _held_out(sizes: Integers, fraction: float) -> Integers:
    """Rounding carries from class to class, so that small ones add up. Each keeps a case to train on."""
    quotas = np.diff(np.round(sizes.cumsum() * fraction).astype(np.intp), prepend=0)
    return np.where(quotas < sizes, quotas, np.maximum(sizes - 1, 0))
