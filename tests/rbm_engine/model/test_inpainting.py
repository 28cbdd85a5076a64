import numpy as np
import pytest

from rbm_engine.core.arrays import CHUNK_ROWS
from rbm_engine.core.rbm import RBM
from rbm_engine.errors import EngineError
from rbm_engine.model.inpainting import cost, inpaint
from tests import small_models as small


@pytest.mark.parametrize("make", small.KINDS)
@pytest.mark.parametrize("share_unknown", [0, 0.5, 1])
def test_known_pixels_come_back_exactly(make, share_unknown):
    images, unknown = small.inputs(CHUNK_ROWS + 1), small.inputs(CHUNK_ROWS + 1, seed=1) < share_unknown
    given_images = np.where(unknown, np.nan, images)
    filled = inpaint(make(), given_images)
    np.testing.assert_array_equal(filled[~unknown], images[~unknown])
    assert np.isfinite(filled).all()
    assert np.isnan(given_images[unknown]).all()


def test_filled_pixels_average_to_their_exact_conditional_means():
    rbm = small.random_rbm(4, 6, spread=0.7)
    states, probabilities, _ = small.enumerate_rbm(rbm)
    joint = probabilities.reshape(8, 8)
    exact = joint @ states[:8, 3:] / joint.sum(axis=1, keepdims=True)
    images = np.tile(np.hstack([small.all_states(3), np.full((8, 3), np.nan)]), (200, 1))
    images[:, 0] += 1e-8 * np.arange(len(images))  # equal cases would share one set of chains
    filled = inpaint(small.model_of((rbm,), image_shape=(2, 3)), images)[:, 3:].reshape(200, 8, 3)
    assert (np.abs(filled.mean(axis=0) - exact) < 4 * filled.std(axis=0) / np.sqrt(200)).all()


def test_chains_start_from_the_class_that_the_known_pixels_suggest():
    # Two modes, all off and all on, with no way between them.
    rbm = RBM.from_weights(np.full((1, 6), 40.0), np.full(6, -20.0), np.full(1, -120.0))
    model = small.model_of((rbm,), image_shape=(2, 3), class_means=np.array([[0.0] * 6, [1.0] * 6]))
    images = np.hstack([[[0], [1]], np.full((2, 5), np.nan)])
    np.testing.assert_allclose(inpaint(model, images), model.class_means, atol=1e-6)


@pytest.mark.parametrize("images", [np.full((1, 5), np.nan), np.array([[np.nan, np.inf, 0, 0, 0, 0]])])
def test_bad_images_are_refused(images):
    with pytest.raises(EngineError):
        inpaint(small.bare(), images)


def test_the_gaps_of_a_table_are_costed_once():
    model = small.mixed_table()
    rows = np.full((50, model.description.width), np.nan)
    assert model.cost_of(rows) > 50 * model.cost
    assert cost(model, rows) == 0
