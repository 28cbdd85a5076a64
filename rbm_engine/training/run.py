"""A whole training job: prepare the data, stack RBMs, train the classifier, and measure the result."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np
from threadpoolctl import ThreadpoolController

from rbm_engine.core.arrays import Floats, as_floats
from rbm_engine.core.units import Units
from rbm_engine.data.dataset import UNLABELLED, Dataset, Split
from rbm_engine.data.framing import Framing, measure_framing
from rbm_engine.data.standardisation import Standardisation
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Classifier
from rbm_engine.model.evaluation import Evaluation
from rbm_engine.training.costs import stage_work
from rbm_engine.training.finishing import finish
from rbm_engine.training.loop.epochs import Purpose, Trainer, random_stream
from rbm_engine.training.loop.progress import Progress, Reporter
from rbm_engine.training.loop.state import Record, TrainingState, recipe_of
from rbm_engine.training.presets import as_trained, resolve
from rbm_engine.training.rbm.density import Search
from rbm_engine.training.rbm.imputation import Imputer, known_mean
from rbm_engine.training.rbm.likelihood import LikelihoodEstimator
from rbm_engine.training.rbm.pretraining import initial_rbm, pretrain, train_rbm
from rbm_engine.training.recipe.holdout import hold_out
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.supervised.methods import Start, method_of
from rbm_engine.training.supervised.rejection import checked_counterexamples, with_negatives
from rbm_engine.training.supervised.replay import with_distillation_targets, with_lineage, with_replay
from rbm_engine.training.supervised.selection import train_classifier
from rbm_engine.training.supervised.self_training import self_train
from rbm_engine.training.supervised.widening import widened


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
    dataset = as_trained(dataset, options, start_from)
    parent = start_from
    if start_from and options.rehearsal and options.classifier:
        start_from, dataset = widened(start_from, dataset)
    if start_from and start_from.classes and set(dataset.classes) <= set(start_from.classes):
        dataset = dataset.with_classes(start_from.classes)
    counterexamples = checked_counterexamples(counterexamples, options, dataset)
    has_checkpoints = on_progress or resume is not None
    recipe = recipe_of(options, dataset, start_from, counterexamples) if has_checkpoints else ""
    state = TrainingState(recipe) if resume is None else TrainingState.from_bytes(resume, recipe)
    # NumPy and SciPy each bring a BLAS, whose threads would fight; and results must not depend on the cores.
    # Overflow is looked for after each epoch, so NumPy need not warn of it.
    with _thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        model = _train(dataset, options, start_from, counterexamples, state, on_progress)
        return with_lineage(model, options, dataset, parent)


def _train(
    dataset: Dataset,
    options: TrainingOptions,
    start_from: Model | None,
    counterexamples: Floats | None,
    state: TrainingState,
    on_progress: Callable[[Progress], None] | None,
) -> Model:
    work = stage_work(options, Statistics.of(dataset))
    dataset = hold_out(dataset, options.validation_fraction, random_stream(options, Purpose.HOLD_OUT))
    model, visible = _untrained(dataset, options, start_from)
    trainer = Trainer(options, state, Reporter(on_progress, work, state, model.rbms[0]))
    model, visible = _with_rbms(trainer, model, dataset, visible, start_from)
    cross_validated: dict[str, Evaluation] = {}
    if options.classifier:
        model = replace(model, classes=dataset.classes, class_means=_class_means(visible, start_from))
        start = method_of(options.classifier).start(options, model, visible, start_from)
        examples = with_negatives(visible, options, model.framing, counterexamples)
        examples = with_distillation_targets(examples, options, start_from)
        model, cross_validated = _with_classifier(trainer, options.classifier, model, start, examples)
    return finish(trainer.reporter, model, dataset, visible, cross_validated)


def _untrained(dataset: Dataset, options: TrainingOptions, start_from: Model | None) -> tuple[Model, Dataset]:
    """A model of the RBMs to start from, and the training and validation cases as its visible units."""
    units = dataset.description.units(options.visible_type)
    visible = replace(dataset, test=None).map_splits(
        lambda split: Split(dataset.description.encode(as_floats(split.inputs, "inputs")), split.labels)
    )
    standardisation = start_from.standardisation if start_from else _standardisation(units, visible)
    visible = visible.map_splits(lambda split: _as_visible(split, standardisation, options))
    visible = with_replay(visible, options, start_from)
    inputs, labels = visible.train.inputs, _label_units(options, dataset)
    model = Model(
        start_from.rbms if start_from else (initial_rbm(options, 1, units, inputs, labels),),
        dataset.description,
        standardisation=standardisation,
        request=options.model_dump(mode="json"),
        framing=start_from.framing if start_from else _framing(dataset),
    )
    return model, visible


def _with_rbms(
    trainer: Trainer, model: Model, dataset: Dataset, visible: Dataset, start_from: Model | None
) -> tuple[Model, Dataset]:
    """The model with its stack trained, and the cases on the scale that it has learnt."""
    options, scaling, (start, *upper) = trainer.options, model.standardisation, model.rbms
    # A model that is continued keeps its standardisation, which its classifier was fitted to.
    learn_gains = options.pretrain.learn_variance and scaling is not None and not start_from
    metrics: Record = {}
    if options.pretrain.keep_best:
        bare = replace(model, rbms=(start,), input_mean=known_mean(visible.train.inputs))
        estimator = LikelihoodEstimator(bare, dataset, trainer.reporter.pulse)
        fit, metrics = Search(trainer, start, visible, estimator, learn_gains).choose()
        first = Imputer(fit.rbm, visible.train.inputs, fit.gains)
    else:
        first = train_rbm(trainer, 1, start, visible, learn_gains)
    rbms, visible, gains = pretrain(trainer, visible, first, upper, _label_units(options, dataset))
    if scaling and gains is not None:
        scaling = replace(scaling, scale=scaling.scale / gains)
    mean, history = known_mean(visible.train.inputs), trainer.state.history
    return replace(
        model, rbms=rbms, standardisation=scaling, input_mean=mean, metrics=metrics, history=history
    ), visible


def _with_classifier(
    trainer: Trainer, options: ClassifierOptions, model: Model, start: Start[Classifier], examples: Dataset
) -> tuple[Model, dict[str, Evaluation]]:
    """The model with its classifier trained, and any figures from cross-validation."""
    best, trials = train_classifier(trainer, options, start, examples)
    chosen = options.model_copy(update={"learning_rate": best.learning_rate})
    classifier = self_train(trainer, chosen, cast(Classifier, best.classifier), start.frozen, examples)
    metrics = model.metrics | {
        "learning_rate": best.learning_rate,
        "epoch": best.epoch,
        "learning_rate_search": [trial.summary() for trial in trials],
    }
    if choice := best.cross_validation:
        metrics["cross_validation"] = {"folds": options.folds, "weight_decay": choice.weight_decay}
    return replace(model, classifier=classifier, metrics=metrics), {
        "validation": choice.evaluation
    } if choice else {}


def _label_units(options: TrainingOptions, dataset: Dataset) -> int:
    return len(dataset.classes) if options.has_label_units else 0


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
