import io

import numpy as np
import pytest
from PIL import Image

from rbm_engine.core.rbm import RBM
from rbm_engine.drawing.canvas import MAX_PIXELS
from rbm_engine.drawing.mosaic import rbm_mosaic, weight_mosaic
from rbm_engine.errors import EngineError
from tests import small_models as small


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)))


def test_tiles_are_upright_four_apart_and_symmetric_about_zero():
    weights = np.zeros((300, 256))
    weights[19, 2 * 16 + 5], weights[0, 0] = 4, -2
    picture = pixels(rbm_mosaic(RBM.from_weights(weights), (16, 16), scale=1))
    assert picture.shape == (17 * 20 + 4, 18 * 20 + 4)
    assert (picture[24 + 2, 24 + 5], picture[4, 4], picture[4, 5]) == (255, 64, 128)


def test_scale_repeats_pixels():
    one, three = (pixels(weight_mosaic(small.network(), scale=scale)) for scale in (1, 3))
    np.testing.assert_array_equal(three, one.repeat(3, axis=0).repeat(3, axis=1))


@pytest.mark.parametrize("make", [small.network, small.belief_net])
def test_upper_units_are_projected_to_pixels(make):
    first, second = make().rbms
    projected = RBM.from_weights(second.weights[:, :5].astype(float) @ first.weights)
    assert weight_mosaic(make(), layer=2) == rbm_mosaic(projected, (2, 3))


def test_data_that_is_not_pictures_gets_bars():
    chart = pixels(rbm_mosaic(RBM.from_weights(np.array([[1.0, -1.0]])), scale=1))[4:-4, 4:-4] < 128
    assert [chart[0, 0], chart[-1, 0], chart[0, -1], chart[-1, -1]] == [True, False, False, True]


def test_a_huge_layer_of_zeros_still_draws_within_the_limit():
    picture = pixels(rbm_mosaic(RBM.from_weights(np.zeros((20_000, 256), np.float32)), (16, 16)))
    assert picture.size <= MAX_PIXELS
    assert picture[8, 8] == 128


@pytest.mark.parametrize(
    ("shape", "scale", "message"),
    [((2, 3), 10**6, "scale of at most"), ((2, 3), 0, "1 or more"), ((2, 2), 1, "hold 6")],
)
def test_bad_arguments_are_named(shape, scale, message):
    with pytest.raises(EngineError, match=message):
        rbm_mosaic(small.random_rbm(4, 6), shape, scale)
