"""Parallel tempering of persistent chains (Desjardins, Courville, Bengio, Vincent and Delalleau 2010).

As an RBM sharpens, its chains stop crossing between modes, and the modes' masses go unlearnt. So each chain
has hotter copies, which cross more easily and swap states with their neighbours. At inverse temperature β
the goodness is β times the RBM's, plus 1 − β times that of independent units with the data's means.
"""

from collections.abc import Sequence

import numpy as np

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.core.gibbs import gibbs_chain, sample_hidden_from_visible
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, free_energy
from rbm_engine.training.loop.state import Keep

SWAP_RATE = 0.25
"""The gaps between temperatures adapt, so that the ladder is as long as it can be at this rate."""
ADAPTATION = 0.05
SMALLEST_MEAN = 1e-3
WELL_SPREADS = 2
WELL_NATS = 3
SCOUT_SWEEPS = 16
MOST_MOVED = 2


class Ladder:
    def __init__(self, rbm: RBM, temperatures: int, cases: int, keep: Keep) -> None:
        self._rbm, self._cases = rbm, cases
        self._hidden = keep("tempered chains", np.zeros((temperatures * cases, rbm.hidden_units)))
        self._gaps = keep("temperature gaps", np.full(temperatures - 1, 1 / temperatures))
        self._parity = keep("swap parity", np.zeros(1))
        self._places = np.arange(temperatures * cases).reshape(temperatures, cases)

    def reseed(self, data: Floats, means: Sequence[Floats], randomness: Randomness) -> None:
        """Move a coldest copy to any state whose free energy lies far below those of the `data`.

        A narrow mode melts with a little heat, so no copy finds it, however much mass it gains. It is sought
        among the data and, now and then, from noise. A few chains too many there soon lift it.
        """
        rbm, states = self._rbm, data
        energies = free_energy(rbm, data)
        deep = energies.mean() - WELL_SPREADS * energies.std() - WELL_NATS
        if randomness.generator.random() < 1 / SCOUT_SWEEPS:
            noise = rbm.visible.bias_for(means[0], SMALLEST_MEAN) + 2 * randomness.normal((self._cases, 1))
            states = gibbs_chain(rbm, rbm.visible.draw(noise, randomness), SCOUT_SWEEPS, randomness)
            energies = free_energy(rbm, states)
        if len(found := np.flatnonzero(energies < deep)[:MOST_MOVED]):
            self._hidden[found] = sample_hidden_from_visible(rbm, states[found], randomness)

    def sweep(self, means: Sequence[Floats], randomness: Randomness) -> Floats:
        """Move every copy, given the visible and hidden `means`. Gives the visible states at β = 1."""
        rbm, betas = self._rbm, np.append(1, 1 - self._gaps.cumsum()).astype(self._gaps.dtype)
        visible_base = rbm.visible.bias_for(means[0], SMALLEST_MEAN)
        hidden_base = rbm.hidden.bias_for(means[1], SMALLEST_MEAN)
        visible_extra, each_beta = rbm.visible_bias - visible_base, betas.repeat(self._cases)[:, None]

        total = self._hidden @ rbm.weights
        total += visible_extra
        total *= each_beta
        total += visible_base
        visible = rbm.visible.draw(total, randomness)

        total = visible @ rbm.weights.T
        total += rbm.hidden_bias - hidden_base
        order = self._swap(np.vecdot(self._hidden, total) + visible @ visible_extra, betas, randomness)
        total = total[order]
        total *= each_beta
        total += hidden_base
        rbm.hidden.sample(rbm.hidden.mean(total), randomness, out=self._hidden)
        return visible[order[: self._cases]]

    def _swap(self, goodness: Floats, betas: Floats, randomness: Randomness) -> Integers:
        """The copies' new order. Odd and even pairs take turns, which carries states far along the ladder."""
        first = int(self._parity[0])
        self._parity[0] = 1 - first
        colder, hotter = slice(first, -1, 2), slice(first + 1, None, 2)
        goodness = goodness.reshape(self._places.shape)
        log_odds = (betas[colder] - betas[hotter])[:, None] * (goodness[hotter] - goodness[colder])
        swaps = log_odds + randomness.generator.standard_exponential(log_odds.shape) > 0
        order = self._places.copy()
        order[colder] += swaps * self._cases
        order[hotter] -= swaps * self._cases
        self._gaps[first::2] *= 1 + ADAPTATION * (swaps.mean(axis=1) - SWAP_RATE)
        self._gaps /= max(self._gaps.sum(), 1)
        return order.ravel()
