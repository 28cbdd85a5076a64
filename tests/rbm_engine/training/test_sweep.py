from dataclasses import replace

import numpy as np
import pytest

from rbm_engine import TrainingOptions, model_file, score, sweep, train
from rbm_engine.errors import CheckpointError, DivergedError, EngineError
from rbm_engine.training.recipe.resolving import resolve
from rbm_engine.training.sweep import plan
from tests.small_models import enumerate_rbm
from tests.toy_data import bars, measurements, quick

BARS = bars()
OPTIONS = quick(pretrain={"epochs": 3}, classifier={"epochs": 3})
GRID = {"classifier.learning_rate": [1e6, 0, 0.03], "hidden_units": [[8], [6, 6]]}


def test_every_combination_is_ranked_and_the_best_is_what_training_alone_gives():
    model = sweep(BARS, OPTIONS, GRID)
    rows = model.metrics["sweep"]
    assert [row["settings"]["classifier.learning_rate"] for row in rows] == [0.03, 0.03, 0, 0, 1e6, 1e6]
    assert [bool(row["failure"]) for row in rows] == [False] * 4 + [True] * 2
    assert rows[0]["validation_loss"] == model.metrics["validation"]["loss"] < rows[1]["validation_loss"]
    alone = train(BARS, plan(OPTIONS, GRID, BARS)[rows[0]["run"] - 1].resolved)
    assert alone.metrics["validation"] == model.metrics["validation"]


@pytest.mark.slow
def test_rbms_alone_are_ranked_by_likelihood():
    dataset = bars(300)
    dataset = type(dataset)(dataset.train, dataset.test, classes=dataset.classes)
    grid = {"pretrain.epochs": [0, 20], "hidden_units": [[4], [4, 3]]}
    model = sweep(dataset, quick(classifier=None), grid)
    rows = model.metrics["sweep"]
    assert [row["settings"]["pretrain.epochs"] for row in rows] == [20, 20, 0, 0]
    single = next(row for row in rows if not row["is_bound"])
    first = type(model)(model.rbms[:1], model.description)
    exact = score(first, dataset.validation.inputs, enumerate_rbm(model.rbms[0])[2]).log_likelihood.mean()
    assert single["validation_log_likelihood"] == pytest.approx(exact, abs=1e-3)


def test_progress_runs_once_through_the_sweep_and_it_resumes():
    reports, checkpoints = [], []

    def on_progress(progress):
        reports.append(progress)
        if progress.checkpoint:
            checkpoints.append(progress.checkpoint())

    grid = {"seed": [1, 2, 3]}
    unbroken = sweep(BARS, OPTIONS, grid, on_progress=on_progress)
    assert (np.diff([report.fraction for report in reports]) >= 0).all()
    assert (reports[-1].stage, reports[-1].fraction) == ("run 3: evaluation", pytest.approx(1))
    assert [report.epochs_done for report in reports if report.epoch] == list(range(1, 28))
    for checkpoint in (checkpoints[1], checkpoints[-4]):
        assert model_file.dumps(sweep(BARS, OPTIONS, grid, resume=checkpoint)) == model_file.dumps(unbroken)
    for other, checkpoint in [({"seed": [1, 2]}, checkpoints[1]), (grid, b"junk")]:
        with pytest.raises(CheckpointError):
            sweep(BARS, OPTIONS, other, resume=checkpoint)


def test_a_sweep_fails_only_if_every_run_does():
    with pytest.raises(DivergedError, match="Every run"):
        sweep(BARS, OPTIONS, {"classifier.learning_rate": [1e6]})


@pytest.mark.parametrize(
    ("grid", "fields", "cause"),
    [
        ({}, {}, "from 1 to 64"),
        ({"seed": []}, {}, "from 1 to 64"),
        ({"seed": list(range(9)), "pretrain.epochs": list(range(8))}, {}, "from 1 to 64"),
        ({"dataset": ["a"]}, {}, "'dataset' cannot be swept"),
        ({"validation_fraction": [0.1, 0.2]}, {}, "cannot be swept"),
        ({"pretrain.epoch": [1]}, {}, "pretrain.epoch to 1"),
        ({"pretrain.epochs": [1, -1]}, {}, "pretrain.epochs to -1"),
        ({"preset": ["default", "density"]}, {}, "with and without a classifier"),
        ({"visible_type": ["binary", "gaussian"]}, {"classifier": None}, "one visible_type"),
        ({"seed": [0, 1]}, {"validation_fraction": 0}, "needs validation cases"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_before_any_run(grid, fields, cause):
    with pytest.raises(EngineError, match=cause):
        plan(TrainingOptions(**fields), grid, BARS)


def test_a_small_table_is_ranked_by_its_folds_and_keeps_its_calibration():
    table = replace(measurements(60), test=None)
    options = TrainingOptions(hidden_units=[4], pretrain={"epochs": 2}, classifier={"epochs": 2})
    swept, alone = sweep(table, options, {"seed": [0]}), train(table, options)
    assert swept.metrics["cross_validation"] == alone.metrics["cross_validation"]
    assert swept.metrics["sweep"][0]["validation_loss"] == alone.metrics["validation"]["loss"]


@pytest.mark.parametrize("preset", ["default", "accurate"])
@pytest.mark.parametrize("dataset", [bars(2000), measurements(), measurements(4000)])
def test_a_sweep_over_the_default_value_includes_the_default_recipe(preset, dataset):
    options = TrainingOptions(preset=preset)
    default = resolve(options, dataset)
    runs = plan(options, {"classifier.learning_rate": [1e-4, default.classifier.learning_rate]}, dataset)
    assert runs[1].resolved == default


def test_a_swept_setting_is_not_searched_as_well():
    runs = plan(TrainingOptions(preset="density"), {"hidden_units": [64, 128]}, BARS)
    assert [run.resolved.pretrain.search for run in runs] == [["learning_rate", "weight_decay"]] * 2
