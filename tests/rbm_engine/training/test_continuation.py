from dataclasses import replace

import numpy as np
import pytest

from rbm_engine import Dataset, EngineError, TrainingOptions, evaluate, load, train
from rbm_engine.shipped import SHIPPED_MODEL
from rbm_engine.training.recipe.resolving import resolve
from service.store.built_in import BUILT_INS
from service.store.built_in.drawn import drawn_digits
from tests.toy_data import bars, quick

SHIPPED = load(SHIPPED_MODEL)


@pytest.fixture(scope="module")
def mnist():
    return BUILT_INS["mnist-5k"].make(None)


@pytest.fixture(scope="module")
def corrections():
    """The 21 drawn digits whose true class the shipped model believes least."""
    drawn = drawn_digits(600, seed=7)
    belief = SHIPPED.log_probabilities(drawn.train.inputs)[np.arange(600), drawn.train.labels]
    return replace(drawn, train=drawn.train.select(belief.argsort()[:21]))


def error(model, split):
    return np.mean(model.predict(split.inputs).indices != split.labels)


@pytest.mark.slow
def test_corrections_are_learnt_and_the_rest_is_kept(corrections, mnist):
    model = train(corrections, start_from=SHIPPED)
    change = model.metrics["change"]
    assert change["error_rate_before"] == error(SHIPPED, corrections.train) > 0.3
    assert change["error_rate_after"] == error(model, corrections.train) < 0.1
    assert change["other_answers_changed"] < 0.03
    assert error(model, mnist.test) < error(SHIPPED, mnist.test) + 0.006
    assert "validation" not in model.metrics
    assert model.predict(mnist.test.inputs).unfamiliar.mean() < 0.02
    assert model.predict(1 - mnist.test.inputs).unfamiliar.mean() > 0.98
    np.testing.assert_array_equal(model.encode(mnist.test.inputs), SHIPPED.encode(mnist.test.inputs))


@pytest.mark.parametrize("method", ["fine_tune", "frozen", "wake_sleep"])
@pytest.mark.slow
def test_cases_of_one_class_do_not_erase_the_others(mnist, method):
    classifier = {"method": method, "epochs": 5}
    old = train(mnist, TrainingOptions(hidden_units=[100], pretrain={"epochs": 8}, classifier=classifier))
    sevens = mnist.train.inputs[mnist.train.labels == 7][:20].reshape(-1, 16, 16)
    options = TrainingOptions(rehearsal=2000, classifier={"method": method})
    new = train(Dataset.from_arrays(sevens, [7] * 20), options, start_from=old)
    assert error(new, mnist.test) < error(old, mnist.test) + 0.06
    assert new.metrics["cases_learnt"] == 4020


def test_as_much_data_again_needs_no_rehearsal(mnist, corrections):
    small = replace(SHIPPED, metrics={"cases_learnt": 4000})
    assert resolve(TrainingOptions(), mnist, small).rehearsal == 0
    assert resolve(TrainingOptions(), corrections, small).rehearsal > 0
    assert resolve(TrainingOptions(rehearsal=0), corrections, small).pretrain.epochs > 0
    with pytest.raises(EngineError, match="rehearsal needs"):
        resolve(TrainingOptions(rehearsal=10), mnist)


def test_a_handful_of_validation_cases_is_warned_of(corrections):
    model = train(
        corrections, TrainingOptions(hidden_units=[8], pretrain={"epochs": 1}, classifier={"epochs": 1})
    )
    assert "few_validation_cases" in [warning["code"] for warning in model.metrics["warnings"]]


def codes(model):
    return [warning["code"] for warning in model.metrics["warnings"]]


@pytest.mark.parametrize("count", [1, 25])
@pytest.mark.slow
def test_corrections_of_one_digit_raise_no_alarm(mnist, count):
    sevens = mnist.train.inputs[mnist.train.labels == 7][:count].reshape(-1, 16, 16)
    options = TrainingOptions(rehearsal=1000)
    assert codes(train(Dataset.from_arrays(sevens, [7] * count), options, start_from=SHIPPED)) == []


@pytest.mark.slow
def test_corrections_that_were_not_learnt_still_do(mnist):
    sevens = mnist.train.inputs[mnist.train.labels == 7][:5].reshape(-1, 16, 16)
    idle = TrainingOptions(rehearsal=100, classifier={"epochs": 0})
    assert codes(train(Dataset.from_arrays(sevens, [3] * 5), idle, start_from=SHIPPED)) == ["chance_level"]


def crosses(count, seed):
    rows, columns = np.indices((16, 16)) - 7.5
    slopes, shifts = np.random.default_rng(seed).uniform([0.5, -1], [1, 1], (count, 2)).T[..., None, None]
    return (1.6 - np.abs(np.abs(columns - shifts) - slopes * np.abs(rows))).clip(0, 1)


@pytest.mark.parametrize(("new", "seven"), [("X", "7"), (-1, 7), ("X", None)])
@pytest.mark.slow
def test_a_new_class_joins_the_old_ones(mnist, new, seven):
    sevens = mnist.train.inputs[mnist.train.labels == 7][: 5 if seven else 0].reshape(-1, 16, 16)
    data = Dataset.from_arrays(np.vstack([crosses(10, 0), sevens]), [new] * 10 + [seven] * len(sevens))
    model = train(data, start_from=SHIPPED)
    assert model.classes == tuple(sorted([*map(type(new), range(10)), new]))
    names, found = np.array(model.classes, str), model.predict(crosses(30, 1))
    assert np.mean((names[found.indices] == str(new)) & ~found.unfamiliar) > 0.9
    wrong = names[model.predict(mnist.test.inputs).indices] != mnist.test.labels.astype(str)
    assert wrong.mean() < error(SHIPPED, mnist.test) + 0.006
    assert evaluate(model, mnist).error_rate == wrong.mean()
    assert model.metrics["change"]["error_rate_before"] >= 2 / 3
    assert (model.metrics["change"]["error_rate_after"], codes(model)) == (0, [])


@pytest.mark.slow
def test_classes_are_never_dropped_in_silence():
    data = Dataset.from_arrays(np.vstack([crosses(4, 0), 1 - crosses(4, 1)]), list("aaaabbbb"))
    brief = {"pretrain": {"epochs": 0}, "classifier": {"epochs": 1}}
    other = train(data, TrainingOptions(**brief), start_from=SHIPPED)
    assert (other.classes, "classes_dropped" in codes(other)) == (("a", "b"), True)
    both = train(data, TrainingOptions(rehearsal=100, **brief), start_from=SHIPPED)
    assert (len(both.classes), "classes_dropped" in codes(both)) == (12, False)


def test_a_model_that_gained_a_word_is_still_evaluated_on_numbers():
    numbered, brief = replace(bars(), classes=(0, 1, 2)), {"pretrain": {"epochs": 1}, "rehearsal": 100}
    cross = Dataset.from_arrays([np.eye(4)] * 3, ["X"] * 3)
    model = train(cross, TrainingOptions(**brief), start_from=train(numbered, quick()))
    assert model.classes == ("0", "1", "2", "X")
    assert evaluate(model, numbered).error_rate == error(model, numbered.test) < 0.2
