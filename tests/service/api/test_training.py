import io

import numpy as np
import pytest
from PIL import Image

from tests.support.calls import (
    ENDLESS,
    NPY,
    QUICK,
    digits,
    finish,
    npy,
    npz,
    ok,
    refused,
    result_of,
    start,
    train,
    upload,
    weights_of,
)
from tests.support.processes import eventually


def test_a_job_trains_a_model_that_answers_to_its_name(api):
    reply = api.post("/v1/jobs", json=QUICK | {"name": "first"})
    job = ok(reply, 202)
    assert reply.headers["location"] == f"/v1/jobs/{job['id']}"
    assert (job["kind"], job["status"], job["result"]) == ("training", "queued", None)
    assert job["request"]["pretrain"]["batch_size"] > 0, "defaults are filled in"
    job = finish(api, job["id"])
    assert (job["status"], job["progress"]["fraction"]) == ("succeeded", 1)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    model = ok(api.get("/v1/models/first"))
    assert (model["id"], model["hidden_units"]) == (job["result"]["model"], [16])
    assert (model["request"], model["metrics"]) == (job["request"], job["result"]["metrics"])


def test_retraining_a_name_takes_effect_as_soon_as_the_job_says_so(api):
    for seed in (1, 2, 3):
        model = train(api, name="retrained", seed=seed)["model"]
        assert ok(api.post("/v1/models/retrained/predict", json={"images": [0] * 256}))["model"] == model


def test_the_filled_in_request_gives_the_same_model_again(api):
    first = finish(api, start(api, QUICK))
    again = result_of(api, start(api, first["request"]))
    assert weights_of(api, first["result"]["model"]) == weights_of(api, again["model"])


@pytest.mark.slow
def test_the_course_recipe_gives_its_published_results(api, shared_data):
    dataset = upload(api, (shared_data / "course/data_set.mat").read_bytes())
    assert dataset["counts"] == {"train": 1000, "validation": 1000, "test": 9000}
    request = {"dataset": dataset["id"], "preset": "course", "classifier": {"learning_rate": [0.005, 0.09]}}
    metrics = result_of(api, start(api, request))["metrics"]
    assert [round(rate["validation_loss"], 6) for rate in metrics["learning_rate_search"]] == [
        0.322890,
        0.198624,
    ]
    assert metrics["learning_rate"] == 0.09
    assert round(100 * metrics["test"]["error_rate"], 4) == 6.5889


@pytest.mark.slow
def test_usps_with_no_options_reports_the_error_that_predict_gives(api, shared_data):
    result = result_of(api, start(api, {"dataset": "usps"}))
    table = np.loadtxt(shared_data / "usps/zip.test.gz")
    reply = api.post(
        f"/v1/models/{result['model']}/predict?pixel_range=-1,1", content=npy(table[:, 1:]), headers=NPY
    )
    assert np.mean(ok(reply)["labels"] != table[:, 0]) == pytest.approx(
        result["metrics"]["test"]["error_rate"]
    )
    assert result["metrics"]["test"]["error_rate"] < 0.035


def test_data_sets_pool_and_a_stored_model_trains_on(api, small_model):
    images, labels = digits(100)
    extra = upload(api, npz(x=images, y=labels))["id"]
    request = {"dataset": ["mnist-5k", extra], "start_from": small_model, "augment": False}
    continued = result_of(api, start(api, request | {"pretrain": {"epochs": 1}, "classifier": {"epochs": 5}}))
    before = ok(api.get(f"/v1/models/{small_model}"))
    assert ok(api.get(f"/v1/models/{continued['model']}"))["hidden_units"] == [16]
    assert continued["metrics"]["test"]["loss"] < before["metrics"]["test"]["loss"]


