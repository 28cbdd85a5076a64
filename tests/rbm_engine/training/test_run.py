import json
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbm_engine import model_file
from rbm_engine.data.dataset import UNLABELLED, Dataset, Split
from rbm_engine.errors import CheckpointError, DivergedError, EngineError
from rbm_engine.training.loop import progress as progress_module
from rbm_engine.training.run import train
from tests.toy_data import bars, measurements, quick

BARS = bars()
WAKE_SLEEP = {"method": "wake_sleep", "gibbs_steps": 2, "epochs": 20}
RECIPES = {
    "fine-tuned": (BARS, {}),
    "binary": (BARS, {"classifier": {"rectify": False, "learning_rate": 0.02, "order": "balanced"}}),
    "frozen": (BARS, {"classifier": {"method": "frozen", "optimiser": "momentum"}}),
    "wake-sleep": (BARS, {"classifier": WAKE_SLEEP}),
    "one labelled RBM": (BARS, {"hidden_units": [20], "classifier": WAKE_SLEEP}),
    "momentum": (
        BARS,
        {"pretrain": {"method": "cd", "momentum": 0.9, "initial_epochs": 2}, "precision": "float64"},
    ),
    "search": (BARS, {"classifier": {"learning_rate": [1e6, 0.01, 0], "keep_best": True, "patience": 2}}),
    "real-valued": (measurements(), {}),
    "real-valued wake-sleep": (measurements(), {"classifier": WAKE_SLEEP}),
    "Gaussian hidden": (BARS, {"hidden_type": ["binary", "gaussian"]}),
    "rectified": (measurements(), {"hidden_type": "rectified"}),
}
every_recipe = pytest.mark.parametrize(("dataset", "fields"), RECIPES.values(), ids=RECIPES)


def codes(model):
    return {warning["code"] for warning in model.metrics["warnings"]}


@every_recipe
def test_each_recipe_learns_and_reports_what_the_saved_model_does(dataset, fields):
    model = model_file.loads(model_file.dumps(train(dataset, quick(**fields))))
    wrong = model.log_probabilities(dataset.test.inputs).argmax(axis=1) != dataset.test.labels
    assert model.metrics["test"]["error_rate"] == wrong.mean() < 0.1
    assert set(codes(model)) <= {"few_validation_cases"}
    json.dumps([model.metrics, model.history, model.request], allow_nan=False)


@every_recipe
def test_resuming_gives_an_identical_model(dataset, fields):
    checkpoints = []

    def save(progress):
        if progress.checkpoint:
            checkpoints.append(progress.checkpoint())

    options = quick(**fields)
    options.pretrain.epochs, options.classifier.epochs = 3, 4
    unbroken = model_file.dumps(train(dataset, options, on_progress=save))
    for checkpoint in checkpoints:
        assert model_file.dumps(train(dataset, options, resume=checkpoint)) == unbroken
    with pytest.raises(CheckpointError, match="other options"):
        train(dataset, quick(seed=1), resume=checkpoints[0])
    with pytest.raises(CheckpointError, match="damaged"):
        train(dataset, options, resume=checkpoints[0][:-40])


@pytest.mark.parametrize("name", ["train", "validation"])
def test_a_checkpoint_does_not_resume_on_other_values_of_the_same_shape(name):
    checkpoints, options = [], quick(pretrain={"epochs": 1}, classifier=None)
    dataset = replace(BARS, validation=BARS.test)
    train(dataset, options, on_progress=lambda p: p.checkpoint and checkpoints.append(p.checkpoint()))
    split = dataset.splits[name]
    for other in (Split(1 - split.inputs, split.labels), Split(split.inputs, split.labels[::-1])):
        with pytest.raises(CheckpointError, match="other options or data"):
            train(replace(dataset, **{name: other}), options, resume=checkpoints[0])


def test_a_checkpoint_of_a_release_that_trained_differently_is_refused(monkeypatch):
    checkpoints, options = [], quick(pretrain={"epochs": 1}, classifier=None)
    train(BARS, options, on_progress=lambda p: p.checkpoint and checkpoints.append(p.checkpoint()))
    monkeypatch.setattr("rbm_engine.training.loop.state.CHECKPOINT_FORMAT", 0)
    with pytest.raises(CheckpointError):
        train(BARS, options, resume=checkpoints[0])


def test_a_fold_that_diverges_names_the_rate():
    options = quick(pretrain={"epochs": 0}, classifier={"learning_rate": 1e5, "folds": 2})
    with pytest.raises(DivergedError, match=r"epoch 1 .* Lower classifier\.learning_rate"):
        train(measurements(), options)


