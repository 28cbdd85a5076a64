from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from rbm_engine.core.arrays import CHUNK_ROWS
from rbm_engine.core.rbm import RBM
from rbm_engine.core.units import Gaussian
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model import pass_down, pass_up, sampling
from rbm_engine.model.classifiers import Layer, Network
from rbm_engine.model.sampling import cost, sample
from tests import small_models as small

CHAINS = 4000


def assert_drawn_from(samples, images, weights):
    """The samples' mean is within four standard errors of that of the weighted images."""
    weights = weights / weights.sum()
    mean = weights @ images
    standard_error = np.sqrt(weights @ (images - mean) ** 2 / len(samples))
    assert (np.abs(samples.mean(axis=0) - mean) < 4 * standard_error).all()


def images_of_top_states(model):
    states, probabilities, _ = small.enumerate_rbm(model.rbms[-1])
    return pass_down(model.rbms, pass_up(model.rbms[-1:], states)), probabilities


@pytest.mark.parametrize("make", [small.bare, small.network])
def test_samples_follow_the_top_rbm(make):
    assert_drawn_from(sample(make(), CHAINS, steps=30, seed=0), *images_of_top_states(make()))


def test_a_classifier_tilts_the_distribution_as_documented():
    model = small.network()
    images, probabilities = images_of_top_states(model)
    tilt = model.predict(images).probabilities[:, 1].astype(float) ** sampling._STEERING
    assert_drawn_from(sample(model, CHAINS, steps=200, label="b", seed=0), images, probabilities * tilt)


def test_label_units_are_clamped_and_the_generative_weights_used():
    model = small.belief_net()
    top, (down,) = model.classifier.top, model.classifier.generative
    labels = top.weights[:, 5:]
    labels = labels + sampling._EMPHASIS * (labels - labels.mean(axis=1, keepdims=True))
    top = replace(top, weights=np.hstack([top.weights[:, :5], labels]))
    states, probabilities, _ = small.enumerate_rbm(top)
    means = expit(expit(states @ top.weights.T + top.hidden_bias) @ top.weights + top.visible_bias)
    images = expit(means[:, :5] @ down.weights.T + down.bias)
    assert_drawn_from(sample(model, CHAINS, steps=30, label=5, seed=0), images, probabilities * states[:, 6])


@pytest.mark.parametrize("make", small.KINDS)
def test_the_seed_decides_the_samples(make):
    first, again, other = (sample(make(), 20, steps=3, seed=seed) for seed in (1, 1, 2))
    assert first.shape == (20, small.WIDTH)
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


def test_chains_start_near_their_class():
    # Two modes, all off and all on, with no way between them.
    rbm = RBM.from_weights(np.full((1, 6), 40.0), np.full(6, -20.0), np.full(1, -120.0))
    indifferent = Network((Layer(np.zeros((2, 6)), np.zeros(2), Gaussian(2)),))
    model = small.model_of((rbm,), indifferent, ("off", "on"), class_means=np.array([[0.0] * 6, [1.0] * 6]))
    means = [sample(model, 400, steps=5, label=label, seed=0).mean() for label in ("off", "on", None)]
    np.testing.assert_allclose(means, [0, 1, 0.5], atol=0.1)


def test_a_label_may_be_given_as_text():
    as_number, as_text = (sample(small.belief_net(), 5, 2, label, seed=0) for label in (7, "7"))
    np.testing.assert_array_equal(as_number, as_text)


def test_progress_rises_to_one_and_can_cancel():
    fractions = []
    sample(small.bare(), CHUNK_ROWS + 5, steps=3, on_progress=fractions.append)
    assert fractions == sorted(set(fractions))
    assert fractions[-1] == 1

    def cancel(fraction):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        sample(small.bare(), 1, steps=10**9, on_progress=cancel)


def test_cost_counts_steering():
    assert (
        cost(small.network(), 100, 100, "a")
        > cost(small.network(), 100, 100)
        > cost(small.network(), 100, 10)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "at least 1"),
        ({"steps": 0}, "at least 1"),
        ({"seed": -1}, "seed"),
        ({"label": 1}, "a, b, c"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(EngineError, match=message):
        sample(small.network(), **{"count": 1} | arguments)


def test_a_label_needs_a_classifier():
    with pytest.raises(UnsupportedError, match="no classifier"):
        sample(small.bare(), 1, label=1)


def test_a_runaway_chain_is_refused():
    unbounded = small.random_rbm(4, 6, spread=5, visible_type="gaussian", hidden_type="gaussian")
    with pytest.raises(EngineError, match="overflowed"):
        sample(small.model_of((unbounded,)), 1, seed=0)


def test_chains_start_from_given_cases():
    """Each hidden unit copies one input so firmly that a chain stays where it starts."""
    copying = RBM.from_weights(30 * np.eye(6), np.full(6, -15), np.full(6, -15))
    starts = small.all_states(6)[[5, 40, 63]]
    for rbms in [(copying,), (copying, copying)]:
        drawn = sample(small.model_of(rbms), count=100, steps=2, seed=0, starts=starts)
        np.testing.assert_allclose(drawn, starts.repeat(100, axis=0), atol=1e-3)


@pytest.mark.parametrize("make", small.KINDS)
def test_every_kind_of_model_takes_starts(make):
    model = make()
    label = model.classes[0] if model.classes else None
    assert sample(model, 2, steps=2, label=label, starts=small.inputs(3)).shape == (6, small.WIDTH)
    with pytest.raises(EngineError, match="6 "):
        sample(model, 1, starts=np.zeros((1, 5)))


@pytest.mark.parametrize("make", [small.rejecting, small.belief_net])
@pytest.mark.parametrize("has_label", [False, True])
def test_states_are_bits_where_the_means_are_grey(make, has_label):
    model = make()
    asked = {"count": 20, "steps": 3, "seed": 0, "label": model.classes[0] if has_label else None}
    assert set(sample(model, **asked, states=True).ravel()) == {0, 1}
    assert len(set(sample(model, **asked).ravel())) > 2
