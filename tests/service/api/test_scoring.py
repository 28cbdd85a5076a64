import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.support.calls import answer, digits, npz, ok, refused, train, upload

IMAGES, LABELS = digits(1000)


def test_a_binary_images_likelihood_is_its_free_energy_and_log_z(api, small_model):
    scores = ok(api.post(f"/v1/models/{small_model}/score", json={"images": IMAGES[:5].round().tolist()}))
    log_z = ok(api.post(f"/v1/models/{small_model}/log-z"))
    assert scores["log_z"] == log_z
    np.testing.assert_allclose(
        scores["log_likelihood"], -np.array(scores["free_energy"]) - log_z["log_z"], rtol=1e-5
    )


@pytest.mark.slow
def test_a_large_models_log_z_is_worked_out_once(api):
    path, body = (
        f"/v1/models/{train(api, hidden_units=[300])['model']}/score",
        {"images": IMAGES[:2].tolist()},
    )
    first = api.post(path, json=body)
    assert first.status_code == 202
    assert answer(api, first) == ok(api.post(path, json=body))


def test_evaluate_agrees_with_training_predict_and_score(api, small_model):
    model = f"/v1/models/{small_model}"
    found = ok(api.post(f"{model}/evaluate", json={"dataset": "mnist-5k"}))
    assert (found["split"], found["count"]) == ("test", 1000)
    assert {
        name: found[name] for name in ("loss", "error_rate", "balanced_error_rate", "auc")
    } == pytest.approx(ok(api.get(model))["metrics"]["test"])
    confusion = np.zeros((10, 10), int)
    np.add.at(
        confusion, (LABELS, ok(api.post(f"{model}/predict", json={"images": IMAGES.tolist()}))["labels"]), 1
    )
    assert found["confusion_matrix"] == confusion.tolist()
    coverages, errors = zip(*[(row["coverage"], row["error_rate"]) for row in found["coverage"]], strict=True)
    assert list(coverages) == sorted(coverages, reverse=True)
    assert errors[0] == pytest.approx(found["error_rate"], abs=0.02)
    assert found["class_error_rates"] == pytest.approx(1 - confusion.diagonal() / confusion.sum(axis=1))
    scores = ok(api.post(f"{model}/score", json={"images": IMAGES.tolist()}))
    assert found["log_likelihood"] == pytest.approx(np.mean(scores["log_likelihood"]))


def test_a_data_set_with_fewer_classes_is_matched_by_name(api):
    chosen = np.isin(LABELS, [3, 7])
    dataset = upload(api, npz(x=IMAGES[chosen], y=LABELS[chosen]))["id"]
    found = ok(api.post("/v1/models/default/evaluate", json={"dataset": dataset, "log_likelihood": False}))
    assert found["error_rate"] < 0.1
    assert [rate is not None for rate in found["class_error_rates"]] == [
        digit in (3, 7) for digit in range(10)
    ]


def test_a_model_gives_what_it_can(api):
    unlabelled, rectified = train(api, classifier=None)["model"], train(api, hidden_type="rectified")["model"]
    found = ok(api.post(f"/v1/models/{unlabelled}/evaluate", json={"dataset": "mnist-5k"}))
    assert found["loss"] is None
    assert found["log_likelihood"] < 0
    found = ok(api.post(f"/v1/models/{rectified}/evaluate", json={"dataset": "mnist-5k"}))
    assert found["log_likelihood"] is None
    assert found["loss"] > 0
    refused(api.post(f"/v1/models/{rectified}/score", json={"images": [0] * 256}), 422, "ectified")


def test_a_missing_split_or_another_width_is_refused(api):
    evaluate = "/v1/models/default/evaluate"
    refused(api.post(evaluate, json={"dataset": "mnist-5k", "split": "validation"}), 422, "train or test")
    narrow = upload(api, npz(x=IMAGES[:50, :64], y=LABELS[:50]))["id"]
    refused(api.post(evaluate, json={"dataset": narrow}), 422, "64", "256")
    words = upload(api, npz(x=IMAGES[:50], y=np.array(["cat", "dog"] * 25)))["id"]
    refused(api.post(evaluate, json={"dataset": words}), 422, "cat")


def test_a_reliable_log_z_replaces_a_doubtful_one(data_dir, api):
    model = train(api, seed=5)["model"]
    path = f"/v1/models/{model}/log-z"
    exact = ok(api.post(path))
    with closing(sqlite3.connect(data_dir / "rbm.sqlite")) as database, database:
        doubtful = json.dumps(exact | {"log_z": 0, "reliable": False})
        database.execute("UPDATE models SET log_z = ? WHERE id = ?", (doubtful, model))
    assert ok(api.post(path))["log_z"] == 0
    ok(api.post(path, json={"effort": 2}))
    assert ok(api.post(path)) == exact


@pytest.mark.parametrize(
    ("units", "asked", "is_kept"),
    [(32, {"effort": 1.5}, True), (32, {"effort": 0.5}, False), (4, {"method": "ais", "effort": 1.5}, False)],
)
def test_a_first_log_z_is_kept_if_it_is_as_good_as_the_default(api, units, asked, is_kept):
    weights = np.random.default_rng(units + is_kept).normal(0, 0.1, (units, 33))
    model = ok(api.post("/v1/models", files={"file": npz(weights=weights)}), 201)["id"]
    first = answer(api, api.post(f"/v1/models/{model}/log-z", json=asked))
    assert first["reliable"]
    assert (answer(api, api.post(f"/v1/models/{model}/log-z"))["log_z"] == first["log_z"]) == is_kept
