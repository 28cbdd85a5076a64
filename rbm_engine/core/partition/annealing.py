"""Annealed importance sampling (Neal 2001; Salakhutdinov and Murray 2008), starting from a mixture.

The start is a mixture of distributions qₖ whose units are independent. At inverse temperature β,

    f(v, h, k) = πₖ · qₖ(v, h)^(1 − β) · exp(β goodness(v, h)),

which sums to 1 at β = 0 and to Z at β = 1. The component k is sampled like any other unit, so distant
modes that start in different components add up, while components that share a mode count it once.
The weights have h, which is binary, summed out. Their mean is unbiased for Z, so its logarithm is biased low.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM
from rbm_engine.core.units import Softmax, softplus

STRETCHES = 20
SWEEPS_PER_STEP = 3  # odd, because a unit with no input flips every time
ABRUPT_STEP = 0.6  # as a share of the distance left to β = 1


@dataclass(frozen=True)
class Path:
    """A start, with a row of biases and a share π for each component, and a schedule.

    The STRETCHES + 1 `knots` rise from x = 0 to 1, and every stretch between two gets as many steps.
    β = sin²(πx / 2), which is slow at both ends, where strong weights and strong biases take hold.
    """

    visible_bias: Floats
    hidden_bias: Floats
    shares: Floats
    knots: Floats


@dataclass(frozen=True)
class Run:
    """A row for each chain."""

    gains: Floats  # what each stretch of the schedule added to the log-weight
    origin: Integers  # the component that the chain began in
    visible: Floats  # the state that it ended in

    @property
    def log_weights(self) -> Floats:
        total: Floats = self.gains.sum(axis=1)
        return total


class _Chains(NamedTuple):
    visible: Floats
    drive: Floats  # Wv, which both the weight and the next move need
    component: Integers


class Annealer:
    """Runs chains along one path. `on_sweeps` hears how many sweeps each step took, over all chains."""

    def __init__(
        self, rbm: RBM, path: Path, steps: int, randomness: Randomness, on_sweeps: Callable[[int], None]
    ) -> None:
        self._rbm, self._randomness, self._on_sweeps = rbm, randomness, on_sweeps
        self._transposed = np.ascontiguousarray(rbm.weights.T)
        positions = np.interp(np.linspace(0, STRETCHES, steps + 1), np.arange(STRETCHES + 1), path.knots)
        self._betas, self._shares = np.sin(np.pi / 2 * positions) ** 2, path.shares
        self._visible_bias = path.visible_bias.astype(rbm.weights.dtype)
        self._hidden_bias = path.hidden_bias.astype(rbm.weights.dtype)
        self._log_norm = rbm.visible.log_sum(path.visible_bias) + rbm.hidden.log_sum(path.hidden_bias)

    def forward(self, chains: int) -> Run:
        component = draw_evenly(self._shares, chains, self._randomness)
        visible = self._rbm.visible.draw(self._visible_bias[component], self._randomness)
        return self._run(self._betas, self._chains(visible, component))

    def reverse(self, visible: Floats) -> Floats:
        """Go from states of the RBM back to the start. Gives the log-weights of the same trips forwards."""
        return -self._run(self._betas[::-1], self._chains(visible)).log_weights

    def settle(self, visible: Floats, steps: int) -> Floats:
        """Carry on sampling at β = 1, where the start no longer matters."""
        chains = self._chains(visible)
        for _ in range(steps):
            chains = self._move(1.0, chains)
        return chains.visible

    def _run(self, betas: Floats, chains: _Chains) -> Run:
        origin, gains = chains.component, np.zeros((len(chains.visible), STRETCHES))
        for step, (old, new) in enumerate(pairwise(betas.tolist())):
            if abs(new - old) < ABRUPT_STEP * (1 - max(old, new)):
                gain = self._gain(old, new, chains)
            else:
                gain, chains = self._abrupt_gain(old, new, chains)
            gains[:, step * STRETCHES // (len(betas) - 1)] += gain
            chains = self._move(new, chains)
        return Run(gains, origin, chains.visible)

    def _gain(self, old: float, new: float, chains: _Chains) -> Floats:
        """log Σₕ f at the new temperature, less that at the old."""
        hidden_part = softplus(self._hidden_input(new, chains)) - softplus(self._hidden_input(old, chains))
        extra_bias = (self._rbm.visible_bias - self._visible_bias)[chains.component]
        visible_part = np.vecdot(chains.visible, extra_bias) + self._log_norm[chains.component]
        gain: Floats = hidden_part.sum(axis=1) + (new - old) * visible_part
        return gain

    def _abrupt_gain(self, old: float, new: float, chains: _Chains) -> tuple[Floats, _Chains]:
        """The gain with k summed out too, and the chains with k drawn afresh.

        Near β = 1, k comes free of v more suddenly than a schedule can follow, which would lose mass.
        """
        count = len(self._shares)
        each = [chains._replace(component=np.full_like(chains.component, k)) for k in range(count)]
        before, after = (
            np.log(self._shares) + np.column_stack([self._gain(1, beta, one) for one in each])
            for beta in (old, new)
        )
        gain = np.logaddexp.reduce(after, axis=1) - np.logaddexp.reduce(before, axis=1)
        return gain, self._with_component(chains, after)

    def _move(self, beta: float, chains: _Chains) -> _Chains:
        """Update h, k, v, h, …, v, k. That reads the same backwards, so reverse runs mirror forward ones."""
        hidden = self._rbm.hidden.draw(self._hidden_input(beta, chains), self._randomness)
        chains = self._redraw_component(beta, chains, hidden)
        visible_bias = (beta * self._rbm.visible_bias + (1 - beta) * self._visible_bias)[chains.component]
        for sweep in range(SWEEPS_PER_STEP):
            if sweep:
                hidden = self._rbm.hidden.move(self._hidden_input(beta, chains), hidden, self._randomness)
            total_input = (beta * hidden) @ self._rbm.weights
            total_input += visible_bias
            visible = self._rbm.visible.move(total_input, chains.visible, self._randomness)
            chains = self._chains(visible, chains.component)
        self._on_sweeps(SWEEPS_PER_STEP * len(hidden))
        return self._redraw_component(beta, chains, hidden)

    def _redraw_component(self, beta: float, chains: _Chains, hidden: Floats) -> _Chains:
        if len(self._shares) == 1:
            return chains
        log_q = chains.visible @ self._visible_bias.T + hidden @ self._hidden_bias.T - self._log_norm
        return self._with_component(chains, np.log(self._shares) + (1 - beta) * log_q)

    def _with_component(self, chains: _Chains, logits: Floats) -> _Chains:
        chosen = Softmax(len(self._shares)).draw(logits, self._randomness)
        return chains._replace(component=chosen.argmax(axis=1))

    def _hidden_input(self, beta: float, chains: _Chains) -> Floats:
        total: Floats = (beta * self._rbm.hidden_bias + (1 - beta) * self._hidden_bias)[chains.component]
        total += beta * chains.drive
        return total

    def _chains(self, visible: Floats, component: Integers | None = None) -> _Chains:
        component = np.zeros(len(visible), int) if component is None else component
        return _Chains(visible, visible @ self._transposed, component)


def draw_evenly(shares: Floats, count: int, randomness: Randomness) -> Integers:
    """Systematic sampling: each index appears within one of count × its share times."""
    return np.searchsorted(shares.cumsum()[:-1], (np.arange(count) + randomness.generator.random()) / count)