def test_real_valued_data_with_named_classes_trains_and_predicts(api):
    rng = np.random.default_rng(0)
    names = ["<script>", "=1+1"] * 100
    inputs = rng.normal(50, 10, (200, 3)) + 80 * (np.arange(200) % 2)[:, None] * [1, -1, 5]
    table = "a,b,c,label\n" + "".join(
        f"{a},{b},{c},{name}\n" for (a, b, c), name in zip(inputs, names, strict=True)
    )
    model = result_of(api, start(api, {"dataset": upload(api, table.encode())["id"], "hidden_units": [8]}))[
        "model"
    ]
    assert (
        ok(api.post(f"/v1/models/{model}/predict", json={"images": inputs[:4].tolist()}))["labels"]
        == names[:4]
    )
    Image.new("L", (16, 16)).save(picture := io.BytesIO(), "PNG")
    refused(
        api.post(f"/v1/models/{model}/predict", files={"file": picture.getvalue()}),
        422,
        "not trained on pictures",
    )
    refused(
        api.post(f"/v1/models/{model}/predict?pixel_range=0,255", json={"images": [1, 2, 3]}),
        422,
        "own scale",
    )


def test_gaussian_units_do_not_excuse_pixels_from_their_range(api):
    model = train(api, visible_type="gaussian")["model"]
    refused(api.post(f"/v1/models/{model}/predict", json={"images": [255] * 256}), 422, "pixel_range")


def test_one_class_is_refused(api):
    dataset = upload(api, npz(x=digits(20)[0], y=np.full(20, 7)))["id"]
    refused(api.post("/v1/jobs", json={"dataset": dataset}), 422, "one class")


def test_a_diverging_job_says_so_and_leaves_no_model(data_dir, api):
    before = set((data_dir / "models").iterdir())
    wild = {
        "visible_type": "gaussian",
        "hidden_type": "gaussian",
        "pretrain": {"epochs": 3, "learning_rate": 100},
    }
    job = finish(api, start(api, QUICK | wild | {"name": "diverged"}))
    assert (job["status"], job["result"]) == ("failed", None)
    assert "learning_rate" in job["error"]
    assert set((data_dir / "models").iterdir()) == before
    refused(api.get("/v1/models/diverged"), 404)


@pytest.mark.parametrize(
    ("changes", "status", "phrases"),
    [
        ({"dataset": "nothing"}, 404, ["nothing"]),
        ({"dataset": "a\x00b"}, 404, []),
        ({"dataset": ["mnist-5k", "mnist-5k"]}, 422, ["twice"]),
        ({"start_from": "nothing"}, 404, ["nothing"]),
        ({"pretrain": {"epoch": 3}}, 422, ["pretrain.epoch", "no such field"]),
        ({"pretrain": {"momentum": 1}}, 422, ["pretrain.momentum", "less than 1"]),
        ({"hidden_units": [0]}, 422, ["hidden_units.0: Input should be greater"]),
        ({"preset": "best"}, 422, ["accurate"]),
        ({"hidden_units": [100_000, 100_000]}, 413, ["RBM_MAX_JOB_COST"]),
        *[({"name": name}, 422, ["letters, digits"]) for name in ("../x", "<script>", "=1+1", "a\n")],
    ],
)
def test_a_bad_request_queues_nothing(api, changes, status, phrases):
    before = ok(api.get("/v1/jobs?limit=1"))["items"]
    refused(api.post("/v1/jobs", json=QUICK | changes), status, *phrases)
    assert [job["id"] for job in ok(api.get("/v1/jobs?limit=1"))["items"]] == [job["id"] for job in before]


@pytest.mark.parametrize("value", ["NaN", "1e999", '"\\ud800"'])
def test_json_that_python_would_accept_is_located(api, value):
    refused(api.post("/v1/jobs", content=f'{{"dataset": "mnist-5k",\n"seed": {value}}}'), 422, "line 2")


def test_the_weights_can_be_watched_during_training(api):
    job_id = start(api, ENDLESS)
    first = eventually(lambda: api.get(f"/v1/jobs/{job_id}/weights.png").content)
    assert Image.open(io.BytesIO(first)).format == "PNG"
    eventually(lambda: api.get(f"/v1/jobs/{job_id}/weights.png").content != first)
    ok(api.post(f"/v1/jobs/{job_id}/cancel"))
