"""Giving a model that is continued the classes that only its new data has."""

from dataclasses import replace
from typing import cast

import numpy as np

from rbm_engine.core.units import Gaussian
from rbm_engine.data.dataset import Classes, Dataset
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Layer, Network
from rbm_engine.training.loop.state import Record

HANDICAP = 4.0
"""How far a new output's logit starts under the others' mean, so that it takes none of their cases."""


def names_of(classes: Classes) -> set[str]:
    """A folder called 7 is the class 7 among digits, and "7" beside a folder called X."""
    return set(map(str, classes))


def widened(model: Model, dataset: Dataset) -> tuple[Model, Dataset]:
    """Both with the classes of either. If some are numbers and some words, all become words."""
    if not isinstance(model.classifier, Network) or set(dataset.classes) <= set(model.classes):
        return model, dataset
    classes = _union(model.classes, dataset.classes)
    by_name = {str(name): name for name in classes}
    dataset = replace(dataset, classes=cast(Classes, tuple(by_name[str(name)] for name in dataset.classes)))
    # A new class takes the row that is appended, at −1.
    old = {str(name): row for row, name in enumerate(model.classes)}
    rows = [old.get(name, -1) for name in by_name]
    outputs = rows + [len(old)] * model.rejects
    *hidden, output = model.classifier.layers
    weights = np.vstack([output.weights, output.weights.mean(axis=0)])[outputs]
    bias = np.append(output.bias, output.bias.mean() - HANDICAP).astype(output.bias.dtype)[outputs]
    network = replace(model.classifier, layers=(*hidden, Layer(weights, bias, Gaussian(len(bias)))))
    means = None if model.class_means is None else np.vstack([model.class_means, model.mean_visible])[rows]
    return replace(model, classifier=network, classes=classes, class_means=means), dataset


def dropped_classes(old: Model, new: Model) -> list[Record]:
    """A warning, if a classifier has lost classes that the one it continues had."""
    lost = sorted(names_of(old.classes) - names_of(new.classes))
    if not (lost and new.classifier):
        return []
    message = (
        f"The model no longer has {len(lost)} of start_from's classes ({', '.join(lost[:10])}), which the "
        "data lacks. To keep them, add cases of them or set rehearsal to 10000."
    )
    return [{"code": "classes_dropped", "message": message}]


def _union(old: Classes, new: Classes) -> Classes:
    if names_of(new) <= names_of(old):
        return old
    names = names_of(old) | names_of(new)
    has_words = any(isinstance(name, str) for name in (*old, *new))
    return tuple(sorted(names)) if has_words else tuple(sorted(map(int, names)))
