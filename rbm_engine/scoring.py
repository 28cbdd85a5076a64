"""How probable the first RBM finds each input.

Binary units give no probability to a grey pixel, and putting one in the free energy yields a number that is
not a likelihood. So an image is first rounded to black and white, at one half. Real-valued inputs get a
log-density in their own units. A row with gaps gets that of its known cells.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rbm_engine.arrays import Floats, map_chunks
from rbm_engine.errors import EngineError
from rbm_engine.inpainting import settled_sweeps
from rbm_engine.model import Model
from rbm_engine.randomness import Randomness
from rbm_engine.rbm import RBM, free_energy, label_log_probabilities


class Score(NamedTuple):
    """In nats, one entry for each case."""

    free_energy: Floats
    log_likelihood: Floats


def score(model: Model, inputs: Any, log_z: float) -> Score:
    """`log_z` is that of `model.rbms[0]`; any error in it shifts every log-likelihood alike."""
    if not math.isfinite(log_z):
        raise EngineError(f"log Z is {log_z}; give the first RBM's, from log_partition.")
    visible = model.to_visible(inputs)
    energy = map_chunks(partial(_marginal_free_energy, model), visible)
    log_jacobian = ~np.isnan(visible) @ np.log(model.standardisation.scale) if model.standardisation else 0
    return Score(energy, -energy - log_z - log_jacobian)


def _marginal_free_energy(model: Model, visible: Floats) -> Floats:
    unknown = np.isnan(visible)
    visible = np.where(model.input_units.discrete & ~unknown, visible > 0.5, visible.astype(np.float64))
    energy = _free_energy(model.rbms[0], visible)
    if (has_gaps := unknown.any(axis=1)).any():
        energy[has_gaps] = _free_energy_over_gaps(model, visible[has_gaps])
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


def _free_energy_over_gaps(model: Model, visible: Floats) -> Floats:
    """Chib's (1995) estimate: p(known) = p(known, x) / p(x | known), for a likely filling x of the gaps.

    The denominator is the mean of p(x | h) along clamped Gibbs chains.
    """
    rbm, units, (cases, width) = model.rbms[0], model.input_units, visible.shape
    sweeps = settled_sweeps(model, visible, Randomness(0))
    first = next(sweeps)
    chains = len(first.means) // cases
    unknown = np.isnan(visible).repeat(chains, axis=0)
    means = first.means[:, :width]
    candidates = np.where(
        unknown, np.where(units.discrete, first.states[:, :width], means), visible.repeat(chains, 0)
    )
    energies = _free_energy(rbm, candidates).reshape(cases, chains)
    filling = np.where(
        unknown, candidates[chains * np.arange(cases) + energies.argmin(axis=1)].repeat(chains, 0), 0
    )
    log_densities = [
        np.vecdot(filling, total := sweep.total_input[:, :width].astype(np.float64))
        - units.energy(filling)
        - units.log_sum(total, where=unknown)
        for sweep in sweeps
    ]
    by_case = np.transpose(log_densities).reshape(cases, -1)
    energy: Floats = energies.min(axis=1) + np.logaddexp.reduce(by_case, axis=1) - np.log(by_case.shape[1])
    return energy
