"""Cases and their labels, in up to three splits."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Booleans, Floats, Integers, as_floats
from rbm_engine.data.inputs import Description, Pictures, Table, common_description, describe, translate
from rbm_engine.data.picture_shape import picture_shape
from rbm_engine.errors import EngineError
from rbm_engine.tables.cells import is_gap
from rbm_engine.tables.inference import describe_unusable, infer_schema, unusable_columns
from rbm_engine.tables.sources.frames import plain_cell, sheet_of

UNLABELLED = -1

Classes: TypeAlias = tuple[int, ...] | tuple[str, ...]
LabelKind: TypeAlias = Literal["class", "number"]

FEW_LABELS = 20
"""Up to this many different whole numbers are always taken for classes."""


@dataclass(frozen=True, repr=False)
class Split:
    """`inputs` is cases × width, and `labels` has one entry for each case.

    Integer labels are indices into the classes, or UNLABELLED. Float labels are numbers to predict, or NaN.
    """

    inputs: Floats
    labels: NDArray[Any]

    def __post_init__(self) -> None:
        if not isinstance(self.inputs, np.ndarray) or not isinstance(self.labels, np.ndarray):
            object.__setattr__(self, "inputs", as_floats(self.inputs, "inputs"))
            object.__setattr__(self, "labels", np.asarray(self.labels))

    def __len__(self) -> int:
        return len(self.inputs)

    def __repr__(self) -> str:
        return f"Split({' × '.join(map(str, self.inputs.shape))})"

    def select(self, cases: Booleans | Integers | slice) -> "Split":
        return Split(self.inputs[cases], self.labels[cases])

    def labelled(self) -> "Split":
        """The cases that have a label."""
        return self.select(self._has_label()) if self.count_unlabelled() else self

    def count_unlabelled(self) -> int:
        return len(self) - int(self._has_label().sum())

    def _has_label(self) -> Booleans:
        known: Booleans = (
            ~np.isnan(self.labels) if self.labels.dtype.kind == "f" else self.labels != UNLABELLED
        )
        return known


@dataclass(frozen=True, init=False, repr=False)
class Dataset:
    train: Split
    validation: Split | None
    test: Split | None
    classes: Classes
    description: Description

    def __init__(
        self,
        train: Split,
        validation: Split | None = None,
        test: Split | None = None,
        classes: Classes = (),
        image_shape: tuple[int, int] | None = None,
        real_valued: bool = False,
        *,
        description: Description | None = None,
    ) -> None:
        """With no `description`, inputs lie in 0..1 unless `real_valued`; pictures have an `image_shape`."""
        description = description or describe(train.inputs.shape[-1], image_shape, real_valued)
        vars(self).update(
            train=train, validation=validation, test=test, classes=tuple(classes), description=description
        )

    @classmethod
    def from_arrays(
        cls,
        inputs: Any,
        labels: Any = None,
        *,
        test: tuple[Any, Any] | None = None,
        image_shape: tuple[int, int] | None = None,
        label_kind: LabelKind | None = None,
    ) -> "Dataset":
        """From arrays, lists or a data frame. None or NaN is a gap, or marks a case as unlabelled.

        Inputs are pictures, in 0..1 with ink high, if they have three axes, an `image_shape`, or neighbours
        that correlate. Otherwise they are a table of numbers and text. `test` is more inputs and labels.
        `label_kind` says whether numeric labels are classes or a quantity; by default their values decide.
        """
        description = _describe_arrays(inputs, image_shape)
        if isinstance(description, Table) and isinstance(name := getattr(labels, "name", None), str):
            description = replace(description, label=name or None)
        parts = [(description.cases(x), y) for x, y in [(inputs, labels), *([test] if test else [])]]
        given = [[None] * len(cases) if y is None else list(map(_label, y)) for cases, y in parts]
        classes, encoded = _encode_labels(given, label_kind, isinstance(description, Pictures))
        train, *rest = (Split(cases, each) for (cases, _), each in zip(parts, encoded, strict=True))
        return cls(train, test=rest[0] if rest else None, classes=classes, description=description)

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={len(split)}" for name, split in self.splits.items())
        return f"Dataset({self.description!r}, {counts}, classes={len(self.classes)})"

    @property
    def width(self) -> int:
        return int(self.train.inputs.shape[1])

    @property
    def image_shape(self) -> tuple[int, int] | None:
        return self.description.shape if isinstance(self.description, Pictures) else None

    @property
    def real_valued(self) -> bool:
        return self.description.real_valued

    @property
    def label_kind(self) -> LabelKind | None:
        """None if there are no labels."""
        if self.classes:
            return "class"
        return "number" if self.train.labels.dtype.kind == "f" else None

    @property
    def splits(self) -> dict[str, Split]:
        """The splits that are present, by name."""
        named = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: split for name, split in named.items() if split is not None}

    def count_gaps(self) -> dict[str, int]:
        """The empty cells in each column of a table that has any."""
        if not isinstance(self.description, Table):
            return {}
        counts = np.sum([np.isnan(split.inputs).sum(axis=0) for split in self.splits.values()], axis=0)
        return {
            name: count for name, count in zip(self.description.names, counts.tolist(), strict=True) if count
        }

    def map_splits(self, change: Callable[[Split], Split]) -> "Dataset":
        changed: dict[str, Any] = {name: change(split) for name, split in self.splits.items()}
        return replace(self, **changed)

    def with_classes(self, classes: Classes) -> "Dataset":
        """The same cases, with labels that index `classes`, which must include all of this data set's.

        Classes are matched by their text, since the digit 7 becomes "7" in a model that also learns "X".
        """
        names: Sequence[Any] = self.classes
        if is_number := self.label_kind == "number":
            if not classes:
                return self
            # A model's classes may be many numbers, which new data alone would not show to be classes.
            values = np.unique(np.concatenate([split.labelled().labels for split in self.splits.values()]))
            names = list(map(_label, values.tolist()))
        places = {str(name): index for index, name in enumerate(classes)}
        if missing := [name for name in names if str(name) not in places]:
            raise EngineError(
                f"The data has the class {missing[0]!r}, which is not among {list(classes)[:20]}. "
                "Use data with the same labels, read with label_kind set to class."
            )
        # UNLABELLED is −1 and NaN sorts last, so both pick the last entry.
        moved = np.array([*(places[str(name)] for name in names), UNLABELLED])

        def relabelled(split: Split) -> Split:
            indices = values.searchsorted(split.labels) if is_number else split.labels
            return Split(split.inputs, moved[indices])

        return replace(self.map_splits(relabelled), classes=classes)

    def with_numbers(self) -> "Dataset":
        """The same cases, with labels that are numbers to predict: each class stands for its own value."""
        if self.label_kind == "number":
            return self
        values = as_floats([*self.classes, np.nan], "labels")
        return replace(self.map_splits(lambda split: Split(split.inputs, values[split.labels])), classes=())

    def with_description(self, description: Description) -> "Dataset":
        """The same cases, with their columns and categories numbered as in `description`."""
        changed = self.map_splits(
            lambda split: Split(translate(split.inputs, self.description, description), split.labels)
        )
        return replace(changed, description=description)


def pool(datasets: Sequence[Dataset]) -> Dataset:
    """Join data sets split by split, with the union of their classes and categories."""
    if not datasets:
        raise EngineError("There are no data sets to pool; name at least one.")
    if len(datasets) == 1:
        return datasets[0]
    description = common_description([data.description for data in datasets])
    if any(data.label_kind == "number" for data in datasets):
        datasets = [data.with_numbers() for data in datasets]
    classes = _sorted_classes({name for data in datasets for name in data.classes})
    parts = [data.with_classes(classes).with_description(description) for data in datasets]
    joined: dict[str, Any] = {
        name: Split(np.concatenate([s.inputs for s in splits]), np.concatenate([s.labels for s in splits]))
        for name in ("train", "validation", "test")
        if (splits := [part.splits[name] for part in parts if name in part.splits])
    }
    return Dataset(**joined, classes=classes, description=description)


def guess_label_kind(numbers: Floats, pictures: bool = False) -> LabelKind:
    """Whether labels that are all numbers name classes or measure a quantity. NaN is no label.

    Many whole numbers are classes only for pictures, or if they count up from 0 or 1 and none is rare:
    a quantity has thin tails.
    """
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if (values % 1).any():
        return "number"
    if pictures or len(values) <= FEW_LABELS:
        return "class"
    count_up = values[0] in (0, 1) and (np.diff(values) == 1).all()
    return "class" if count_up and counts.min() > max(1, counts.mean() / 10) else "number"


def _describe_arrays(inputs: Any, image_shape: tuple[int, int] | None) -> Description:
    is_list = isinstance(inputs, Sequence) and len(inputs) > 0
    shape: tuple[int, ...] = (
        np.array(inputs[0], object).shape if is_list else getattr(inputs, "shape", ())[1:]
    )
    if image_shape or (len(shape) == 2 and all(shape)):
        return describe(0, image_shape or (shape[0], shape[1]), real_valued=False)
    sheet = replace(sheet_of(inputs), usual_decimal="point")
    is_grey = sheet.is_matrix and inputs.size and 0 <= inputs.min() <= inputs.max() <= 1
    if is_grey and (found := picture_shape(inputs)):
        return Pictures(found)
    reasons = {} if sheet.is_matrix else unusable_columns(sheet, range(sheet.width), keep_ids=not sheet.names)
    places = [place for place in range(sheet.width) if place not in reasons]
    if not places or (reasons and not sheet.names):  # without names, later rows are matched by position
        raise EngineError(" ".join(["Give only columns to learn from.", *describe_unusable(sheet, reasons)]))
    columns, one_hot, notes = infer_schema([(sheet, places)])
    for note in [*describe_unusable(sheet, reasons), *notes]:
        warnings.warn(note, stacklevel=3)
    return Table(columns, decimal=sheet.decimal, one_hot=one_hot)


def _label(label: Any) -> int | float | str | None:
    if isinstance(label, np.ndarray | list | tuple):
        raise EngineError("Give one label for each case, as a number or text.")
    cell = int(label) if isinstance(label, bool | np.bool_) else plain_cell(label)
    if isinstance(cell, str):
        return None if is_gap(cell.strip()) else cell
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _encode_labels(
    splits: list[list[Any]], kind: LabelKind | None, pictures: bool
) -> tuple[Classes, list[NDArray[Any]]]:
    """The classes, if there are any, and the labels of each split as a `Split` holds them."""
    known = [label for labels in splits for label in labels if label is not None]
    if kind is None and not any(isinstance(label, str) for label in known):
        kind = guess_label_kind(np.array(known, np.float64), pictures)
    if kind == "number":
        return (), [as_floats(labels, "labels") for labels in splits]
    if fractions := [label for label in known if isinstance(label, float)]:
        raise EngineError(f"The label {fractions[0]} is not a class; give whole numbers or text.")
    classes = _sorted_classes(set(known))
    places = {None: UNLABELLED} | {name: place for place, name in enumerate(classes)}
    return classes, [np.array([places[label] for label in labels], np.int64) for labels in splits]


def _sorted_classes(names: set[int | str]) -> Classes:
    if len({type(name) is str for name in names}) > 1:
        raise EngineError("There are different kinds of label (numbers and words); use one kind.")
    return cast(Classes, tuple(sorted(names)))
