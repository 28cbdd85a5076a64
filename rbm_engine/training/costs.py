"""The stages of a job, and estimates of their work and memory, from the resolved options alone."""

import math
from itertools import pairwise

import numpy as np

from rbm_engine.blocks import BLOCK_ROWS
from rbm_engine.dataset import Dataset
from rbm_engine.effort import CALL_WORK, UNIT_WORK
from rbm_engine.training.holdout import Counts, count_cases
from rbm_engine.training.options import ClassifierOptions, TrainingOptions

FINAL_STAGE = "evaluation"

# What else takes time, as the multiply-adds that BLAS could have done instead.
WEIGHT_UPDATE_WORK = 30
EPOCH_WORK = 2e7

# A limit of 10¹⁴ multiply-adds, about half an hour, then also allows 4 GB.
WORK_FOR_A_BYTE = 25_000
RECORD_BYTES = 3000


def rbm_stage(layer: int) -> str:
    return f"rbm {layer}"


def classifier_stages(options: ClassifierOptions) -> list[str]:
    """One for each learning rate."""
    count = len(options.rates)
    return ["classifier"] if count == 1 else [f"classifier {number + 1}" for number in range(count)]


def cost(options: TrainingOptions, dataset: Dataset) -> float:
    """Roughly the job's multiply-adds. Memory is priced in the same unit, so one limit bounds both."""
    return max(sum(stage_work(options, dataset).values()), WORK_FOR_A_BYTE * memory_bytes(options, dataset))


def stage_work(options: TrainingOptions, dataset: Dataset) -> dict[str, float]:
    """Multiply-adds for each stage, in order."""
    counts, shapes = count_cases(dataset, options.validation_fraction), _shapes(options, dataset)
    pretrain, work = options.pretrain, {}
    for layer, shape in enumerate(shapes, 1):
        has_labels = options.has_label_units and layer == len(shapes)
        cases = counts.labelled if has_labels else counts.train
        passes = 3 + 2 * pretrain.gibbs_steps
        epoch = _epoch_work([shape], cases, pretrain.batch_size, passes)
        work[rbm_stage(layer)] = pretrain.epochs * epoch + cases * _pass_work([shape])
    predicting = 0.0
    if options.classifier:
        classes = len(dataset.classes)
        predicting = _pass_work(shapes) + classes * shapes[-1][1] * (
            UNIT_WORK if options.has_label_units else 1
        )
        epoch = _classifier_epoch_work(options.classifier, shapes, classes, counts, predicting)
        work |= dict.fromkeys(classifier_stages(options.classifier), options.classifier.epochs * epoch)
    work[FINAL_STAGE] = EPOCH_WORK + predicting * sum(map(len, dataset.splits.values()))
    return work


def memory_bytes(options: TrainingOptions, dataset: Dataset) -> float:
    """Roughly the most that the job allocates."""
    shapes, classifier, classes = _shapes(options, dataset), options.classifier, len(dataset.classes)
    cases, sizes = sum(map(len, dataset.splits.values())), options.layer_sizes
    weights = sum(inputs * outputs for inputs, outputs in shapes) + sizes[-1] * classes
    batch, copies, records = options.pretrain.batch_size, 5, options.pretrain.epochs * len(shapes)
    stored_layers = sizes[:-1]
    if classifier:
        batch = max(batch, classifier.batch_size)
        copies += (6 + 4 * len(classifier.rates)) * (2 if options.has_label_units else 1)
        records += classifier.epochs * len(classifier.rates)
        stored_layers = sizes if classifier.method == "frozen" else sizes[:-1]
    stored = cases * (
        2 * dataset.width + 2 * max(stored_layers, default=0) + classes * options.has_label_units
    )
    buffers = 6 * min(max(batch, 2 * BLOCK_ROWS), cases) * (dataset.width + sum(sizes) + classes)
    values = copies * weights + stored + buffers
    return float(values * np.dtype(options.precision).itemsize + records * RECORD_BYTES)


def _shapes(options: TrainingOptions, dataset: Dataset) -> list[tuple[int, int]]:
    """Each RBM's visible and hidden units."""
    shapes = list(pairwise([dataset.width, *options.layer_sizes]))
    if options.has_label_units:
        shapes[-1] = (shapes[-1][0] + len(dataset.classes), shapes[-1][1])
    return shapes


def _pass_work(shapes: list[tuple[int, int]]) -> float:
    """Taking one case through the layers."""
    return sum(inputs * outputs + UNIT_WORK * (inputs + outputs) / 2 for inputs, outputs in shapes)


def _epoch_work(shapes: list[tuple[int, int]], cases: int, batch_size: int, passes: float) -> float:
    weights = sum(inputs * outputs for inputs, outputs in shapes)
    update = WEIGHT_UPDATE_WORK * weights + passes * (len(shapes) * CALL_WORK / 2 + 2 * weights)
    return EPOCH_WORK + cases * passes * _pass_work(shapes) + math.ceil(cases / batch_size) * update


def _classifier_epoch_work(
    options: ClassifierOptions, shapes: list[tuple[int, int]], classes: int, counts: Counts, predicting: float
) -> float:
    def work(shapes: list[tuple[int, int]], passes: float) -> float:
        return _epoch_work(shapes, counts.labelled, options.batch_size, passes)

    output = [(shapes[-1][1], classes)]
    if options.method == "frozen":
        return work(output, 2) + counts.labelled_validation * _pass_work(output)
    validating = counts.labelled_validation * predicting
    if options.method == "fine_tune":
        return work(shapes + output, 2.7) + validating
    return work(shapes[:-1], 6) + work(shapes[-1:], 4 + options.gibbs_steps) + validating
