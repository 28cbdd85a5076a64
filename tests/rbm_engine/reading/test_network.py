import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.signal import correlate2d

from rbm_engine.errors import ModelFileError
from rbm_engine.reader_training.learning import Example, initial_weights, loss_and_gradients, update
from rbm_engine.reading import ctc
from rbm_engine.reading.network import ALPHABET, ROWS, forward, weights_of


def by_enumeration(probabilities, alphabet):
    texts = Counter()
    for path in itertools.product(range(len(alphabet)), repeat=len(probabilities)):
        text = "".join(alphabet[symbol] for symbol, _ in itertools.groupby(path) if symbol)
        texts[text] += probabilities[range(len(path)), path].prod()
    return texts


@pytest.fixture(scope="module")
def frames():
    return np.random.default_rng(0).dirichlet([4, 3, 3], 5)


@pytest.mark.parametrize("text", ["", "a", "ab", "aa", "aba", "bbb", "bbbb"])
def test_a_texts_likelihood_is_the_sum_over_its_paths(frames, text):
    states = np.zeros((1, 9), int)
    states[0, 1 : 2 * len(text) : 2] = ["_ab".index(character) for character in text]
    log_likelihood, occupied = ctc.occupancy(frames[:, states], states, np.array([2 * len(text) + 1]))
    expected = by_enumeration(frames, "_ab")[text]
    assert np.exp(log_likelihood) == pytest.approx(expected)
    np.testing.assert_allclose(occupied.sum(axis=2), expected > 0)


def test_a_wide_beam_finds_every_texts_probability(frames, monkeypatch):
    monkeypatch.setattr(ctc, "BEAM", 1000)
    monkeypatch.setattr(ctc, "LEAST_PATH", 0)
    frames = np.insert(frames, [2, 2], [1, 0, 0], axis=0)
    found = Counter()
    for text, probability, starts in ctc.likeliest(frames, "_ab"):
        found[text] += probability
        assert len(starts) == len(text)
    assert dict(found) == pytest.approx(dict(+by_enumeration(frames, "_ab")))


def test_the_first_layer_is_a_strided_correlation():
    rng = np.random.default_rng(0)
    weights, strip = initial_weights(rng), rng.random((ROWS, 20), np.float32)
    expected = correlate2d(np.pad(strip, 2), weights[0][:-1, 3].reshape(6, 6), "valid")[::2, ::2].clip(0)
    outputs, tapes = forward(weights, strip[None])
    np.testing.assert_allclose(tapes[0].output[0, :, :, 3], expected, atol=1e-5)
    assert outputs.characters.shape == (1, 10, len(ALPHABET))


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    weights = [matrix + rng.normal(0, 0.01, matrix.shape) for matrix in initial_weights(rng)]
    made_up = Example(rng.random((ROWS, 16)), "7.", np.array([4.0, 11.0]), rng.integers(-1, 2, (ROWS, 15)))
    batch = [made_up, Example(rng.random((ROWS, 12)), "11"), Example(rng.random((ROWS, 8)), "")]
    _, gradients = loss_and_gradients(weights, batch)
    for matrix, gradient in zip(weights, gradients, strict=True):
        step = rng.normal(0, 1e-8, matrix.shape)
        up, down = (
            loss_and_gradients([each + sign * step if each is matrix else each for each in weights], batch)[0]
            for sign in (1, -1)
        )
        assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=1e-3)


def test_a_text_too_long_for_its_line_teaches_nothing():
    weights = initial_weights(np.random.default_rng(0))
    loss, gradients = loss_and_gradients(weights, [Example(np.ones((ROWS, 8), np.float32), "123456")])
    assert loss == 0
    assert not any(gradient.any() for gradient in gradients)


def test_an_update_is_about_as_long_in_every_direction():
    gradient = np.random.default_rng(0).normal(size=(30, 8)) * np.geomspace(1, 30, 8)
    matrix = np.zeros_like(gradient)
    update([matrix], [np.zeros_like(gradient)], [gradient], rate=1)
    assert np.linalg.svdvals(matrix) == pytest.approx(1, abs=0.35)
    assert (matrix * gradient).sum() < 0


def test_weights_of_another_network_are_refused():
    with pytest.raises(ModelFileError, match="100 weights"):
        weights_of(np.zeros(100))
