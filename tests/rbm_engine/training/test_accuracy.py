"""The presets on real digits."""

import pytest

from benchmarks import accuracy
from rbm_engine.model.sampling import sample
from rbm_engine.training.recipe.options import TrainingOptions
from rbm_engine.training.run import train


@pytest.fixture(autouse=True)
def _data_folder(shared_data, monkeypatch):
    monkeypatch.setattr(accuracy, "DATA", shared_data)


@pytest.mark.slow
def test_a_quick_request_beats_the_scikit_learn_pipelines_error():
    assert accuracy.ours(accuracy.usps(), accuracy.QUICK_REQUEST, seed=0) <= 0.059


@pytest.mark.slow
def test_the_default_preset_errs_on_at_most_three_percent_of_usps():
    data = accuracy.usps()
    assert sum(accuracy.ours(data, {}, seed) for seed in range(3)) / 3 <= 0.03


@pytest.mark.slow
@pytest.mark.parametrize("load", [accuracy.optdigits, accuracy.course])
def test_the_default_preset_matches_a_support_vector_machine(load):
    data = load()
    assert accuracy.ours(data, {}, seed=0) <= accuracy.svc(data).errors[0]


@pytest.mark.slow
def test_wake_sleep_improves_on_the_greedy_net_and_draws_the_digit_asked_for():
    options = TrainingOptions(preset="generative", pretrain={"epochs": 15}, classifier={"epochs": 15})
    model = train(accuracy.usps(), options)
    assert model.metrics["test"]["error_rate"] < model.metrics["greedy"]["test"]["error_rate"]
    agreement = [
        (model.predict(sample(model, 50, label=label, seed=index)).indices == index).mean()
        for index, label in enumerate(model.classes)
    ]
    assert sum(agreement) / len(agreement) >= 0.9
