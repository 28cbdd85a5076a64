import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbm_engine.errors import EngineError
from rbm_engine.inpainting import inpaint
from rbm_engine.model import BLOCK_ROWS, Model
from tests import small_models as small


@given(st.sampled_from(small.KINDS), st.floats(0, 1))
def test_known_pixels_come_back_exactly(make, share_unknown):
    images, unknown = small.inputs(BLOCK_ROWS + 1), small.inputs(BLOCK_ROWS + 1, seed=1) < share_unknown
    given_images = np.where(unknown, np.nan, images)
    filled = inpaint(make(), given_images)
    np.testing.assert_array_equal(filled[~unknown], images[~unknown])
    assert np.isfinite(filled).all()
    assert np.isnan(given_images[unknown]).all()


def test_filled_pixels_are_near_their_exact_conditional_means():
    rbm = small.random_rbm(4, 6, spread=0.7)
    states, probabilities, _ = small.enumerate_rbm(rbm)
    joint = probabilities.reshape(8, 8)
    exact = joint @ states[:8, 3:] / joint.sum(axis=1, keepdims=True)
    filled = inpaint(Model((rbm,)), np.hstack([small.all_states(3), np.full((8, 3), np.nan)]))[:, 3:]
    assert np.abs(filled - exact).mean() < np.abs(exact.mean(axis=0) - exact).mean() / 3


@pytest.mark.parametrize("images", [np.full((1, 5), np.nan), np.array([[np.nan, np.inf, 0, 0, 0, 0]])])
def test_bad_images_are_refused(images):
    with pytest.raises(EngineError):
        inpaint(small.bare(), images)
