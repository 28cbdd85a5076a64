"""A whole training job: prepare the data, stack RBMs, train the classifier, and measure the result."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from rbm_engine.arrays import Floats
from rbm_engine.dataset import UNLABELLED, Dataset, Split
from rbm_engine.model import Model, Standardisation
from rbm_engine.training.costs import stage_work
from rbm_engine.training.epochs import Purpose, Trainer, random_stream
from rbm_engine.training.finishing import finish
from rbm_engine.training.holdout import hold_out
from rbm_engine.training.methods import has_label_units, method_of
from rbm_engine.training.options import TrainingOptions
from rbm_engine.training.outline import Outline
from rbm_engine.training.presets import resolve
from rbm_engine.training.pretraining import initial_rbm, pretrain
from rbm_engine.training.progress import Progress, Reporter
from rbm_engine.training.selection import train_classifier
from rbm_engine.training.state import Record, TrainingState, recipe_of
from rbm_engine.units import Units


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found)

    return ThreadpoolController()


def train(
    dataset: Dataset,
    options: TrainingOptions | None = None,
    *,
    start_from: Model | None = None,
    resume: bytes | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Model:
    """Train a model, afresh or on from `start_from`.

    `on_progress` is called several times a second, and may raise to cancel. To `resume` from one of its
    checkpoints, repeat the same arguments; the result is identical to an unbroken run's.
    """
    options = resolve(options or TrainingOptions(), dataset, start_from)
    if start_from:
        dataset = dataset.with_description(start_from.description)
    if start_from and start_from.classes and set(dataset.classes) <= set(start_from.classes):
        dataset = dataset.with_classes(start_from.classes)
    recipe = recipe_of(options, dataset, start_from)
    state = TrainingState(recipe) if resume is None else TrainingState.from_bytes(resume, recipe)
    # NumPy and SciPy each bring a BLAS, whose threads would fight; and results must not depend on the cores.
    # Overflow is looked for after each epoch, so NumPy need not warn of it.
    with _thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        return _train(dataset, options, start_from, state, on_progress)


def _train(
    dataset: Dataset,
    options: TrainingOptions,
    start_from: Model | None,
    state: TrainingState,
    on_progress: Callable[[Progress], None] | None,
) -> Model:
    work = stage_work(options, Outline.of(dataset))
    dataset = hold_out(dataset, options.validation_fraction, random_stream(options, Purpose.HOLD_OUT))
    units = dataset.description.units(options.visible_type)
    visible = replace(dataset, test=None).map_splits(
        lambda split: Split(dataset.description.encode(split.inputs), split.labels)
    )
    standardisation = start_from.standardisation if start_from else _standardisation(units, visible)
    visible = visible.map_splits(lambda split: _as_visible(split, standardisation, options))
    labels = len(dataset.classes) if has_label_units(options) else 0
    first, *upper = (
        start_from.rbms if start_from else [initial_rbm(options, 1, units, visible.train.inputs, labels)]
    )
    trainer = Trainer(options, state, Reporter(on_progress, work, state, first))
    model = Model(
        pretrain(trainer, visible, first, upper, labels),
        dataset.description,
        input_mean=_mean_case(visible.train.inputs),
        standardisation=standardisation,
        request=options.model_dump(mode="json"),
        history=state.history,
    )
    if options.classifier:
        model = replace(model, classes=dataset.classes, class_means=_class_means(visible, start_from))
        start = method_of(options.classifier).start(options, model, visible, start_from)
        best, trials = train_classifier(trainer, options.classifier, start, visible)
        metrics: Record = {
            "learning_rate": best.learning_rate,
            "epoch": best.epoch,
            "learning_rate_search": [trial.summary() for trial in trials],
        }
        model = replace(model, classifier=best.classifier, metrics=metrics)
    return finish(trainer.reporter, model, dataset, visible)


def _standardisation(units: Units, dataset: Dataset) -> Standardisation | None:
    if units.is_discrete:
        return None
    inputs = dataset.train.inputs
    mean, scale = inputs.mean(axis=0, dtype=np.float64), inputs.std(axis=0, dtype=np.float64)
    if dataset.image_shape:
        # Pixels share their units, and a corner that is almost always blank must not be magnified.
        scale = np.maximum(scale, scale.mean() / 2)
    is_constant = inputs.min(axis=0) == inputs.max(axis=0)
    for block, span in units.spans():
        if block.is_discrete:
            mean[span], scale[span] = 0, 1
    return Standardisation(mean, np.where(is_constant | (scale == 0), 1.0, scale))


def _as_visible(split: Split, standardisation: Standardisation | None, options: TrainingOptions) -> Split:
    inputs = standardisation.apply(split.inputs) if standardisation else split.inputs
    return Split(np.ascontiguousarray(inputs, options.precision), split.labels)


def _mean_case(inputs: Floats) -> Floats:
    """Summed in float64, since a long float32 sum can take the mean of ones past 1."""
    mean: Floats = inputs.mean(axis=0, dtype=np.float64).astype(inputs.dtype)
    return mean


def _class_means(data: Dataset, start_from: Model | None) -> Floats:
    """Each class's mean training case. One with no cases keeps its earlier mean, or takes the overall one."""
    inputs, labels = data.train.inputs, data.train.labels
    if start_from and start_from.classes == data.classes and start_from.class_means is not None:
        means = start_from.class_means.astype(inputs.dtype)
    else:
        means = np.tile(_mean_case(inputs), (len(data.classes), 1))
    for label in np.unique(labels[labels != UNLABELLED]):
        means[label] = _mean_case(inputs[labels == label])
    return means
