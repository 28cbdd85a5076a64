"""Training a feed-forward network by backpropagation (Rumelhart, Hinton and Williams 1986)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.units import Elementwise, Gaussian
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.model.classifiers import Layer, Network, propagate
from rbm_engine.model.outputs import CLASS_OUTPUT, NumberOutput, Output
from rbm_engine.training.loop.epochs import Trainer
from rbm_engine.training.loop.optimisers import Adam, Optimiser
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions
from rbm_engine.training.supervised.learner import ClassifierLearner

DISTILLED = -2
"""The label of a case whose targets are the outputs that the network gave it at the start."""


def with_output_layer(
    layers: Sequence[Layer], options: TrainingOptions, data: Dataset, randomness: Randomness
) -> Network:
    """A network for the data's labels: any `layers`, and a new last one that takes the top features."""
    output: Output = CLASS_OUTPUT
    rejects = options.negatives > 0
    size = len(data.classes) + rejects
    if data.label_kind == "number":
        output, size = NumberOutput.of(data.train.labelled().labels), 2
    weights = randomness.initial_weights(size, options.layer_sizes[-1]).astype(options.precision)
    last = Layer(weights, np.zeros(size, options.precision), Gaussian(size))
    return Network((*layers, last), rejects, output)


def layer_arrays(layers: Sequence[Layer]) -> list[Floats]:
    return [array for layer in layers for array in (layer.weights, layer.bias)]


def layers_over(arrays: Sequence[Floats], like: Sequence[Layer]) -> tuple[Layer, ...]:
    """The inverse of `layer_arrays`."""
    return tuple(Layer(arrays[2 * i], arrays[2 * i + 1], layer.units) for i, layer in enumerate(like))


class NetworkLearner(ClassifierLearner):
    classifier: Network

    def __init__(
        self, trainer: Trainer, name: str, options: ClassifierOptions, start: Network, data: Dataset
    ) -> None:
        super().__init__(trainer, name, options, data, layer_arrays(start.layers))
        self._start = start
        self.classifier = replace(start, layers=layers_over(self.parameters.arrays, start.layers))
        kind = Adam if options.optimiser == "adam" else Optimiser
        self._optimiser = kind(self.parameters, options.weight_decay, trainer.options.biases, self.keep)

    def update(self, batch: Split, rate: float, randomness: Randomness) -> None:
        layers, output = self.classifier.layers, self._start.output
        activities = [batch.inputs]
        for layer in layers:
            activities.append(totals := propagate([layer], activities[-1]))
        slope = output.slope(totals, batch)
        if smoothing := self.options.label_smoothing:
            slope += smoothing / slope.shape[1]
            slope[np.arange(len(batch)), batch.labels] -= smoothing
        if not isinstance(output, NumberOutput) and (is_old := batch.labels == DISTILLED).any():
            # A slope is the targets less the means, so the targets cancel and the old means take their place.
            old = batch.select(is_old)
            before = propagate(self._start.layers, old.inputs)
            slope[is_old] = output.slope(totals[is_old], old) - output.slope(before, old)
            batch = Split(batch.inputs, batch.labels.copy())
            batch.labels[is_old] = before.argmax(axis=1)
        self._optimiser.begin(rate, self.options.momentum, len(batch))
        ones = np.ones(len(slope), slope.dtype)
        for index in reversed(range(len(layers))):
            above, below = slope, activities[index]
            if index:
                units = cast(Elementwise, layers[index - 1].units)
                slope = units.backpropagate(below, above @ layers[index].weights)
            self._optimiser.add_gradient(2 * index, above, below)
            self._optimiser.add_gradient(2 * index + 1, ones, above)
        self.score(totals, batch)
