"""Contrastive divergence (Hinton 2002) and its persistent form (Tieleman 2008).

The log-likelihood's gradient is ⟨h vᵀ⟩ under the data minus ⟨h vᵀ⟩ under the model. The second is estimated
from short Gibbs chains, which biases it; the bias fades as the chains grow longer, or persist.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.gibbs import sample_hidden_from_visible
from rbm_engine.randomness import Randomness
from rbm_engine.rbm import RBM, mean_hidden_from_visible, mean_visible_from_hidden
from rbm_engine.training.optimisers import Optimiser
from rbm_engine.training.options import PretrainOptions
from rbm_engine.units import Binary

# Below this many multiply-adds, handing the data's phase to another thread takes longer than doing it.
WORTH_A_THREAD = 4e6


class ContrastiveDivergence:
    """Gradients for one RBM. The data's cases are stacked over the chains', so one product serves both."""

    def __init__(self, rbm: RBM, options: PretrainOptions, chains: Floats, pulse: Callable[[], None]) -> None:
        """`chains` holds hidden states, batch × hidden. `pulse` is called between Gibbs sweeps."""
        self._rbm, self._options, self._chains, self._pulse = rbm, options, chains, pulse
        cases = len(chains)
        self._visible = np.empty((2 * cases, rbm.visible_units), chains.dtype)
        self._hidden = np.empty((2 * cases, rbm.hidden_units), chains.dtype)
        self._data, self.fantasies = self._visible[:cases], self._visible[cases:]
        self._data_hidden, self._fantasy_hidden = self._hidden[:cases], self._hidden[cases:]
        self._ones = np.ones(2 * cases, chains.dtype)
        self._signs = np.repeat(np.array([1, -1], chains.dtype), cases)
        self._thread = ThreadPoolExecutor(1, "data phase")
        self._data_product = np.empty_like(rbm.weights)
        # The data's phase can run beside the chains' only if nothing alters it once they have met.
        is_plain = options.method == "pcd" and not options.sample_first_hidden and not options.sparsity_target
        self._uses_thread = is_plain and cases * rbm.weights.size >= WORTH_A_THREAD

    def add_gradient(self, optimiser: Optimiser, inputs: Floats, sweeps: int, randomness: Randomness) -> None:
        """Give the gradients of weights, visible bias and hidden bias as the optimiser's first three."""
        options = self._options
        for block, span in self._rbm.visible.spans():
            if options.sample_input and isinstance(block, Binary):
                block.sample(inputs[:, span], randomness, out=self._data[:, span])
            else:
                self._data[:, span] = inputs[:, span]
        if options.method == "cd":
            self._run_from_data(sweeps, randomness)
        else:
            self._run_on(sweeps, randomness)
        if options.sample_last_hidden:
            self._rbm.hidden.sample(self._fantasy_hidden, randomness, out=self._fantasy_hidden)
        if options.sparsity_target is not None and self._rbm.hidden.is_discrete:
            shortfall = options.sparsity_target - self._data_hidden.mean(axis=0)
            self._data_hidden += options.sparsity_cost * shortfall
        np.negative(self._fantasy_hidden, out=self._fantasy_hidden)
        if self._uses_thread:
            optimiser.add_gradient(0, self._fantasy_hidden, self.fantasies, plus=self._data_product)
        else:
            optimiser.add_gradient(0, self._hidden, self._visible)
        optimiser.add_gradient(1, self._signs, self._visible)
        optimiser.add_gradient(2, self._ones, self._hidden)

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
            self._sweep(sweeps, randomness)
            mean_hidden_from_visible(self._rbm, self.fantasies, out=self._fantasy_hidden)
            # On a busy machine the thread may not have started, and then it is quicker not to wait.
            if data_phase.cancel():
                self._run_data_phase()
            else:
                data_phase.result()
        else:
            self._sweep(sweeps, randomness)
            mean_hidden_from_visible(self._rbm, self._visible, out=self._hidden)
        self._rbm.hidden.sample(self._fantasy_hidden, randomness, out=self._chains)
        if self._options.sample_first_hidden:
            self._rbm.hidden.sample(self._data_hidden, randomness, out=self._data_hidden)

    def _run_data_phase(self) -> None:
        mean_hidden_from_visible(self._rbm, self._data, out=self._data_hidden)
        np.matmul(self._data_hidden.T, self._data, out=self._data_product)

    def _sweep(self, sweeps: int, randomness: Randomness) -> None:
        """From the chains' hidden states to `fantasies`, by way of `sweeps` visits to the visible layer."""
        for sweep in range(sweeps):
            if sweep:
                self._pulse()
                sample_hidden_from_visible(self._rbm, self.fantasies, randomness, out=self._chains)
            mean_visible_from_hidden(self._rbm, self._chains, out=self.fantasies)
            if self._options.sample_reconstruction:
                self._rbm.visible.sample(self.fantasies, randomness, out=self.fantasies)
