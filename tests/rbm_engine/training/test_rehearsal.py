from dataclasses import replace

import numpy as np
import pytest

from rbm_engine import Dataset, EngineError, TrainingOptions, load, train
from rbm_engine.shipped import SHIPPED_MODEL
from rbm_engine.training.presets import resolve
from service.store.built_in import BUILT_INS
from service.store.built_in.drawn import drawn_digits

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
