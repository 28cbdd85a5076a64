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
from rbm_engine.training.loop.epochs import Stage, Trainer
from rbm_engine.training.loop.optimisers import Adam, Momentum, Optimiser
from rbm_engine.training.loop.state import Parameters, Record
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions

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


class NetworkLearner:
    def __init__(self, trainer: Trainer, stage: Stage, options: ClassifierOptions, start: Network) -> None:
        self._options, name = options, stage.name
        initial = [array.astype(trainer.options.precision) for array in layer_arrays(start.layers)]
        self.parameters = trainer.state.keep(name, initial)
        self.classifier = replace(start, layers=layers_over(self.parameters.arrays, start.layers))
        self._optimiser = _optimiser(trainer, name, options, self.parameters)
        self._start, self._score = start, RunningScore(start.output)

    def update(self, batch: Split, rate: float, epoch: int, randomness: Randomness) -> None:
        layers, output = self.classifier.layers, self._start.output
        *activities, totals = forward(layers, batch.inputs)
        slope = output.slope(totals, batch)
        if smoothing := self._options.label_smoothing:
            slope += smoothing / slope.shape[1]
            slope[np.arange(len(batch)), batch.labels] -= smoothing
        if not isinstance(output, NumberOutput) and (is_old := batch.labels == DISTILLED).any():
            # A slope is the targets less the means, so the targets cancel and the old means take their place.
            old = batch.select(is_old)
            before = propagate(self._start.layers, old.inputs)
            slope[is_old] = output.slope(totals[is_old], old) - output.slope(before, old)
            batch = Split(batch.inputs, batch.labels.copy())
            batch.labels[is_old] = before.argmax(axis=1)
        self._optimiser.begin(rate, self._options.momentum, len(batch))
        backpropagate(self._optimiser, layers, activities, slope)
        self._optimiser.finish()
        self._score.add(totals, batch)

    def measure(self) -> Record:
        return self._score.take()


class RunningScore:
    """Loss and error over batches as they were trained on, distortions and all, which costs no extra pass."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._batches: list[tuple[float, float]] = []

    def add(self, totals: Floats, batch: Split) -> None:
        losses, errors = self._output.losses(totals, batch), self._output.errors(totals, batch)
        self._batches.append((float(losses.mean()), float(errors.mean())))

    def take(self) -> Record:
        """The score so far; counting then starts again."""
        loss, error = np.mean(self._batches, axis=0).tolist()
        self._batches.clear()
        return {"train_loss": loss, f"train_{self._output.error_name}": error}


def _optimiser(trainer: Trainer, name: str, options: ClassifierOptions, parameters: Parameters) -> Optimiser:
    state, biases = trainer.state, trainer.options.biases
    velocity = state.keep_zeros(f"{name}/velocity", parameters)
    if options.optimiser == "momentum":
        return Momentum(parameters, velocity, options.weight_decay, biases)
    squares = state.keep_zeros(f"{name}/squares", parameters)
    updates = state.keep(f"{name}/updates", [np.zeros(1)]).vector
    return Adam(parameters, velocity, squares, updates, options.weight_decay, biases)


def forward(layers: Sequence[Layer], inputs: Floats) -> list[Floats]:
    """The inputs, and then each layer's activities."""
    activities = [inputs]
    for layer in layers:
        activities.append(propagate([layer], activities[-1]))
    return activities


def backpropagate(
    optimiser: Optimiser, layers: Sequence[Layer], activities: Sequence[Floats], slope: Floats
) -> None:
    """Give the optimiser each layer's gradients, from what it was given and the `slope` at the last one."""
    ones = np.ones(len(slope), slope.dtype)
    for index in reversed(range(len(layers))):
        above, below = slope, activities[index]
        if index:
            units = cast(Elementwise, layers[index - 1].units)
            slope = units.backpropagate(below, above @ layers[index].weights)
        optimiser.add_gradient(2 * index, above, below)
        optimiser.add_gradient(2 * index + 1, ones, above)
