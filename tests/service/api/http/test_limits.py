import gzip
import io
import socket
import struct
import zipfile
import zlib
from contextlib import ExitStack

import numpy as np
import pytest

from tests.support.calls import NPY, QUICK, npy, ok, refused, start
from tests.support.processes import RBM, Service, eventually, running

PREDICT = "/v1/models/default/predict"
MEMORY_CAP_KIB = 1024 * 1024


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    limits = {
        "max_body_bytes": 100_000,
        "max_json_bytes": 50_000,
        "max_json_values": 20,
    }
    limits |= {
        "max_batch_images": 3,
        "max_batch_pictures": 2,
        "max_queued_jobs": 2,
        "max_concurrent_requests": 4,
    }
    with running(
        Service(tmp_path_factory.mktemp("tight"), workers=0, max_array_values=1200, **limits)
    ) as service:
        yield service


def stalled_upload(service, declared, sent):
    connection = socket.create_connection(("127.0.0.1", service.settings["port"]))
    connection.sendall(
        f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {declared}\r\n\r\n".encode()
        + b" " * sent
    )
    return connection


@pytest.mark.parametrize("path", [PREDICT, "/v1/jobs", "/v1/log-z", "/v1/datasets"])
def test_a_large_body_is_refused_whether_declared_or_chunked(tight, path):
    head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    for content in (head + b"0" * 200_000, iter([head, *[b"0" * 10_000] * 20])):
        refused(tight.api.post(path, content=content, headers=headers), 413, "RBM_MAX_BODY_BYTES")


def test_each_limit_names_its_setting(tight):
    api = tight.api
    refused(api.post(PREDICT, content=npy(np.zeros((4, 256))), headers=NPY), 413, "RBM_MAX_BATCH_IMAGES")
    refused(api.post(PREDICT, files=[("file", b"x")] * 3), 413, "RBM_MAX_BATCH_PICTURES")
    refused(api.post(PREDICT, content=b"{not even parsed" + b",0" * 1024), 413, "RBM_MAX_BATCH_IMAGES")
    refused(api.post(PREDICT, content=b"{" + b" " * 60_000), 413, "RBM_MAX_JSON_BYTES")
    refused(api.post("/v1/jobs", json={"dataset": ["usps"] * 21}), 413, "RBM_MAX_JSON_VALUES")
    refused(
        api.post("/v1/models/default/encode", json={"images": [[0] * 256] * 3}), 413, "RBM_MAX_ARRAY_VALUES"
    )


def test_a_full_queue_says_when_to_come_back(tight):
    first, _ = (start(tight.api, QUICK) for _ in range(2))
    reply = tight.api.post("/v1/jobs", json=QUICK)
    refused(reply, 429, "RBM_MAX_QUEUED_JOBS")
    assert reply.headers["retry-after"]
    ok(tight.api.post(f"/v1/jobs/{first}/cancel"))
    start(tight.api, QUICK)


def test_overload_is_refused_until_it_passes(tight):
    def predict():
        return tight.api.post(PREDICT, content=b'{"images": %a}' % ([0] * 256) + b" " * 20_000)

    def stall_another_and_predict():
        stalled.enter_context(stalled_upload(tight, 2, 1))
        return (reply := predict()).is_error and reply

    with ExitStack() as stalled:
        reply = eventually(stall_another_and_predict, seconds=5)
        ok(tight.api.get("/health/ready"))
        refused(reply, 429, "RBM_MAX_CONCURRENT_REQUESTS")
        assert reply.headers["retry-after"]
    eventually(lambda: predict().is_success)
    assert "crashed" not in tight.log.read_text()


def npy_that_declares_terabytes():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    )
    return header.getvalue()


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("weights.npy", content)
    return buffer.getvalue()


def png_that_declares_gigapixels():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(60_001))) + chunk(b"IEND", b"")


@pytest.mark.slow
def test_bombs_are_refused_under_default_limits_and_a_memory_cap(launch):
    capped = ("sh", "-c", f"ulimit -d {MEMORY_CAP_KIB} && exec '{RBM}' serve")
    api, huge = launch(command=capped, workers=0).api, npy_that_declares_terabytes()
    four_gibibytes = gzip.compress(b"0," * 2**23) * 256
    refused(api.post(PREDICT, content=huge, headers=NPY), 413, "RBM_MAX_ARRAY_VALUES")
    refused(api.post(PREDICT, files={"file": png_that_declares_gigapixels()}), 413, "RBM_MAX_PICTURE_PIXELS")
    refused(api.post("/v1/models", files={"file": zipped(huge)}), 413, "RBM_MAX_")
    for path in ("/v1/datasets", "/v1/log-z"):
        for bomb in (huge, zipped(huge), four_gibibytes):
            refused(api.post(path, files={"file": bomb}), 413, "RBM_MAX_")
    ok(api.post(PREDICT, json={"images": [0] * 256}))
