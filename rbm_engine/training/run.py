"""A whole training job: prepare the data, stack RBMs, train the classifier, and measure the result."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from rbm_engine.arrays import Floats
from rbm_engine.classifiers import BeliefNet, Classifier, Layer, Network
from rbm_engine.dataset import Dataset, Split
from rbm_engine.errors import DivergedError
from rbm_engine.evaluation import Evaluation, evaluate
from rbm_engine.familiarity import calibrate
from rbm_engine.model import Model, Standardisation
from rbm_engine.training.costs import FINAL_STAGE, stage_work
from rbm_engine.training.diagnosis import diagnose
from rbm_engine.training.epochs import Purpose, Trainer, random_stream
from rbm_engine.training.fine_tuning import rectified
from rbm_engine.training.holdout import hold_out
from rbm_engine.training.monitoring import reconstruction_errors, sample_cases
from rbm_engine.training.options import ClassifierOptions, TrainingOptions
from rbm_engine.training.presets import resolve
from rbm_engine.training.pretraining import initial_rbm, mean_case, pretrain, upward_layer
from rbm_engine.training.progress import Progress, Reporter
from rbm_engine.training.selection import train_classifier
from rbm_engine.training.state import Record, TrainingState
from rbm_engine.training.wake_sleep import untied

_THREAD_POOLS = ThreadpoolController()
CASES_SAMPLED = 256


def train(
    dataset: Dataset,
    options: TrainingOptions,
    *,
    start_from: Model | None = None,
    resume: bytes | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Model:
    """Train a model, afresh or on from `start_from`.

    `on_progress` is called several times a second, and may raise to cancel. To `resume` from one of its
    checkpoints, repeat the same arguments; the result is identical to an unbroken run's.
    """
    options = resolve(options, dataset, start_from)
    if start_from and start_from.classes and set(dataset.classes) <= set(start_from.classes):
        dataset = dataset.with_classes(start_from.classes)
    recipe = f"{options.model_dump_json()} {dataset.train.inputs.shape} {dataset.classes}"
    state = TrainingState(recipe) if resume is None else TrainingState.from_bytes(resume, recipe)
    # NumPy and SciPy each bring a BLAS, whose threads would fight; and results must not depend on the cores.
    # Overflow is looked for after each epoch, so NumPy need not warn of it.
    with _THREAD_POOLS.limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        return _train(dataset, options, start_from, state, on_progress)


def _train(
    dataset: Dataset,
    options: TrainingOptions,
    start_from: Model | None,
    state: TrainingState,
    on_progress: Callable[[Progress], None] | None,
) -> Model:
    work = stage_work(options, dataset)
    dataset = hold_out(dataset, options.validation_fraction, random_stream(options, Purpose.HOLD_OUT))
    standardisation = start_from.standardisation if start_from else _standardisation(options, dataset)
    visible = replace(
        dataset,
        train=_as_visible(dataset.train, standardisation, options),
        validation=_as_visible(dataset.validation, standardisation, options) if dataset.validation else None,
    )
    first, *upper = (
        start_from.rbms
        if start_from
        else [initial_rbm(options, 1, visible.train.inputs, len(dataset.classes))]
    )
    trainer = Trainer(options, state, Reporter(on_progress, work, state, first))
    model = Model(
        pretrain(trainer, visible, first, upper),
        image_shape=dataset.image_shape,
        real_valued=dataset.real_valued,
        input_mean=mean_case(visible.train.inputs),
        standardisation=standardisation,
        request=options.model_dump(mode="json"),
        history=state.history,
    )
    if options.classifier:
        model = replace(model, classes=dataset.classes, class_means=_class_means(visible))
        start = _initial_classifier(options, options.classifier, model, visible, start_from)
        best, trials = train_classifier(trainer, options.classifier, start, visible)
        metrics: Record = {
            "learning_rate": best.learning_rate,
            "epoch": best.epoch,
            "learning_rate_search": [trial.summary() for trial in trials],
        }
        model = replace(model, classifier=best.classifier, metrics=metrics)
    return _finish(trainer.reporter, model, dataset, visible)


def _standardisation(options: TrainingOptions, dataset: Dataset) -> Standardisation | None:
    if options.visible_type == "binary":
        return None
    inputs = dataset.train.inputs
    mean, scale = inputs.mean(axis=0, dtype=np.float64), inputs.std(axis=0, dtype=np.float64)
    if dataset.image_shape:
        # Pixels share their units, and a corner that is almost always blank must not be magnified.
        scale = np.maximum(scale, scale.mean() / 2)
    is_constant = inputs.min(axis=0) == inputs.max(axis=0)
    return Standardisation(mean, np.where(is_constant | (scale == 0), 1.0, scale))


def _as_visible(split: Split, standardisation: Standardisation | None, options: TrainingOptions) -> Split:
    inputs = (
        (split.inputs - standardisation.mean) / standardisation.scale if standardisation else split.inputs
    )
    return Split(np.ascontiguousarray(inputs, options.precision), split.labels)


def _class_means(data: Dataset) -> Floats:
    """The mean training case of each class; for a class with no cases, of them all."""
    inputs, labels = data.train.inputs, data.train.labels
    members = (inputs[labels == label] for label in range(len(data.classes)))
    return np.array([mean_case(cases if len(cases) else inputs) for cases in members])


def _initial_classifier(
    options: TrainingOptions,
    classifier: ClassifierOptions,
    model: Model,
    data: Dataset,
    start_from: Model | None,
) -> Classifier:
    """A copy of the stack with a new output layer, or as much of `start_from`'s classifier as still fits."""
    earlier = start_from.classifier if start_from else None
    if classifier.method == "wake_sleep":
        return earlier if isinstance(earlier, BeliefNet) else untied(model.rbms)
    layers, randomness = [upward_layer(rbm) for rbm in model.rbms], random_stream(options, Purpose.WEIGHTS)
    if start_from and isinstance(earlier, Network):
        if start_from.classes == model.classes:
            return earlier
        layers = list(earlier.layers[:-1])
    elif classifier.rectify and classifier.method == "fine_tune":
        layers = rectified(layers, sample_cases(data.train.inputs, CASES_SAMPLED), options.biases, randomness)
    classes = len(model.classes)
    weights = randomness.initial_weights(classes, len(layers[-1].bias))
    output = Layer(weights.astype(options.precision), np.zeros(classes, options.precision), "gaussian")
    return Network((*layers, output))


