"""The stack, unrolled and fine-tuned to reconstruct its input."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from rbm_engine import Dataset, EngineError, TrainingOptions, model_file, to_onnx, train
from rbm_engine.training.recipe.options import merge
from rbm_engine.training.recipe.resolving import resolve
from tests.toy_data import bars, quick


def brief(**fields):
    usual = {"pretrain": {"epochs": 5}, "classifier": {"epochs": 30, "batch_size": 20, "learning_rate": 0.01}}
    return TrainingOptions(**merge(usual | {"preset": "autoencoder", "hidden_units": [24, 2]}, fields))


@pytest.fixture(scope="module")
def model():
    return train(bars(), brief(augment=False))


def test_fine_tuning_beats_the_greedy_stack_and_is_what_is_reported(model):
    cases = bars().test.inputs
    images, error = model.reconstruct(cases)
    assert error.mean() < 0.5 * replace(model, autoencoder=None).reconstruct(cases).error.mean()
    assert model.metrics["test"]["reconstruction_squared"] == pytest.approx(error.mean())
    assert model.metrics["test"]["reconstruction_l1"] == pytest.approx(np.abs(images - cases).mean())
    assert (model.classifier, model.classes) == (None, ())


def test_a_plain_stack_reports_the_whole_stacks_error():
    stack, cases = train(bars(), quick(classifier=None, pretrain={"epochs": 5})), bars().test.inputs
    assert stack.metrics["test"]["reconstruction_squared"] == pytest.approx(
        stack.reconstruct(cases).error.mean()
    )


def test_the_code_is_what_encode_gives_and_decode_takes(model):
    cases = bars().test.inputs
    code = model.encode(cases)
    assert code.shape == (90, 2)
    assert model.decode(code) == pytest.approx(model.reconstruct(cases).images)
    assert model.encode(cases, layer=1) == pytest.approx(replace(model, autoencoder=None).encode(cases, 1))


def test_the_file_and_onnx_give_the_same_answers(model):
    cases, stored = bars().test.inputs, model_file.loads(model_file.dumps(model))
    assert stored.reconstruct(cases).images == pytest.approx(model.reconstruct(cases).images, abs=1e-5)
    (code,) = onnxruntime.InferenceSession(to_onnx(model)).run(["features"], {"images": cases})
    assert code == pytest.approx(model.encode(cases), abs=1e-4)


def test_a_file_whose_autoencoder_does_not_fit_is_refused(model):
    short = replace(model.autoencoder, layers=model.autoencoder.layers[:-1])
    with pytest.raises(EngineError, match="autoencoder"):
        model_file.loads(model_file.dumps(replace(model, autoencoder=short)))


def test_a_binary_code_stays_within_its_range():
    code = train(bars(), brief(hidden_type="binary", classifier={"epochs": 2})).encode(bars().test.inputs)
    assert 0 <= code.min() < code.max() <= 1


def test_a_curve_in_a_table_needs_one_number():
    along = np.random.default_rng(0).uniform(-1, 1, 300)
    rows = [[1000 * t, t * t, "left" if t < 0 else "right"] for t in along]
    model = train(Dataset.from_arrays(rows), brief(hidden_units=[24, 1], classifier={"epochs": 20}))
    images = model.decode(model.encode([[-800, 0.64, "left"], [500, 0.25, "right"]]))
    assert images[:, 0] == pytest.approx([-800, 500], abs=100)
    assert images[:, 1] == pytest.approx([0.64, 0.25], abs=0.1)


def test_an_autoencoder_that_is_continued_learns_new_cases_and_keeps_the_old(model):
    old, new = bars().test.inputs, np.eye(4).reshape(1, 4, 4)
    options = TrainingOptions(rehearsal=1000, augment=False, classifier={"batch_size": 50})
    continued = train(Dataset.from_arrays(new), options, start_from=model)
    assert continued.reconstruct(new).error < 0.8 * model.reconstruct(new).error
    assert continued.reconstruct(old).error.mean() < 1.3 * model.reconstruct(old).error.mean()


def test_the_last_of_the_hidden_units_is_the_code():
    options = resolve(TrainingOptions(preset="autoencoder", hidden_units=[9, 7, 5, 3]), bars())
    assert options.hidden_type == ["binary", "binary", "binary", "gaussian"]
