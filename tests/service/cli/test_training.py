from pathlib import Path

import numpy as np
import pytest

from rbm_engine.training.recipe.options import PretrainOptions
from tests.support.calls import digits

QUICKLY = ("train", "--request", "quick.json")


def write_table(name, count):
    images, labels = digits(count)
    np.savetxt(name, np.column_stack([labels, images]), fmt="%.3g", delimiter=",")


def test_the_summary_matches_the_model(rbm, api):
    code, out, _ = rbm(*QUICKLY, "--name", "from-the-shell")
    model = api.get("/v1/models/from-the-shell").json()
    assert code == 0
    assert model["id"] in out
    assert f"{model['metrics']['test']['error_rate']:.2%}" in out.splitlines()[-1]


def test_the_command_line_overrides_the_request_file(rbm):
    changes = ["hidden_units=8", "pretrain.method=pcd", "classifier.learning_rate=0.01,0.02", "name=123"]
    job = rbm(*QUICKLY, "--json", *(f"--set={change}" for change in changes)).json()
    request = job["request"]
    assert job["status"] == "succeeded"
    assert (request["hidden_units"], request["name"]) == ([8], "123")
    assert (request["pretrain"]["method"], request["pretrain"]["epochs"]) == ("pcd", 1)
    assert request["classifier"]["learning_rate"] == [0.01, 0.02]


def test_rbms_alone(rbm):
    code, out, _ = rbm(*QUICKLY, "--set", "classifier=null", "--set", "hidden_units=[6, 4]")
    assert code == 0
    assert "RECONSTRUCTION" in out


def test_files_are_uploaded(rbm, api):
    write_table("mine.csv", 60)
    write_table("test.csv", 20)
    job = rbm(*QUICKLY, "mine.csv", "--test", "test.csv", "--read", "label_column=first", "--json").json()
    counts = api.get(f"/v1/datasets/{job['request']['dataset']}").json()["counts"]
    assert (counts["train"], counts["test"]) == (60, 20)


def test_a_refused_request_leaves_no_upload(rbm):
    write_table("mine.csv", 60)
    before = rbm("datasets", "--json").json()
    code, _, err = rbm(*QUICKLY, "mine.csv", "mnist-5k", "--set", "pretrain.epochs=-1")
    assert code == 1
    assert "pretrain.epochs" in err
    assert rbm("datasets", "--json").json() == before


def test_warnings_are_shown(rbm):
    Path("hopeless.csv").write_text("label,x,y\n" + "a,0,1\nb,0,1\n" * 100)
    ran = rbm(*QUICKLY, "hopeless.csv", "--json")
    warnings = ran.json()["result"]["metrics"]["warnings"]
    assert warnings
    assert all(f"Warning: {warning['message']}" in ran.err for warning in warnings)


def test_a_failed_job_says_why(rbm):
    code, out, err = rbm(
        *QUICKLY,
        "--set",
        "visible_type=gaussian",
        "--set",
        "hidden_type=gaussian",
        "--set",
        "pretrain.learning_rate=1e6",
    )
    assert (code, out) == (1, "")
    assert "diverged" in err


@pytest.mark.parametrize(
    ("arguments", "code", "phrase"),
    [
        (["--set", "epochs=5"], 2, "pretrain.epochs or classifier.epochs"),
        (["--set", "seed"], 2, "KEY=VALUE"),
        (["--set", "seed=NaN"], 1, "NaN"),
        (["--preset", "best"], 1, "'course'"),
        (["./missing.csv"], 1, "missing.csv: No such file"),
        (["missing.csv"], 1, "`rbm datasets` lists them. No file has that name either."),
        (["./"], 2, "Zip it"),
        (["--test", "seven.png"], 2, "exactly one data file"),
    ],
)
def test_mistakes_are_named(rbm, arguments, code, phrase):
    ran = rbm(*QUICKLY, *arguments)
    assert ran.code == code
    assert phrase in ran.err


@pytest.mark.parametrize("content", [b"[1]", b"{", b"\xff\xfe\xfd"])
def test_a_bad_request_file_is_named(rbm, content):
    Path("bad.json").write_bytes(content)
    code, _, err = rbm("train", "--request", "bad.json")
    assert code == 1
    assert "bad.json" in err


def test_options_come_from_the_service(rbm):
    listed = rbm("options", "--json").json()
    for name, field in PretrainOptions.model_fields.items():
        assert listed[f"pretrain.{name}"]["description"] == field.description
    assert "cd | pcd" in rbm("options").out
    assert "label_column" in rbm("options", "datasets").out
    assert "hidden_by_visible" in rbm("options", "log-z").out


def test_training_on_a_file_says_how_it_was_read(rbm):
    write_table("mine.csv", 60)
    _, _, messages = rbm(*QUICKLY, "mine.csv")
    assert "cases in rows. Labels: column 1. Paper is 0 and ink is 1. Pixels are row-major." in messages


def test_a_sweep_prints_its_ranking_and_keeps_the_best(rbm, api):
    sweeps = ["--sweep", "hidden_units=8,[6,4]", "--sweep", "classifier.learning_rate=0.03,1e6"]
    code, out, _ = rbm(*QUICKLY, "--name", "swept", *sweeps)
    model = api.get("/v1/models/swept").json()
    best, *_, worst = model["metrics"]["sweep"]
    assert code == 0
    assert model["request"]["hidden_units"] == best["settings"]["hidden_units"] in ([8], [6, 4])
    assert f"{best['validation_error_rate']:.2%}" in out.splitlines()[1]
    assert worst["failure"][:30] in out.splitlines()[4]


def test_a_request_file_that_repeats_a_key_is_refused(rbm, tmp_path):
    (tmp_path / "twice.json").write_text('{"dataset": "drawn", "pretrain": {"epochs": 1, "epochs": 2}}')
    ran = rbm("train", "--request", "twice.json")
    assert ran == (1, "", "rbm: twice.json: The key 'epochs' is repeated in the JSON; give it once.\n")
