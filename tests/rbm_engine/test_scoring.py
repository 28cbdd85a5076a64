import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.scoring import score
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
