"""The generative half on real digits, through the benchmark's own measurements."""

import re
from pathlib import Path

import pytest

from benchmarks import generative
from rbm_engine import model_file
from rbm_engine.training.recipe.options import TrainingOptions
from rbm_engine.training.run import train
from service.store.built_in.usps import fetch_usps

PROJECT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def usps(shared_data):
    return fetch_usps(str(shared_data / "usps"))


@pytest.fixture(scope="module")
def shipped():
    return model_file.load(PROJECT / "models" / "default.npz")


def assert_flags_only_what_is_not_a_digit(model, usps):
    flagged = generative.unfamiliar_figures(model, usps.test.inputs)
    assert flagged.pop("real digits") <= 0.02
    assert min(flagged.values()) >= 0.95


def test_the_shipped_model_flags_only_what_is_not_a_digit(shipped, usps):
    assert_flags_only_what_is_not_a_digit(shipped, usps)


@pytest.mark.parametrize("preset", ["default", "course"])
def test_so_does_a_barely_trained_one(preset, usps):
    brief = {"pretrain": {"epochs": 1}, "classifier": {"epochs": 1}, "hidden_units": [50], "augment": False}
    assert_flags_only_what_is_not_a_digit(train(usps, TrainingOptions(preset=preset, **brief)), usps)


def test_inpainting_beats_the_mean_image(shipped, usps):
    errors = generative.inpainting_figures(shipped, usps.test.inputs[:100], usps.train.inputs.mean(axis=0))
    assert max(errors.values()) < 0.8


@pytest.mark.slow
def test_samples_are_recognisable_and_varied(shipped, usps):
    figures = generative.sampling_figures(shipped, usps.train)
    assert figures["own classifier agrees"] >= 0.9
    assert figures["independent SVC agrees"] >= 0.9
    assert figures["spread within a digit, against real ones"] > 0.4


def test_the_engine_page_runs(tmp_path, monkeypatch):
    page = (PROJECT / "docs" / "engine.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    defined = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), defined)
    assert defined["model"].metrics["test"]["error_rate"] < 0.2
    assert defined["partition"].method == "exact"
    assert len(list(tmp_path.glob("*.png"))) == 3
