from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import ValidationError

from rbm_engine.datasets import ReadOptions
from rbm_engine.errors import InvalidInputError
from service.operations.arrays import on_model_scale


@pytest.mark.parametrize("save", ["table", "npy"])
@pytest.mark.parametrize(("paper", "ink"), [(0, 1), (-1, 1), (0, 16), (0, 255), (0, 65535)])
def test_usual_ranges_are_recognised(read, saved, sample, save, paper, ink):
    sixteenths = np.round(sample.pixels / 255 * 16) / 16
    dataset, reading = read(getattr(saved, save)(paper + sixteenths * (ink - paper)))
    np.testing.assert_allclose(dataset.train.inputs, sixteenths, atol=1e-6)
    assert reading.pixel_range == (paper, ink)


def test_only_doubles_that_need_no_scaling_stay_doubles(read, saved, sample):
    exact = sample.pixels / 255
    assert np.array_equal(read(saved.npy(exact))[0].train.inputs, exact)
    assert np.array_equal(read(saved.npy(exact.astype(">f8")))[0].train.inputs, exact)
    assert read(saved.npy(exact * 255))[0].train.inputs.dtype == np.float32
    assert read(saved.npy(exact > 0.5))[0].train.inputs.dtype == np.float32


def test_dark_ink_is_inverted_and_noted(read, saved, sample):
    pictures = np.pad(sample.pictures[:, 1:-1, 1:-1], ((0, 0), (1, 1), (1, 1)))
    dataset, reading = read(saved.npy(255 - pictures))
    np.testing.assert_allclose(dataset.train.inputs, pictures.reshape(30, 256) / 255, atol=1e-6)
    assert reading.pixel_range == (255, 0)
    assert "inverted" in reading.notes[0]


def test_an_unusual_range_needs_the_option(read, saved, sample):
    file = saved.npy(sample.pixels // 4)
    with pytest.raises(InvalidInputError, match=r"0 to 63.*pixel_range"):
        read(file)
    assert read(file, pixel_range="0,63")[0].train.inputs.max() == 1
    assert read(file, real_valued="true")[0].train.inputs.max() == 63
    with pytest.raises(InvalidInputError, match=r"0 to 63, outside.*0 to 16"):
        read(file, pixel_range="[0, 16]")


def test_the_test_file_is_scaled_as_the_training_file(read, saved, sample):
    dataset, _ = read(saved.npy(sample.pixels), test=saved.npy(sample.pixels // 16))
    assert dataset.test.inputs.max() == pytest.approx(15 / 255)
    with pytest.raises(InvalidInputError, match=r"test split.*0 to 255"):
        read(saved.npy(sample.pixels / 255), test=saved.npy(sample.pixels))
    with pytest.raises(InvalidInputError, match=r"test split.*values, but the training cases have 256"):
        read(saved.npy(sample.pixels), test=saved.npy(sample.pixels[:, :200]))


def test_a_square_number_of_measurements_is_not_a_picture(read, saved):
    values = np.random.default_rng(0).normal(size=(40, 64))
    dataset, _ = read(saved.npy(values))
    assert (dataset.real_valued, dataset.image_shape) == (True, None)
    np.testing.assert_allclose(dataset.train.inputs, values, rtol=1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
@pytest.mark.parametrize(
    "options", [{}, {"real_valued": True, "image_shape": "16x16"}, {"pixel_range": "0,1"}]
)
def test_a_value_that_is_not_finite_is_located(read, saved, sample, value, options):
    values = sample.pixels / 255
    values[4, 7] = value
    with pytest.raises(InvalidInputError, match="Row 5, column 8"):
        read(saved.npy(values), **options)


@pytest.mark.parametrize(
    "options", [{"pixel_range": "1,1"}, {"pixel_range": "0,nan"}, {"image_shape": "0x4"}, {"colour": "red"}]
)
def test_malformed_options_are_refused(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)


def test_every_option_is_described():
    """`rbm options datasets` prints these."""
    assert all(field.description for field in ReadOptions.model_fields.values())


@pytest.mark.parametrize(("paper", "ink"), [(0, 255), (-1, 1)])
def test_a_split_that_is_already_scaled_is_refused(read, saved, sample, paper, ink):
    unit = sample.pixels / 255
    wide = paper + unit * (ink - paper)
    with pytest.raises(InvalidInputError, match="test split lies within 0 to 1"):
        read(saved.npy(wide), test=saved.npy(unit))
    with pytest.raises(InvalidInputError, match="train split lies within 0 to 1"):
        read(saved.npz(x_train=unit, x_test=wide))


def test_centred_pictures_are_not_taken_for_minus_one_to_one(read, saved, sample):
    file = saved.npy(sample.pixels / 255 - 0.5)
    with pytest.raises(InvalidInputError, match=r"pixel_range.*-0\.5,0\.5"):
        read(file)
    inputs = read(file, pixel_range="-0.5,0.5")[0].train.inputs
    np.testing.assert_allclose(inputs, sample.pixels / 255, atol=1e-6)


def test_training_and_prediction_allow_the_same_overshoot(read, saved, sample):
    model = SimpleNamespace(
        description=None, width=256, image_shape=(16, 16), real_valued=False, dtype=np.dtype(float)
    )
    near, far = sample.pixels / 255 * 1.0009, sample.pixels / 255 * 1.002
    assert np.array_equal(on_model_scale(near, model, None), read(saved.npy(near))[0].train.inputs)
    with pytest.raises(InvalidInputError, match="outside"):
        on_model_scale(far, model, None)
    with pytest.raises(InvalidInputError, match="outside"):
        read(saved.npy(far), pixel_range="0,1")
