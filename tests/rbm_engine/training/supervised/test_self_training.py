import numpy as np
import pytest

from rbm_engine import UNLABELLED, Dataset, Split, model_file, train
from rbm_engine.training.recipe.resolving import resolve
from tests.toy_data import bars, quick


def noisy_patterns(cases, seed):
    """Three patterns under so much noise that a few labelled cases give only a rough idea of them."""
    labels, patterns = np.arange(cases) % 3, np.random.default_rng(0).integers(2, size=(3, 80))
    flips = np.random.default_rng(seed).random((cases, 80)) < 0.27
    return Split((patterns[labels] ^ flips).astype(np.float32), labels)


def with_labels(count):
    cases = noisy_patterns(600, seed=1)
    cases.labels[count:] = UNLABELLED
    return Dataset(cases, None, noisy_patterns(600, seed=2), (0, 1, 2))


def options(**classifier):
    return quick(hidden_units=[64], validation_fraction=0, pretrain={"epochs": 0}, classifier=classifier)


def test_unlabelled_cases_cut_the_error():
    alone, helped = (
        train(with_labels(9), options(epochs=30, self_training_epochs=epochs)).metrics["test"]["error_rate"]
        for epochs in (0, 3)
    )
    assert helped < alone / 2


def test_it_is_the_default_only_when_labels_are_missing():
    assert resolve(options(), with_labels(9)).classifier.self_training_epochs
    assert not resolve(options(), with_labels(600)).classifier.self_training_epochs
    assert not resolve(quick(preset="course"), with_labels(9)).classifier.self_training_epochs


@pytest.mark.parametrize("method", ["fine_tune", "frozen", "wake_sleep"])
def test_every_method_resumes_in_the_middle_of_it(method):
    dataset, checkpoints = bars(), []
    dataset.train.labels[::2] = UNLABELLED
    asked = quick(
        pretrain={"epochs": 2}, classifier={"method": method, "epochs": 2, "self_training_epochs": 2}
    )
    unbroken = train(
        dataset, asked, on_progress=lambda p: p.checkpoint and checkpoints.append(p.checkpoint())
    )
    assert unbroken.history[-1]["stage"] == "self-training 6"
    assert model_file.dumps(train(dataset, asked, resume=checkpoints[-6])) == model_file.dumps(unbroken)


def test_it_is_undone_if_it_validates_clearly_worse():
    """The unlabelled cases are all of one class, so self-training teaches that class every other label."""
    labelled, crowd = noisy_patterns(60, seed=1), noisy_patterns(3000, seed=3).inputs[::3]
    cases = Split(np.vstack([labelled.inputs, crowd]), np.append(labelled.labels, np.full(1000, UNLABELLED)))
    dataset = Dataset(cases, noisy_patterns(90, seed=2), None, (0, 1, 2))
    alone, tried = (train(dataset, options(self_training_epochs=epochs)) for epochs in (0, 4))
    assert tried.metrics["validation"]["error_rate"] <= alone.metrics["validation"]["error_rate"] + 0.03
