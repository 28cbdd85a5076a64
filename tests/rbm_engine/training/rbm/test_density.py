"""The density preset, on data small enough that every likelihood can be enumerated."""

import json
from dataclasses import replace

import numpy as np
import pytest

from rbm_engine import Dataset, Split, TrainingOptions, log_partition, model_file, score, train
from rbm_engine.core.gibbs import gibbs_chain
from rbm_engine.core.partition.trajectory import anneal_between, follow, uncoupled
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.units import Binary, Gaussian, Softmax, joined
from rbm_engine.errors import EngineError
from rbm_engine.training.recipe.options import merge
from rbm_engine.training.recipe.resolving import resolve
from tests.small_models import enumerate_rbm, random_rbm
from tests.toy_data import bars


def density(**fields):
    base = {"preset": "density", "hidden_units": [8], "pretrain": {"epochs": 24, "search": []}}
    return TrainingOptions(**merge(base, fields))


def unlabelled(*splits):
    return Dataset(*(Split(cases, np.full(len(cases), -1)) for cases in splits))


@pytest.mark.parametrize("visible", [Binary(9), joined(Binary(2), Gaussian(3), Softmax(3, 2))])
def test_annealing_between_checkpoints_follows_the_exact_log_z(visible):
    randomness, checkpoints = Randomness(0), [random_rbm(6, visible, seed, spread=0.6) for seed in range(3)]
    previous, log_z, chains = uncoupled(checkpoints[0], 1000, randomness)
    for rbm in checkpoints:
        log_z += anneal_between(previous, rbm, chains, 60, randomness, lambda: None)
        assert log_z == pytest.approx(log_partition(rbm).log_z, abs=0.1)
        previous = rbm


def test_an_error_in_log_z_is_not_carried_along():
    randomness, rbm = Randomness(0), random_rbm(6, 9)
    chains, exact = gibbs_chain(rbm, np.zeros((1000, 9)), 50, randomness), log_partition(rbm).log_z
    assert follow(rbm, exact - 30, rbm, chains, 60, randomness, lambda: None) == pytest.approx(exact, abs=1.1)


@pytest.mark.slow
def test_it_recovers_a_teacher_and_reports_true_likelihoods():
    teacher = random_rbm(4, 10, spread=1.5)
    states, probabilities, _ = enumerate_rbm(teacher)
    cases = gibbs_chain(teacher, np.zeros((4000, 10)), 200, Randomness(0))
    trained = train(unlabelled(cases[:3000], cases[3000:]), density(pretrain={"search": ["weight_decay"]}))
    model = model_file.loads(model_file.dumps(trained))
    metrics, log_z = model.metrics, enumerate_rbm(model.rbms[0])[2]
    assert metrics["log_z"]["log_z"] == pytest.approx(log_z, abs=1e-4)
    assert probabilities @ (np.log(probabilities) - score(model, states, log_z).log_likelihood) < 0.05
    true = score(model, cases[3000:], log_z).log_likelihood.mean()
    assert metrics["validation"]["log_likelihood"] == pytest.approx(true, abs=1e-4)
    assert [run["weight_decay"] for run in metrics["search"]][:2] == [1e-5, 3e-4]
    kept = next(run for run in metrics["search"] if run["stage"] == metrics["kept"])
    assert kept["validation_log_likelihood"] == max(
        run["validation_log_likelihood"] for run in metrics["search"]
    )
    assert model.history[-1]["validation_log_likelihood"] == pytest.approx(true, abs=0.3)
    assert not metrics["warnings"]


def test_it_stops_when_it_overfits():
    noise = np.random.default_rng(0).integers(2, size=(220, 14)).astype(float)
    model = train(unlabelled(noise[:20], noise[20:]), density(hidden_units=[20], pretrain={"epochs": 600}))
    assert model.metrics["search"][0]["epoch"] < len(model.history) < 600
    assert model.metrics["validation"]["log_likelihood"] > model.history[-1]["validation_log_likelihood"]


