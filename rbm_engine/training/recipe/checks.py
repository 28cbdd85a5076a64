"""Refusing, before any work is done, the requests that cannot be trained."""

from typing import cast

import numpy as np

from rbm_engine.core.arrays import as_floats
from rbm_engine.core.units import unit_type_of
from rbm_engine.data.dataset import UNLABELLED, Dataset, Split
from rbm_engine.data.inputs import Table
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model import Model
from rbm_engine.model.classifiers import BeliefNet
from rbm_engine.training.recipe.holdout import Counts, count_cases
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions
from rbm_engine.training.recipe.rules import can_replay, is_regression
from rbm_engine.training.recipe.statistics import Statistics

LARGEST_INPUT = 1e30


def check_data(dataset: Dataset) -> None:
    if dataset.train.inputs.ndim != 2 or not dataset.train.inputs.size:
        raise EngineError("The training split must be a matrix with at least one case, one case to a row.")
    if dataset.description.width != dataset.width:
        raise EngineError(f"The image_shape or the columns must cover the {dataset.width} values of a case.")
    for name, split in dataset.splits.items():
        if split.inputs.shape[1:] != (dataset.width,) or split.labels.shape != (len(split),):
            raise EngineError(
                f"Each case of the {name} split must have {dataset.width} values and one label."
            )
        if len(split):
            _check_values(name, split, dataset)


def _check_values(name: str, split: Split, dataset: Dataset) -> None:
    labels = split.labels
    if dataset.label_kind == "number":
        if labels.dtype.kind != "f" or (np.abs(labels) > LARGEST_INPUT).any():
            raise EngineError(f"Each label of the {name} split must be a finite float, or NaN for none.")
    elif labels.dtype.kind not in "iu" or labels.min() < UNLABELLED or labels.max() >= len(dataset.classes):
        raise EngineError(
            f"Each label of the {name} split must be an index into the {len(dataset.classes)} classes, "
            f"or {UNLABELLED} for none."
        )
    inputs = as_floats(split.inputs, name)
    if isinstance(dataset.description, Table):
        dataset.description.check(inputs, slack=1e-6)
        inputs = inputs[~np.isnan(inputs)] if np.isnan(inputs.min()) else inputs
    low, high = float(inputs.min(initial=np.inf)), float(inputs.max(initial=-np.inf))
    if not -LARGEST_INPUT < low <= high < LARGEST_INPUT:
        raise EngineError(f"The {name} split has values that are NaN, infinite or vast; remove those cases.")
    if dataset.image_shape and not dataset.real_valued and (low < -1e-6 or high > 1 + 1e-6):
        raise EngineError(
            f"The {name} split's values run from {low:g} to {high:g}. "
            "Scale them to 0..1, or mark the data as real-valued."
        )


def check_recipe(options: TrainingOptions, statistics: Statistics, parent: Model | None) -> None:
    data, counts = statistics.sample, count_cases(statistics, options.validation_fraction)
    if parent:
        _check_parent(options, data, parent)
    layers = len(options.layer_sizes)
    lengths = {"hidden_type": len(options.unit_types) - 1, "pretrain.learning_rate": len(options.layer_rates)}
    for name, length in lengths.items():
        if length != layers:
            raise EngineError(f"{name} must be one value, or a list of {layers}: one for each layer.")
    if options.classifier:
        _check_classifier(options, data, counts, parent)
    if options.pretrain.keep_best and not counts.validation:
        raise EngineError(
            "pretrain.keep_best needs validation cases, and there are none. "
            "Raise validation_fraction, add a validation split, or set it to false."
        )
    if data.real_valued and options.visible_type == "binary":
        raise UnsupportedError('Binary units cannot model real-valued data; set visible_type to "gaussian".')
    _check_added_cases(options, data, parent)
    _check_pretraining(options, is_continued=parent is not None)


def _check_added_cases(options: TrainingOptions, data: Dataset, parent: Model | None) -> None:
    if options.augment and not (data.image_shape and options.can_augment):
        raise UnsupportedError(
            "augment needs pictures in 0..1, binary visible units and a classifier that is not frozen; "
            "set it to false."
        )
    if options.negatives and not (data.image_shape and options.can_reject):
        raise UnsupportedError(
            'negatives needs pictures in 0..1, binary visible units and classifier.method "fine_tune"; '
            "set it to 0."
        )
    if options.rehearsal and not (parent and can_replay(options, data, parent)):
        raise UnsupportedError(
            "rehearsal needs a start_from with a classifier, and for new classes a network; set it to 0."
        )


