"""An output layer on the stack's features, which stay as greedy training left them."""

from dataclasses import replace

from rbm_engine.core.effort import Shapes, epoch_work, pass_work
from rbm_engine.data.dataset import Dataset
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Classifier, Network, upward_layer
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.recipe.holdout import Counts
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions
from rbm_engine.training.supervised.methods import Method, Start
from rbm_engine.training.supervised.network import NetworkLearner, with_output_layer


def _cost(
    options: ClassifierOptions, shapes: Shapes, classes: int, counts: Counts, predicting: float
) -> float:
    output = [(shapes[-1][1], classes)]
    return epoch_work(
        output, counts.labelled, options.batch_size, 2
    ) + counts.labelled_validation * pass_work(output)


def _start(
    options: TrainingOptions, model: Model, data: Dataset, earlier: Classifier | None
) -> Start[Network]:
    network = with_output_layer([], options, data, random_stream(options, Purpose.WEIGHTS))
    if isinstance(earlier, Network):
        network = replace(earlier, layers=earlier.layers[-1:])
    return Start(network, frozen=tuple(upward_layer(rbm) for rbm in model.rbms))


METHOD = Method(cost=_cost, start=_start, learner=NetworkLearner, stores_features=True)
