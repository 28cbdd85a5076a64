"""Drawing states of units, and block Gibbs sampling. Wherever there is an `out`, it may be the input."""

import numpy as np

from rbm_engine.arrays import Floats, Integers
from rbm_engine.randomness import Randomness
from rbm_engine.rbm import RBM, mean_hidden_from_visible, mean_visible_from_hidden
from rbm_engine.units import UnitType, activate


def sample_units(
    unit_type: UnitType, means: Floats, randomness: Randomness, out: Floats | None = None
) -> Floats:
    """States of independent units, given their mean activities."""
    if unit_type == "binary":
        return randomness.bernoulli(means, out)
    noise = randomness.normal(means.shape, means.dtype)
    if unit_type == "rectified":
        # An active unit has noise of variance σ(x), after Nair and Hinton (2010); a silent one stays silent.
        noise *= np.sqrt(activate("binary", means.copy())) * (means > 0)
    return activate(unit_type, np.add(means, noise, out=out))


def sample_category(probabilities: Floats, randomness: Randomness) -> Integers:
    """For each row, the index of a column, with the probabilities in that row."""
    passed = probabilities.cumsum(axis=1)[:, :-1] <= randomness.generator.random((len(probabilities), 1))
    chosen: Integers = passed.sum(axis=1)
    return chosen


def sample_one_hot(probabilities: Floats, randomness: Randomness) -> Floats:
    """The state of a softmax group: one unit on in each row."""
    is_on = sample_category(probabilities, randomness)[:, None] == np.arange(probabilities.shape[1])
    states: Floats = is_on.astype(probabilities.dtype)
    return states


def sample_visible(rbm: RBM, means: Floats, randomness: Randomness, out: Floats | None = None) -> Floats:
    """States of the whole visible layer, label units included, given its mean activities."""
    if not rbm.label_units:
        return sample_units(rbm.visible_type, means, randomness, out)
    labels = sample_one_hot(means[:, rbm.input_units :], randomness)
    states = sample_units(rbm.visible_type, means, randomness, out)
    states[:, rbm.input_units :] = labels
    return states


def sample_hidden_from_visible(
    rbm: RBM, visible: Floats, randomness: Randomness, out: Floats | None = None
) -> Floats:
    """h ~ p(h | v): cases × visible → cases × hidden."""
    means = mean_hidden_from_visible(rbm, visible, out)
    return sample_units(rbm.hidden_type, means, randomness, out=means)


def sample_visible_from_hidden(
    rbm: RBM, hidden: Floats, randomness: Randomness, out: Floats | None = None
) -> Floats:
    """v ~ p(v | h): cases × hidden → cases × visible."""
    means = mean_visible_from_hidden(rbm, hidden, out)
    return sample_visible(rbm, means, randomness, out=means)


def gibbs_chain(rbm: RBM, visible: Floats, steps: int, randomness: Randomness) -> Floats:
    """The visible states after `steps` sweeps v → h → v, with one chain starting from each row."""
    visible = visible.astype(rbm.weights.dtype)
    hidden = np.empty((len(visible), rbm.hidden_units), visible.dtype)
    for _ in range(steps):
        sample_hidden_from_visible(rbm, visible, randomness, out=hidden)
        sample_visible_from_hidden(rbm, hidden, randomness, out=visible)
    return visible
