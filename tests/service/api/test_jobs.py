import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from tests.support.calls import (
    ENDLESS,
    QUICK,
    answer,
    events,
    finish,
    ok,
    refused,
    result_of,
    start,
    under_way,
    wait_for,
)
from tests.support.processes import eventually


def test_events_give_each_epoch_once_and_end_with_the_final_status(api):
    job_id = start(api, QUICK | {"pretrain": {"epochs": 5}})
    seen = list(events(api, job_id))
    epochs = [(int(number), data) for kind, number, data in seen if kind == "epoch"]
    kind, _, job = seen[-1]
    assert (kind, job["status"]) == ("status", "succeeded")
    history = ok(api.get(f"/v1/models/{job['result']['model']}/history"))["epochs"]
    assert epochs == list(enumerate(history, 1))
    resumed = list(events(api, job_id, **{"Last-Event-ID": "6"}))
    assert [(kind, number) for kind, number, _ in resumed] == [
        ("epoch", "7"),
        ("epoch", "8"),
        ("status", None),
    ]


def test_a_running_job_has_an_eta_and_can_be_cancelled(data_dir, api):
    running, waiting = start(api, ENDLESS | {"name": "never"}), start(api, QUICK)
    assert wait_for(api, running, lambda job: job["progress"]["eta_seconds"])["status"] == "running"
    assert ok(api.get(f"/v1/jobs/{waiting}"))["status"] == "queued"
    for job_id in (waiting, running, running):
        assert ok(api.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "cancelled"
    done = start(api, QUICK)
    result_of(api, done)
    assert finish(api, waiting)["started_at"] is None
    refused(api.get("/v1/models/never"), 404)
    refused(api.post(f"/v1/jobs/{done}/cancel"), 409, "succeeded")
    eventually(lambda: not list(data_dir.glob(f"jobs/{job_id}*")))


@pytest.mark.slow
def test_a_long_job_does_not_starve_a_short_one(api):
    long = start(api, ENDLESS)
    under_way(api, long)
    weights = np.random.default_rng(0).normal(0, 0.1, (27, 256))
    reply = api.post("/v1/log-z", json={"weights": weights.tolist()})
    assert reply.status_code == 202
    assert answer(api, reply)["method"] == "exact"
    assert ok(api.post(f"/v1/jobs/{long}/cancel"))["status"] == "cancelled"


def test_an_idempotency_key_starts_one_job_however_often_it_is_sent(api):
    def post(request):
        return api.post("/v1/jobs", json=request, headers={"Idempotency-Key": "only once"})

    with ThreadPoolExecutor(6) as callers:
        (job_id,) = {ok(reply, 202)["id"] for reply in callers.map(post, [QUICK] * 6)}
    finish(api, job_id)
    assert ok(post(dict(reversed(QUICK.items()))), 202)["status"] == "succeeded"
    refused(post(QUICK | {"seed": 1}), 409, job_id)


def test_lists_are_paged_newest_first(api):
    started = [start(api, QUICK) for _ in range(3)]
    finish(api, started[-1])
    first = ok(api.get("/v1/jobs", params={"limit": 2}))
    second = ok(api.get("/v1/jobs", params={"limit": 500, "cursor": first["next"]}))
    assert [job["id"] for job in first["items"] + second["items"]][:3] == started[::-1]
    assert first["items"][0]["result"]["model"]
    assert second["next"] is None
    assert ok(api.get("/v1/jobs", params={"status": "queued", "kind": "training"}))["items"] == []
    refused(api.get("/v1/jobs", params={"cursor": "x"}), 422, "cursor")


def test_an_unknown_job_is_not_found(api):
    for method, tail in (("GET", ""), ("GET", "/events"), ("POST", "/cancel"), ("GET", "/weights.png")):
        refused(api.request(method, f"/v1/jobs/nothing{tail}"), 404, "nothing")


def test_an_ended_job_is_deleted_and_its_model_stays(api):
    job_id = start(api, ENDLESS)
    refused(api.delete(f"/v1/jobs/{job_id}"), 409, "Cancel")
    ok(api.post(f"/v1/jobs/{job_id}/cancel"))
    trained = start(api, QUICK)
    model = result_of(api, trained)["model"]
    for deleted in (job_id, trained):
        ok(api.delete(f"/v1/jobs/{deleted}"), 204)
        refused(api.get(f"/v1/jobs/{deleted}"), 404)
    assert api.get(f"/v1/models/{model}/model.npz").is_success


@pytest.mark.slow
def test_a_bulky_result_stays_out_of_the_database(data_dir, api, small_model):
    asked = {"count": 500, "steps": 5000}
    job_id = ok(api.post(f"/v1/models/{small_model}/sample", json=asked), 202)["id"]
    result = result_of(api, job_id)
    assert np.shape(result["images"]) == (500, 256)
    assert list(events(api, job_id))[-1][2]["result"] == result
    with closing(sqlite3.connect(data_dir / "rbm.sqlite")) as database:
        assert database.execute("SELECT result FROM jobs WHERE id = ?", [job_id]).fetchone() == (None,)
    ok(api.delete(f"/v1/jobs/{job_id}"), 204)
    assert not list(data_dir.glob(f"jobs/{job_id}*"))


def test_a_misplaced_option_is_told_where_it_belongs(api):
    refused(api.post("/v1/jobs", json={"dataset": "mnist-5k", "epochs": 3}), 422, "pretrain.epochs")