def test_the_seed_decides_the_model():
    first, again, other = (train(BARS, quick(seed=seed)).rbms[0].weights for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_a_layer_large_enough_for_two_threads_is_repeatable():
    options = quick(hidden_units=[3200], classifier=None, pretrain={"epochs": 5, "batch_size": 100})
    assert (train(BARS, options).rbms[0].weights == train(BARS, options).rbms[0].weights).all()


def test_fine_tuning_leaves_the_rbms_alone():
    tuned, alone = train(BARS, quick()), train(BARS, quick(classifier=None))
    assert all((a.weights == b.weights).all() for a, b in zip(tuned.rbms, alone.rbms, strict=True))
    assert alone.classifier is None


def test_progress_rises_to_one_and_carries_the_history(monkeypatch):
    monkeypatch.setattr(progress_module, "SECONDS_BETWEEN_REPORTS", 0)
    reports = []
    model = train(BARS, quick(), on_progress=reports.append)
    fractions = [report.fraction for report in reports]
    assert (fractions[0], fractions[-1]) == (0, 1)
    assert fractions == sorted(fractions)
    assert [(r.epochs_done, r.epoch) for r in reports if r.epoch] == list(enumerate(model.history, 1))
    assert len(reports) > 5 * len(model.history)
    assert reports[-1].first_layer is model.rbms[0]


def test_cancelling_stops_the_helper_threads():
    def cancel(progress):
        if progress.epoch:
            raise InterruptedError

    before = set(threading.enumerate())
    with pytest.raises(InterruptedError):
        train(BARS, quick(), on_progress=cancel)
    assert set(threading.enumerate()) <= before


def test_monitoring_shows_an_rbm_improving():
    model = train(bars(600), quick(hidden_units=[12], classifier=None, pretrain={"epochs": 10}))
    first, last = model.history[0], model.history[-1]
    assert last["reconstruction_squared"] < first["reconstruction_squared"]
    assert last["reconstruction_squared"] < last["reconstruction_l1"] < first["reconstruction_l1"]
    assert first["pseudo_likelihood"] < last["pseudo_likelihood"] < 0
    assert 0 < last["update_ratio"] < first["update_ratio"] < 1
    assert sum(last["weight_histogram"]["counts"]) == sum(last["update_histogram"]["counts"]) == 12 * 16


def test_the_free_energy_gap_shows_overfitting():
    noise = Split(np.random.default_rng(0).random((20, 30)).round(), np.full(20, UNLABELLED))
    options = quick(
        hidden_units=[30],
        validation_fraction=0.5,
        classifier=None,
        pretrain={"epochs": 300, "gradient": "centred"},
    )
    history = train(Dataset(noise), options).history
    assert history[-1]["free_energy_gap"] > history[0]["free_energy_gap"] + 5


def test_a_search_keeps_the_best_rate_and_epoch_and_stops_early():
    model = train(BARS, quick(**RECIPES["search"][1]))
    diverged, good, idle = model.metrics["learning_rate_search"]
    assert "diverged" in diverged["failure"]
    losses = [record["validation_loss"] for record in model.history if record["stage"] == "classifier 2"]
    assert good["validation_loss"] == min(losses) < idle["validation_loss"]
    assert model.metrics["validation"]["loss"] == pytest.approx(min(losses), abs=1e-6)
    assert (model.metrics["learning_rate"], model.metrics["epoch"]) == (0.01, np.argmin(losses) + 1)
    assert sum(record["stage"] == "classifier 3" for record in model.history) == 3


def test_an_earlier_epoch_is_kept_only_if_clearly_better():
    def kept(validation):
        classifier = {"keep_best": True, "label_smoothing": 0, "epochs": 20}
        return train(replace(BARS, validation=validation), quick(classifier=classifier)).metrics["epoch"]

    inputs, labels = BARS.test.inputs, BARS.test.labels
    assert kept(Split(inputs, (labels + 1) % 3)) < 5
    assert kept(Split(inputs, np.where(np.arange(90) == 0, 2, labels))) == 20


def test_label_smoothing_does_not_cap_confidence_or_decide_the_epoch():
    model = train(bars(1200), quick(pretrain={"epochs": 4}, classifier={"label_smoothing": 0.2}))
    assert np.median(model.predict(BARS.test.inputs).confidence) > 0.98
    assert model.history[-1]["validation_loss"] < -np.log(1 - 0.2) / 2


def test_a_handful_of_validation_cases_does_not_raise_confidence():
    model = train(BARS, quick(classifier={"label_smoothing": 0.2}))
    assert np.median(model.predict(BARS.test.inputs).confidence) < 0.98


def test_visible_biases_start_at_the_log_odds():
    model = train(BARS, quick(validation_fraction=0, pretrain={"epochs": 0}, classifier=None))
    on = BARS.train.inputs.mean(axis=0)
    assert model.rbms[0].visible_bias == pytest.approx(np.log(on / (1 - on)), abs=1e-5)
    assert model.input_mean == pytest.approx(on, abs=1e-6)


@pytest.mark.parametrize("cases", [70_000, 150_000])
def test_an_input_that_is_always_on_has_a_mean_of_one_however_many_cases(cases):
    dataset = Dataset(Split(np.ones((cases, 3), np.float32), np.arange(cases) % 2), classes=(0, 1))
    options = quick(hidden_units=[1], validation_fraction=0, pretrain={"epochs": 0}, classifier={"epochs": 0})
    model = model_file.loads(model_file.dumps(train(dataset, options)))
    assert (model.input_mean == 1).all()
    assert (model.class_means == 1).all()


@pytest.mark.parametrize("classifier", [{"optimiser": "adam"}, {"optimiser": "momentum"}])
def test_without_biases_they_stay_at_zero(classifier):
    model = train(BARS, quick(biases=False, classifier=classifier))
    assert not any(layer.bias.any() for layer in model.classifier.layers)


def test_chains_can_use_mean_reconstructions_and_still_learn():
    sampled, mean_field = (
        train(BARS, quick(classifier=None, pretrain={"method": "cd", "sample_reconstruction": choice}))
        for choice in (True, False)
    )
    assert (sampled.rbms[0].weights != mean_field.rbms[0].weights).any()
    errors = [record["reconstruction_squared"] for record in mean_field.history if record["stage"] == "rbm 1"]
    assert errors[-1] < errors[0] / 2


def test_a_sparsity_target_is_approached():
    pretrain = {"sparsity_target": 0.1, "sparsity_cost": 3}
    model = train(BARS, quick(hidden_units=[20], classifier=None, pretrain=pretrain))
    assert model.encode(BARS.train.inputs).mean() == pytest.approx(0.1, abs=0.04)


def test_initial_momentum_lasts_for_the_initial_epochs():
    def weights(**pretrain):
        return train(BARS, quick(classifier=None, pretrain=pretrain | {"learning_rate": 0.1})).rbms[0].weights

    assert (weights(momentum=0.9, initial_momentum=0.3, initial_epochs=40) == weights(momentum=0.3)).all()
    assert (weights(momentum=0.9, initial_momentum=0.3, initial_epochs=4) != weights(momentum=0.3)).any()


@pytest.mark.parametrize("classifier", [{"epochs": 60}, WAKE_SLEEP | {"epochs": 200}])
@pytest.mark.slow
def test_unlabelled_cases_train_the_rbms_and_a_few_labels_the_classifier(classifier):
    labels = np.where(np.arange(120) % 10, UNLABELLED, BARS.train.labels)
    model = train(replace(BARS, train=Split(BARS.train.inputs, labels)), quick(classifier=classifier))
    assert model.metrics["test"]["error_rate"] < 0.15


@pytest.mark.parametrize(
    ("dataset", "fields", "option"),
    [
        (BARS, {"pretrain": {"learning_rate": 1e4}}, "pretrain"),
        (measurements(), {"pretrain": {"learning_rate": 5}}, "pretrain"),
        (BARS, {"classifier": {"learning_rate": 1e3}}, "classifier"),
    ],
)
def test_divergence_names_the_rate_to_lower(dataset, fields, option):
    with pytest.raises(DivergedError, match=f"Lower {option}.learning_rate"):
        train(dataset, quick(**fields))


def test_bad_results_are_named():
    mislabelled = replace(BARS, train=Split(BARS.train.inputs, (BARS.train.labels + 1) % 3))
    assert "chance_level" in codes(train(mislabelled, quick()))
    start = train(BARS, quick(classifier=None))
    start.rbms[0].hidden_bias[:] = np.resize([-99, 99], 12)
    assert codes(train(BARS, quick(classifier=None), start_from=start)) == {
        "dead_features",
        "saturated_features",
    }


@pytest.mark.parametrize("recipe", ["fine-tuned", "frozen", "wake-sleep", "real-valued"])
def test_continuing_starts_where_the_model_was_and_leaves_it_unchanged(recipe):
    dataset, fields = RECIPES[recipe]
    start = train(dataset, quick(**fields))
    saved, cases = model_file.dumps(start), dataset.test.inputs
    one_class = replace(dataset, train=Split(cases[-9:], np.zeros(9, int)), test=None, classes=("bottom",))
    idle = quick(**fields, validation_fraction=0)
    idle.pretrain.epochs = idle.classifier.epochs = 0
    same = train(one_class, idle, start_from=start)
    assert (same.classes, same.metrics["train"]["error_rate"]) == (start.classes, 0)
    assert same.log_probabilities(cases) == pytest.approx(start.log_probabilities(cases), abs=1e-5)
    moved = train(dataset, quick(**fields), start_from=start)
    assert (moved.rbms[0].weights != start.rbms[0].weights).any()
    assert model_file.dumps(start) == saved


def test_continuing_on_some_classes_keeps_the_means_of_the_others():
    start, cases = train(BARS, quick()), BARS.test.inputs[-9:]
    one_class = replace(BARS, train=Split(cases, np.zeros(9, int)), test=None, classes=("bottom",))
    model = train(one_class, quick(validation_fraction=0, rehearsal=0), start_from=start)
    assert (model.class_means[:2] == start.class_means[:2]).all()
    assert model.class_means[2] == pytest.approx(cases.mean(axis=0))


def test_continuing_learns_new_classes_but_not_a_new_shape():
    start = train(BARS, quick())
    model = train(replace(BARS, classes=(7, 8, 9)), quick(), start_from=start)
    assert model.classes == (7, 8, 9)
    assert model.metrics["test"]["error_rate"] < 0.1
    narrow = Dataset(Split(BARS.train.inputs[:, :5], BARS.train.labels), classes=BARS.classes)
    for dataset, options, cause in [
        (BARS, quick(hidden_units=[3]), "cannot change"),
        (BARS, quick(classifier=WAKE_SLEEP), "no label units"),
        (narrow, quick(), "takes 16 values"),
    ]:
        with pytest.raises(EngineError, match=cause):
            train(dataset, options, start_from=start)


@given(
    cases=st.integers(1, 13),
    width=st.integers(1, 4),
    hidden_units=st.lists(st.integers(1, 3), min_size=1, max_size=3),
    method=st.sampled_from(["fine_tune", "frozen", "wake_sleep"]),
    dtype=st.sampled_from([np.float32, np.float64, np.uint8]),
    real_valued=st.booleans(),
    blank=st.booleans(),
)
def test_tiny_and_degenerate_data_trains(cases, width, hidden_units, method, dtype, real_valued, blank):
    inputs = np.random.default_rng(0).random((cases, width)).round() * (not blank)
    split = Split(inputs.astype(dtype), np.arange(cases) % 2)
    dataset = Dataset(split, None, split.select(slice(0)), (0, 1, 2), (1, width), real_valued)
    options = quick(
        hidden_units=hidden_units, pretrain={"epochs": 1}, classifier={"method": method, "epochs": 1}
    )
    model = model_file.loads(model_file.dumps(train(dataset, options)))
    assert np.isfinite(model.log_probabilities(inputs)).all()


@pytest.mark.parametrize("earlier", ["frozen", "fine_tune"])
def test_a_frozen_classifier_stands_on_the_retrained_rbms(earlier):
    start = train(BARS, quick(classifier={"method": earlier}))
    model = train(BARS, quick(classifier={"method": "frozen"}), start_from=start)
    assert (model.rbms[0].weights != start.rbms[0].weights).any()
    for layer, rbm in zip(model.classifier.layers[:-1], model.rbms, strict=True):
        assert (layer.weights == rbm.weights).all()
    assert model.metrics["test"]["error_rate"] < 0.1


def test_a_checkpoint_resumes_only_from_the_same_model():
    checkpoints, options = [], quick(pretrain={"epochs": 1}, classifier=None)
    first, second = (train(BARS, quick(seed=seed, classifier=None)) for seed in (1, 2))
    whole = train(
        BARS,
        options,
        start_from=first,
        on_progress=lambda p: p.checkpoint and checkpoints.append(p.checkpoint()),
    )
    assert train(BARS, options, start_from=first, resume=checkpoints[0]).history == whole.history
    for other in (second, None):
        with pytest.raises(CheckpointError, match="another model"):
            train(BARS, options, start_from=other, resume=checkpoints[0])


def test_the_seed_decides_a_course_model_too():
    brief = {"preset": "course", "validation_fraction": 0, "pretrain": {"epochs": 1}, "classifier": None}
    first, again, other = (train(BARS, quick(seed=seed, **brief)).rbms[0].weights for seed in (0, 0, 2**40))
    assert (first == again).all()
    assert (first != other).all()


def test_a_belief_net_that_wake_sleep_made_worse_is_not_kept():
    model = train(BARS, quick(classifier=WAKE_SLEEP | {"learning_rate": 8, "epochs": 2, "discrimination": 0}))
    assert "greedy_kept" in codes(model)
    assert model.metrics["validation"] == model.metrics["greedy"]["validation"]
    assert np.array_equal(model.classifier.top.weights, model.rbms[-1].weights)
