"""Contrastive divergence (Hinton 2002) and its persistent form (Tieleman 2008).

The log-likelihood's gradient is ⟨h vᵀ⟩ under the data minus ⟨h vᵀ⟩ under the model. The second is estimated
from short Gibbs chains, which biases it; the bias fades as the chains grow longer, or persist.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.gibbs import sample_hidden_from_visible
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, mean_hidden_from_visible, mean_visible_from_hidden
from rbm_engine.core.units import Binary
from rbm_engine.training.loop.optimisers import Optimiser
from rbm_engine.training.loop.state import Keep
from rbm_engine.training.rbm.gradient import Gradient
from rbm_engine.training.rbm.tempering import Ladder
from rbm_engine.training.recipe.options import PretrainOptions

# Below this many multiply-adds, handing the data's phase to another thread takes longer than doing it.
WORTH_A_THREAD = 1.5e7


class ContrastiveDivergence:
    """Gradients for one RBM. The data's cases are stacked over the chains', so one product serves both."""

    def __init__(
        self, rbm: RBM, options: PretrainOptions, cases: int, keep: Keep, pulse: Callable[[], None]
    ) -> None:
        """There is a chain for each of a batch's `cases`. `pulse` is called between Gibbs sweeps."""
        self._rbm, self._options, self._pulse = rbm, options, pulse
        self._chains = keep("chains", np.zeros((cases, rbm.hidden_units)))
        self._ladder = Ladder(rbm, options.temperatures, cases, keep) if options.temperatures > 1 else None
        self._visible = np.empty((2 * cases, rbm.visible_units), rbm.weights.dtype)
        self._hidden = np.empty((2 * cases, rbm.hidden_units), rbm.weights.dtype)
        self._data, self.fantasies = self._visible[:cases], self._visible[cases:]
        self._data_hidden, self._fantasy_hidden = self._hidden[:cases], self._hidden[cases:]
        self._sampled_inputs = [
            (block, self._data[:, span])
            for block, span in rbm.visible.spans()
            if options.sample_input and isinstance(block, Binary)
        ]
        self._gradient = Gradient(options.gradient, self._visible, self._hidden, keep)
        self._thread = ThreadPoolExecutor(1, "data phase")
        # The data's phase can run beside the chains' only if nothing alters it once they have met.
        is_plain = options.method == "pcd" and not options.sample_first_hidden
        self._uses_thread = is_plain and cases * rbm.weights.size >= WORTH_A_THREAD

    def add_gradient(self, optimiser: Optimiser, inputs: Floats, sweeps: int, randomness: Randomness) -> None:
        """Give the gradients of weights, visible bias and hidden bias as the optimiser's first three."""
        options = self._options
        self._data[:] = inputs
        for block, activities in self._sampled_inputs:
            block.sample(activities, randomness, out=activities)
        if options.method == "cd":
            self._run_from_data(sweeps, randomness)
        else:
            self._run_on(sweeps, randomness)
        if options.sample_last_hidden:
            self._rbm.hidden.sample(self._fantasy_hidden, randomness, out=self._fantasy_hidden)
        self._gradient.give(optimiser, self._pull_to_sparsity())

    def _pull_to_sparsity(self) -> Floats | None:
        """On the hidden biases alone, but as strong as if it acted on each unit's weights too."""
        target = self._options.sparsity_target
        if target is None or not self._rbm.hidden.is_discrete:
            return None
        strength = self._options.sparsity_cost * (1 + np.square(self._data.mean(axis=0)).sum())
        pull: Floats = strength * (target - self._data_hidden).sum(axis=0)
        return pull

    def _run_from_data(self, sweeps: int, randomness: Randomness) -> None:
        mean_hidden_from_visible(self._rbm, self._data, out=self._data_hidden)
        self._rbm.hidden.sample(self._data_hidden, randomness, out=self._chains)
        if self._options.sample_first_hidden:
            self._data_hidden[:] = self._chains
        self._sweep(sweeps, randomness)
        mean_hidden_from_visible(self._rbm, self.fantasies, out=self._fantasy_hidden)

    def _run_on(self, sweeps: int, randomness: Randomness) -> None:
        """Persistent chains do not wait on the data, so both go up at once: on two threads, or stacked."""
        if self._uses_thread:
            data_phase = self._thread.submit(copy_context().run, self._run_data_phase)
            self._advance(sweeps, randomness, going_up=slice(len(self._data), None))
            # On a busy machine the thread may not have started, and then it is quicker not to wait.
            if data_phase.cancel():
                self._run_data_phase()
            else:
                data_phase.result()
        else:
            self._advance(sweeps, randomness, going_up=slice(None))
        if self._options.sample_first_hidden:
            self._rbm.hidden.sample(self._data_hidden, randomness, out=self._data_hidden)

    def _run_data_phase(self) -> None:
        mean_hidden_from_visible(self._rbm, self._data, out=self._data_hidden)
        self._gradient.take_data()

    def _advance(self, sweeps: int, randomness: Randomness, going_up: slice) -> None:
        """Move the persistent chains on, and then take those rows of the stack up."""
        if self._ladder:
            self._ladder.reseed(self._data, self._gradient.offsets, randomness)
            for _ in range(sweeps):
                self._pulse()
                self.fantasies[:] = self._ladder.sweep(self._gradient.offsets, randomness)
        else:
            self._sweep(sweeps, randomness)
        mean_hidden_from_visible(self._rbm, self._visible[going_up], out=self._hidden[going_up])
        self._rbm.hidden.sample(self._fantasy_hidden, randomness, out=self._chains)

    def _sweep(self, sweeps: int, randomness: Randomness) -> None:
        """From the chains' hidden states to `fantasies`, by way of `sweeps` visits to the visible layer."""
        for sweep in range(sweeps):
            if sweep:
                self._pulse()
                sample_hidden_from_visible(self._rbm, self.fantasies, randomness, out=self._chains)
            mean_visible_from_hidden(self._rbm, self._chains, out=self.fantasies)
            if self._options.sample_reconstruction:
                self._rbm.visible.sample(self.fantasies, randomness, out=self.fantasies)
