"""How probable each input is: under the first RBM, and at least how probable under the whole stack.

Binary units give no probability to a grey pixel, and putting one in the free energy yields a number that is
not a likelihood. So an image is first rounded to black and white, at one half. Real-valued inputs get a
log-density in their own units. A row with gaps gets that of its known cells.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats, map_chunks
from rbm_engine.core.effort import pass_work
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, free_energy, hidden_input, label_log_probabilities, visible_input
from rbm_engine.core.units import Units, log_mean_exp
from rbm_engine.data.inputs import Table
from rbm_engine.errors import EngineError
from rbm_engine.model import Model, gaps

BOUND_DRAWS = 5
UNSEEN_SHARE = 1e-3
"""A category that training lacked is taken to be this much rarer than the least likely one that it had."""


class Score(NamedTuple):
    """In nats, one entry for each case."""

    free_energy: Floats
    log_likelihood: Floats


def score(model: Model, inputs: Any, log_z: float, on_progress: gaps.Progress = None) -> Score:
    """`log_z` is that of `model.rbms[0]`; any error in it shifts every log-likelihood alike."""
    return assess(model, inputs, log_z, on_progress)[0]


def assess(
    model: Model, inputs: Any, log_z: float, on_progress: gaps.Progress = None
) -> tuple[Score, Booleans]:
    """`score` and `Model.unfamiliar`, with the gaps completed only once."""
    _check_log_z(log_z, "first")
    cases, compute = model.description.cases(inputs), partial(_score_chunk, model)
    energy, jacobian, unfamiliar = gaps.map_distinct(compute, cases, model.rbms[0], on_progress)
    return Score(energy, jacobian - energy - log_z), unfamiliar


def stack_bound(model: Model, inputs: Any, top_log_z: float, on_chunk: gaps.Progress = None) -> Floats:
    """A lower bound on each case's log-likelihood under the stack (Salakhutdinov and Murray 2008).

    It is the mean of log p(v, h) − log q(h | v), where q draws each layer upwards from the one below. A few
    draws estimate it without bias, so one case's value is noisy. `top_log_z` is that of `model.rbms[-1]`.
    """
    _check_log_z(top_log_z, "top")
    if len(model.rbms) == 1:
        return score(model, inputs, top_log_z, on_chunk).log_likelihood
    cases = model.description.cases(inputs)
    return map_chunks(partial(_unnormalised_bound, model, Randomness(0)), cases, on_chunk) - top_log_z


def stack_bound_cost(model: Model, cases: int) -> float:
    return 2 * BOUND_DRAWS * cases * pass_work([rbm.weights.shape[:2] for rbm in model.rbms])


def _check_log_z(log_z: float, which: str) -> None:
    if not math.isfinite(log_z):
        raise EngineError(f"log Z is {log_z}; give the {which} RBM's, from log_partition.")


def _log_jacobian(model: Model, cases: Floats) -> Floats:
    scaling = model.standardisation
    return scaling.log_jacobian(model.description.encode(cases)) if scaling else np.zeros(len(cases))


def _as_states(model: Model, visible: Floats) -> Floats:
    is_rounded = model.input_units.discrete & ~np.isnan(visible)
    return np.where(is_rounded, visible > 0.5, visible.astype(np.float64))


def _score_chunk(model: Model, cases: Floats) -> tuple[Floats, Floats, Booleans]:
    visible = model.to_visible(cases)
    states = _as_states(model, visible)
    energy, visible = _free_energy(model.rbms[0], states), visible.copy()
    for found in model.completions(states.astype(model.dtype)):
        unseen = _log_unseen(model, cases[found.rows], found.marginals)
        energy[found.rows] = -log_mean_exp(found.log_weights, axis=1) - unseen
        found.fill_in(visible)
    return energy, _log_jacobian(model, cases), model.is_unfamiliar(cases, visible)


def _log_unseen(model: Model, cases: Floats, marginals: Floats) -> Floats:
    """The log-probability of each case's unseen categories, given the `marginals` of the seen ones."""
    total, table = np.zeros(len(cases)), model.description
    if isinstance(table, Table) and (unseen := table.unknown(cases)[:, table.unit_columns]).any():
        for span, _ in gaps.discrete_variables(model.input_units):
            least = np.minimum(marginals[:, span], 1 - marginals[:, span]).min(axis=1)
            total += unseen[:, span].any(axis=1) * np.log(UNSEEN_SHARE * least.clip(min=1e-30))
    return total


def _unnormalised_bound(model: Model, randomness: Randomness, cases: Floats) -> Floats:
    """Gaps are summed out of p(v | h). Any q gives a bound, so it sees them at their means."""
    *lower, top = model.rbms
    visible, total = _as_states(model, model.to_visible(cases)).astype(model.dtype), np.zeros(len(cases))
    unknown, means, rest = gaps.Gaps(lower[0], visible), visible.copy(), _log_jacobian(model, cases)
    for found in model.completions(visible):
        found.fill_in(means)
        rest[found.rows] += _log_unseen(model, cases[found.rows], found.marginals)
    first_input = hidden_input(lower[0], means)
    for _ in range(BOUND_DRAWS):
        below = unknown.known[:, 0]
        for rbm in lower:
            upward = first_input if rbm is lower[0] else hidden_input(rbm, below)
            above = rbm.hidden.draw(upward.copy(), randomness)
            downward = visible_input(rbm, above)
            total += _log_probability(rbm.visible, below, downward) - _log_probability(
                rbm.hidden, above, upward
            )
            total += unknown.log_sum(downward) if rbm is lower[0] else 0
            below = above
        total -= _free_energy(top, below)
    return total / BOUND_DRAWS + rest


def _log_probability(units: Units, states: Floats, total_input: Floats) -> Floats:
    each: Floats = np.vecdot(states, total_input) - units.energy(states) - units.log_sum(total_input)
    return each


def _free_energy(rbm: RBM, inputs: Floats) -> Floats:
    """Of the inputs alone: any label units are summed out."""
    width = inputs.shape[1]
    if width == rbm.visible_units:
        return free_energy(rbm, inputs)
    # p(input) = p(input, label) / p(label | input), whichever label is taken.
    labelled = np.pad(inputs, ((0, 0), (0, rbm.visible_units - width)))
    labelled[:, width] = 1
    return free_energy(rbm, labelled) + label_log_probabilities(rbm, inputs)[:, 0]