def _check_pretraining(options: TrainingOptions, is_continued: bool) -> None:
    pretrain, (first, *upper) = options.pretrain, options.unit_types[1:]
    if pretrain.gradient != "plain" and not options.biases:
        raise UnsupportedError('Centring needs biases; set pretrain.gradient to "plain".')
    if pretrain.temperatures > 1 and not options.can_temper:
        raise UnsupportedError(
            'Tempering needs the method "pcd", sample_reconstruction, a gradient that is not "plain" and '
            "units that are not rectified; set pretrain.temperatures to 1."
        )
    if pretrain.sparsity_target is not None and "binary" not in options.hidden_types:
        raise UnsupportedError("pretrain.sparsity_target applies only to binary hidden units; leave it out.")
    if pretrain.search and not pretrain.keep_best:
        raise UnsupportedError("pretrain.search needs pretrain.keep_best; set that, or search nothing.")
    if "hidden_units" in pretrain.search and (is_continued or upper):
        raise UnsupportedError("pretrain.search can change hidden_units only in one new RBM.")
    if pretrain.keep_best and (first != "binary" or (options.has_label_units and not upper)):
        raise UnsupportedError(
            "pretrain.keep_best, and so the density preset, needs a first RBM with binary hidden units and "
            "no label units; change those, or set it to false."
        )


def _check_classifier(options: TrainingOptions, data: Dataset, counts: Counts, parent: Model | None) -> None:
    classifier = cast(ClassifierOptions, options.classifier)
    if not counts.labelled:
        raise EngineError('The training cases have no labels; set "classifier" to null, or add labels.')
    is_known = parent and set(map(str, data.classes)) < set(map(str, parent.classes))
    if options.is_autoencoder or is_regression(options, data):
        of_classes = options.negatives, classifier.label_smoothing, classifier.self_training_epochs
        if options.has_label_units or any(of_classes):
            raise UnsupportedError(
                "wake_sleep, negatives, label_smoothing and self_training_epochs need a label of classes, "
                "and this network predicts a number or its own input. Leave them out."
            )
        if options.is_autoencoder and classifier.folds:
            raise UnsupportedError("An autoencoder is not cross-validated; set classifier.folds to 0.")
    elif len(data.classes) < 2 and not (is_known or options.rehearsal):
        raise EngineError('The data has only one class; set "classifier" to null, or add another.')
    if classifier.needs_validation and not counts.labelled_validation:
        raise EngineError(
            "classifier.keep_best, classifier.patience and a list of rates need labelled validation cases, "
            "and there are none. Raise validation_fraction, add a validation split, or do without them."
        )
    if options.has_label_units and set(options.hidden_types) != {"binary"}:
        raise UnsupportedError('wake_sleep needs binary hidden units; set hidden_type to "binary".')
    if options.has_label_units and classifier.optimiser != "momentum":
        raise UnsupportedError('wake_sleep cannot use Adam; set classifier.optimiser to "momentum".')
    is_plain = not (options.augment or options.negatives or options.has_label_units or classifier.keep_best)
    can_fold = is_plain and len(classifier.rates) == 1 and 2 <= classifier.folds <= counts.labelled
    if classifier.folds and not can_fold:
        raise UnsupportedError(
            "classifier.folds needs 2 or more, a labelled case for each, one learning rate, a network, "
            "and no keep_best, distortions or negatives; set it to 0."
        )


def _check_parent(options: TrainingOptions, data: Dataset, model: Model) -> None:
    sizes = [rbm.hidden_units for rbm in model.rbms]
    types = [unit_type_of(units) for units in (model.rbms[0].visible, *(rbm.hidden for rbm in model.rbms))]
    if (sizes, types) != (options.layer_sizes, options.unit_types):
        raise EngineError(
            f"start_from has hidden_units {sizes} and unit types {types}, which cannot change. "
            "Leave out hidden_units, visible_type and hidden_type."
        )
    if model.classifier and is_regression(options, data):
        raise UnsupportedError(
            "start_from predicts classes, but the data's label was read as a quantity. "
            "Read the data again with label_kind set to class, or train afresh."
        )
    is_belief_net = isinstance(model.classifier, BeliefNet)
    if is_belief_net != options.has_label_units:
        raise UnsupportedError(
            f"start_from has {'' if is_belief_net else 'no '}label units, so classifier.method "
            f'{"must" if is_belief_net else "cannot"} be "wake_sleep". Change it, or train afresh.'
        )
    if is_belief_net and not set(map(str, data.classes)) <= set(map(str, model.classes)):
        raise UnsupportedError("start_from has no label units for some of the data's classes; train afresh.")
