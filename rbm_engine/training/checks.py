"""Refusing, before any work is done, the requests that cannot be trained."""

import numpy as np

from rbm_engine.core.arrays import as_floats
from rbm_engine.core.units import unit_type_of
from rbm_engine.data.dataset import UNLABELLED, Dataset, Split
from rbm_engine.data.inputs import Table
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model import Model
from rbm_engine.model.classifiers import BeliefNet
from rbm_engine.training.recipe.holdout import count_cases
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.supervised.methods import method_of
from rbm_engine.training.supervised.rejection import check_rejection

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
    if labels.dtype.kind not in "iu" or labels.min() < UNLABELLED or labels.max() >= len(dataset.classes):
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


def check_classes(dataset: Statistics, start_from: Model | None, rehearses: bool) -> None:
    is_known = start_from is not None and set(dataset.classes) < set(start_from.classes)
    if len(dataset.classes) < 2 and not (is_known or rehearses):
        raise EngineError('The data has only one class; set "classifier" to null, or add another.')


def check_options(options: TrainingOptions, dataset: Statistics) -> None:
    layers = len(options.layer_sizes)
    lengths = {"hidden_type": len(options.unit_types) - 1, "pretrain.learning_rate": len(options.layer_rates)}
    for name, length in lengths.items():
        if length != layers:
            raise EngineError(f"{name} must be one value, or a list of {layers}: one for each layer.")
    if dataset.real_valued and options.visible_type == "binary":
        raise UnsupportedError('Binary units cannot model real-valued data; set visible_type to "gaussian".')
    _check_pretraining(options)
    if options.pretrain.sparsity_target is not None and "binary" not in options.unit_types[1:]:
        raise UnsupportedError("pretrain.sparsity_target applies only to binary hidden units; leave it out.")
    if options.classifier:
        _check_classifier(options.classifier, options, dataset)
    check_rejection(options, bool(dataset.image_shape))
    if options.augment and (dataset.image_shape is None or options.visible_type != "binary"):
        raise UnsupportedError("augment needs pictures in 0..1 and binary visible units; set it to false.")
    if options.augment and options.classifier is None:
        raise UnsupportedError("augment needs a classifier; set it to false.")


def _check_pretraining(options: TrainingOptions) -> None:
    pretrain = options.pretrain
    if pretrain.gradient != "plain" and not options.biases:
        raise UnsupportedError('Centring needs biases; set pretrain.gradient to "plain".')
    if pretrain.temperatures > 1 and not options.can_temper:
        raise UnsupportedError(
            'Tempering needs the method "pcd", sample_reconstruction, a gradient that is not "plain" and '
            "units that are not rectified; set pretrain.temperatures to 1."
        )


def _check_classifier(classifier: ClassifierOptions, options: TrainingOptions, dataset: Statistics) -> None:
    counts = count_cases(dataset, options.validation_fraction)
    if not counts.labelled:
        raise EngineError('The training cases have no labels; set "classifier" to null, or add labels.')
    needs_validation = {
        "A list of classifier.learning_rate values": len(classifier.rates) > 1,
        "classifier.keep_best": classifier.keep_best,
        "classifier.patience": classifier.patience is not None,
    }
    for what, is_asked in needs_validation.items():
        if is_asked and not counts.labelled_validation:
            raise EngineError(
                f"{what} needs labelled validation cases, and there are none. "
                "Raise validation_fraction, add a validation split, or do without it."
            )
    if classifier.folds:
        is_plain = not (
            options.augment or options.negatives or options.has_label_units or classifier.rates[1:]
        )
        if not (is_plain and 2 <= classifier.folds <= counts.labelled and not classifier.keep_best):
            raise UnsupportedError(
                "classifier.folds needs 2 or more, a labelled case for each, one learning rate, a network, "
                "and no keep_best, distortions or negatives; set it to 0."
            )
    method_of(classifier).check(options, classifier)


def check_start(options: TrainingOptions, dataset: Statistics, model: Model) -> None:
    sizes = [rbm.hidden_units for rbm in model.rbms]
    types = [unit_type_of(units) for units in (model.rbms[0].visible, *(rbm.hidden for rbm in model.rbms))]
    if (sizes, types) != (options.layer_sizes, options.unit_types):
        raise EngineError(
            f"start_from has hidden_units {sizes} and unit types {types}, which cannot change. "
            "Leave out hidden_units, visible_type and hidden_type."
        )
    is_belief_net = isinstance(model.classifier, BeliefNet)
    if is_belief_net != options.has_label_units:
        raise UnsupportedError(
            f"start_from has {'' if is_belief_net else 'no '}label units, so classifier.method "
            f'{"must" if is_belief_net else "cannot"} be "wake_sleep". Change it, or train afresh.'
        )
    if is_belief_net and not set(dataset.classes) <= set(model.classes):
        raise UnsupportedError("start_from has no label units for some of the data's classes; train afresh.")
