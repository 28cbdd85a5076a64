"""Training a feed-forward classifier by backpropagation (Rumelhart, Hinton and Williams 1986)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.units import Elementwise, Gaussian, log_softmax
from rbm_engine.data.dataset import Split
from rbm_engine.model.classifiers import Layer, Network, cross_entropies, propagate
from rbm_engine.training.loop.epochs import Stage, Trainer
from rbm_engine.training.loop.optimisers import Adam, Momentum, Optimiser
from rbm_engine.training.loop.state import Parameters, Record
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions

DISTILLED = -2
"""The label of a case whose targets are the probabilities that the network gave it at the start."""


def output_layer(options: TrainingOptions, inputs: int, classes: int, randomness: Randomness) -> Layer:
    weights = randomness.initial_weights(classes, inputs).astype(options.precision)
    return Layer(weights, np.zeros(classes, options.precision), Gaussian(classes))


def layer_arrays(layers: Sequence[Layer]) -> list[Floats]:
    return [array for layer in layers for array in (layer.weights, layer.bias)]


def layers_over(arrays: Sequence[Floats], like: Sequence[Layer]) -> tuple[Layer, ...]:
    """The inverse of `layer_arrays`."""
    return tuple(Layer(arrays[2 * i], arrays[2 * i + 1], layer.units) for i, layer in enumerate(like))


class NetworkLearner:
    def __init__(self, trainer: Trainer, stage: Stage, options: ClassifierOptions, start: Network) -> None:
        self._options, name = options, stage.name
        initial = [array.astype(trainer.options.precision) for array in layer_arrays(start.layers)]
        self.parameters = trainer.state.keep(name, initial)
        self.classifier = replace(start, layers=layers_over(self.parameters.arrays, start.layers))
        self._optimiser = _optimiser(trainer, name, options, self.parameters)
        self._start, self._score = start, RunningScore()

    def update(self, batch: Split, rate: float, epoch: int, randomness: Randomness) -> None:
        targets = smoothed(batch, len(self._start.layers[-1].bias), self._options.label_smoothing)
        if (is_old := batch.labels == DISTILLED).any():
            targets[is_old] = np.exp(log_softmax(propagate(self._start.layers, batch.inputs[is_old])))
            batch = Split(batch.inputs, targets.argmax(axis=1))
        self._optimiser.begin(rate, self._options.momentum, len(batch))
        predicted = backpropagate(self._optimiser, self.classifier.layers, batch.inputs, targets)
        self._optimiser.finish()
        self._score.add(predicted, batch)

    def measure(self) -> Record:
        return self._score.take()


class RunningScore:
    """Loss and error over batches as they were trained on, distortions and all, which costs no extra pass."""

    def __init__(self) -> None:
        self._loss, self._errors, self._cases = 0.0, 0, 0

    def add(self, log_probabilities: Floats, batch: Split) -> None:
        self._loss += float(cross_entropies(log_probabilities, batch.labels).sum())
        self._errors += int(np.count_nonzero(log_probabilities.argmax(axis=1) != batch.labels))
        self._cases += len(batch)

    def take(self) -> Record:
        """The score so far; counting then starts again."""
        record = {"train_loss": self._loss / self._cases, "train_error_rate": self._errors / self._cases}
        self._loss, self._errors, self._cases = 0.0, 0, 0
        return record


def _optimiser(trainer: Trainer, name: str, options: ClassifierOptions, parameters: Parameters) -> Optimiser:
    state, biases = trainer.state, trainer.options.biases
    velocity = state.keep_zeros(f"{name}/velocity", parameters)
    if options.optimiser == "momentum":
        return Momentum(parameters, velocity, options.weight_decay, biases)
    squares = state.keep_zeros(f"{name}/squares", parameters)
    updates = state.keep(f"{name}/updates", [np.zeros(1)]).vector
    return Adam(parameters, velocity, squares, updates, options.weight_decay, biases)


def smoothed(batch: Split, outputs: int, label_smoothing: float) -> Floats:
    """Each case's target probabilities."""
    targets = np.full((len(batch), outputs), label_smoothing / outputs, batch.inputs.dtype)
    targets[np.arange(len(batch)), batch.labels] += 1 - label_smoothing
    return targets


def backpropagate(optimiser: Optimiser, layers: Sequence[Layer], inputs: Floats, targets: Floats) -> Floats:
    """Give the optimiser each layer's weight and bias gradients. Returns the batch's log-probabilities."""
    activities = [inputs]
    for layer in layers:
        activities.append(propagate([layer], activities[-1]))
    log_probabilities = log_softmax(activities.pop())
    slope = targets - np.exp(log_probabilities)
    ones = np.ones(len(inputs), slope.dtype)
    for index in reversed(range(len(layers))):
        above, below = slope, activities[index]
        if index:
            units = cast(Elementwise, layers[index - 1].units)
            slope = units.backpropagate(below, above @ layers[index].weights)
        optimiser.add_gradient(2 * index, above, below)
        optimiser.add_gradient(2 * index + 1, ones, above)
    return log_probabilities
