"""Two API processes and two workers that share nothing but PostgreSQL and S3."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.calls import (
    ENDLESS,
    QUICK,
    digits,
    finish,
    npz,
    ok,
    refused,
    result_of,
    start,
    train,
    under_way,
    upload,
    weights_of,
)
from tests.support.processes import Process, Service, eventually, running
from tests.support.servers import DATABASE_PASSWORD, postgres, seaweed

pytestmark = pytest.mark.slow

LENGTHY = QUICK | {"hidden_units": [64], "pretrain": {"epochs": 300}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp
    with ExitStack() as stack:
        database, store = stack.enter_context(postgres()), stack.enter_context(seaweed(folder("s3")))
        settings = store.client_settings | {
            "database_url": database.url(),
            "checkpoint_seconds": 0.2,
            "worker_timeout_seconds": 4,
        }
        workers = [Process(folder("worker"), **settings) for _ in range(2)]
        services = [Service(folder("api"), workers=0, **settings) for _ in range(2)]
        # All four meet an empty database at once.
        for process in workers + services:
            stack.callback(process.start().kill)
        for service in services:
            stack.callback(service.wait_until_ready().api.close)
        first, second = (service.api for service in services)
        eventually(lambda: ok(first.get("/health"))["workers"] == 2)
        yield SimpleNamespace(
            first=first, second=second, workers=workers, database=database, store=store, settings=settings
        )
        for process in workers + services:
            assert not process.data_dir.exists()
            assert "s3cret" not in process.log.read_text()
            assert "crashed" not in process.log.read_text()


def answering(api, model):
    return api.post(f"/v1/models/{model}/predict", json={"images": [0] * 256}).json().get("model")


def test_what_one_process_stores_the_other_serves(cluster):
    images, labels = digits(200)
    upload(cluster.first, npz(x=images, y=labels), name="shared")
    model = result_of(cluster.first, start(cluster.second, QUICK | {"dataset": "shared", "name": "live"}))[
        "model"
    ]
    assert answering(cluster.first, "live") == answering(cluster.second, "live") == model
    assert f"{model}.npz" in cluster.store.files("models")
    default = ok(cluster.first.put("/v1/aliases/live", json={"model": "default"}))["model"]
    eventually(lambda: answering(cluster.second, "live") == default)
    assert answering(cluster.first, model) == model
    ok(cluster.second.delete(f"/v1/models/{model}"), 204)
    eventually(lambda: answering(cluster.first, model) is None)
    assert [item["id"] for item in ok(cluster.first.get("/v1/models"))["items"]] == [default]
    for path in ("models", "datasets", "jobs"):
        refused(cluster.first.get(f"/v1/{path}/a%00b"), 404)


def test_both_workers_train_at_once_and_either_api_cancels(cluster):
    jobs = [start(cluster.first, ENDLESS) for _ in range(2)]
    for job_id in jobs:
        under_way(cluster.second, job_id)
    for job_id in jobs:
        assert ok(cluster.second.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "cancelled"
    assert ok(cluster.first.get("/v1/jobs?status=cancelled"))["items"][0]["id"] == jobs[1]
    key = {"Idempotency-Key": "once"}
    twins = [
        ok(api.post("/v1/jobs", json=QUICK, headers=key), 202)["id"]
        for api in (cluster.first, cluster.second)
    ]
    assert twins[0] == twins[1]
    assert (
        ok(cluster.first.get("/v1/jobs?limit=1"))["items"][0]["id"] == finish(cluster.first, twins[0])["id"]
    )


def test_a_dead_workers_job_moves_to_the_other_with_identical_weights(cluster):
    api = cluster.first
    unbroken = result_of(api, start(api, LENGTHY))["model"]
    job_id = start(api, LENGTHY)
    eventually(lambda: f"{job_id}.checkpoint.npz" in cluster.store.files("jobs"))
    (victim,) = (worker for worker in cluster.workers if job_id in worker.log.read_text())
    victim.kill()
    assert weights_of(api, result_of(api, job_id)["model"]) == weights_of(api, unbroken)
    eventually(lambda: not cluster.store.files("jobs"))
    victim.start()


def test_a_database_outage_loses_nothing(cluster):
    api = cluster.first
    default, job_id = answering(api, "default"), start(api, LENGTHY)
    under_way(api, job_id)
    cluster.database.stop()
    try:
        reply = api.post("/v1/jobs", json=QUICK)
        refused(reply, 503, "database")
        assert reply.headers["retry-after"]
        assert DATABASE_PASSWORD not in reply.text
        assert ok(api.get("/health"))["database"] == "unavailable"
        assert api.get("/metrics").is_success
        assert answering(api, "default") == default
    finally:
        cluster.database.start()
    result_of(api, job_id)
    train(api)


def test_a_storage_outage_fails_the_job_cleanly_and_passes(cluster):
    api = cluster.second
    default, job_id = answering(api, "default"), start(api, LENGTHY | {"name": "lost"})
    under_way(api, job_id)
    cluster.store.kill()
    try:
        assert ok(api.get("/health"))["storage"] == "unavailable"
        refused(api.get("/v1/models/default/model.npz"), 503, "storage")
        assert answering(api, "default") == default
        assert "storage is out of reach" in finish(api, job_id)["error"]
        refused(api.get("/v1/models/lost"), 404)
    finally:
        cluster.store.start()
    eventually(lambda: api.get("/v1/models/default/model.npz").is_success, pause=0.5)
    train(api)


def test_a_database_dump_restores(cluster, tmp_path):
    database, model = cluster.database, train(cluster.first, name="backed-up")["model"]
    database.run("pg_dump", "--format=custom", "--file=dump", database.url())
    database.run("psql", "--command=CREATE DATABASE restored", database.url())
    database.run("pg_restore", f"--dbname={database.url('restored')}", "dump")
    with running(
        Service(tmp_path, **cluster.settings | {"database_url": database.url("restored")})
    ) as restored:
        assert answering(restored.api, "backed-up") == model
        train(restored.api)
