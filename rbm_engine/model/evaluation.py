"""How well a classifier does on labelled cases."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbm_engine.core.arrays import Integers, chunks
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.errors import EngineError
from rbm_engine.model import Model
from rbm_engine.model.classifiers import cross_entropies

THRESHOLDS = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)


@dataclass(frozen=True)
class Coverage:
    """What comes of accepting the cases that have at least this confidence and are not unfamiliar."""

    threshold: float
    coverage: float
    """The share of the cases that are accepted."""
    error_rate: float | None
    """Among those; None if there are none."""


@dataclass(frozen=True)
class Evaluation:
    loss: float
    """Mean cross-entropy, in nats."""
    confusion_matrix: Integers
    """Counts of cases: true class × predicted class."""

    @property
    def cases(self) -> int:
        return int(self.confusion_matrix.sum())

    @property
    def error_rate(self) -> float:
        return (self.cases - int(self.confusion_matrix.trace())) / self.cases

    @property
    def class_error_rates(self) -> list[float | None]:
        """The error rate on each true class; None for a class with no cases."""
        counts = zip(self.confusion_matrix.sum(axis=1), self.confusion_matrix.diagonal(), strict=True)
        return [float((cases - right) / cases) if cases else None for cases, right in counts]

    @property
    def scores(self) -> dict[str, float]:
        return {"loss": self.loss, "error_rate": self.error_rate}


def evaluate(
    model: Model, split: Dataset | Split, on_chunk: Callable[[float], None] | None = None
) -> Evaluation:
    """Score the labelled cases of a data set's last split, matching its columns and classes to the model's.

    A bare split must come from the model's own data set, since it has only the numbers of its categories
    and classes. `on_chunk` hears the fraction done, and may raise to stop.
    """
    if isinstance(split, Dataset):
        *_, split = model.adapt(split).with_classes(model.classes).splits.values()
    if split.inputs.shape[1] != model.width:
        raise EngineError(
            f"The data has {split.inputs.shape[1]} values a case, but the model takes {model.width}. "
            "Use data of the width it was trained on."
        )
    classes = len(model.classes)
    split = split.labelled()
    if not len(split):
        raise EngineError("The split has no labelled cases; evaluate on one that has.")
    loss, confusion = 0.0, np.zeros((classes, classes), np.int64)
    for cases in chunks(len(split), on_chunk):
        predicted, labels = model.log_probabilities(split.inputs[cases]), split.labels[cases]
        if labels.max() >= classes:
            raise EngineError(f"The data has more classes than the model's {classes}; use the same labels.")
        loss += float(cross_entropies(predicted, labels).sum(dtype=np.float64))
        np.add.at(confusion, (labels, predicted.argmax(axis=1)), 1)
    return Evaluation(loss / len(split), confusion)


def error_against_coverage(model: Model, split: Split) -> list[Coverage]:
    """For choosing the confidence below which a person reviews the answer. `split` is as for `evaluate`."""
    split = split.labelled()
    indices, confidence, _, unfamiliar = model.predict(split.inputs)
    curve = []
    for threshold in THRESHOLDS:
        errors = (indices != split.labels)[(confidence >= threshold) & ~unfamiliar]
        curve.append(
            Coverage(threshold, len(errors) / len(split), float(errors.mean()) if len(errors) else None)
        )
    return curve
