"""A softmax on the stack's features, which stay as greedy training left them."""

import numpy as np

from rbm_engine.core.effort import Shapes, epoch_work, pass_work
from rbm_engine.data.dataset import Dataset
from rbm_engine.errors import UnsupportedError
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Layer, Network, upward_layer
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.recipe.holdout import Counts
from rbm_engine.training.recipe.options import ClassifierOptions, Fields, TrainingOptions, merge
from rbm_engine.training.supervised.methods import Method, Start
from rbm_engine.training.supervised.network import NetworkLearner, optimiser_defaults, output_layer


def _defaults(asked: TrainingOptions) -> Fields:
    classifier = {"learning_rate": 0.02, "weight_decay": 0.01, "label_smoothing": 0, "rectify": False}
    return merge({"augment": False, "classifier": classifier}, optimiser_defaults(asked))


def _check(options: TrainingOptions, classifier: ClassifierOptions) -> None:
    if options.augment:
        raise UnsupportedError(
            "augment cannot distort frozen features; set it to false, or change the method."
        )


def _cost(
    options: ClassifierOptions, shapes: Shapes, classes: int, counts: Counts, predicting: float
) -> float:
    output = [(shapes[-1][1], classes)]
    return epoch_work(
        output, counts.labelled, options.batch_size, 2
    ) + counts.labelled_validation * pass_work(output)


def _start(options: TrainingOptions, model: Model, data: Dataset, start_from: Model | None) -> Start[Network]:
    output = start_from and start_from.classes == model.classes and _softmax_on_the_stack(start_from)
    if not output:
        randomness = random_stream(options, Purpose.WEIGHTS)
        output = output_layer(options, model.rbms[-1].hidden_units, len(model.classes), randomness)
    return Start(Network((output,)), frozen=tuple(upward_layer(rbm) for rbm in model.rbms))


def _softmax_on_the_stack(model: Model) -> Layer | None:
    """The model's output layer, unless fine-tuning has fitted it to other features than the RBMs'."""
    if not isinstance(model.classifier, Network) or model.classifier.rejects:
        return None
    *hidden, output = model.classifier.layers
    is_same = [
        np.array_equal(layer.weights, rbm.weights) for layer, rbm in zip(hidden, model.rbms, strict=False)
    ]
    return output if is_same == [True] * len(model.rbms) else None


METHOD = Method(
    defaults=_defaults, check=_check, cost=_cost, start=_start, learner=NetworkLearner, stores_features=True
)
