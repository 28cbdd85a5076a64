import csv
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.support.calls import digits


def rows(ran):
    assert ran.code == 0, ran.err
    return list(csv.DictReader(io.StringIO(ran.out)))


@pytest.mark.slow
def test_a_table_is_trained_on_and_then_answered_as_csv(rbm):
    lines = (f"{n},{1.5 + n % 2 * 9 + n % 7 / 10},{'ab'[n % 2]},{['no', 'yes'][n % 2]}\n" for n in range(80))
    Path("train.csv").write_text("id,size,type,sold\n80,,a,no\n" + "".join(lines))
    Path("test.csv").write_text("id,type,size\n100,b,10.5\n101,,1.5\n")
    trained = rbm(
        "train", "train.csv", "--read", "label_column=sold", "--name", "sales", "--set", "hidden_units=12"
    )
    shown = [line.split()[:3] for line in trained.err.splitlines()]
    assert shown[2:5] == [["sold", "label", "0"], ["id", "left", "out"], ["size", "real", "1"]]
    predicted = rows(rbm("predict", "-m", "sales", "test.csv"))
    assert [(row["id"], row["label"]) for row in predicted] == [("100", "yes"), ("101", "no")]
    assert rbm("predict", "-m", "sales", "test.csv", "--json").json()["labels"] == ["yes", "no"]
    assert "feature_1" in rows(rbm("encode", "-m", "sales", "test.csv"))[0]
    filled = rows(rbm("inpaint", "-m", "sales", "test.csv"))
    assert (filled[0], filled[1]["type"] in ("a", "b")) == ({"id": "100", "size": "10.5", "type": "b"}, True)
    assert list(rows(rbm("score", "-m", "sales", "test.csv"))[0]) == [
        "id",
        "free_energy",
        "log_likelihood",
        "unfamiliar",
    ]
    assert [list(row) for row in rows(rbm("sample", "-m", "sales", "--count", "2"))] == [
        ["size", "type", "sold"]
    ] * 2
    assert rbm("predict", "-m", "sales", "test.csv", "test.csv").code == 2
    Path("rows.json").write_text('{"rows": [{"size": 10.5, "type": null}]}')
    assert rows(rbm("inpaint", "-m", "sales", "rows.json"))[0]["size"] == "10.5"


def test_arrays_of_images_are_scored_and_filled(rbm, api, small_model):
    images = digits(2)[0].reshape(2, -1).round()
    np.save("bytes.npy", 255 * images)
    Path("images.json").write_text(json.dumps(images.tolist()))
    scores = rbm("score", "-m", small_model, "images.json", "--json").json()["free_energy"]
    assert (
        scores
        == api.post(f"/v1/models/{small_model}/score", json={"images": images.tolist()}).json()["free_energy"]
    )
    scaled = rows(rbm("score", "-m", small_model, "bytes.npy", "--pixel-range", "0,255"))
    assert [float(row["free_energy"]) for row in scaled] == pytest.approx(scores)
    np.save("gaps.npy", np.where(np.arange(256) < 16, np.nan, images))
    filled = np.array(
        [list(row.values()) for row in rows(rbm("inpaint", "-m", small_model, "gaps.npy"))], float
    )
    assert (filled[:, 16:] == images[:, 16:]).all()
    assert ((filled[:, :16] >= 0) & (filled[:, :16] <= 1)).all()


@pytest.mark.parametrize("command", ["predict", "score", "inpaint"])
def test_a_table_for_a_model_of_pictures_is_named_as_the_cause(rbm, command):
    Path("rows.csv").write_text("size;type\n1,5;a\n")
    Path("rows.txt").write_text("size\ttype\n1.5\ta\n", "utf-16")
    Path("rows.json").write_text('[{"size": 1.5}]')
    with zipfile.ZipFile("rows.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    for file in ("rows.csv", "rows.txt", "rows.json", "rows.xlsx"):
        code, _, err = rbm(command, file)
        assert (code, "This is a table, and the model takes pictures" in err) == (1, True), err


def test_weights_are_imported_and_their_reading_is_told(rbm):
    np.save("weights.npy", np.eye(3))
    assert "Read a 3 × 3 matrix" in rbm("log-z", "weights.npy").err
    model = rbm("models", "import", "weights.npy", "--read", "orientation=hidden_by_visible", "--json").json()
    assert model["hidden_units"] == [3]


def test_a_number_is_answered_with_its_interval(rbm):
    Path("train.csv").write_text("size,price\n" + "".join(f"{n}.5,{10 * n + n % 7}.25\n" for n in range(100)))
    brief = ["--set", "hidden_units=16", "--set", "pretrain.epochs=2", "--set", "classifier.epochs=30"]
    assert (
        "INTERVAL_COVERAGE"
        in rbm("train", "train.csv", "--read", "label_column=price", "--name", "prices", *brief).out
    )
    Path("test.csv").write_text("size\n50.5\n")
    (row,) = rows(rbm("predict", "-m", "prices", "test.csv"))
    expected = [float(row[name]) for name in ("value", "low", "high")]
    assert 450 < expected[1] < expected[0] < expected[2] < 550
    np.save("test.npy", [[50.5]])
    _, *numbers = rbm("predict", "-m", "prices", "test.npy").out.split()
    assert list(map(float, numbers)) == pytest.approx(expected)
