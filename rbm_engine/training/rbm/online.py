"""Training an RBM on cases as they arrive, with no epochs, schedule or history."""

from typing import Any

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM
from rbm_engine.errors import DivergedError
from rbm_engine.training.loop.optimisers import Optimiser
from rbm_engine.training.loop.state import TrainingState
from rbm_engine.training.rbm.contrastive_divergence import ContrastiveDivergence
from rbm_engine.training.recipe.options import TrainingOptions


class OnlineLearner:
    def __init__(
        self,
        like: RBM,
        options: TrainingOptions,
        state: TrainingState | None = None,
        randomness: Randomness | None = None,
    ) -> None:
        self._options, pretrain = options, options.pretrain
        self._state, self._randomness = state or TrainingState(""), randomness or Randomness(options.seed)
        parameters = self._state.keep("rbm", like.astype(options.precision).arrays)
        self.rbm, keep = like.with_arrays(*parameters.arrays), self._state.scratch("rbm", options.precision)
        velocity = keep if pretrain.momentum else None
        self._optimiser = Optimiser(parameters, pretrain.weight_decay, options.biases, velocity)
        self._divergence = ContrastiveDivergence(self.rbm, pretrain, pretrain.batch_size, keep, lambda: None)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling would part the views from the state's arrays, so they are made again."""
        return type(self), (self.rbm, self._options, self._state, self._randomness)

    def learn(self, start: RBM, visible: Floats, rate: float) -> RBM:
        """`start` after an update for each batch. A short last batch is filled up from the first."""
        pretrain, size = self._options.pretrain, self._options.pretrain.batch_size
        for array, values in zip(self.rbm.arrays, start.arrays, strict=True):
            array[:] = values
        for first in range(0, len(visible), size):
            batch = visible.take(range(first, first + size), axis=0, mode="wrap")
            self._optimiser.begin(rate, pretrain.momentum, size)
            self._divergence.add_gradient(self._optimiser, batch, pretrain.gibbs_steps, self._randomness)
        if not np.isfinite(self.rbm.visible_bias).all():
            raise DivergedError(f"Training diverged. Lower the learning rate from {rate:g}.")
        return self.rbm
