"""Short ways to say what a client often does."""

import io
import json

import numpy as np

from service.store.built_in import BUILT_INS
from tests.support.processes import eventually

QUICK = {
    "dataset": "mnist-5k",
    "hidden_units": [16],
    "augment": False,
    "pretrain": {"epochs": 1},
    "classifier": {"epochs": 3, "learning_rate": 0.02},
}
ENDLESS = QUICK | {"pretrain": {"epochs": 100_000}}
NPY = {"Content-Type": "application/x-npy"}


def digits(count):
    """Test images and their labels, which no model is trained on."""
    split = BUILT_INS["mnist-5k"].make(None).test
    return split.inputs[:count], split.labels[:count]


def npy(array, **options):
    buffer = io.BytesIO()
    np.save(buffer, array, **options)
    return buffer.getvalue()


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def ok(reply, status=200):
    assert reply.status_code == status, reply.text
    return reply.json() if reply.content else None


def refused(reply, status, *phrases):
    """Assert a problem document whose detail has each phrase."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    problem = reply.json()
    assert problem["status"] == status
    for phrase in phrases:
        assert phrase in problem["detail"]


def start(api, request):
    return ok(api.post("/v1/jobs", json=request), 202)["id"]


def wait_for(api, job_id, condition, seconds=120):
    def check():
        job = api.get(f"/v1/jobs/{job_id}").json()
        return "progress" in job and condition(job) and job

    return eventually(check, seconds)


def finish(api, job_id, seconds=120):
    return wait_for(api, job_id, lambda job: job["finished_at"], seconds)


def under_way(api, job_id):
    return wait_for(api, job_id, lambda job: job["progress"]["fraction"] > 0)


def result_of(api, job_id):
    job = finish(api, job_id)
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def train(api, **changes):
    return result_of(api, start(api, QUICK | changes))


def answer(api, reply):
    """What a route gives, whether at once or through a job."""
    return result_of(api, reply.json()["id"]) if reply.status_code == 202 else ok(reply)


def upload(api, content, **fields):
    return ok(api.post("/v1/datasets", files={"file": content}, data=fields), 201)


def weights_of(api, model):
    with np.load(io.BytesIO(api.get(f"/v1/models/{model}/model.npz").content)) as archive:
        return {name: archive[name].tobytes() for name in archive if name != "meta"}


def events(api, job_id, **headers):
    """Each server-sent event, as (type, id, data)."""
    with api.stream("GET", f"/v1/jobs/{job_id}/events", headers=headers) as reply:
        fields = {}
        for line in reply.iter_lines():
            name, _, value = line.partition(": ")
            fields[name] = value
            if not line and "data" in fields:
                yield fields["event"], fields.get("id"), json.loads(fields["data"])
                fields = {}
