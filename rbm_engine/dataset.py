"""Cases and their labels, in up to three splits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, cast

import numpy as np

from rbm_engine.arrays import Booleans, Floats, Integers
from rbm_engine.errors import EngineError

UNLABELLED = -1

Classes: TypeAlias = tuple[int, ...] | tuple[str, ...]


@dataclass(frozen=True)
class Split:
    """`inputs` is cases × width; `labels` holds an index into the classes, or UNLABELLED, for each case."""

    inputs: Floats
    labels: Integers

    def __len__(self) -> int:
        return len(self.inputs)

    def select(self, cases: Booleans | Integers | slice) -> "Split":
        return Split(self.inputs[cases], self.labels[cases])

    def labelled(self) -> "Split":
        """The cases that have a label."""
        known = self.labels != UNLABELLED
        return self if known.all() else self.select(known)


@dataclass(frozen=True)
class Dataset:
    """Inputs lie in 0..1 with ink high, unless `real_valued`. Pictures have an `image_shape`."""

    train: Split
    validation: Split | None = None
    test: Split | None = None
    classes: Classes = ()
    image_shape: tuple[int, int] | None = None
    real_valued: bool = False

    @property
    def width(self) -> int:
        return int(self.train.inputs.shape[1])

    @property
    def splits(self) -> dict[str, Split]:
        """The splits that are present, by name."""
        named = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: split for name, split in named.items() if split is not None}

    def with_classes(self, classes: Classes) -> "Dataset":
        """The same cases, with labels that index `classes`, which must include all of this data set's."""
        places = {name: index for index, name in enumerate(classes)}
        if missing := [name for name in self.classes if name not in places]:
            raise EngineError(
                f"The data has the class {missing[0]!r}, which is not among {list(classes)[:20]}. "
                "Use data with the same labels."
            )
        # UNLABELLED is −1, so it picks the last entry.
        moved = np.array([*(places[name] for name in self.classes), UNLABELLED])
        splits = {name: Split(split.inputs, moved[split.labels]) for name, split in self.splits.items()}
        return replace(
            self,
            train=splits["train"],
            validation=splits.get("validation"),
            test=splits.get("test"),
            classes=classes,
        )


def pool(datasets: Sequence[Dataset]) -> Dataset:
    """Join data sets split by split, with the union of their classes."""
    if not datasets:
        raise EngineError("There are no data sets to pool; name at least one.")
    if len(datasets) == 1:
        return datasets[0]
    _require_one("widths", {str(data.width) for data in datasets})
    _require_one("picture shapes", {str(data.image_shape) for data in datasets if data.image_shape})
    _require_one("scales", {"real-valued" if data.real_valued else "0..1" for data in datasets})
    names = {name for data in datasets for name in data.classes}
    _require_one("kinds of label", {"words" if isinstance(name, str) else "numbers" for name in names})
    classes = cast(Classes, tuple(sorted(names)))
    parts = [data.with_classes(classes) for data in datasets]
    validations = [part.validation for part in parts if part.validation is not None]
    tests = [part.test for part in parts if part.test is not None]
    return Dataset(
        train=_join([part.train for part in parts]),
        validation=_join(validations) if validations else None,
        test=_join(tests) if tests else None,
        classes=classes,
        image_shape=next((part.image_shape for part in parts if part.image_shape), None),
        real_valued=parts[0].real_valued,
    )


def _require_one(what: str, found: set[str]) -> None:
    if len(found) > 1:
        raise EngineError(
            f"The data sets have different {what} ({' and '.join(sorted(found))}); pool only ones that match."
        )


def _join(splits: Sequence[Split]) -> Split:
    return Split(
        np.concatenate([split.inputs for split in splits]), np.concatenate([split.labels for split in splits])
    )
