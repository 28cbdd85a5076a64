import csv
import io
from pathlib import Path

import numpy as np


def rows(ran):
    assert ran.code == 0, ran.err
    return list(csv.DictReader(io.StringIO(ran.out)))


def test_a_table_is_trained_on_and_then_answered_as_csv(rbm):
    lines = (f"{n},{1.5 + n % 2 * 9 + n % 7 / 10},{'ab'[n % 2]},{['no', 'yes'][n % 2]}\n" for n in range(80))
    Path("train.csv").write_text("id,size,type,sold\n80,,a,no\n" + "".join(lines))
    Path("test.csv").write_text("id,type,size\n100,b,10.5\n101,,1.5\n")
    trained = rbm(
        "train", "train.csv", "--read", "label_column=sold", "--name", "sales", "--set", "hidden_units=12"
    )
    assert "1 gaps, in 1 of the columns" in trained.err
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
    assert [list(row) for row in rows(rbm("sample", "-m", "sales", "--count", "2"))] == [["size", "type"]] * 2
    assert rbm("predict", "-m", "sales", "test.csv", "test.csv").code == 2


def test_weights_are_imported_and_their_reading_is_told(rbm):
    np.save("weights.npy", np.eye(3))
    assert "Read a 3 × 3 matrix" in rbm("log-z", "weights.npy").err
    model = rbm("models", "import", "weights.npy", "--read", "orientation=hidden_by_visible", "--json").json()
    assert model["hidden_units"] == [3]
