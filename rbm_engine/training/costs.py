"""The stages of a job, and estimates of their work and memory, from the resolved options alone."""

import math
from itertools import pairwise

import numpy as np

from rbm_engine.core.arrays import CHUNK_ROWS
from rbm_engine.core.effort import EPOCH_WORK, UNIT_WORK, Shapes, epoch_work, pass_work
from rbm_engine.core.partition.ais import budgeted_sweeps
from rbm_engine.data.dataset import Dataset
from rbm_engine.training.continuation import REPLAY_SWEEPS
from rbm_engine.training.rbm.density import TRIAL_EFFORT, TRIAL_SHARE, trial_stages
from rbm_engine.training.rbm.pretraining import rbm_stage
from rbm_engine.training.recipe.holdout import count_cases
from rbm_engine.training.recipe.options import TrainingOptions
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.supervised.rejection import added_cases
from rbm_engine.training.supervised.selection import DECAY_FACTORS, classifier_stages
from rbm_engine.training.supervised.self_training import self_training_stages

FINAL_STAGE = "evaluation"

# A limit of 10¹⁴ multiply-adds, about half an hour, then also allows 4 GB.
WORK_FOR_A_BYTE = 25_000
RECORD_BYTES = 3000


def cost(options: TrainingOptions, data: Statistics) -> float:
    """Roughly the job's multiply-adds. Memory is priced in the same unit, so one limit bounds both."""
    return max(sum(stage_work(options, data).values()), WORK_FOR_A_BYTE * memory_bytes(options, data))


def stage_work(options: TrainingOptions, data: Statistics) -> dict[str, float]:
    """Multiply-adds for each stage, in order."""
    shapes, pretrain, classifier = _shapes(options, data.sample), options.pretrain, options.classifier
    counts, work = count_cases(data.for_options(options), options.validation_fraction), {}
    cases, sweeps = counts.train + options.rehearsal, pretrain.gibbs_steps * pretrain.temperatures
    for layer, shape in enumerate(shapes, 1):
        learning = pretrain.epochs * epoch_work([shape], cases, pretrain.batch_size, 3 + 2 * sweeps)
        if layer == 1 and pretrain.keep_best:
            trial = TRIAL_SHARE * learning + log_z_work(shape, TRIAL_EFFORT)
            work, learning = dict.fromkeys(trial_stages(options), trial), learning + log_z_work(shape, 1)
        work[rbm_stage(layer)] = learning + cases * pass_work([shape])
    output = (shapes[-1][1], len(data.sample.classes))
    predicting = pass_work([*shapes, output]) + options.has_label_units * UNIT_WORK * math.prod(output)
    if classifier:
        layers, passes = {
            "fine_tune": ([*shapes, output], 2.7),
            "frozen": ([output], 2.7),
            "unrolled": (2 * shapes, 2.7),
            "wake_sleep": (shapes, 7 + classifier.gibbs_steps),
        }[classifier.method]
        added = options.rehearsal + added_cases(options)

        def epoch(cases: int) -> float:
            learning = epoch_work(layers, cases + added, classifier.batch_size, passes)
            return learning + counts.labelled_validation * pass_work(layers)

        epochs = classifier.epochs * (1 + len(DECAY_FACTORS) * max(classifier.folds - 1, 0))
        work |= dict.fromkeys(classifier_stages(classifier), epochs * epoch(counts.labelled))
        each_round = classifier.self_training_epochs * epoch(counts.train)
        work |= dict.fromkeys(self_training_stages(classifier), each_round)
    replaying = options.rehearsal * REPLAY_SWEEPS * 2 * pass_work(shapes[-1:])
    return work | {FINAL_STAGE: EPOCH_WORK + predicting * data.count() + replaying}


def log_z_work(shape: tuple[int, int], effort: float) -> float:
    return 2 * budgeted_sweeps(effort) * pass_work([shape])


def memory_bytes(options: TrainingOptions, data: Statistics) -> float:
    """Roughly the most that the job allocates."""
    shapes, classes = _shapes(options, data.sample), len(data.sample.classes)
    cases, sizes = data.count() + added_cases(options) + 2 * options.rehearsal, options.layer_sizes
    weights = sum(inputs * outputs for inputs, outputs in shapes) + sizes[-1] * classes
    pretrain, classifier = options.pretrain, options.classifier
    batch, copies, records = pretrain.batch_size, 5, pretrain.epochs * len(shapes)
    widest = max(sizes if options.method == "frozen" else sizes[:-1], default=0)
    copies += 8 * pretrain.keep_best * (1 + 3 * len(pretrain.search))
    if classifier:
        batch = max(batch, classifier.batch_size)
        rates, rounds = len(classifier.rates), len(self_training_stages(classifier))
        copies += (6 + 4 * (rates + rounds)) * (2 if options.has_label_units or options.is_autoencoder else 1)
        records += classifier.epochs * rates + classifier.self_training_epochs * rounds
    stored = cases * (2 * (shapes[0][0] + widest) + classes * options.has_label_units)
    buffers = 6 * min(max(batch, 2 * CHUNK_ROWS), cases) * (shapes[0][0] + sum(sizes) + classes)
    chains = 4 * pretrain.temperatures * min(pretrain.batch_size, cases) * max(map(sum, shapes))
    values = copies * weights + stored + buffers + chains
    return float(values * np.dtype(options.precision).itemsize + records * RECORD_BYTES)


def _shapes(options: TrainingOptions, dataset: Dataset) -> Shapes:
    """Each RBM's visible and hidden units."""
    shapes = list(pairwise([dataset.description.units(options.visible_type).size, *options.layer_sizes]))
    if options.has_label_units:
        shapes[-1] = (shapes[-1][0] + len(dataset.classes), shapes[-1][1])
    return shapes
