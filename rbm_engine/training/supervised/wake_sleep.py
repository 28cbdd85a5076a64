"""Contrastive wake-sleep: the "up-down" algorithm of Hinton, Osindero and Teh (2006).

Wake states, sampled upwards from the data, teach the generative weights to predict the layer below. The top
RBM learns by contrastive divergence from the highest of them. Sleep states, sampled downwards from where its
chains end, teach the recognition weights to predict the layer above.

At full rate, sleep fits the recognition weights to the net's dreams, and they drift away from the features
that the top RBM has learnt to label. So sleep goes slowly, and the objective also has a multiple of
log p(label | case), as in Larochelle and Bengio (2008), whose gradient reaches the recognition weights.
"""

from typing import cast

import numpy as np

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import label_log_probabilities, mean_hidden_from_visible
from rbm_engine.core.units import Elementwise, Softmax
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.model.classifiers import BeliefNet, Layer, propagate, sample_through
from rbm_engine.training.loop.epochs import Trainer
from rbm_engine.training.loop.optimisers import Optimiser
from rbm_engine.training.rbm.contrastive_divergence import ContrastiveDivergence
from rbm_engine.training.rbm.pretraining import with_label_units
from rbm_engine.training.recipe.options import ClassifierOptions, PretrainOptions
from rbm_engine.training.supervised.learner import ClassifierLearner
from rbm_engine.training.supervised.network import layer_arrays, layers_over

TOP_ARRAYS = 3
SLEEP_PACE = 0.1
LEAST_DOUBT = 1e-3
"""A case whose label has nearer than this to all the probability is left out of the labels' gradient."""


class WakeSleepLearner(ClassifierLearner):
    classifier: BeliefNet

    def __init__(
        self, trainer: Trainer, name: str, options: ClassifierOptions, start: BeliefNet, data: Dataset
    ) -> None:
        depth, directed = len(start.recognition), [*start.recognition, *start.generative]
        super().__init__(trainer, name, options, data, [*start.top.arrays, *layer_arrays(directed)])
        top = start.top.with_arrays(*self.parameters.arrays[:TOP_ARRAYS])
        layers = layers_over(self.parameters.arrays[TOP_ARRAYS:], directed)
        self.classifier = BeliefNet(layers[:depth], layers[depth:], top)
        biases, velocity = trainer.options.biases, self.keep if options.momentum else None
        self._optimiser = Optimiser(self.parameters, options.weight_decay, biases, velocity)
        self._label_optimiser = Optimiser(self.parameters, 0, biases, None)
        plain = PretrainOptions(method="cd", gradient="plain")
        self._top = ContrastiveDivergence(top, plain, self.batches.size, self.keep, trainer.reporter.pulse)
        self._ones = np.ones(self.batches.size, top.weights.dtype)

    def update(self, batch: Split, rate: float, randomness: Randomness) -> None:
        net, options, depth = self.classifier, self.options, len(self.classifier.recognition)
        means, wake = sample_through(net.recognition, batch.inputs, randomness)
        predicted = label_log_probabilities(net.top, wake[-1])
        self.score(predicted, batch)
        if options.discrimination:
            # While many labels are in doubt, the full weight would swamp the generative gradient.
            doubt = 1 - float(np.exp(predicted[np.arange(len(batch)), batch.labels]).mean())
            weight = options.discrimination / (1 + options.discrimination * doubt)
            self._label_optimiser.begin(rate * weight / (1 - options.momentum), 0, len(batch))
            add_label_gradient(self._label_optimiser, net, means, wake, predicted, batch.labels, randomness)
        self._optimiser.begin(rate, options.momentum, len(batch))
        labelled = with_label_units(Split(wake[-1], batch.labels), predicted.shape[1])
        sweeps = -(-options.gibbs_steps * (len(self.records) + 1) // options.epochs)
        self._top.add_gradient(self._optimiser, labelled.inputs, sweeps, randomness)
        dream = self._top.fantasies[:, : wake[-1].shape[1]]
        sleep = sample_through(net.generative[:0:-1], dream, randomness)[1][::-1]
        if depth:
            # Recognition will be given grey inputs, so it dreams grey ones too.
            sleep.insert(0, propagate(net.generative[:1], sleep[0]))
        for i in range(depth):
            self._teach(i, net.recognition[i], given=sleep[i], wanted=sleep[i + 1], pace=SLEEP_PACE)
            self._teach(depth + i, net.generative[i], given=wake[i + 1], wanted=wake[i], pace=1)

    def _teach(self, index: int, layer: Layer, given: Floats, wanted: Floats, pace: float) -> None:
        """The delta rule, which is the gradient of log p(wanted | given)."""
        error = pace * (wanted - propagate([layer], given))
        self._optimiser.add_gradient(TOP_ARRAYS + 2 * index, error, given)
        self._optimiser.add_gradient(TOP_ARRAYS + 2 * index + 1, self._ones, error)


def add_label_gradient(
    optimiser: Optimiser,
    net: BeliefNet,
    means: list[Floats],
    states: list[Floats],
    predicted: Floats,
    labels: Integers,
    randomness: Randomness,
) -> None:
    """Of log p(label | case), from each layer's `means` and `states` and the log-probabilities `predicted`.

    It is the top's goodness gradient with the label on, less that with a rival on, times the doubt
    1 − p(label). Drawing one rival keeps it unbiased. Below the top, states pass for their means.
    """
    doubt = -np.expm1(predicted[np.arange(len(labels)), labels])
    if not len(rows := np.flatnonzero(doubt > LEAST_DOUBT)):
        return
    one_hot = (labels[rows, None] == np.arange(predicted.shape[1])).astype(predicted.dtype)
    rivals = Softmax(predicted.shape[1]).draw(np.where(one_hot, -np.inf, predicted[rows]), randomness)
    visible = np.block([[states[-1][rows], one_hot], [states[-1][rows], rivals]])
    shares, ones = np.append(doubt[rows], -doubt[rows]), np.ones(2 * len(rows), doubt.dtype)
    hidden = shares[:, None] * mean_hidden_from_visible(net.top, visible)
    slope = np.add(*np.split(hidden, 2)) @ net.top.weights[:, : states[-1].shape[1]]
    for index, factors in enumerate([(hidden, visible), (shares, visible), (ones, hidden)]):
        optimiser.add_gradient(index, *factors)
    for i, layer in reversed(list(enumerate(net.recognition))):
        above = cast(Elementwise, layer.units).backpropagate(means[i + 1][rows], slope)
        if i:
            slope = above @ layer.weights
        optimiser.add_gradient(TOP_ARRAYS + 2 * i, above, states[i][rows])
        optimiser.add_gradient(TOP_ARRAYS + 2 * i + 1, ones[: len(rows)], above)
