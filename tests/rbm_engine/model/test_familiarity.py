import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbm_engine import model_file
from rbm_engine.model.familiarity import calibrate
from tests import small_models as small


@given(
    cases=st.integers(1, 40),
    held_out=st.integers(0, 3),
    width=st.integers(1, 40),
    spread=st.sampled_from([0, 1e-6, 1]),
    weights=st.sampled_from([0, 0.01, 50]),
)
def test_any_data_calibrates_to_something_that_can_be_stored(cases, held_out, width, spread, weights):
    rbm = small.random_rbm(3, width, spread=weights)
    data = np.random.default_rng(0).random((cases + held_out, width), np.float32) * spread
    model = small.model_of((rbm,), familiarity=calibrate(rbm, data[:cases], data[cases:]))
    assert model_file.loads(model_file.dumps(model)).familiarity.unfamiliar(data).mean() <= 0.5


@pytest.mark.parametrize("width", [1, 2, 4, 30, 200])
def test_real_valued_outliers_are_told_from_fresh_cases(width):
    generator = np.random.default_rng(0)
    data = generator.normal(size=(3000, width)) @ generator.normal(size=(width, width))
    data /= data.std(axis=0)
    familiarity = calibrate(small.random_rbm(8, width, visible_type="gaussian"), data[:2000])
    assert familiarity.unfamiliar(data[2000:]).mean() <= 0.02
    assert familiarity.unfamiliar(data[2000:] + 10).mean() >= 0.95


def test_label_units_are_left_out():
    assert calibrate(small.labelled_rbm().rbms[0], small.inputs(30)).directions.shape[1] == small.WIDTH
