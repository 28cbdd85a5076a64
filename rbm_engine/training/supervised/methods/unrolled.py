"""The deep autoencoder of Hinton and Salakhutdinov (2006): up the stack and down again, untied."""

from dataclasses import replace

from rbm_engine.core.effort import Shapes, epoch_work, pass_work
from rbm_engine.core.units import Gaussian
from rbm_engine.data.dataset import Dataset
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Classifier, Layer, Network, downward_layer, upward_layer
from rbm_engine.model.outputs import InputOutput
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.recipe.holdout import Counts
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions
from rbm_engine.training.supervised.methods import Method, Start
from rbm_engine.training.supervised.methods.fine_tune import rectified
from rbm_engine.training.supervised.network import NetworkLearner

RECTIFIED_OUTPUT = 0.1
"""The factor on the last weights once their inputs are rectified, which makes those far larger."""


def _cost(
    options: ClassifierOptions, shapes: Shapes, classes: int, counts: Counts, predicting: float
) -> float:
    learning = epoch_work(shapes, counts.labelled, options.batch_size, 2.7)
    return 2 * (learning + counts.labelled_validation * pass_work(shapes))


def _start(
    options: TrainingOptions, model: Model, data: Dataset, earlier: Classifier | None
) -> Start[Network]:
    if isinstance(earlier, Network):
        return Start(earlier)
    *hidden, last = [*map(upward_layer, model.rbms), *map(downward_layer, reversed(model.rbms))]
    if options.classifier and options.classifier.rectify:
        hidden = rectified(
            hidden, options, data, random_stream(options, Purpose.WEIGHTS), code=len(model.rbms)
        )
        bias = last.units.bias_for(model.mean_visible, margin=1e-3) if options.biases else last.bias
        last = Layer(RECTIFIED_OUTPUT * last.weights, bias, last.units)
    linear = replace(last, units=Gaussian(len(last.bias)))
    return Start(Network((*hidden, linear), output=InputOutput(last.units)))


METHOD = Method(cost=_cost, start=_start, learner=NetworkLearner)
