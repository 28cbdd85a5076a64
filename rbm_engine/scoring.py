"""How probable the first RBM finds each input.

Binary units give no probability to a grey pixel, and putting one in the free energy yields a number that is
not a likelihood. So an image is first rounded to black and white, at one half. Real-valued inputs get a
log-density in their own units.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rbm_engine.arrays import Floats, map_chunks
from rbm_engine.errors import EngineError
from rbm_engine.model import Model
from rbm_engine.rbm import RBM, free_energy, label_log_probabilities


class Score(NamedTuple):
    """In nats, one entry for each case."""

    free_energy: Floats
    log_likelihood: Floats


def score(model: Model, inputs: Any, log_z: float) -> Score:
    """`log_z` is that of `model.rbms[0]`; any error in it shifts every log-likelihood alike."""
    if not math.isfinite(log_z):
        raise EngineError(f"log Z is {log_z}; give the first RBM's, from log_partition.")
    energy = map_chunks(partial(_free_energy, model.rbms[0]), model.to_visible(inputs))
    log_jacobian = np.log(model.standardisation.scale, dtype=np.float64).sum() if model.standardisation else 0
    return Score(energy, -energy - log_z - log_jacobian)


def _free_energy(rbm: RBM, inputs: Floats) -> Floats:
    """Of the inputs alone: any label units are summed out."""
    width = inputs.shape[1]
    visible = np.pad(inputs.astype(np.float64), ((0, 0), (0, rbm.visible_units - width)))
    for block, span in rbm.visible.spans():
        if block.is_discrete:
            visible[:, span] = visible[:, span] > 0.5
    if width == rbm.visible_units:
        return free_energy(rbm, visible)
    # p(input) = p(input, label) / p(label | input), whichever label is taken.
    visible[:, width] = 1
    return free_energy(rbm, visible) + label_log_probabilities(rbm, visible[:, :width])[:, 0]
