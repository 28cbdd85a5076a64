"""A real service with the smallest budget: 224 MiB for large work, and 64 MiB for loaded models."""

import io
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from rbm_engine import RBM, Model, model_file
from rbm_engine.data.inputs import Pictures
from tests.support.calls import QUICK, npy, ok, refused
from tests.support.processes import Service, eventually, running

MODEL = "/v1/models/default"
SETTING = "RBM_MAX_MEMORY_BYTES"
BLANK = {"images": [0] * 256}
MEBIBYTE = 2**20

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    settings = {"max_memory_bytes": 1, "client_timeout_seconds": 600}
    with running(Service(tmp_path_factory.mktemp("small"), **settings)) as service:
        yield service
        assert "crashed" not in service.log.read_text()


def resident(service):
    return psutil.Process(service.process.pid).memory_info().rss / MEBIBYTE


def post_and_wait(service, path, body, declared=None):
    connection = socket.create_connection(("127.0.0.1", service.settings["port"]), timeout=60)
    connection.sendall(
        f"POST {path} HTTP/1.1\r\nContent-Length: {declared or len(body)}\r\n\r\n".encode() + body
    )
    return connection


def blanks(count):
    return npy(np.zeros((count, 256), np.uint8))


def swelling_model(hidden_units):
    rbm, packed = RBM.from_weights(np.zeros((hidden_units, 256), np.float32)), io.BytesIO()
    with np.load(io.BytesIO(model_file.dumps(Model((rbm,), Pictures((16, 16)))))) as stored:
        arrays = dict(stored)
    arrays["rbm0_weights"][::500] = np.random.default_rng(0).normal(size=256)
    np.savez_compressed(packed, **arrays)
    return packed.getvalue()


@pytest.mark.parametrize(("path", "name"), [(f"{MODEL}/decode", b"features"), ("/v1/log-z", b"weights")])
def test_json_that_would_swell_past_the_budget_is_refused_unparsed(small, path, name):
    refused(small.api.post(path, content=b'{"%b": [[' % name + b"0," * 7_000_000), 413, SETTING)


def test_a_limit_too_small_to_keep_is_pointed_out(small):
    assert "least_that_is_kept" in small.log.read_text()


def test_work_that_can_never_fit_is_refused(small):
    refused(small.api.post(f"{MODEL}/encode", content=blanks(50_000)), 413, SETTING)
    refused(small.api.post("/v1/models", files={"file": swelling_model(100_000)}), 413, SETTING)
    refused(small.api.post("/v1/jobs", json=QUICK | {"hidden_units": [20_000]}), 413, SETTING)


def test_a_reader_that_outgrows_the_budget_is_stopped(small):
    cases, file = np.zeros((400_000, 256), np.uint8), io.BytesIO()
    cases[::2, 0] = np.random.default_rng(0).integers(0, 256, 200_000)
    np.savez_compressed(file, x=cases)
    refused(small.api.post("/v1/datasets", files={"file": file.getvalue()}), 413, SETTING)


def test_loaded_models_are_counted_in_bytes(small):
    file, before = swelling_model(30_000), resident(small)
    for _ in range(10):
        model = ok(small.api.post("/v1/models", files={"file": file}), 201)["id"]
        ok(small.api.post(f"/v1/models/{model}/reconstruct", json=BLANK))
    assert resident(small) - before < 150, "ten of them take 300 MiB"


def test_unread_replies_are_counted_and_ordinary_requests_still_served(small):
    """The request needs 200 MiB, and leaves a reply of 50."""
    request = f"{MODEL}/encode", blanks(9500)
    with post_and_wait(small, *request) as unread, ThreadPoolExecutor(1) as thread:
        assert unread.recv(12) == b"HTTP/1.1 200"
        second = thread.submit(small.api.post, request[0], content=request[1])
        ok(small.api.post(f"{MODEL}/predict", content=blanks(500)))
        refused(second.result(), 429, SETTING)
    assert small.api.post(request[0], content=request[1]).status_code == 200


def test_stalled_uploads_hold_only_what_they_have_sent(small):
    with ExitStack() as opened:
        for _ in range(3):
            opened.enter_context(post_and_wait(small, f"{MODEL}/predict", b" " * 10**6, 500 * MEBIBYTE))
        ok(small.api.post(f"{MODEL}/predict", content=blanks(10_000)))


def test_work_stops_once_its_caller_has_left(small):
    post_and_wait(small, f"{MODEL}/encode", blanks(9000)).close()
    eventually(lambda: 'route="encode",status="499"' in small.api.get("/metrics").text)
