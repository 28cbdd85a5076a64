"""Kills processes at random under a stream of jobs and predictions. KILLS=50 runs the long form."""

import itertools
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from rbm_engine import model_file
from tests.support.calls import QUICK, digits, finish, ok, result_of, start, weights_of
from tests.support.processes import eventually

KILLS = int(os.environ.get("KILLS", "6"))
REQUESTS = [QUICK | {"seed": seed, "pretrain": {"epochs": epochs}} for seed, epochs in enumerate((1, 20, 80))]


def keep_submitting(api, stop):
    """Repeats each request with its key until it is answered, as a careful client does."""
    accepted = {}
    for number, request in enumerate(itertools.cycle(REQUESTS)):
        key = {"Idempotency-Key": str(number)}
        reply = eventually(lambda request=request, key=key: api.post("/v1/jobs", json=request, headers=key))
        accepted[ok(reply, 202)["id"]] = request["seed"]
        if stop.wait(0.7):
            break
    return accepted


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
    time.sleep(chance.uniform(0.2, 4))
    victim = chance.choice(["worker", "api", "both"])
    if victim != "api":
        with suppress(psutil.NoSuchProcess):
            service.worker().kill()
    if victim != "worker":
        service.process.kill()
        service.process.wait()
        service.restart()


@pytest.mark.slow
def test_no_job_is_lost_or_doubled_and_no_file_is_bad(launch):
    service = launch(checkpoint_seconds=0.1, worker_timeout_seconds=3)
    api, stop, chance = service.api, threading.Event(), random.Random(0)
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

    assert len(succeeded) > 0.8 * len(jobs)
    assert all("3 tries" in job["error"] for job in jobs if job not in succeeded)
    assert len(ok(api.get("/v1/jobs?limit=500"))["items"]) == len(REQUESTS) + len(accepted)
    for job in succeeded:
        assert weights_of(api, job["result"]["model"]) == expected[accepted[job["id"]]]
    listed = {model["id"] for model in ok(api.get("/v1/models?limit=500"))["items"]}
    assert len(listed) == 1 + len(REQUESTS) + len(succeeded)
    eventually(lambda: not list(service.data_dir.glob("jobs/*.npz")))
    files = list(service.data_dir.glob("models/*.npz"))
    assert {file.stem for file in files} == listed
    assert all(model_file.load(file).width == 256 for file in files)
    assert "crashed" not in service.log.read_text()
