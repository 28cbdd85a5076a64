"""Cases and their labels, in up to three splits."""

from dataclasses import dataclass
from typing import TypeAlias

from rbm_engine.arrays import Floats, Integers

UNLABELLED = -1

Classes: TypeAlias = tuple[int, ...] | tuple[str, ...]


@dataclass(frozen=True)
class Split:
    """`inputs` is cases × width; `labels` holds an index into the classes, or UNLABELLED, for each case."""

    inputs: Floats
    labels: Integers

    def __len__(self) -> int:
        return len(self.inputs)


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
