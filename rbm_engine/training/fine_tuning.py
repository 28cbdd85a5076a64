"""A feed-forward classifier made from a copy of the RBM stack, and its training."""

from collections.abc import Sequence

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.classifiers import Layer, Network, cross_entropies, propagate
from rbm_engine.dataset import Split
from rbm_engine.randomness import Randomness
from rbm_engine.training.backpropagation import backpropagate
from rbm_engine.training.epochs import Trainer
from rbm_engine.training.optimisers import Adam, Momentum, Optimiser
from rbm_engine.training.options import ClassifierOptions
from rbm_engine.training.state import Parameters, Record

RECTIFIED_SPREAD = 0.3
RECTIFIED_JITTER = 0.5


def rectified(layers: Sequence[Layer], inputs: Floats, biases: bool, randomness: Randomness) -> list[Layer]:
    """The same features in rectified units, rescaled, and each on for about half of `inputs`.

    A rectified unit acts like a set of binary ones that share their weights (Nair and Hinton 2010). A young
    RBM's features are near copies of one another, so a little noise is added to set them apart.
    """
    converted = []
    for layer in layers:
        jitter = RECTIFIED_JITTER * layer.weights.std() * randomness.normal(layer.weights.shape)
        weights = layer.weights + jitter
        totals = inputs @ weights.T
        scale = RECTIFIED_SPREAD / max(float(np.sqrt(totals.var(axis=0).mean())), 0.02)
        bias = -scale * totals.mean(axis=0) if biases else layer.bias
        unit_type = "rectified" if layer.unit_type == "binary" else layer.unit_type
        converted.append(Layer(scale * weights, bias, unit_type))
        inputs = propagate(converted[-1:], inputs)
    return converted


def layer_arrays(layers: Sequence[Layer]) -> list[Floats]:
    return [array for layer in layers for array in (layer.weights, layer.bias)]


def layers_over(arrays: Sequence[Floats], like: Sequence[Layer]) -> tuple[Layer, ...]:
    """The inverse of `layer_arrays`."""
    return tuple(Layer(arrays[2 * i], arrays[2 * i + 1], layer.unit_type) for i, layer in enumerate(like))


class NetworkLearner:
    def __init__(self, trainer: Trainer, name: str, options: ClassifierOptions, start: Network) -> None:
        self._options = options
        initial = [array.astype(trainer.options.precision) for array in layer_arrays(start.layers)]
        self.parameters = trainer.state.keep(name, initial)
        self.classifier = Network(layers_over(self.parameters.arrays, start.layers))
        self._optimiser = _optimiser(trainer, name, options, self.parameters)
        self._score = RunningScore()

    def update(self, batch: Split, rate: float, epoch: int, randomness: Randomness) -> None:
        self._optimiser.begin(rate, self._options.momentum, len(batch))
        predicted = backpropagate(
            self._optimiser, self.classifier.layers, batch, self._options.label_smoothing
        )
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
    speed = state.keep_zeros(f"{name}/speed", parameters)
    if options.optimiser == "momentum":
        return Momentum(parameters, speed, options.weight_decay, biases)
    squares = state.keep_zeros(f"{name}/squares", parameters)
    updates = state.keep(f"{name}/updates", [np.zeros(1)]).vector
    return Adam(parameters, speed, squares, updates, options.weight_decay, biases)
