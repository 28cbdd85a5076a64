"""The course's randomness is fixed, so its published answers are an exact oracle."""

import json
import re

import numpy as np
import pytest
from scipy.io import loadmat

from rbm_engine.core.partition import log_partition
from rbm_engine.core.randomness import CourseRandomness, course_draw
from rbm_engine.core.rbm import (
    RBM,
    goodness,
    goodness_gradient,
    mean_hidden_from_visible,
    mean_visible_from_hidden,
)
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.training.loop.optimisers import Optimiser
from rbm_engine.training.loop.state import TrainingState
from rbm_engine.training.rbm.contrastive_divergence import ContrastiveDivergence
from rbm_engine.training.recipe.options import PretrainOptions, TrainingOptions
from rbm_engine.training.run import train


@pytest.fixture(scope="module")
def published(shared_data):
    return json.loads((shared_data / "course/published.json").read_text())


@pytest.fixture(scope="module")
def digits(shared_data):
    data = loadmat(shared_data / "course/data_set.mat", simplify_cells=True)["data"]
    parts = [data[name] for name in ("training", "validation", "test")]
    splits = [Split(part["inputs"].T, part["targets"].argmax(axis=0)) for part in parts]
    return Dataset(*splits, classes=tuple(range(10)), image_shape=(16, 16))


def as_printed(text):
    """To the printed digits, or for the long values to 1e-9."""
    decimals = len(text.partition(".")[2])
    return (
        pytest.approx(float(text), rel=1e-9)
        if decimals > 6
        else pytest.approx(float(text), abs=0.5 / 10 ** max(decimals, 4))
    )


def course_rbm(hidden):
    return RBM.from_weights(2 * course_draw((256, hidden), key=0).T - 1)


def cd1_gradient(rbm, visible, sample_last_hidden):
    options = PretrainOptions(method="cd", sample_first_hidden=True, sample_last_hidden=sample_last_hidden)
    state = TrainingState("")
    gradient = state.keep_zeros(
        "gradient", state.keep("rbm", [rbm.weights, rbm.visible_bias, rbm.hidden_bias])
    )
    optimiser = Optimiser(gradient, weight_decay=0, biases=False, keep=None)
    optimiser.begin(rate=1, momentum=0, cases=len(visible))
    divergence = ContrastiveDivergence(rbm, options, len(visible), lambda _, first: first, lambda: None)
    divergence.add_gradient(optimiser, visible, 1, CourseRandomness())
    return gradient.arrays[0]


def test_the_fixtures_and_their_34_small_answers(shared_data, published, digits):
    rbm, sample = course_rbm(100), CourseRandomness().bernoulli
    found = {"log_Z.small_test_rbm_w": log_partition(course_rbm(10)).log_z}
    with np.load(shared_data / "course/fixtures.npz") as file:
        fixtures = dict(file)
    assert (rbm.weights == fixtures["test_rbm_w"]).all()
    for key, (first, cases) in enumerate([(0, 1), (99, 10), (199, 37)]):
        visible = sample(digits.train.inputs[first : first + cases])
        hidden = sample(course_draw((cases, 100), key))
        assert (fixtures[f"data_{cases}_cases"] == visible.T).all()
        assert (fixtures[f"test_hidden_state_{cases}_cases"] == hidden.T).all()
        found[f"goodness.{cases}_cases"] = goodness(rbm, visible, hidden).mean()
        for name, values in {
            "v2h": mean_hidden_from_visible(rbm, visible),
            "h2v": mean_visible_from_hidden(rbm, hidden),
            "goodness_gradient": goodness_gradient(visible, hidden),
            "cd1_sample_last_hidden": cd1_gradient(rbm, visible, True),
            "cd1_probabilities_last": cd1_gradient(rbm, visible, False),
        }.items():
            found |= {f"{name}.{cases}_cases.mean": values.mean(), f"{name}.{cases}_cases.sum": values.sum()}
    assert found == {name: as_printed(text) for name, text in published.items() if "a4_main" not in name}


def run(digits, rate, epochs):
    stage = {"epochs": epochs}
    return train(
        digits, TrainingOptions(preset="course", pretrain=stage, classifier=stage | {"learning_rate": rate})
    )


@pytest.mark.slow
def test_the_31_answers_of_whole_runs(published, digits):
    wanted = {}
    for name, text in published.items():
        if match := re.fullmatch(r"a4_main\(300,.*,(.*),(.*)\)\.(\w+)\.(\w+)", name):
            rate, updates, split, measure = match.groups()
            key = (split.replace("training", "train"), measure.replace("error", "error_rate"))
            wanted.setdefault((float(rate), int(updates) // 10), {})[key] = as_printed(text)
    assert sum(map(len, wanted.values())) == 31
    searched = {rate: values for (rate, _), values in wanted.items() if [*values] == [("validation", "loss")]}
    for trial in run(digits, [*searched], 100).metrics["learning_rate_search"]:
        assert trial["validation_loss"] == searched[trial["learning_rate"]]["validation", "loss"]
    for (rate, epochs), values in wanted.items():
        if rate not in searched:
            metrics = run(digits, rate, epochs).metrics
            assert {(split, measure): metrics[split][measure] for split, measure in values} == values


@pytest.mark.slow
def test_the_preset_searches_to_the_courses_answer(digits):
    metrics = run(digits, [0.005, 0.09], 100).metrics
    assert metrics["learning_rate_search"][0]["validation_loss"] == as_printed("0.322890")
    assert (metrics["learning_rate"], metrics["test"]["error_rate"]) == (0.09, as_printed("0.065889"))


def test_one_epoch_gives_the_walk_throughs_figures(digits):
    metrics = run(digits, 0.135, 1).metrics
    assert metrics["validation"]["loss"] == as_printed("2.102091")
    assert metrics["test"]["error_rate"] == as_printed("0.668778")
