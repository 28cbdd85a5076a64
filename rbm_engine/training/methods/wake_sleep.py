"""Contrastive wake-sleep: the "up-down" algorithm of Hinton, Osindero and Teh (2006).

Wake states, sampled upwards from the data, teach the generative weights to predict the layer below. The top
RBM learns by contrastive divergence from the highest of them. Sleep states, sampled downwards from where its
chains end, teach the recognition weights to predict the layer above.
"""

from collections.abc import Sequence

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.classifiers import BeliefNet, Layer, propagate, untied
from rbm_engine.dataset import Dataset, Split
from rbm_engine.effort import Shapes, epoch_work
from rbm_engine.errors import UnsupportedError
from rbm_engine.model import Model
from rbm_engine.randomness import Randomness
from rbm_engine.training.contrastive_divergence import ContrastiveDivergence
from rbm_engine.training.epochs import Stage, Trainer
from rbm_engine.training.holdout import Counts
from rbm_engine.training.methods import Method, Start
from rbm_engine.training.network import RunningScore, layer_arrays, layers_over
from rbm_engine.training.optimisers import Momentum
from rbm_engine.training.options import (
    ClassifierOptions,
    DistortionOptions,
    Fields,
    PretrainOptions,
    TrainingOptions,
)
from rbm_engine.training.pretraining import with_label_units
from rbm_engine.training.state import Record

TOP_ARRAYS = 3
SCORED_A_BATCH = 4


class WakeSleepLearner:
    def __init__(self, trainer: Trainer, stage: Stage, options: ClassifierOptions, start: BeliefNet) -> None:
        self._options, self._epochs = options, stage.epochs
        precision, depth = trainer.options.precision, len(start.recognition)
        directed = [*start.recognition, *start.generative]
        initial = [*start.top.arrays, *layer_arrays(directed)]
        self.parameters = trainer.state.keep(stage.name, [array.astype(precision) for array in initial])
        top = start.top.with_arrays(*self.parameters.arrays[:TOP_ARRAYS])
        layers = layers_over(self.parameters.arrays[TOP_ARRAYS:], directed)
        self.classifier = BeliefNet(layers[:depth], layers[depth:], top)
        velocity = trainer.state.keep_zeros(f"{stage.name}/velocity", self.parameters)
        self._optimiser = Momentum(self.parameters, velocity, options.weight_decay, trainer.options.biases)
        divergence = PretrainOptions(method="cd", gradient="plain")
        keep = trainer.state.scratch(stage.name, precision)
        self._top = ContrastiveDivergence(top, divergence, stage.batches.size, keep, trainer.reporter.pulse)
        self._ones = np.ones(stage.batches.size, precision)
        self._score = RunningScore()

    def update(self, batch: Split, rate: float, epoch: int, randomness: Randomness) -> None:
        net, depth = self.classifier, len(self.classifier.recognition)
        scored = batch.select(slice(SCORED_A_BATCH))
        self._score.add(net.log_probabilities(scored.inputs), scored)
        self._optimiser.begin(rate, self._options.momentum, len(batch))
        wake = _sample_through(net.recognition, batch.inputs, randomness)
        labelled = with_label_units(Split(wake[-1], batch.labels), net.top.visible.blocks[-1].size)
        sweeps = -(-self._options.gibbs_steps * (epoch + 1) // self._epochs)
        self._top.add_gradient(self._optimiser, labelled.inputs, sweeps, randomness)
        dream = self._top.fantasies[:, : wake[-1].shape[1]]
        sleep = _sample_through(net.generative[:0:-1], dream, randomness)[::-1]
        if depth:
            # Recognition will be given grey inputs, so it dreams grey ones too.
            sleep.insert(0, propagate(net.generative[:1], sleep[0]))
        for i in range(depth):
            self._teach(i, net.recognition[i], given=sleep[i], wanted=sleep[i + 1])
            self._teach(depth + i, net.generative[i], given=wake[i + 1], wanted=wake[i])
        self._optimiser.finish()

    def measure(self) -> Record:
        return self._score.take()

    def _teach(self, index: int, layer: Layer, given: Floats, wanted: Floats) -> None:
        """The delta rule, which is the gradient of log p(wanted | given)."""
        error = wanted - propagate([layer], given)
        self._optimiser.add_gradient(TOP_ARRAYS + 2 * index, error, given)
        self._optimiser.add_gradient(TOP_ARRAYS + 2 * index + 1, self._ones, error)


def _sample_through(layers: Sequence[Layer], start: Floats, randomness: Randomness) -> list[Floats]:
    """`start`, and then a sampled state of each layer in turn."""
    states = [start]
    for layer in layers:
        means = propagate([layer], states[-1])
        states.append(layer.units.sample(means, randomness, out=means))
    return states


def _defaults(asked: TrainingOptions) -> Fields:
    return {
        # A generative model spends its weights on whatever it is shown, so the distortions are mild.
        "distortion": {name: round(0.3 * amount, 3) for name, amount in DistortionOptions()},
        "classifier": {
            "optimiser": "momentum",
            "epochs": 80,
            "batch_size": 100,
            "learning_rate": 0.1 if asked.visible_type == "binary" else 0.002,
            "weight_decay": 1e-4,
            "label_smoothing": 0,
            "rectify": False,
        },
    }


def _check(options: TrainingOptions, classifier: ClassifierOptions) -> None:
    if set(options.unit_types[1:]) != {"binary"}:
        raise UnsupportedError('wake_sleep needs binary hidden units; set hidden_type to "binary".')
    if classifier.optimiser != "momentum":
        raise UnsupportedError('wake_sleep cannot use Adam; set classifier.optimiser to "momentum".')


def _cost(
    options: ClassifierOptions, shapes: Shapes, classes: int, counts: Counts, predicting: float
) -> float:
    directed = epoch_work(shapes[:-1], counts.labelled, options.batch_size, 6)
    top = epoch_work(shapes[-1:], counts.labelled, options.batch_size, 4 + options.gibbs_steps)
    return directed + top + counts.labelled_validation * predicting


def _start(
    options: TrainingOptions, model: Model, data: Dataset, start_from: Model | None
) -> Start[BeliefNet]:
    earlier = start_from.classifier if start_from else None
    return Start(earlier if isinstance(earlier, BeliefNet) else untied(model.rbms))


METHOD = Method(
    defaults=_defaults, check=_check, cost=_cost, start=_start, learner=WakeSleepLearner, label_units=True
)
