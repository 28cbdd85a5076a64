import signal
import sqlite3
from contextlib import closing

import psutil
import pytest

from tests.support.calls import (
    ENDLESS,
    QUICK,
    digits,
    events,
    finish,
    npz,
    ok,
    result_of,
    start,
    train,
    under_way,
    upload,
    wait_for,
    weights_of,
)
from tests.support.processes import Process, eventually

LENGTHY = QUICK | {
    "hidden_units": [64, 32],
    "augment": True,
    "pretrain": {"epochs": 60},
    "classifier": {"epochs": 60},
}
ALERT = {"checkpoint_seconds": 0.05, "worker_timeout_seconds": 5}


@pytest.fixture(scope="module")
def unbroken(api):
    return weights_of(api, result_of(api, start(api, LENGTHY))["model"])


def checkpointed(service, job_id):
    eventually((service.data_dir / "jobs" / f"{job_id}.checkpoint.npz").exists, pause=0.005)


def assert_same_as_unbroken(service, job_id, unbroken):
    model = result_of(service.api, job_id)["model"]
    assert weights_of(service.api, model) == unbroken
    epochs = [data for kind, _, data in events(service.api, job_id) if kind == "epoch"]
    assert epochs == ok(service.api.get(f"/v1/models/{model}/history"))["epochs"]
    assert len(ok(service.api.get("/v1/models"))["items"]) == 2
    eventually(lambda: not list(service.data_dir.glob("jobs/*.npz")))


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_killed_worker_is_replaced_and_resumes_to_identical_weights(launch, unbroken):
    service = launch(**ALERT)
    job_id = start(service.api, LENGTHY)
    checkpointed(service, job_id)
    service.worker().kill()
    assert_same_as_unbroken(service, job_id, unbroken)
    assert "resuming from a checkpoint" in service.log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["api", "both"])
def test_a_job_survives_the_death_of_the_service(launch, unbroken, victim):
    service = launch(**ALERT)
    job_id = start(service.api, LENGTHY)
    checkpointed(service, job_id)
    worker = service.worker()
    if victim == "both":
        worker.kill()
    service.process.kill()
    service.process.wait()
    eventually(lambda: is_gone(worker))
    assert_same_as_unbroken(service.restart(), job_id, unbroken)


@pytest.mark.slow
def test_a_frozen_worker_is_replaced_and_does_no_harm_when_it_wakes(launch, unbroken):
    service, frozen = launch(workers=0, **ALERT), launch(Process, **ALERT)
    job_id = start(service.api, LENGTHY)
    checkpointed(service, job_id)
    freeze_outside_a_transaction(frozen)
    successor = launch(Process, **ALERT)
    eventually(lambda: "job started" in successor.log.read_text())
    frozen.process.send_signal(signal.SIGCONT)
    # The woken worker must not have told the queue that the job is done.
    wait_for(service.api, job_id, lambda job: job["progress"]["fraction"] > 0.3)
    successor.kill()
    assert_same_as_unbroken(service, job_id, unbroken)


def freeze_outside_a_transaction(worker):
    """SQLite's one write lock would freeze everybody else too."""

    def freeze():
        worker.process.send_signal(signal.SIGSTOP)
        with closing(sqlite3.connect(worker.data_dir / "rbm.sqlite", timeout=0.2)) as database:
            try:
                return database.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                worker.process.send_signal(signal.SIGCONT)

    eventually(freeze)


@pytest.mark.slow
def test_a_job_that_keeps_killing_its_worker_fails_after_three_tries(launch):
    service = launch()
    job_id = start(service.api, ENDLESS)
    for tries in (1, 2, 3):
        eventually(lambda tries=tries: service.log.read_text().count("job started") == tries)
        service.worker().kill()
    job = finish(service.api, job_id)
    assert job["status"] == "failed"
    assert "3 tries" in job["error"]
    result_of(service.api, start(service.api, QUICK))


def test_signals_stop_everything_and_a_restart_finds_it_all_again(launch):
    service = launch()
    images, labels = digits(50)
    upload(service.api, npz(x=images, y=labels), name="kept")
    done = result_of(service.api, start(service.api, QUICK | {"name": "kept"}))
    job_id = start(service.api, ENDLESS)
    for number in (signal.SIGINT, signal.SIGTERM):
        wait_for(service.api, job_id, lambda job: job["status"] == "running")
        stream = events(service.api, job_id)
        next(stream)
        family = service.family()
        assert service.stop(number) == 0
        assert all(kind != "status" or data["finished_at"] is None for kind, _, data in stream)
        eventually(lambda family=family: all(map(is_gone, family)))
        service.restart()
    assert under_way(service.api, job_id)["status"] in ("queued", "running")
    assert ok(service.api.get("/v1/models/kept"))["id"] == done["model"]
    assert ok(service.api.get("/v1/datasets/kept"))["counts"]["train"] == 50
    with closing(sqlite3.connect(service.data_dir / "rbm.sqlite")) as database:
        assert database.execute("SELECT max(tries) FROM jobs").fetchone() == (1,), "handing back is not a try"
    assert "Traceback" not in service.log.read_text()


def test_a_job_whose_checkpoint_is_unusable_starts_again(data_dir, api):
    blocker, job_id = start(api, ENDLESS), start(api, QUICK)
    (data_dir / "jobs").mkdir(exist_ok=True)
    (data_dir / "jobs" / f"{job_id}.checkpoint.npz").write_bytes(b"damaged")
    ok(api.post(f"/v1/jobs/{blocker}/cancel"))
    assert weights_of(api, result_of(api, job_id)["model"]) == weights_of(api, train(api)["model"])


def test_a_job_that_lacks_newer_options_records_what_it_ran(data_dir, api):
    blocker, job_id = start(api, ENDLESS), start(api, QUICK)
    whole = ok(api.get(f"/v1/jobs/{job_id}"))["request"]
    with closing(sqlite3.connect(data_dir / "rbm.sqlite")) as database, database:
        database.execute(
            "UPDATE jobs SET request = json_remove(request, '$.negatives') WHERE id = ?", [job_id]
        )
    assert "negatives" not in ok(api.get(f"/v1/jobs/{job_id}"))["request"]
    ok(api.post(f"/v1/jobs/{blocker}/cancel"))
    result_of(api, job_id)
    assert ok(api.get(f"/v1/jobs/{job_id}"))["request"] == whole


@pytest.mark.slow
def test_the_service_replaces_its_own_frozen_worker(launch, unbroken):
    service = launch(**ALERT)
    job_id = start(service.api, LENGTHY)
    checkpointed(service, job_id)
    service.worker().suspend()
    assert_same_as_unbroken(service, job_id, unbroken)
