import json
from typing import get_args

import numpy as np
import onnx
import onnxruntime
import pytest

from rbm_engine import Dataset, TrainingOptions, load, to_onnx, train
from rbm_engine.shipped import SHIPPED_MODEL
from rbm_engine.training.recipe.options import Preset
from tests import small_models as small
from tests.support.calls import digits

BRIEF = {"hidden_units": [12], "pretrain": {"epochs": 2}}


def run(model, cases):
    content = to_onnx(model)
    onnx.checker.check_model(content, full_check=True)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    outputs = session.run(None, {"images": cases.astype(np.float32)})
    return dict(zip((output.name for output in session.get_outputs()), outputs, strict=True))


def assert_same_answers(model, cases):
    outputs = run(model, cases)
    np.testing.assert_allclose(outputs.pop("features"), model.encode(cases), rtol=1e-4, atol=1e-4)
    if model.classifier:
        np.testing.assert_allclose(
            outputs.pop("probabilities"), model.predict(cases).probabilities, atol=1e-4
        )
    assert not outputs


def table(count=120):
    generator = np.random.default_rng(0)
    columns = {
        "colour": generator.choice(["red", "green", "blue"], count).tolist(),
        "mass": generator.normal(4000, 300, count).tolist(),
        "sex": generator.choice(["f", "m"], count).tolist(),
        "shape": generator.choice(["flat", "long", "round", "thin"], count).tolist(),
        "smokes": generator.choice([1, 2], count).tolist(),
    }
    return Dataset.from_arrays(columns, [colour == "red" for colour in columns["colour"]])


def pictures():
    images, labels = digits(120)
    return Dataset.from_arrays(images, labels, image_shape=(16, 16))


@pytest.mark.parametrize("data", [pictures, table])
@pytest.mark.parametrize("preset", get_args(Preset))
def test_every_preset_gives_the_models_own_answers(preset, data):
    dataset = data()
    classifier = {} if preset == "density" else {"classifier": {"epochs": 3}}
    model = train(dataset, TrainingOptions(preset=preset, **BRIEF, **classifier))
    assert_same_answers(model, dataset.train.inputs)


@pytest.mark.parametrize(
    "make", [small.bare, small.network, small.belief_net, small.labelled_rbm, small.real_valued]
)
def test_every_kind_of_model_does_too(make):
    assert_same_answers(make(), small.inputs(20))


def test_so_do_label_units_under_gaussian_hidden_ones():
    top = small.random_rbm(4, small.WIDTH + 3, hidden_type="gaussian", label_units=3)
    assert_same_answers(small.model_of((top,), small.BeliefNet((), (), top), small.CLASSES), small.inputs(20))


def test_so_does_the_shipped_model():
    assert_same_answers(load(SHIPPED_MODEL), digits(200)[0])


def test_a_table_draws_in_outliers_and_gives_nan_where_it_would_have_to_sample():
    model = train(table(), TrainingOptions(**BRIEF, classifier={"epochs": 3}))
    whole = {"colour": "red", "mass": 1e6, "sex": "f", "shape": "thin", "smokes": 2}
    changes = [{}, {"mass": None}, {"colour": None}, {"colour": "pink"}, {"sex": "x"}, {"smokes": 3}]
    cases = model.description.cases([whole | change for change in changes])
    assert_same_answers(model, cases[:1])
    for output in run(model, cases).values():
        assert np.isnan(output).all(axis=1).tolist() == [False, True, True, True, True, True]


@pytest.mark.filterwarnings("ignore:.*-999")
def test_one_hot_runs_and_gap_codes():
    choices = np.random.default_rng(0).integers(3, size=(2, 120))
    heat = np.where(np.arange(120) < 3, -999, np.arange(120) / 7)
    cases = np.column_stack([np.eye(3)[choices[0]], np.eye(3)[choices[1], :2], heat])
    model = train(Dataset.from_arrays(cases, choices[0]), TrainingOptions(**BRIEF, classifier={"epochs": 1}))
    assert [run.may_be_empty for run in model.description.one_hot] == [False, True]
    assert_same_answers(model, cases[3:])
    assert np.isnan(run(model, np.array([cases[0], [0, 0, 0, 1, 1, 5]]))["features"]).all()


def test_the_file_names_its_classes_and_its_columns():
    model = train(table(), TrainingOptions(**BRIEF, classifier={"epochs": 1}))
    notes = {
        note.key: json.loads(note.value) for note in onnx.load_from_string(to_onnx(model)).metadata_props
    }
    assert notes["classes"] == [0, 1]
    assert notes["input"]["columns"][0] == {
        "name": "colour",
        "kind": "categorical",
        "values": ["blue", "green", "red"],
        "missing": [],
        "unit": "",
    }


def test_normal_scores_agree_inside_the_training_range_and_far_outside_it():
    numbers = np.random.default_rng(0).exponential(size=(50, 3)) * np.linspace(-3, 9, 50)[:, None]
    assert_same_answers(small.skewed_table(), np.column_stack([numbers, np.tile([2, 1, 0], (50, 1))]))
