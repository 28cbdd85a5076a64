"""Greedy stacking: each RBM learns to model the mean activities of the one below (Hinton et al. 2006)."""

from collections.abc import Callable, Sequence

import numpy as np

from rbm_engine.core.arrays import chunks, spread_cases
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import (
    RBM,
    free_energy,
    mean_hidden_from_visible,
    mean_visible_from_hidden,
    pseudo_log_likelihood,
)
from rbm_engine.core.units import Binary, Rectified, Softmax, Units, joined, units_of
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.model.classifiers import Layer, propagate
from rbm_engine.training.loop.batches import Batches
from rbm_engine.training.loop.epochs import Learner, Purpose, Trainer, random_stream
from rbm_engine.training.loop.optimisers import Optimiser
from rbm_engine.training.loop.state import Record
from rbm_engine.training.rbm.contrastive_divergence import ContrastiveDivergence
from rbm_engine.training.rbm.imputation import Imputer, initial_gains, known_mean
from rbm_engine.training.recipe.options import PretrainOptions, TrainingOptions

SPARSEST_START = 0.1
FEWEST_ACTIVE_UNITS = 32


def rbm_stage(layer: int) -> str:
    return f"rbm {layer}"


def initial_rbm(options: TrainingOptions, layer: int, units: Units, data: Dataset) -> RBM:
    """Small random weights, and visible biases at which the RBM already has the data's mean."""
    has_labels = options.has_label_units and layer == len(options.layer_sizes)
    visible = joined(units, Softmax(len(data.classes))) if has_labels else units
    hidden = units_of(options.unit_types[layer], options.layer_sizes[layer - 1])
    visible_bias, hidden_bias = np.zeros(visible.size), np.zeros(hidden.size)
    if options.pretrain.gradient != "plain" and hidden.is_discrete:
        # Centred units stay about as active as they start, and sparse ones make better features and models.
        activity = options.pretrain.sparsity_target or initial_activity(hidden.size)
        hidden_bias[:] = hidden.bias_for(np.full(hidden.size, activity), margin=0)
    if options.biases:
        visible_bias[: units.size] = units.bias_for(known_mean(data.train.inputs), margin=1e-3)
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


class RbmLearner(Learner):
    options: PretrainOptions

    def __init__(self, trainer: Trainer, name: str, layer: int, start: RBM, data: Dataset) -> None:
        super().__init__(trainer, name, layer, start.arrays)
        if labels := start.visible_units - data.width:
            data = data.map_splits(lambda split: with_label_units(split.labelled(), labels))
        self.options = options = trainer.options.pretrain
        draws = start.hidden_units + data.width * (options.sample_input + options.sample_reconstruction)
        self.batches = Batches(data.train, options.batch_size, options.order, draws_a_case=draws)
        self.rate, self._data = trainer.options.layer_rates[layer - 1], data
        rbm, keep, gains = start.with_arrays(*self.parameters.arrays), self.keep, None
        velocity = keep if options.momentum or (options.initial_momentum and options.initial_epochs) else None
        self._optimiser = Optimiser(self.parameters, options.weight_decay, trainer.options.biases, velocity)
        self._chains = ContrastiveDivergence(rbm, options, self.batches.size, keep, trainer.reporter.pulse)
        if options.learn_variance and layer == 1 and not rbm.visible.is_discrete:
            may_correlate = trainer.options.can_correlate_noise and not data.image_shape
            gains = trainer.state.keep(f"gains of {name}", [initial_gains(rbm, may_correlate)]).arrays[0]
        self._has_gaps = np.isnan(data.train.inputs.min())
        mean = known_mean(data.train.inputs) if self._has_gaps else np.zeros(data.width)
        self.imputer = Imputer(rbm, gains, mean)
        if layer == 1:
            trainer.reporter.first_layer = rbm

    def update(self, batch: Split, rate: float, randomness: Randomness) -> None:
        options, visible = self.options, batch.inputs
        is_early = len(self.records) < options.initial_epochs
        self._optimiser.begin(rate, options.initial_momentum if is_early else options.momentum, len(batch))
        if self._has_gaps or self.imputer.gains is not None:
            visible = self.imputer.present(visible, randomness)
            self.imputer.learn(visible, rate and rate / self.rate, len(self._data.train))
        self._chains.add_gradient(self._optimiser, visible, options.gibbs_steps, randomness)

    def measure(self) -> Record:
        """Signs of how learning is going (Hinton 2010), on a small fixed sample so that they cost little.

        One that the RBM's units or its data do not allow is None.
        """
        randomness = random_stream(self.trainer.options, Purpose.MONITORING, self.layer)
        rbm, count = self.imputer.rbm, int(np.clip(len(self._data.train) // 50, 32, 1000))
        train = self.imputer.present(spread_cases(self._data.train.inputs, count), randomness)
        errors = np.abs(mean_visible_from_hidden(rbm, mean_hidden_from_visible(rbm, train)) - train)
        gap = pseudo_likelihood = None
        if not isinstance(rbm.hidden, Rectified):
            if self._data.validation:
                held_out = self.imputer.present(spread_cases(self._data.validation.inputs, count), randomness)
                gap = float(free_energy(rbm, held_out).mean() - free_energy(rbm, train).mean())
            if rbm.visible.is_discrete and isinstance(binary := rbm.visible.blocks[0], Binary):
                states = rbm.visible.sample(train, randomness)
                flips = randomness.generator.integers(binary.size, size=len(states))
                pseudo_likelihood = float(pseudo_log_likelihood(rbm, states, flips).mean())
        return {
            "reconstruction_l1": float(errors.mean()),
            "reconstruction_squared": float(np.square(errors).mean()),
            "pseudo_likelihood": pseudo_likelihood,
            "free_energy_gap": gap,  # it grows when the RBM overfits
        }


def train_rbm(trainer: Trainer, layer: int, start: RBM, data: Dataset) -> Imputer:
    learner = RbmLearner(trainer, rbm_stage(layer), layer, start, data)
    learner.run()
    return learner.imputer
