"""Greedy stacking: each RBM learns to model the mean activities of the one below (Hinton et al. 2006)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rbm_engine.core.arrays import Floats, chunks
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM
from rbm_engine.core.units import Softmax, Units, joined, units_of
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.model.classifiers import Layer, propagate, upward_layer
from rbm_engine.training.loop.batches import Batches
from rbm_engine.training.loop.epochs import Purpose, Stage, Trainer, random_stream
from rbm_engine.training.loop.optimisers import Momentum
from rbm_engine.training.loop.state import Record
from rbm_engine.training.rbm.contrastive_divergence import ContrastiveDivergence
from rbm_engine.training.rbm.imputation import Imputer, absorbed, initial_gains, known_mean
from rbm_engine.training.rbm.monitoring import RbmMonitor
from rbm_engine.training.recipe.options import TrainingOptions

SPARSEST_START = 0.1
FEWEST_ACTIVE_UNITS = 32


def rbm_stage(layer: int) -> str:
    return f"rbm {layer}"


class Pretrained(NamedTuple):
    rbms: tuple[RBM, ...]
    data: Dataset
    """As the first RBM now sees it, with no gaps."""
    gains: Floats | None
    """The factor that it learnt for each input unit, if it learnt their variances."""


def pretrain(
    trainer: Trainer, data: Dataset, first: Imputer, upper: Sequence[RBM], labels: int
) -> Pretrained:
    """Train the stack over its `first` RBM, from `upper` if it has any. The top gets `labels` label units."""
    options, pulse = trainer.options, trainer.reporter.pulse
    randomness = random_stream(options, Purpose.GAPS)
    rbm, gains = absorbed(first.rbm, first.gains)
    first = Imputer(rbm, data.train.inputs, gains)
    data = activities = data.map_splits(lambda split: first.settled(split, randomness))
    rbms = [first.rbm]
    for layer in range(2, len(options.layer_sizes) + 1):
        activities = activities.map_splits(partial(features, [upward_layer(rbms[-1])], pulse=pulse))
        rbm = (
            upper[layer - 2]
            if upper
            else initial_rbm(options, layer, rbms[-1].hidden, activities.train.inputs, labels)
        )
        rbms.append(train_rbm(trainer, layer, rbm, activities, learn_gains=False).rbm)
    return Pretrained(tuple(rbms), data, None if gains is None else gains[: data.width])


def initial_rbm(options: TrainingOptions, layer: int, units: Units, inputs: Floats, labels: int) -> RBM:
    """Small random weights, and visible biases at which the RBM already has the mean of the `inputs`."""
    visible = joined(units, Softmax(labels)) if layer == len(options.layer_sizes) else units
    hidden = units_of(options.unit_types[layer], options.layer_sizes[layer - 1])
    visible_bias, hidden_bias = np.zeros(visible.size), np.zeros(hidden.size)
    if options.pretrain.gradient != "plain" and hidden.is_discrete:
        # Centred units stay about as active as they start, and sparse ones make better features and models.
        activity = options.pretrain.sparsity_target or initial_activity(hidden.size)
        hidden_bias[:] = hidden.bias_for(np.full(hidden.size, activity), margin=0)
    if options.biases:
        visible_bias[: units.size] = units.bias_for(known_mean(inputs), margin=1e-3)
    weights = random_stream(options, Purpose.WEIGHTS, layer).initial_weights(hidden.size, visible.size)
    return RBM(weights, visible_bias, hidden_bias, visible, hidden).astype(options.precision)


def initial_activity(units: int) -> float:
    """The share of a layer's units that start on: few in a wide layer, and half in a narrow one."""
    return min(max(FEWEST_ACTIVE_UNITS / units, SPARSEST_START), 0.5)


def features(layers: Sequence[Layer], split: Split, pulse: Callable[[float], None]) -> Split:
    """The same cases, as the last of `layers` sees them."""
    activities = np.empty((len(split), len(layers[-1].bias)), split.inputs.dtype)
    for cases in chunks(len(split), pulse):
        activities[cases] = propagate(layers, split.inputs[cases])
    return Split(activities, split.labels)


def with_label_units(split: Split, classes: int) -> Split:
    """Each case followed by its label, one-hot."""
    return Split(np.hstack([split.inputs, split.labels[:, None] == np.arange(classes)]), split.labels)


class RbmLearner:
    def __init__(
        self, trainer: Trainer, name: str, layer: int, start: RBM, data: Dataset, learn_gains: bool
    ) -> None:
        options, state, validation = trainer.options, trainer.state, data.validation
        self._options = pretrain = options.pretrain
        draws = start.visible_units * (pretrain.sample_input + pretrain.sample_reconstruction)
        batches = Batches(
            data.train, pretrain.batch_size, pretrain.order, draws_a_case=draws + start.hidden_units
        )
        rate = options.layer_rates[layer - 1]
        self.stage = stage = Stage(name, layer, batches, pretrain.epochs, rate, pretrain.schedule)
        self.parameters = state.keep(stage.name, start.astype(options.precision).arrays)
        self.rbm = start.with_arrays(*self.parameters.arrays)
        has_momentum = pretrain.momentum or (pretrain.initial_momentum and pretrain.initial_epochs)
        velocity = state.keep_zeros(f"{stage.name}/velocity", self.parameters) if has_momentum else None
        self._optimiser = Momentum(self.parameters, velocity, pretrain.weight_decay, options.biases)
        keep, pulse = state.scratch(stage.name, options.precision), trainer.reporter.pulse
        self._divergence = ContrastiveDivergence(self.rbm, pretrain, stage.batches.size, keep, pulse)
        inputs, gains = stage.batches.cases.inputs, None
        if learn_gains:
            # An autoencoder's loss must weigh the columns as they are, and not their thin directions.
            may_correlate = not (data.image_shape or options.is_autoencoder)
            gains = state.keep(f"gains of {stage.name}", [initial_gains(self.rbm, may_correlate)]).arrays[0]
        self.imputer = Imputer(self.rbm, inputs, gains)
        self._monitor = RbmMonitor(self.rbm, inputs, validation.inputs if validation else None)
        self._monitoring = partial(random_stream, options, Purpose.MONITORING, stage.layer)
        if stage.layer == 1:
            trainer.reporter.first_layer = self.rbm

    def update(self, batch: Split, rate: float, epoch: int, randomness: Randomness) -> None:
        options = self._options
        momentum = options.initial_momentum if epoch < options.initial_epochs else options.momentum
        self._optimiser.begin(rate, momentum, len(batch))
        visible = batch.inputs
        if self.imputer.alters_training_cases:
            visible = self.imputer.present(visible, randomness)
            self.imputer.learn(visible, pace=rate and rate / self.stage.rate)
        self._divergence.add_gradient(self._optimiser, visible, options.gibbs_steps, randomness)
        self._optimiser.finish()

    def measure(self) -> Record:
        return self._monitor.measure(self.imputer.present, self._monitoring())


def train_rbm(trainer: Trainer, layer: int, start: RBM, data: Dataset, learn_gains: bool) -> Imputer:
    if labels := start.visible_units - data.width:
        data = data.map_splits(lambda split: with_label_units(split.labelled(), labels))
    learner = RbmLearner(trainer, rbm_stage(layer), layer, start, data, learn_gains)
    trainer.run(learner.stage, learner)
    return learner.imputer
