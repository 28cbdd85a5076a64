from dataclasses import replace

import numpy as np
import pytest

from rbm_engine import Dataset, EngineError, TrainingOptions, model_file, train
from rbm_engine.data.framing import Framing, enlarged, frame
from rbm_engine.training.recipe.resolving import resolve
from rbm_engine.training.supervised.negatives import make_negatives, without_lookalikes
from service.store.built_in import BUILT_INS

QUICK = {"hidden_units": [120], "pretrain": {"epochs": 2}, "classifier": {"epochs": 15}}


@pytest.fixture(scope="module")
def digits():
    return BUILT_INS["mnist-5k"].make(None)


@pytest.fixture(scope="module")
def model(digits):
    return train(digits, TrainingOptions(**QUICK))


@pytest.mark.slow
def test_real_digits_are_accepted_and_the_reply_keeps_its_shape(model, digits):
    prediction = model.predict(digits.test.inputs)
    assert model.rejects
    assert model.familiarity is None
    assert prediction.unfamiliar.mean() < 0.03
    assert (prediction.indices != digits.test.labels).mean() < 0.08
    assert prediction.probabilities.shape == (1000, 10)
    np.testing.assert_allclose(prediction.probabilities.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(model.unfamiliar(digits.test.inputs), prediction.unfamiliar)


def test_rows_of_digits_noise_and_blanks_are_rejected(model, digits):
    images = digits.test.inputs[:300]
    rows = [np.hstack(three) > 0.5 for three in enlarged(images.reshape(-1, 16, 16)).reshape(100, 3, 48, 48)]
    noise = np.random.default_rng(0).random((50, 256))
    for others in (frame(rows, (16, 16), model.framing), noise, 1 - images, np.zeros((1, 256))):
        assert model.predict(others).unfamiliar.mean() > 0.95


def test_few_transposed_digits_are_sure_and_wrong(model, digits):
    found = model.predict(digits.test.inputs.reshape(-1, 16, 16).transpose(0, 2, 1))
    assert (
        np.mean((found.indices != digits.test.labels) & (found.confidence >= 0.9) & ~found.unfamiliar) < 0.065
    )


def test_the_file_keeps_the_rejection_and_the_framing(model):
    loaded = model_file.loads(model_file.dumps(model))
    assert (loaded.rejects, loaded.framing, loaded.classes) == (True, model.framing, model.classes)


@pytest.mark.slow
def test_counterexamples_are_learnt(digits):
    sevens = digits.train.inputs[digits.train.labels == 7]
    others = Dataset.from_arrays(
        *(a[digits.train.labels < 7] for a in vars(digits.train).values()), image_shape=(16, 16)
    )
    model = train(others, TrainingOptions(**QUICK), counterexamples=sevens)
    assert model.predict(digits.test.inputs[digits.test.labels == 7]).unfamiliar.mean() > 0.7


def test_a_negative_that_is_like_a_real_case_is_dropped(digits):
    images = digits.train.inputs.reshape(-1, 16, 16)
    mirrored = {d: images[digits.train.labels == d][:, :, ::-1] for d in (1, 3)}
    kept = {d: len(without_lookalikes(m, images, digits.train.labels)) / len(m) for d, m in mirrored.items()}
    assert kept[1] < 0.5 < 0.9 < kept[3]


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (8, 8), (60, 50)])
@pytest.mark.parametrize("ink", [0, 0.2, 1])
def test_any_pictures_give_negatives_in_range(shape, ink):
    rng = np.random.default_rng(0)
    images = (rng.random((30, *shape)) < ink).astype(np.float32)
    negatives = make_negatives(images, np.arange(30) % 2, Framing(), 60, rng)
    assert negatives.shape[1:] == shape
    assert ((negatives >= 0) & (negatives <= 1)).all()


@pytest.mark.parametrize("asked", [{"preset": "course"}, {"preset": "generative"}, {"classifier": None}])
def test_only_fine_tuning_learns_to_reject(digits, asked):
    assert resolve(TrainingOptions(**asked), digits).negatives == 0
    with pytest.raises(EngineError, match="negatives needs"):
        resolve(TrainingOptions(**asked, negatives=100), digits)


@pytest.mark.parametrize("asked", [{"rehearsal": 2000}, {"rehearsal": 0, "classifier": {"epochs": 20}}])
def test_continuing_on_a_few_pictures_still_flags_noise(model, digits, asked):
    few = replace(digits, train=digits.train.select(slice(300)))
    continued = train(few, TrainingOptions(pretrain={"epochs": 0}, **asked), start_from=model)
    assert continued.predict(1 - digits.test.inputs).unfamiliar.mean() > 0.95


def test_counterexamples_that_cannot_be_used_are_refused(digits):
    with pytest.raises(EngineError, match="negatives"):
        train(digits, TrainingOptions(negatives=0), counterexamples=np.zeros((1, 256)))
    with pytest.raises(EngineError, match=r"0\.\.1"):
        train(digits, counterexamples=np.full((1, 256), 255))
