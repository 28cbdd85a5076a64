"""The stages of a job, and estimates of their work and memory, from the resolved options alone."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from rbm_engine.core.arrays import CHUNK_ROWS
from rbm_engine.core.effort import EPOCH_WORK, UNIT_WORK, Shapes, epoch_work, pass_work
from rbm_engine.training.continuation import REPLAY_SWEEPS
from rbm_engine.training.rbm.density import search_work
from rbm_engine.training.rbm.pretraining import rbm_stage
from rbm_engine.training.recipe.holdout import Counts, count_cases
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.supervised.cross_validation import DECAY_FACTORS
from rbm_engine.training.supervised.rejection import added_cases
from rbm_engine.training.supervised.selection import classifier_stages
from rbm_engine.training.supervised.self_training import SHARES, rounds

FINAL_STAGE = "evaluation"

# A limit of 10¹⁴ multiply-adds, about half an hour, then also allows 4 GB.
WORK_FOR_A_BYTE = 25_000
RECORD_BYTES = 3000


def cost(options: TrainingOptions, dataset: Statistics) -> float:
    """Roughly the job's multiply-adds. Memory is priced in the same unit, so one limit bounds both."""
    return max(sum(stage_work(options, dataset).values()), WORK_FOR_A_BYTE * memory_bytes(options, dataset))


def stage_work(options: TrainingOptions, dataset: Statistics) -> dict[str, float]:
    """Multiply-adds for each stage, in order."""
    counts = count_cases(dataset.for_options(options), options.validation_fraction)
    shapes = _shapes(options, dataset)
    samples = options.rehearsal
    counts = replace(counts, train=counts.train + samples, labelled=counts.labelled + samples)
    pretrain, work = options.pretrain, {}
    for layer, shape in enumerate(shapes, 1):
        has_labels = options.has_label_units and layer == len(shapes)
        cases = counts.labelled if has_labels else counts.train
        if layer == 1 and pretrain.keep_best:
            work = search_work(options, shape[0], cases)
        else:
            epoch = epoch_work([shape], cases, pretrain.batch_size, pretrain.passes)
            work[rbm_stage(layer)] = pretrain.epochs * epoch + cases * pass_work([shape])
    predicting = 0.0
    if options.classifier:
        classes = len(dataset.classes)
        predicting = pass_work(shapes) + classes * shapes[-1][1] * (
            UNIT_WORK if options.has_label_units else 1
        )
        added = added_cases(options)
        counts = replace(counts, train=counts.train + added, labelled=counts.labelled + added)
        stages = dict.fromkeys(classifier_stages(options.classifier), (options.classifier, counts))
        for name, (classifier, seen) in (stages | rounds(options.classifier, counts)).items():
            epoch = _supervised_work(classifier, shapes, classes, seen, predicting)
            work[name] = classifier.epochs * epoch * (1 + len(DECAY_FACTORS) * max(classifier.folds - 1, 0))
    work[FINAL_STAGE] = (
        EPOCH_WORK + predicting * dataset.count() + samples * REPLAY_SWEEPS * 2 * pass_work(shapes[-1:])
    )
    return work


def _supervised_work(
    options: ClassifierOptions, shapes: Shapes, classes: int, counts: Counts, predicting: float
) -> float:
    """One epoch and its validation."""
    cases, size, output = counts.labelled, options.batch_size, (shapes[-1][1], classes)
    if options.method == "wake_sleep":
        learning = epoch_work(shapes[:-1], cases, size, 6) + epoch_work(
            shapes[-1:], cases, size, 5 + options.gibbs_steps
        )
        return learning + (cases + counts.labelled_validation) * predicting
    layers = {"fine_tune": [*shapes, output], "frozen": [output], "unrolled": 2 * shapes}[options.method]
    return epoch_work(layers, cases, size, 2.7) + counts.labelled_validation * pass_work(layers)


def memory_bytes(options: TrainingOptions, dataset: Statistics) -> float:
    """Roughly the most that the job allocates."""
    shapes, classifier, classes = _shapes(options, dataset), options.classifier, len(dataset.classes)
    cases, sizes = dataset.count() + added_cases(options) + 2 * options.rehearsal, options.layer_sizes
    weights = sum(inputs * outputs for inputs, outputs in shapes) + sizes[-1] * classes
    pretrain = options.pretrain
    batch, copies, records = pretrain.batch_size, 5, pretrain.epochs * len(shapes)
    stored_layers = sizes[:-1]
    copies += 8 * pretrain.keep_best * (1 + 3 * len(pretrain.search))
    if classifier:
        batch = max(batch, classifier.batch_size)
        stages = len(classifier.rates) + len(SHARES) * bool(classifier.self_training_epochs)
        copies += (6 + 4 * stages) * (2 if options.has_label_units or options.is_autoencoder else 1)
        records += classifier.epochs * len(classifier.rates) + classifier.self_training_epochs * len(SHARES)
        stored_layers = sizes if classifier.method == "frozen" else sizes[:-1]
    stored = cases * (
        2 * shapes[0][0] + 2 * max(stored_layers, default=0) + classes * options.has_label_units
    )
    buffers = 6 * min(max(batch, 2 * CHUNK_ROWS), cases) * (shapes[0][0] + sum(sizes) + classes)
    chains = 4 * pretrain.temperatures * min(pretrain.batch_size, cases) * max(map(sum, shapes))
    values = copies * weights + stored + buffers + chains
    return float(values * np.dtype(options.precision).itemsize + records * RECORD_BYTES)


def _shapes(options: TrainingOptions, dataset: Statistics) -> Shapes:
    """Each RBM's visible and hidden units."""
    shapes = list(pairwise([dataset.description.units(options.visible_type).size, *options.layer_sizes]))
    if options.has_label_units:
        shapes[-1] = (shapes[-1][0] + len(dataset.classes), shapes[-1][1])
    return shapes
