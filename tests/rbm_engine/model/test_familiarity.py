from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbm_engine import Dataset, load, model_file, train
from rbm_engine.model.familiarity import calibrate
from rbm_engine.shipped import SHIPPED_MODEL
from service.store.built_in.usps import fetch_usps
from tests import small_models as small
from tests.toy_data import bars, quick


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


BARS = bars()
BRIEF = {"pretrain": {"epochs": 1}, "classifier": {"epochs": 1}}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "fields",
    [{}, {"negatives": 20}, {"visible_type": "gaussian"}, {"classifier": None}, {"preset": "generative"}],
)
def test_blank_and_faint_pictures_are_unfamiliar_to_every_model(fields, seed):
    model = replace(train(BARS, quick(**BRIEF | fields, seed=seed)), familiarity=None)
    pictures = BARS.test.inputs[BARS.test.inputs.any(axis=1)]
    assert model.unfamiliar(np.vstack([pictures / 255, np.zeros(16), np.full(16, 0.7)])).all()
    assert model.unfamiliar(pictures).mean() < 0.5


def test_a_stored_network_that_accepts_blanks_flags_them_with_the_same_probabilities():
    model = load(SHIPPED_MODEL)
    model.classifier.layers[-1].bias[-1] = -1000
    pictures = np.vstack([model.class_means, model.class_means / 255, np.zeros(256)])
    prediction = model.predict(pictures)
    assert prediction.unfamiliar.tolist() == [False] * 10 + [True] * 11
    np.testing.assert_allclose(
        prediction.probabilities, np.exp(load(SHIPPED_MODEL).log_probabilities(pictures))
    )


def test_a_blank_is_familiar_if_it_is_one_of_the_classes():
    pictures = BARS.train.inputs * (BARS.train.labels > 0)[:, None]
    model = train(Dataset.from_arrays(pictures.reshape(-1, 4, 4), BARS.train.labels), quick(**BRIEF))
    assert not model.unfamiliar(np.zeros(16)).any()


@pytest.mark.slow
def test_the_shipped_model_is_seldom_sure_and_wrong_about_transposed_digits(shared_data):
    model, digits = load(SHIPPED_MODEL), fetch_usps(str(shared_data / "usps")).test
    found = model.predict(digits.inputs.reshape(-1, 16, 16).transpose(0, 2, 1))
    assert np.mean((found.indices != digits.labels) & (found.confidence >= 0.9) & ~found.unfamiliar) < 0.06
    assert model.unfamiliar(digits.inputs).mean() < 0.0135
