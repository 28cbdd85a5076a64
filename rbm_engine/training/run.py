"""A whole training job: prepare the data, stack RBMs, train the classifier, and measure the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

import numpy as np
from threadpoolctl import ThreadpoolController

from rbm_engine.core.arrays import Floats, as_floats
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.data.framing import measure_framing
from rbm_engine.data.standardisation import Standardisation, quantiles_of
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Classifier, Layer, Network, upward_layer
from rbm_engine.model.evaluation import Evaluation
from rbm_engine.training.continuation import Continuation
from rbm_engine.training.costs import stage_work
from rbm_engine.training.finishing import finish
from rbm_engine.training.loop.epochs import Purpose, Trainer, random_stream
from rbm_engine.training.loop.progress import Progress, Reporter
from rbm_engine.training.loop.state import Record, TrainingState, recipe_of
from rbm_engine.training.rbm.density import Search
from rbm_engine.training.rbm.imputation import known_mean, with_ties_spread
from rbm_engine.training.rbm.pretraining import features, initial_rbm, train_rbm
from rbm_engine.training.rbm.prototypes import prototypes_of
from rbm_engine.training.recipe.holdout import hold_out
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions
from rbm_engine.training.recipe.resolving import as_trained, resolve
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.supervised.rejection import checked_counterexamples, with_negatives
from rbm_engine.training.supervised.selection import cross_validate, train_classifier
from rbm_engine.training.supervised.self_training import self_train
from rbm_engine.training.supervised.starts import for_network, network_scale, starting_classifier


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found)

    return ThreadpoolController()


@contextmanager
def _arithmetic() -> Iterator[None]:
    # NumPy and SciPy each bring a BLAS, whose threads would fight; and results must not depend on the cores.
    # Overflow is looked for after each epoch, so NumPy need not warn of it.
    with _thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


@_arithmetic()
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
    if options.is_autoencoder:
        # It learns from every case, and never reads the labels.
        dataset = dataset.map_splits(lambda split: Split(split.inputs, np.zeros(len(split))))
        dataset = replace(dataset, classes=())
    continuation = Continuation(start_from, options) if start_from else None
    if continuation and options.classifier and dataset.label_kind != "number":
        dataset = dataset.with_classes(continuation.classes(dataset.classes))
    counterexamples = checked_counterexamples(counterexamples, options, dataset)
    recipe = recipe_of(options, dataset, start_from, counterexamples)
    state = TrainingState(recipe) if resume is None else TrainingState.from_bytes(resume, recipe)
    work, metrics = stage_work(options, Statistics.of(dataset)), {"cases_learnt": len(dataset.train)}
    dataset = hold_out(dataset, options.validation_fraction, random_stream(options, Purpose.HOLD_OUT))
    model = continuation.stack() if continuation else _untrained(dataset, options)
    model = replace(model, request=options.model_dump(mode="json"), metrics=metrics, history=state.history)
    cases = replace(dataset, test=None)
    cases = continuation.with_replay(cases) if continuation else cases
    visible = cases.map_splits(partial(_as_visible, model, options.precision))
    if continuation:
        options.pretrain.learn_variance = False  # its classifier was fitted to its standardisation
    else:
        units = dataset.description.units(options.visible_type)
        model = replace(model, rbms=(initial_rbm(options, 1, units, visible),))
    trainer = Trainer(options, state, Reporter(on_progress, work, state, model.rbms[0]))
    model, visible = _with_rbms(trainer, model, dataset, visible)
    cross_validated = None
    if options.classifier:
        earlier = continuation.classifier(dataset.classes) if continuation else None
        scale = start_from.network_scale if start_from and earlier else network_scale(options, model, cases)
        model = replace(model, classes=cases.classes, class_means=_class_means(visible), network_scale=scale)
        examples = for_network(model, cases, visible)
        start = starting_classifier(options, model, examples, earlier)
        examples = with_negatives(examples, options, model.framing, counterexamples)
        examples = continuation.with_distillation_targets(examples) if continuation else examples
        model, cross_validated = _with_classifier(trainer, options.classifier, model, start, examples)
    if model.regressor:
        model = replace(model, label_quantiles=quantiles_of(cases.train.labels))
    model = continuation.with_old_statistics(model, dataset) if continuation else model
    model = finish(trainer.reporter, model, dataset, visible, cross_validated)
    return continuation.with_lineage(model, dataset) if continuation else model


def _untrained(dataset: Dataset, options: TrainingOptions) -> Model:
    """A model with no RBMs yet, which knows how to scale and frame its inputs."""
    units = dataset.description.units(options.visible_type)
    shape, inputs = dataset.image_shape, dataset.train.inputs
    model = Model((), dataset.description)
    if shape and not dataset.real_valued:
        model = replace(model, framing=measure_framing(inputs.reshape(-1, *shape)))
    if units.is_discrete:
        return model
    inputs = dataset.description.encode(as_floats(inputs, "inputs"))
    if shape:
        return replace(model, standardisation=Standardisation.of_pictures(inputs))
    # These methods have only the RBMs' own features to go by, where a fine-tuned network sees the numbers.
    keep_shapes = options.method in ("frozen", "wake_sleep")
    return replace(model, standardisation=Standardisation.of_table(inputs, units, keep_shapes))


def _as_visible(model: Model, precision: str, split: Split) -> Split:
    inputs = model.description.encode(as_floats(split.inputs, "inputs"))
    if model.standardisation:
        inputs = model.limit(model.standardisation.apply(inputs))
    return Split(np.ascontiguousarray(inputs, precision), split.labels)


def _with_rbms(trainer: Trainer, model: Model, dataset: Dataset, visible: Dataset) -> tuple[Model, Dataset]:
    """The model with its stack trained, and the cases on the scale that it has learnt."""
    options, (start, *upper), pulse = trainer.options, model.rbms, trainer.reporter.pulse
    metrics: Record = {}
    untied = with_ties_spread(model, visible, random_stream(options, Purpose.GAPS, 1))
    model = replace(model, input_mean=(mean := known_mean(visible.train.inputs)))
    if options.pretrain.keep_best:
        first, metrics = Search(trainer, model, dataset, untied).choose()
    else:
        first = train_rbm(trainer, 1, start, untied)
    model, first = first.model(model), replace(first.absorbed(), start=mean)
    visible = activities = visible.map_splits(partial(first.settled, random_stream(options, Purpose.GAPS)))
    for layer in range(2, len(options.layer_sizes) + 1):
        below = model.rbms[-1]
        activities = activities.map_splits(partial(features, [upward_layer(below)], pulse=pulse))
        start = upper[layer - 2] if upper else initial_rbm(options, layer, below.hidden, activities)
        model = replace(model, rbms=(*model.rbms, train_rbm(trainer, layer, start, activities).rbm))
    model = replace(model, input_mean=known_mean(visible.train.inputs))
    model = model if dataset.image_shape else replace(model, prototypes=prototypes_of(visible.train.inputs))
    return replace(model, metrics=model.metrics | metrics), visible


def _with_classifier(
    trainer: Trainer, options: ClassifierOptions, model: Model, start: Classifier, examples: Dataset
) -> tuple[Model, Evaluation | None]:
    """The model with its classifier trained, and any figures from cross-validation."""
    frozen: tuple[Layer, ...] = ()
    if options.method == "frozen" and isinstance(start, Network):
        frozen, start = start.layers[:-1], replace(start, layers=start.layers[-1:])
        examples = examples.map_splits(partial(features, frozen, pulse=trainer.reporter.pulse))
    choice = None
    if options.folds and isinstance(start, Network):
        choice = cross_validate(trainer, options, start, examples)
        options = options.model_copy(update={"weight_decay": choice.weight_decay})
    classifier, metrics = train_classifier(trainer, options, start, examples)
    if choice:
        classifier = choice.calibration.of_network(classifier)
        metrics["cross_validation"] = {"folds": options.folds, "weight_decay": choice.weight_decay}
    chosen = options.model_copy(update={"learning_rate": metrics["learning_rate"]})
    classifier = self_train(trainer, chosen, classifier, examples)
    if isinstance(classifier, Network):
        classifier = replace(classifier, layers=(*frozen, *classifier.layers))
    model = replace(model.with_network(classifier), metrics=model.metrics | metrics)
    return model, choice.evaluation if choice else None


def _class_means(data: Dataset) -> Floats | None:
    """Each class's mean training case. One with no cases takes the overall mean."""
    inputs, labels = data.train.inputs, data.train.labels
    groups = (inputs[labels == label] for label in range(len(data.classes)))
    means = [known_mean(group if len(group) else inputs) for group in groups]
    return np.array(means) if means else None
