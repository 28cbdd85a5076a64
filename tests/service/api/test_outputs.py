"""Models that predict a number, and autoencoders, through each way of asking them."""

import csv
import io

import numpy as np
import pytest

from rbm_engine import model_file
from service.api import operations
from tests.support.calls import answer, digits, ok, refused, train, upload
from tests.toy_data import price_split

BRIEF = {"pretrain": {"epochs": 2}, "classifier": {"epochs": 20, "folds": 2}}
ROWS = [{"rooms": 2.5, "area": 40, "age": 0.1}, {"rooms": 4, "area": None, "age": 0.9}]


def houses(count, seed=0):
    split = price_split(count, seed)
    lines = (",".join(f"{cell:.2f}" for cell in row) for row in np.column_stack([split.inputs, split.labels]))
    return "\n".join(["rooms,area,age,price", *lines]).encode()


@pytest.fixture(scope="module")
def path(api):
    dataset = upload(api, houses(400), label_column="price")
    assert (dataset["label_kind"], dataset["classes"]) == ("number", [])
    assert api.get(f"/v1/datasets/{dataset['id']}/preview.png").status_code == 200
    return f"/v1/models/{train(api, dataset=dataset['id'], hidden_units=[32], **BRIEF)['model']}"


@pytest.fixture(scope="module")
def expected(api, path):
    return model_file.loads(api.get(f"{path}/model.npz").content).regress(ROWS)


def test_predict_gives_values_and_intervals(api, path, expected):
    found = ok(api.post(f"{path}/predict", json={"rows": ROWS}))
    assert found.keys() == {"model", "values", "intervals", "unfamiliar"}
    assert found["values"][0] == pytest.approx(1950, abs=100)
    assert np.array(found["intervals"]) == pytest.approx(expected.intervals)
    assert ok(api.get(path))["label_kind"] == "number"


@pytest.mark.parametrize("as_a_job", [False, True])
def test_csv_and_npy_hold_the_same_values(api, path, expected, monkeypatch, as_a_job):
    monkeypatch.setattr(operations, "is_long", lambda cost: as_a_job)
    table = b"id,rooms,area,age\nA,2.5,40,0.1\nB,4,,0.9\n"
    as_csv, as_npy = (
        api.post(f"{path}/predict", files={"file": table}, headers={"Accept": kind, "Prefer": "wait=120"})
        for kind in ("text/csv", "application/x-npy")
    )
    header, *lines = csv.reader(io.StringIO(as_csv.text))
    assert header == ["id", "value", "low", "high", "unfamiliar"]
    assert np.array(lines)[:, 1:4].astype(float) == pytest.approx(np.column_stack(expected[:2]))
    assert np.load(io.BytesIO(as_npy.content)) == pytest.approx(expected.values)


def test_the_open_inference_protocol_gives_what_it_describes(api, path, expected):
    path = path.replace("v1", "v2")
    body = {"inputs": [{"name": "images", "shape": [1, 3], "datatype": "FP32", "data": [2.5, 40, 0.1]}]}
    found = ok(api.post(f"{path}/infer", json=body))["outputs"]
    described = [(each["name"], each["datatype"], each["shape"][1:]) for each in ok(api.get(path))["outputs"]]
    assert [(each["name"], each["datatype"], each["shape"][1:]) for each in found] == described
    assert found[0]["data"] + found[1]["data"] == pytest.approx([expected.values[0], *expected.intervals[0]])
    assert (
        "values" in ok(api.post(f"{path}/infer", json=body | {"outputs": [{"name": "labels"}]}), 400)["error"]
    )


def test_evaluate_measures_the_values_and_the_intervals(api, path):
    dataset = upload(api, houses(500, seed=1), label_column="price")["id"]
    found = answer(api, api.post(f"{path}/evaluate", json={"dataset": dataset, "log_likelihood": False}))
    assert found["r_squared"] > 0.95
    assert 0.85 < found["interval_coverage"] < 0.96
    assert found["error_rate"] is None
    assert api.get(f"{path}/curves.png").status_code == 200


def test_an_autoencoders_code_is_what_encode_gives_and_decode_takes(api):
    result = train(api, preset="autoencoder", hidden_units=[32, 5], classifier={"epochs": 2})
    path, images = f"/v1/models/{result['model']}", {"images": digits(3)[0].tolist()}
    code = ok(api.post(f"{path}/encode", json=images))["features"]
    again = ok(api.post(f"{path}/reconstruct", json=images))["images"]
    assert np.shape(code) == (3, 5)
    decoded = ok(api.post(f"{path}/decode", json={"features": code}))["images"]
    assert np.array(decoded) == pytest.approx(np.array(again), abs=1e-5)
    found = answer(api, api.post(f"{path}/evaluate", json={"dataset": "mnist-5k", "log_likelihood": False}))
    assert found["reconstruction_squared"] == pytest.approx(
        result["metrics"]["test"]["reconstruction_squared"]
    )
    refused(api.post(f"{path}/predict", json=images), 422, "encode")


def test_a_model_of_numbers_can_be_the_default(api, path, embed):
    own, exported = embed(workers=0), api.get(f"{path}/model.npz").content
    model = ok(own.post("/v1/models", files={"file": exported}, data={"name": "default"}), 201)
    assert ok(own.post("/v1/models/default/predict", json={"rows": ROWS}))["model"] == model["id"]