def _finish(reporter: Reporter, model: Model, dataset: Dataset, visible: Dataset) -> Model:
    """Add the metrics, the warnings, and the test for unfamiliar inputs."""
    reporter.begin(FINAL_STAGE)
    evaluations = _evaluations(model, dataset, reporter)
    metrics: Record = {name: evaluation.scores for name, evaluation in evaluations.items()}
    if model.classifier is None:
        for name, split in dataset.splits.items():
            if len(split):
                cases = model.to_visible(sample_cases(split.inputs, CASES_SAMPLED))
                metrics[name] = reconstruction_errors(model.rbms[0], cases)
    for name, scores in metrics.items():
        if not all(map(math.isfinite, scores.values())):
            raise DivergedError(f"The model overflows on the {name} split; check it for extreme values.")
    if isinstance(model.classifier, BeliefNet):
        greedy = replace(model, classifier=untied(model.rbms))
        metrics["greedy"] = {name: e.scores for name, e in _evaluations(greedy, dataset, reporter).items()}
    metrics["warnings"] = diagnose(model, dataset.train.inputs, evaluations)
    validation = visible.validation.inputs if visible.validation else None
    familiarity = calibrate(model.rbms[0], visible.train.inputs, validation)
    reporter.begin(FINAL_STAGE, done=1.0)
    return replace(model, metrics=metrics | model.metrics, familiarity=familiarity)


def _evaluations(model: Model, dataset: Dataset, reporter: Reporter) -> dict[str, Evaluation]:
    if model.classifier is None:
        return {}
    labelled = {name: split.labelled() for name, split in dataset.splits.items()}
    return {name: evaluate(model, split, reporter.pulse) for name, split in labelled.items() if len(split)}
