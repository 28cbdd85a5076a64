"""The little that filling in, checking and costing a request need to know of its data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Integers
from rbm_engine.data.dataset import UNLABELLED, Dataset, pool
from rbm_engine.training.recipe.options import TrainingOptions

ENTROPY_CASES = 10_000


@dataclass(frozen=True)
class Statistics:
    sample: Dataset
    """One or more of the training cases, with the classes and the description of them all."""
    class_sizes: dict[str, Integers]
    """For each split, as `class_sizes` gives them."""
    bits_per_case: float
    """The sum of the inputs' separate entropies, or one bit for each real value."""

    @classmethod
    def of(cls, data: "Dataset | Statistics") -> "Statistics":
        if isinstance(data, Statistics):
            return data
        sizes = {name: class_sizes(split.labels, len(data.classes)) for name, split in data.splits.items()}
        sample = replace(data, train=data.train.select(slice(1)), validation=None, test=None)
        return cls(sample, sizes, _bits_per_case(data))

    @classmethod
    def pooled(cls, parts: Sequence["Statistics"]) -> "Statistics":
        sample = pool([part.sample for part in parts])
        places = {name: place for place, name in enumerate(sample.classes, 1)}
        sizes: dict[str, Integers] = {}
        for part in parts:
            for split, counts in part.class_sizes.items():
                totals = sizes.setdefault(split, class_sizes(sample.train.labels[:0], len(places)))
                where = [places.get(name, 1) for name in part.sample.classes] or [1] * (len(counts) - 1)
                np.add.at(totals, [0, *where], counts)
        weights = [part.count("train") for part in parts]
        return cls(sample, sizes, float(np.average([part.bits_per_case for part in parts], weights=weights)))

    def for_options(self, options: TrainingOptions) -> "Statistics":
        """An autoencoder's target is the case itself, so to it every case is labelled, and all alike."""
        sizes = {name: np.array([0, each.sum()]) for name, each in self.class_sizes.items()}
        return replace(self, class_sizes=sizes) if options.is_autoencoder else self

    def count(self, *splits: str) -> int:
        """The cases in these splits, or in all."""
        return sum(int(self.class_sizes[split].sum()) for split in splits or self.class_sizes)


def strata(labels: NDArray[Any]) -> Integers:
    """Each case's class, from 1, or 0 if it has no label. All number labels count as one class."""
    return (
        np.where(np.isnan(labels), 0, 1) if labels.dtype.kind == "f" else labels.astype(np.intp) - UNLABELLED
    )


def class_sizes(labels: NDArray[Any], classes: int = 0) -> Integers:
    """The number of cases in each of the `strata`."""
    return np.bincount(strata(labels), minlength=2 if labels.dtype.kind == "f" else classes + 1)


def _bits_per_case(dataset: Dataset) -> float:
    if dataset.real_valued:
        return float(dataset.width)
    units = dataset.description.encode(dataset.train.inputs[:: len(dataset.train) // ENTROPY_CASES + 1])
    is_known = ~np.isnan(units)
    on = units.sum(axis=0, dtype=np.float64, where=is_known) / is_known.sum(axis=0).clip(1)
    on = on.clip(1e-9, 1 - 1e-9)
    return float(-(on * np.log2(on) + (1 - on) * np.log2(1 - on)).sum())
