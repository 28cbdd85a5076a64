import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from rbm_engine.core.arrays import CHUNK_ROWS
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model import Model
from tests import small_models as small


def test_predict_follows_the_classifier_across_blocks():
    model, inputs = small.network(), small.inputs(2 * CHUNK_ROWS + 1)
    hidden, output = model.classifier.layers
    logits = np.maximum(inputs @ hidden.weights.T + hidden.bias, 0) @ output.weights.T + output.bias
    prediction = model.predict(inputs)
    np.testing.assert_allclose(prediction.probabilities, softmax(logits, axis=1), atol=1e-5)
    np.testing.assert_allclose(np.exp(model.log_probabilities(inputs)), prediction.probabilities)
    np.testing.assert_array_equal(prediction.indices, logits.argmax(axis=1))
    np.testing.assert_array_equal(prediction.confidence, prediction.probabilities.max(axis=1))
    np.testing.assert_array_equal(
        prediction.unfamiliar, model.familiarity.unfamiliar(model.to_visible(inputs))
    )


def test_only_blanks_are_unfamiliar_to_a_model_without_familiarity():
    assert small.belief_net().predict([[0] * 6, [0, 1] * 3]).unfamiliar.tolist() == [True, False]


def test_predict_does_not_hold_every_hidden_activity():
    wide = (small.random_layer(500, 6), small.random_layer(3, 500, "gaussian"))
    model = replace(small.network(), classifier=small.Network(wide))
    inputs = small.inputs(50_000)
    tracemalloc.start()
    model.predict(inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(inputs) * 500 * 4 / 10


def test_encode_and_decode_follow_the_rbms():
    model, inputs = small.network(), small.inputs(3)
    first, second = model.rbms
    lower = expit(inputs @ first.weights.T + first.hidden_bias)
    upper = expit(lower @ second.weights.T + second.hidden_bias)
    images = expit(expit(upper @ second.weights + second.visible_bias) @ first.weights + first.visible_bias)
    np.testing.assert_allclose(model.encode(inputs, layer=1), lower, atol=1e-6)
    np.testing.assert_allclose(model.encode(inputs), upper, atol=1e-6)
    np.testing.assert_allclose(model.decode(upper), images, atol=1e-6)


@pytest.mark.parametrize("make", small.KINDS)
def test_reconstruct_is_encode_then_decode(make):
    model, inputs = make(), small.inputs(3)
    images, error = model.reconstruct(inputs)
    np.testing.assert_allclose(images, model.decode(model.encode(inputs)), atol=1e-6)
    np.testing.assert_allclose(error, ((images - inputs) ** 2).mean(axis=1))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (np.zeros((1, 5)), "rows of 6"),
        (np.zeros(7), "rows of 6"),
        (np.zeros((0, 6)), "one or more"),
        (np.full((1, 6), 255), "255 to 255"),
        (np.full((1, 6), -1), "from 0 to 1"),
        (np.full((1, 6), np.nan), "finite"),
    ],
)
@pytest.mark.parametrize("operation", [Model.predict, Model.encode, Model.reconstruct])
def test_bad_inputs_are_refused(operation, inputs, message):
    with pytest.raises(EngineError, match=message):
        operation(small.network(), inputs)


def test_real_values_are_refused_only_when_they_could_overflow():
    assert np.isfinite(small.real_valued().encode(np.full((1, 6), -1e4))).all()
    with pytest.raises(EngineError, match="Standardised inputs"):
        small.real_valued().encode(np.full((1, 6), 1e308))


def test_missing_parts_are_named():
    with pytest.raises(UnsupportedError, match="no classifier"):
        small.bare().predict(small.inputs(1))
    with pytest.raises(EngineError, match="no layer 0"):
        small.bare().encode(small.inputs(1), layer=0)
    with pytest.raises(EngineError, match="rows of 4"):
        small.bare().decode(np.zeros((1, 5)))


def test_using_a_model_needs_no_heavy_library():
    script = (
        "import sys; from rbm_engine import inpaint, load, sample, score;"
        "print(*{'scipy', 'numba', 'sklearn', 'h5py'} & sys.modules.keys())"
    )
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()
