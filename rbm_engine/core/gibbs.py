"""Block Gibbs sampling. Wherever there is an `out`, the states are written to it."""

import numpy as np
from numpy.typing import ArrayLike

from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, hidden_input, visible_input


def sample_hidden_from_visible(
    rbm: RBM, visible: Floats, randomness: Randomness, out: Floats | None = None
) -> Floats:
    """h ~ p(h | v): cases × visible → cases × hidden."""
    return rbm.hidden.draw(hidden_input(rbm, visible, out), randomness)


def sample_visible_from_hidden(
    rbm: RBM, hidden: Floats, randomness: Randomness, out: Floats | None = None
) -> Floats:
    """v ~ p(v | h): cases × hidden → cases × visible."""
    return rbm.visible.draw(visible_input(rbm, hidden, out), randomness)


def gibbs_chain(rbm: RBM, visible: ArrayLike, steps: int, randomness: Randomness) -> Floats:
    """The visible states after `steps` sweeps v → h → v, with one chain starting from each row."""
    visible = np.array(visible, rbm.weights.dtype)
    hidden = np.empty((len(visible), rbm.hidden_units), visible.dtype)
    for _ in range(steps):
        sample_hidden_from_visible(rbm, visible, randomness, out=hidden)
        sample_visible_from_hidden(rbm, hidden, randomness, out=visible)
    return visible
