from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm

from rbm_engine.data.inputs import describe
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model.scoring import score, stack_bound
from tests import small_models as small


@pytest.mark.parametrize("make", [small.bare, small.network, small.labelled_rbm])
def test_likelihoods_match_enumeration(make):
    model = make()
    _, probabilities, log_z = small.enumerate_rbm(model.rbms[0])
    over_labels = probabilities.reshape(2**small.WIDTH, -1).sum(axis=1)
    scores = score(model, small.all_states(small.WIDTH), log_z)
    np.testing.assert_allclose(np.exp(scores.log_likelihood), over_labels)
    np.testing.assert_allclose(scores.log_likelihood, -scores.free_energy - log_z)


def test_grey_pixels_are_rounded():
    grey = small.inputs(10)
    np.testing.assert_array_equal(score(small.bare(), grey, 1.0), score(small.bare(), grey.round(), 1.0))


def test_real_values_get_a_density_in_their_own_units():
    model, inputs = small.real_valued(), 5 * small.inputs(4)
    rbm, hidden = model.rbms[0], small.all_states(4)
    # Given its hidden state the RBM is a unit Gaussian, so as a whole it is a mixture of them.
    means = hidden @ rbm.weights + rbm.visible_bias
    log_masses = hidden @ rbm.hidden_bias + (means**2 + np.log(2 * np.pi)).sum(axis=1) / 2
    log_z = logsumexp(log_masses)
    each = norm.logpdf(inputs[:, None], model.from_visible(means), model.standardisation.scale).sum(axis=2)
    np.testing.assert_allclose(
        score(model, inputs, log_z).log_likelihood, logsumexp(each + log_masses - log_z, axis=1)
    )


def test_what_cannot_be_scored_is_named():
    with pytest.raises(UnsupportedError, match="Rectified"):
        score(small.model_of((small.random_rbm(4, 6, hidden_type="rectified"),)), small.inputs(1), 0.0)
    with pytest.raises(EngineError, match="log Z is nan"):
        score(small.bare(), small.inputs(1), float("nan"))


def stack_log_likelihoods(model):
    """For a two-layer stack: each visible state's log-likelihood and bound, and the top's log Z."""
    first, top = model.rbms
    visible, hidden = small.layer_states(first.visible), small.all_states(first.hidden_units)
    _, probabilities, log_z = small.enumerate_rbm(top)
    goodness = visible @ first.weights.T @ hidden.T + (visible @ first.visible_bias)[:, None]
    joint = log_softmax(goodness, axis=0) + np.log(probabilities.reshape(len(hidden), -1).sum(axis=1))
    upward = log_softmax(goodness + hidden @ first.hidden_bias, axis=1)
    return logsumexp(joint, axis=1), (np.exp(upward) * (joint - upward)).sum(axis=1), log_z


@pytest.mark.parametrize("make", [small.network, small.belief_net])
def test_the_stack_bound_matches_enumeration(make):
    model, copies = make(), 400
    exact, bound, log_z = stack_log_likelihoods(model)
    found = stack_bound(model, small.all_states(small.WIDTH).repeat(copies, axis=0), log_z).reshape(
        -1, copies
    )
    assert (np.abs(found.mean(axis=1) - bound) < 4.5 * found.std(axis=1) / np.sqrt(copies)).all()
    assert (bound < exact).all()


@pytest.mark.parametrize("make", [small.bare, small.real_valued])
def test_the_bound_is_tight_when_upper_rbms_only_mirror_the_first(make):
    """Such a stack is the first RBM unrolled, and q is then the true posterior."""
    model, inputs = make(), small.inputs(9)
    first = model.rbms[0]
    unrolled = replace(model, rbms=(first, first.transposed(), first.astype(np.float64)))
    assert stack_bound(unrolled, inputs, 2.0) == pytest.approx(
        score(model, inputs, 2.0).log_likelihood, abs=1e-4
    )


def test_a_row_with_gaps_gets_a_bound_for_its_known_cells():
    model = replace(small.network(), description=describe(small.WIDTH, None, real_valued=False))
    exact, _, log_z = stack_log_likelihoods(model)
    rows = np.tile([0, 0, 0, 0, 0, np.nan], (2000, 1))
    assert -10 < stack_bound(model, rows, log_z).mean() < logsumexp(exact[:2])
    assert stack_bound(model, np.full((2000, 6), np.nan), log_z).mean() < 0
