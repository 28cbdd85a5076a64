"""How probable each input is: under the first RBM, and at least how probable under the whole stack.

Binary units give no probability to a grey pixel, and putting one in the free energy yields a number that is
not a likelihood. So an image is first rounded to black and white, at one half. Real-valued inputs get a
log-density in their own units. A row with gaps gets that of its known cells.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats, map_chunks
from rbm_engine.core.effort import pass_work
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, free_energy, hidden_input, label_log_probabilities, visible_input
from rbm_engine.core.units import Units, log_mean_exp
from rbm_engine.errors import EngineError
from rbm_engine.model import Model
from rbm_engine.model.inpainting import incomplete_batches, settled_sweeps

BOUND_DRAWS = 5
KEPT_SWEEPS = 8


class Score(NamedTuple):
    """In nats, one entry for each case."""

    free_energy: Floats
    log_likelihood: Floats


def score(model: Model, inputs: Any, log_z: float) -> Score:
    """`log_z` is that of `model.rbms[0]`; any error in it shifts every log-likelihood alike."""
    _check_log_z(log_z, "first")
    visible = model.to_visible(inputs)
    energy = map_chunks(partial(_marginal_free_energy, model, Randomness(0)), visible)
    return Score(energy, -energy - log_z - _log_jacobian(model, visible))


def stack_bound(
    model: Model, inputs: Any, top_log_z: float, on_chunk: Callable[[float], None] | None = None
) -> Floats:
    """A lower bound on each case's log-likelihood under the stack (Salakhutdinov and Murray 2008).

    It is the mean of log p(v, h) − log q(h | v), where q draws each layer upwards from the one below. A few
    draws estimate it without bias, so one case's value is noisy. `top_log_z` is that of `model.rbms[-1]`.
    """
    _check_log_z(top_log_z, "top")
    if len(model.rbms) == 1:
        return score(model, inputs, top_log_z).log_likelihood
    visible, randomness = model.to_visible(inputs), Randomness(0)
    bounds = map_chunks(partial(_unnormalised_bound, model, randomness), visible, on_chunk)
    return bounds - top_log_z - _log_jacobian(model, visible)


def stack_bound_cost(model: Model, cases: int) -> float:
    return 2 * BOUND_DRAWS * cases * pass_work([rbm.weights.shape[:2] for rbm in model.rbms])


def _check_log_z(log_z: float, which: str) -> None:
    if not math.isfinite(log_z):
        raise EngineError(f"log Z is {log_z}; give the {which} RBM's, from log_partition.")


def _log_jacobian(model: Model, visible: Floats) -> Floats | float:
    return ~np.isnan(visible) @ np.log(model.standardisation.scale) if model.standardisation else 0


def _as_states(model: Model, visible: Floats) -> Floats:
    is_rounded = model.input_units.discrete & ~np.isnan(visible)
    return np.where(is_rounded, visible > 0.5, visible.astype(np.float64))


def _unnormalised_bound(model: Model, randomness: Randomness, visible: Floats) -> Floats:
    """Gaps are left out of p(v | h). Any q gives a bound, so it sees them at their means."""
    *lower, top = model.rbms
    cases, total = _as_states(model, visible).astype(model.dtype), np.zeros(len(visible))
    known = ~np.isnan(cases)
    first_input = hidden_input(lower[0], np.where(known, cases, model.mean_visible))
    for _ in range(BOUND_DRAWS):
        below = np.where(known, cases, 0)
        for rbm in lower:
            is_first = rbm is lower[0]
            upward = first_input if is_first else hidden_input(rbm, below)
            above = rbm.hidden.draw(upward.copy(), randomness)
            downward = visible_input(rbm, above)
            total += _log_probability(rbm.visible, below, downward, known if is_first else None)
            total -= _log_probability(rbm.hidden, above, upward)
            below = above
        total -= _free_energy(top, below)
    return total / BOUND_DRAWS


def _log_probability(
    units: Units, states: Floats, total_input: Floats, where: Booleans | None = None
) -> Floats:
    """Of the units `where` it is true, given their input. The other states must be zero."""
    each: Floats = np.vecdot(states, total_input) - units.energy(states) - units.log_sum(total_input, where)
    return each


def _marginal_free_energy(model: Model, randomness: Randomness, visible: Floats) -> Floats:
    visible = _as_states(model, visible)
    energy = _free_energy(model.rbms[0], visible)
    gaps = np.rint(np.isnan(visible) @ model.description.unit_shares).astype(int)
    for rows, chains in incomplete_batches(model, gaps):
        energy[rows] = _free_energy_over_gaps(model, visible[rows], chains, randomness)
    return energy


def _free_energy(rbm: RBM, inputs: Floats) -> Floats:
    """Of the inputs alone: any label units are summed out."""
    width = inputs.shape[1]
    if width == rbm.visible_units:
        return free_energy(rbm, inputs)
    # p(input) = p(input, label) / p(label | input), whichever label is taken.
    labelled = np.pad(inputs, ((0, 0), (0, rbm.visible_units - width)))
    labelled[:, width] = 1
    return free_energy(rbm, labelled) + label_log_probabilities(rbm, inputs)[:, 0]


def _free_energy_over_gaps(model: Model, visible: Floats, chains: int, randomness: Randomness) -> Floats:
    """Importance sampling: p(known) is the mean of p(known, x) / q(x), over fillings x of the gaps.

    The fillings come from clamped Gibbs chains, and q is the mixture of the p(x | h) that they were drawn
    from. So the chains need only find each mode, and not visit it in its right share.
    """
    units, (cases, width) = model.input_units, visible.shape
    unknown = np.isnan(visible).repeat(chains, axis=0)
    # A hidden state that closely follows a filling would make that one seem likelier than it was.
    sweeps = list(settled_sweeps(model, visible, chains, randomness, KEPT_SWEEPS))
    inputs = np.stack([sweep.total_input[:, :width] for sweep in sweeps], axis=1, dtype=np.float64)
    log_sums = np.column_stack([units.log_sum(each, unknown) for each in inputs.swapaxes(0, 1)])

    def log_weights(states: Floats) -> Floats:
        fillings = np.where(unknown, states, 0)
        pairs = fillings.reshape(cases, chains, width) @ inputs.reshape(cases, -1, width).mT
        log_q = log_mean_exp(pairs - log_sums.reshape(cases, 1, -1), axis=2).ravel() - units.energy(fillings)
        return -_free_energy(model.rbms[0], states) - log_q

    each = np.column_stack([log_weights(sweep.states[:, :width].astype(np.float64)) for sweep in sweeps])
    return -log_mean_exp(each.reshape(cases, -1), axis=1)
