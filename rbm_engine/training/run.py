"""A whole training job: prepare the data, stack RBMs, train the classifier, and measure the result."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np
from threadpoolctl import ThreadpoolController

from rbm_engine.arrays import Floats, as_floats
from rbm_engine.classifiers import Classifier
from rbm_engine.dataset import UNLABELLED, Dataset, Split
from rbm_engine.framing import Framing, measure_framing
from rbm_engine.model import Model
from rbm_engine.standardisation import Standardisation
from rbm_engine.training.costs import stage_work
from rbm_engine.training.density import Search
from rbm_engine.training.epochs import Purpose, Trainer, random_stream
from rbm_engine.training.finishing import finish
from rbm_engine.training.holdout import hold_out
from rbm_engine.training.likelihood import LikelihoodEstimator
from rbm_engine.training.methods import has_label_units, method_of
from rbm_engine.training.options import TrainingOptions
from rbm_engine.training.outline import Outline
from rbm_engine.training.presenting import Presenter, known_mean
from rbm_engine.training.presets import resolve
from rbm_engine.training.pretraining import initial_rbm, pretrain, train_rbm
from rbm_engine.training.progress import Progress, Reporter
from rbm_engine.training.rehearsal import with_dreams, with_lineage, with_old_answers
from rbm_engine.training.rejection import with_negatives
from rbm_engine.training.selection import train_classifier
from rbm_engine.training.self_training import self_train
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
    counterexamples: Floats | None = None,
    resume: bytes | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Model:
    """Train a model, afresh or on from `start_from`.

    `counterexamples` are pictures of no class, which join the `negatives` that are made up.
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
        model = _train(dataset, options, start_from, counterexamples, state, on_progress)
        return with_lineage(model, options, dataset, start_from)


def _train(
    dataset: Dataset,
    options: TrainingOptions,
    start_from: Model | None,
    counterexamples: Floats | None,
    state: TrainingState,
    on_progress: Callable[[Progress], None] | None,
) -> Model:
    work = stage_work(options, Outline.of(dataset))
    dataset = hold_out(dataset, options.validation_fraction, random_stream(options, Purpose.HOLD_OUT))
    units = dataset.description.units(options.visible_type)
    visible = replace(dataset, test=None).map_splits(
        lambda split: Split(dataset.description.encode(as_floats(split.inputs, "inputs")), split.labels)
    )
    standardisation = start_from.standardisation if start_from else _standardisation(units, visible)
    visible = visible.map_splits(lambda split: _as_visible(split, standardisation, options))
    visible = with_dreams(visible, options, start_from)
    labels = len(dataset.classes) if has_label_units(options) else 0
    rbms = start_from.rbms if start_from else [initial_rbm(options, 1, units, visible.train.inputs, labels)]
    trainer = Trainer(options, state, Reporter(on_progress, work, state, rbms[0]))
    # A model that is continued keeps its standardisation, which its classifier was fitted to.
    learn_gains = options.pretrain.learn_variance and standardisation is not None and not start_from
    metrics: Record = {}
    if options.pretrain.keep_best:
        bare = Model((rbms[0],), dataset.description, standardisation=standardisation)
        estimator = LikelihoodEstimator(
            replace(bare, input_mean=known_mean(visible.train.inputs)), dataset, trainer.reporter.pulse
        )
        fit, metrics = Search(trainer, rbms[0], visible, estimator, learn_gains).choose()
        first = Presenter(fit.rbm, visible.train.inputs, fit.gains)
    else:
        first = train_rbm(trainer, 1, rbms[0], visible, learn_gains)
    rbms, visible, gains = pretrain(trainer, visible, first, rbms[1:], labels)
    if standardisation and gains is not None:
        standardisation = replace(standardisation, scale=standardisation.scale / gains)
    model = Model(
        rbms,
        dataset.description,
        input_mean=known_mean(visible.train.inputs),
        standardisation=standardisation,
        request=options.model_dump(mode="json"),
        metrics=metrics,
        history=state.history,
        framing=start_from.framing if start_from else _framing(dataset),
    )
    cross_validated = {}
    if options.classifier:
        model = replace(model, classes=dataset.classes, class_means=_class_means(visible, start_from))
        start = method_of(options.classifier).start(options, model, visible, start_from)
        lessons = with_negatives(visible, options, model.framing, counterexamples)
        lessons = with_old_answers(lessons, options, start_from)
        best, trials = train_classifier(trainer, options.classifier, start, lessons)
        chosen = options.classifier.model_copy(update={"learning_rate": best.learning_rate})
        classifier = self_train(trainer, chosen, cast(Classifier, best.classifier), start.frozen, lessons)
        metrics |= {
            "learning_rate": best.learning_rate,
            "epoch": best.epoch,
            "learning_rate_search": [trial.summary() for trial in trials],
        }
        if choice := best.cross_validation:
            metrics["cross_validation"] = {
                "folds": options.classifier.folds,
                "weight_decay": choice.weight_decay,
            }
            cross_validated["validation"] = choice.evaluation
        model = replace(model, classifier=classifier, metrics=metrics)
    return finish(trainer.reporter, model, dataset, visible, cross_validated)


def _framing(dataset: Dataset) -> Framing:
    if dataset.image_shape is None or dataset.real_valued:
        return Framing()
    return measure_framing(dataset.train.inputs.reshape(-1, *dataset.image_shape))


def _standardisation(units: Units, dataset: Dataset) -> Standardisation | None:
    if units.is_discrete:
        return None
    if dataset.image_shape:
        return Standardisation.of_pictures(dataset.train.inputs)
    return Standardisation.of_table(dataset.train.inputs, units)


def _as_visible(split: Split, standardisation: Standardisation | None, options: TrainingOptions) -> Split:
    inputs = standardisation.limit(standardisation.apply(split.inputs)) if standardisation else split.inputs
    return Split(np.ascontiguousarray(inputs, options.precision), split.labels)


def _class_means(data: Dataset, start_from: Model | None) -> Floats:
    """Each class's mean training case. One with no cases keeps its earlier mean, or takes the overall one."""
    inputs, labels = data.train.inputs, data.train.labels
    if start_from and start_from.classes == data.classes and start_from.class_means is not None:
        means = start_from.class_means.astype(inputs.dtype)
    else:
        means = np.tile(known_mean(inputs), (len(data.classes), 1))
    for label in np.unique(labels[labels != UNLABELLED]):
        means[label] = known_mean(inputs[labels == label])
    return means
