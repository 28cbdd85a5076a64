"""How well a classifier or a regressor does on labelled cases."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats, Integers, map_chunks
from rbm_engine.core.units import log_softmax
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.errors import EngineError
from rbm_engine.model import Model
from rbm_engine.model.outputs import NumberOutput, Output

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
class ClassEvaluation:
    cases: int
    loss: float
    """Mean cross-entropy, in nats."""
    error_rate: float
    balanced_error_rate: float
    """The mean of `class_error_rates`, so that a rare class counts as much as a common one."""
    auc: float | None
    """The chance that a case of a class is given more of its probability than a case of another class is,
    averaged over the classes. None if all the cases are of one class."""
    class_error_rates: list[float | None]
    """The error rate on each true class; None for a class with no cases."""
    confusion_matrix: Integers
    """Counts of cases: true class × predicted class."""
    z_score: float | None
    """How many standard errors the ranking of the cases is better than a random one."""

    @property
    def scores(self) -> dict[str, float]:
        return _known(self, "loss", "error_rate", "balanced_error_rate", "auc")


@dataclass(frozen=True)
class NumberEvaluation:
    cases: int
    loss: float
    """The mean of −log p(label), for the density on the label's own scale."""
    mean_absolute_error: float
    root_mean_squared_error: float
    r_squared: float | None
    """The share of the labels' variance that is explained. None if they are all the same."""
    interval_coverage: float
    """The share of the labels that lie inside their intervals."""

    @property
    def z_score(self) -> float | None:
        """The correlation of a random guess with the labels has a standard error of 1 / √cases."""
        return None if self.r_squared is None else math.sqrt(max(self.r_squared, 0) * self.cases)

    @property
    def scores(self) -> dict[str, float]:
        return _known(
            self, "loss", "mean_absolute_error", "root_mean_squared_error", "r_squared", "interval_coverage"
        )


Evaluation = ClassEvaluation | NumberEvaluation


def evaluate(
    model: Model, split: Dataset | Split, on_chunk: Callable[[float], None] | None = None
) -> Evaluation:
    """Score the labelled cases of a data set's last split, matching its columns and classes to the model's.

    A bare split must come from the model's own data set, since it has only the numbers of its categories
    and classes. `on_chunk` hears the fraction done, and may raise to stop.
    """
    if isinstance(split, Dataset):
        *_, split = with_labels_of(model, model.adapt(split)).splits.values()
    if split.inputs.shape[1] != model.width:
        raise EngineError(
            f"The data has {split.inputs.shape[1]} values a case, but the model takes {model.width}. "
            "Use data of the width it was trained on."
        )
    if not len(split := split.labelled()):
        raise EngineError("The split has no labelled cases; evaluate on one that has.")
    totals = map_chunks(model.totals, split.inputs, on_chunk)
    if model.regressor:
        return evaluation_of(model.regressor.output, totals, split)
    if split.labels.dtype.kind == "f" or split.labels.max() >= len(model.classes):
        raise EngineError(
            f"The data has more classes than the model's {len(model.classes)}; use the same labels."
        )
    return _class_evaluation(totals, split.labels)


def with_labels_of(model: Model, dataset: Dataset) -> Dataset:
    """The data with its labels as the model predicts them: as numbers, or as indices into its classes."""
    if model.regressor:
        return dataset.with_numbers()
    return dataset.with_classes(model.classes) if model.classifier else dataset


def evaluation_of(output: Output, totals: Floats, cases: Split) -> Evaluation:
    """From what a network's last layer gave for labelled cases."""
    if not isinstance(output, NumberOutput):
        return _class_evaluation(log_softmax(totals), cases.labels)
    labels, errors = cases.labels, output.errors(totals, cases)
    squared, (low, high) = float(np.square(errors).mean()), output.intervals(totals).T
    return NumberEvaluation(
        cases=len(cases),
        loss=float(output.losses(totals, cases).mean()),
        mean_absolute_error=float(errors.mean()),
        root_mean_squared_error=math.sqrt(squared),
        r_squared=1 - squared / float(labels.var()) if np.ptp(labels) else None,
        interval_coverage=float(((low <= labels) & (labels <= high)).mean()),
    )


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


def _class_evaluation(log_probabilities: Floats, labels: Integers) -> ClassEvaluation:
    cases, classes = log_probabilities.shape
    confusion = np.zeros((classes, classes), np.int64)
    np.add.at(confusion, (labels, log_probabilities.argmax(axis=1)), 1)
    sizes = confusion.sum(axis=1)
    wrong = sizes - confusion.diagonal()
    present = np.flatnonzero(sizes)
    auc = z_score = None
    if len(present) > 1:
        aucs = np.array([_auc(log_probabilities[:, label], labels == label) for label in present])
        # These are Mann and Whitney's (1947) precisions by chance. One class's AUC follows from the others'.
        precisions = 12 * sizes[present] * (cases - sizes[present]) / (cases + 1)
        noise = math.sqrt(precisions.sum() * len(present) / (len(present) - 1))
        auc, z_score = float(aucs.mean()), float(precisions @ (aucs - 0.5)) / noise
    return ClassEvaluation(
        cases=cases,
        loss=-float(log_probabilities[np.arange(cases), labels].mean(dtype=np.float64)),
        error_rate=int(wrong.sum()) / cases,
        balanced_error_rate=float((wrong[present] / sizes[present]).mean()),
        auc=auc,
        class_error_rates=[float(w / size) if size else None for w, size in zip(wrong, sizes, strict=True)],
        confusion_matrix=confusion,
        z_score=z_score,
    )


def _auc(scores: Floats, is_member: Booleans) -> float:
    """The share of pairs of a member and another case in which the member scores higher. A tie is half."""
    members, others = scores[is_member], np.sort(scores[~is_member])
    beaten = others.searchsorted(members, "left") + others.searchsorted(members, "right")
    return float(beaten.mean()) / (2 * len(others))


def _known(evaluation: Evaluation, *names: str) -> dict[str, float]:
    return {name: value for name in names if (value := getattr(evaluation, name)) is not None}