def test_chains_that_stop_mixing_are_reported():
    generator = np.random.default_rng(0)
    cases = generator.integers(2, size=(5, 60)).astype(float)[generator.integers(5, size=600)]
    pretrain = {"temperatures": 1, "learning_rate": 5, "schedule": "constant", "epochs": 60}
    model = train(unlabelled(cases), density(pretrain=pretrain))
    assert "chains_not_mixing" in {warning["code"] for warning in model.metrics["warnings"]}


@pytest.mark.slow
def test_a_table_with_every_kind_of_column_and_gaps_gets_a_density():
    generator = np.random.default_rng(0)
    groups = generator.integers(3, size=400)
    rows = [["abc"[g], 100 * g + generator.normal(0, 10), "ny"[int(g > 0)]] for g in groups]
    for row in rows[::9]:
        row[1] = None
    dataset = Dataset.from_arrays(rows[:300], test=(rows[300:], None))
    model = train(dataset, density(pretrain={"epochs": 200}))
    # Independent columns would get −7.6, and the truth −4.8.
    assert -6.6 < model.metrics["test"]["log_likelihood"] < -4
    assert model.history[-1]["validation_log_likelihood"] == pytest.approx(
        model.metrics["validation"]["log_likelihood"], abs=0.5
    )


def test_one_outlying_validation_cell_does_not_decide_the_epoch():
    generator = np.random.default_rng(0)
    cases = generator.normal(size=(400, 4)) + 6 * generator.integers(2, size=(400, 1))
    cases[-1, 0] = 9999
    data = Dataset(
        *(Split(part, np.full(len(part), -1)) for part in np.split(cases, [300])), real_valued=True
    )
    assert train(data, density(pretrain={"epochs": 60})).metrics["search"][0]["epoch"] >= 40


def test_a_resumed_search_gives_an_identical_model():
    options = TrainingOptions(preset="density", pretrain={"epochs": 7, "search": ["hidden_units"]})
    dataset, checkpoints = unlabelled(bars().train.inputs[:, :6]), []
    unbroken = train(
        dataset, options, on_progress=lambda p: p.checkpoint and checkpoints.append(p.checkpoint())
    )
    assert len({run["hidden_units"] for run in unbroken.metrics["search"]}) == 3
    json.dumps([unbroken.metrics, unbroken.history], allow_nan=False)
    for checkpoint in (checkpoints[2], checkpoints[-3]):
        assert model_file.dumps(train(dataset, options, resume=checkpoint)) == model_file.dumps(unbroken)


def test_only_what_is_left_out_is_searched():
    def searched(**fields):
        return resolve(TrainingOptions(preset="density", **fields), bars()).pretrain.search

    assert searched() == ["learning_rate", "weight_decay", "hidden_units"]
    assert searched(hidden_units=[5, 5], pretrain={"weight_decay": 0}) == ["learning_rate"]
    assert searched(pretrain={"keep_best": False}) == []
    assert resolve(TrainingOptions(preset="density", classifier={}), bars()).classifier.epochs


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"validation_fraction": 0, "pretrain": {"keep_best": True}}, "needs validation cases"),
        ({"hidden_type": "rectified"}, "binary hidden units"),
        ({"classifier": {"method": "wake_sleep"}}, "no label units"),
        ({"hidden_units": [4, 4], "pretrain": {"search": ["hidden_units"]}}, "one new RBM"),
        ({"pretrain": {"search": ["weight_decay"], "keep_best": False}}, "needs pretrain.keep_best"),
        ({"pretrain": {"method": "cd", "temperatures": 3}}, "Tempering needs"),
        ({"biases": False, "pretrain": {"gradient": "whitened"}}, "needs biases"),
    ],
)
def test_what_cannot_work_is_refused_by_name(fields, cause):
    with pytest.raises(EngineError, match=cause):
        resolve(density(**fields), replace(bars(), test=None))


def test_a_large_rbm_is_centred_and_not_tempered():
    small, large = (resolve(density(hidden_units=[size]), bars()).pretrain for size in (100, 800))
    assert (small.gradient, small.temperatures) == ("whitened", 6)
    assert (large.gradient, large.temperatures, large.learning_rate) == ("centred", 1, 0.12)
