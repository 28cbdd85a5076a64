"""How well a classifier or a regressor does on labelled cases."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats, Integers, chunks
from rbm_engine.core.units import log_softmax
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.errors import EngineError
from rbm_engine.model import Model
from rbm_engine.model.outputs import CLASS_OUTPUT, NumberOutput, Output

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
    cases: int
    scores: dict[str, float]
    """The mean `loss` in nats, and the figures that docs/outputs.md defines for a class or for a number."""
    z_score: float | None
    """How many standard errors the answers are better than chance. None if the labels are all the same."""
    confusion_matrix: Integers
    """Counts of cases: true class × predicted class. It is empty for a number."""
    coverage: list[Coverage]
    """For choosing the confidence below which a person reviews the answer. It is empty for a number."""

    @property
    def loss(self) -> float:
        return self.scores["loss"]

    @property
    def error_rate(self) -> float:
        return self.scores["error_rate"]

    @property
    def class_error_rates(self) -> list[float | None]:
        """The error rate on each true class; None for a class with no cases."""
        counts = zip(self.confusion_matrix.sum(axis=1), self.confusion_matrix.diagonal(), strict=True)
        return [float((cases - right) / cases) if cases else None for cases, right in counts]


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
    parts = [model.answer(split.inputs[rows]) for rows in chunks(len(split), on_chunk, model.chunk_size)]
    totals, unfamiliar = map(np.concatenate, zip(*parts, strict=True))
    if model.classes and (split.labels.dtype.kind == "f" or split.labels.max() >= len(model.classes)):
        raise EngineError(
            f"The data has more classes than the model's {len(model.classes)}; use the same labels."
        )
    output = model.regressor.output if model.regressor else CLASS_OUTPUT
    return evaluation_of(output, totals, split, unfamiliar)


def with_labels_of(model: Model, dataset: Dataset) -> Dataset:
    """The data with its labels as the model predicts them: as numbers, or as indices into its classes."""
    if model.regressor:
        return dataset.with_numbers()
    return dataset.with_classes(model.classes) if model.classifier else dataset


def evaluation_of(
    output: Output, totals: Floats, cases: Split, unfamiliar: Booleans | bool = False
) -> Evaluation:
    """From what a network's last layer gave for labelled cases."""
    errors = output.errors(totals, cases)
    scores = {
        "loss": float(output.losses(totals, cases).mean(dtype=np.float64)),
        output.error_name: float(errors.mean()),
    }
    if not isinstance(output, NumberOutput):
        return _of_classes(scores, log_softmax(totals), cases.labels, unfamiliar)
    labels, squared, z_score = cases.labels, float(np.square(errors).mean()), None
    low, high = output.intervals(totals).T
    scores["root_mean_squared_error"] = math.sqrt(squared)
    scores["interval_coverage"] = float(((low <= labels) & (labels <= high)).mean())
    if np.ptp(labels):
        scores["r_squared"] = 1 - squared / float(labels.var())
        # The correlation of a random guess with the labels has a standard error of 1 / √cases.
        z_score = math.sqrt(max(scores["r_squared"], 0) * len(cases))
    return Evaluation(len(cases), scores, z_score, np.zeros((0, 0), np.int64), [])


def coverage_curve(is_wrong: Booleans, confidence: Floats) -> list[Coverage]:
    accepted = {threshold: is_wrong[confidence >= threshold] for threshold in THRESHOLDS}
    return [
        Coverage(threshold, len(errors) / len(is_wrong), float(errors.mean()) if len(errors) else None)
        for threshold, errors in accepted.items()
    ]


def _of_classes(
    scores: dict[str, float], log_probabilities: Floats, labels: Integers, unfamiliar: Booleans | bool
) -> Evaluation:
    (cases, classes), z_score = log_probabilities.shape, None
    guesses, confusion = log_probabilities.argmax(axis=1), np.zeros((classes, classes), np.int64)
    np.add.at(confusion, (labels, guesses), 1)
    present, sizes = np.unique(labels, return_counts=True)
    scores["balanced_error_rate"] = float((1 - confusion[present, present] / sizes).mean())
    if len(present) > 1:
        aucs = np.array([_auc(log_probabilities[:, label], labels == label) for label in present])
        scores["auc"] = float(aucs.mean())
        # By chance, an AUC has this precision (Mann and Whitney 1947), and the last follows from the rest.
        precisions = 12 * sizes * (cases - sizes) / (cases + 1)
        noise = math.sqrt(precisions.sum() * len(present) / (len(present) - 1))
        z_score = float(precisions @ (aucs - 0.5)) / noise
    confidence = np.where(unfamiliar, -1, np.exp(log_probabilities.max(axis=1)))
    return Evaluation(cases, scores, z_score, confusion, coverage_curve(guesses != labels, confidence))


def _auc(scores: Floats, is_member: Booleans) -> float:
    """The share of pairs of a member and another case in which the member scores higher. A tie is half."""
    members, others = scores[is_member], np.sort(scores[~is_member])
    beaten = others.searchsorted(members, "left") + others.searchsorted(members, "right")
    return float(beaten.mean()) / (2 * len(others))
