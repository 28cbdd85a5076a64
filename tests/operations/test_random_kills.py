"""Kills processes at random under a stream of jobs and predictions. KILLS=300 runs the long form."""

import itertools
import json
import os
import random
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from rbm_engine import model_file
from tests.support.calls import QUICK, digits, finish, ok, result_of, start, weights_of
from tests.support.processes import eventually
from tests.support.servers import mock_server

KILLS = int(os.environ.get("KILLS", "6"))
SEED = int(os.environ.get("KILL_SEED", "0"))
REQUESTS = [QUICK | {"seed": seed, "pretrain": {"epochs": epochs}} for seed, epochs in enumerate((1, 20, 80))]


def keep_submitting(api, stop):
    """Repeats each request with its key until it is answered, as a careful client does."""
    accepted = {}
    for number, request in enumerate(itertools.cycle(REQUESTS)):
        key = {"Idempotency-Key": str(number)}
        reply = eventually(lambda request=request, key=key: api.post("/v1/jobs", json=request, headers=key))
        accepted[ok(reply, 202)["id"]] = request["seed"]
        while not stop.wait(0.2) and len(listed(api, "jobs", status="queued")) >= 3:
            pass
        if stop.is_set():
            break
    return accepted


def listed(api, collection, **query):
    page = ok(eventually(lambda: api.get(f"/v1/{collection}", params={"limit": 500, **query})))
    return page["items"] + (
        listed(api, collection, **query | {"cursor": page["next"]}) if page["next"] else []
    )


def keep_predicting(api, stop):
    images, labels = digits(3)
    answered = 0
    while not stop.wait(0.02):
        with suppress(httpx.TransportError):
            reply = ok(api.post("/v1/models/default/predict", json={"images": images.tolist()}))
            assert reply["labels"] == labels.tolist()
            answered += 1
    return answered


def kill_at_random(service, chance):
    """Mostly once a worker is at a job, and sometimes while it is still starting."""
    if chance.random() < 0.8:
        started = service.log.read_text().count("job started")
        eventually(lambda: service.log.read_text().count("job started") > started, seconds=300, pause=0.1)
    time.sleep(chance.uniform(0, 2))
    # Three deaths with no progress fail a job by design, and a busy machine makes little progress.
    at_risk = "jobs WHERE finished_at IS NULL AND tries >= 2"
    eventually(lambda: not database_rows(service, at_risk), seconds=300, pause=0.1)
    victim = chance.choice(["worker", "api", "both"])
    if victim != "api":
        with suppress(psutil.NoSuchProcess):
            service.worker().kill()
    if victim != "worker":
        service.process.kill()
        service.process.wait()
        service.restart()


def database_rows(service, *tables):
    with closing(sqlite3.connect(service.data_dir / "rbm.sqlite")) as database:
        return sum(database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables)


@pytest.fixture
def webhook():
    """Its settings, and the status that it has been told for each job."""
    told = {}

    def note(request, body):
        with suppress(ValueError):  # the sender was killed part of the way through
            told[request.headers["webhook-id"]] = json.loads(body)["data"]["status"]
        return 200, b""

    with mock_server(note) as url:
        yield {"webhook_url": url, "webhook_secret": "whsec_" + "a2V5" * 8}, told


@pytest.mark.slow
def test_no_job_is_lost_or_doubled_and_no_file_is_bad(launch, webhook):
    settings, told = webhook
    service = launch(checkpoint_seconds=0.1, worker_timeout_seconds=3, **settings)
    api, stop, chance = service.api, threading.Event(), random.Random(SEED)
    expected = [weights_of(api, result_of(api, start(api, request))["model"]) for request in REQUESTS]
    with ThreadPoolExecutor() as clients:
        submitted, predicted = (
            clients.submit(keep_submitting, api, stop),
            clients.submit(keep_predicting, api, stop),
        )
        try:
            for _ in range(KILLS):
                kill_at_random(service, chance)
        finally:
            stop.set()
    accepted = submitted.result()
    jobs = [finish(api, job_id, seconds=300) for job_id in accepted]
    succeeded = [job for job in jobs if job["status"] == "succeeded"]
    print(f"{KILLS} kills, {predicted.result()} predictions, jobs: {Counter(job['status'] for job in jobs)}")

    assert succeeded == jobs
    assert len(listed(api, "jobs")) == len(REQUESTS) + len(accepted)
    for job in succeeded:
        assert weights_of(api, job["result"]["model"]) == expected[accepted[job["id"]]]
    eventually(lambda: all(told.get(job["id"]) == job["status"] for job in jobs))
    models = {model["id"] for model in listed(api, "models")}
    assert len(models) == 1 + len(REQUESTS) + len(succeeded)
    # What a kill leaves behind waits an hour to be cleared.
    with closing(sqlite3.connect(service.data_dir / "rbm.sqlite", timeout=20)) as database, database:
        database.execute("UPDATE loose_files SET since = 0")
    eventually(lambda: not database_rows(service, "loose_files", "workflow_status"), seconds=120, pause=0.5)
    assert not list(service.data_dir.glob("jobs/*.npz"))
    files = list(service.data_dir.glob("models/*.npz"))
    assert {file.stem for file in files} == models
    assert all(model_file.load(file).width == 256 for file in files)
    assert "crashed" not in service.log.read_text()
