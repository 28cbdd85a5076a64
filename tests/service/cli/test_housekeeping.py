import subprocess
from pathlib import Path

from PIL import Image

from tests.support.calls import QUICK, result_of, start

TABLE = "label,x,y\n[bold]a,0,1\n\x1b[2Jb,1,0\n[bold]a,0,0.5\n\x1b[2Jb,0.5,0\n"


def test_a_models_life(rbm, small_model):
    assert rbm("models", "export", small_model, "--json").json()["file"] == f"{small_model}.npz"
    copy = rbm("models", "import", f"{small_model}.npz", "--name", "copy", "--json").json()["id"]
    assert rbm("models", "alias", "twin", "copy").out == f"twin is now {copy}.\n"
    assert "256-16" in next(line for line in rbm("models").out.splitlines() if "twin" in line)
    assert "metrics.test.error_rate" in rbm("models", "show", "twin").out
    assert rbm("models", "delete", "copy").code == 1
    assert rbm("models", "unalias", "twin").code == 0
    assert rbm("models", "delete", "copy", "--json").json() == {"deleted": "copy"}
    assert rbm("models", "show", "copy").code == 1


def test_a_file_called_onnx_gets_onnx(rbm, api, small_model):
    assert rbm("models", "export", small_model, "-o", "small.onnx").code == 0
    assert Path("small.onnx").read_bytes() == api.get(f"/v1/models/{small_model}/model.onnx").content


def test_weights(rbm, small_model):
    rbm("weights", small_model)
    rbm("weights", "-m", small_model, "--scale", 4, "-o", "large.png")
    with Image.open("weights.png") as usual, Image.open("large.png") as large:
        assert large.width > usual.width
    assert rbm("weights", "-o", "no/folder.png").err == "rbm: no/folder.png: No such file or directory.\n"


def test_a_data_sets_life(rbm):
    Path("odd.csv").write_text(TABLE)
    assert "4 train; 2 classes" in rbm("datasets", "upload", "odd.csv", "--name", "odd").out
    assert " odd " in rbm("datasets", "list").out
    shown = rbm("datasets", "show", "odd").out
    assert "[bold]a" in shown
    assert r"\x1b[2Jb" in shown
    assert rbm("datasets", "delete", "odd").code == 0
    assert rbm("datasets", "show", "odd").code == 1


def test_an_upload_can_come_through_a_pipe(spawn):
    process = spawn("datasets", "upload", "/dev/stdin", stdin=subprocess.PIPE)
    assert "4 train" in process.communicate(TABLE)[0]


def test_annotating_rolling_back_and_deleting_a_job(rbm, api, small_model):
    job_id = start(api, QUICK | {"name": "staged"})
    first = result_of(api, job_id)["model"]
    assert rbm("models", "annotate", "staged", "--tag", "cli", "--description", "Trial").code == 0
    (found,) = rbm("models", "--tag", "cli", "--json").json()
    assert (found["id"], found["description"]) == (first, "Trial")
    rbm("models", "alias", "staged", small_model)
    assert rbm("models", "rollback", "staged").out == f"staged is now {first}.\n"
    causes = [line.split()[1] for line in rbm("models", "moves", "staged").out.splitlines()]
    assert causes == ["CAUSE", "rollback", "request", "training"]
    assert rbm("jobs", "delete", job_id).code == 0
    assert "`rbm jobs` lists them" in rbm("jobs", "show", job_id).err
