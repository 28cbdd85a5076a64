"""Heavy requests of every kind against a service that has 2 GiB, one kind at a time and then all at once.

Memory is the resident size of all its processes added up, which counts shared libraries more than once.
Meanwhile one caller asks for single predictions, and another for `/health/live`.
"""

import gzip
import io
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
import numpy as np
import psutil
from PIL import Image, ImageDraw

from benchmarks.harness import PREDICT, Server, npy, print_table, service, upload
from rbm_engine import RBM, Model, model_file
from rbm_engine.data.inputs import Pictures

BUDGET = 2**31
MODEL = "/v1/models/default"
Send = Callable[[], int]


def numbers_json(name: str, width: int, megabytes: int) -> bytes:
    row = b"[%b0]" % (b"0," * (width - 1))
    return b'{"%b":[%b]}' % (name.encode(), b",".join([row] * (megabytes * 10**6 // len(row))))


def swelling_model() -> bytes:
    """Under a megabyte as a file, and 123 MB once loaded."""
    rbm = RBM.from_weights(np.zeros((120_000, 256), np.float32))
    packed = io.BytesIO()
    with np.load(io.BytesIO(model_file.dumps(Model((rbm,), Pictures((16, 16)))))) as arrays:
        arrays = dict(arrays)
    arrays["rbm0_weights"][::250] = np.random.default_rng(0).normal(size=(480, 256))
    np.savez_compressed(packed, **arrays)
    return packed.getvalue()


def large_picture() -> bytes:
    picture, file = Image.new("RGB", (5000, 5000), "white"), io.BytesIO()
    ImageDraw.Draw(picture).line([(2500, 1500), (2400, 3500)], "black", 300)
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()


def heavy_requests(server: Server) -> dict[str, list[Send]]:
    def send(path: str, method: str = "POST", **request: Any) -> Send:
        if not (body := request.pop("content", None)):
            return lambda: server.api.request(method, path, **request).status_code
        # httpx copies what is left of a body at each write, which would hold up the measuring threads.
        request["headers"] = request.get("headers", {}) | {"Content-Length": str(len(body))}
        pieces = [body[start : start + 2**20] for start in range(0, len(body), 2**20)]
        return lambda: server.api.post(path, content=iter(pieces), **request).status_code

    def import_and_use() -> int:
        reply = server.api.post("/v1/models", files={"file": model})
        if not reply.is_success:
            return reply.status_code
        return send(f"/v1/models/{reply.json()['id']}/reconstruct", json={"images": [0] * 256})()

    def stall(path: str, body: bytes, declared: int) -> int:
        """Sends this much and reads nothing, for five seconds."""
        with socket.create_connection(("127.0.0.1", server.api.base_url.port or 80)) as connection:
            connection.sendall(f"POST {path} HTTP/1.1\r\nContent-Length: {declared}\r\n\r\n".encode())
            connection.sendall(body)
            time.sleep(5)
        return 0

    cases = np.random.default_rng(0).random((46_000, 16, 16), np.float32)
    dataset = upload(server.api, x=cases, y=np.arange(len(cases)) % 10)
    training = {"dataset": dataset, "hidden_units": [100], "pretrain": {"epochs": 1}, "classifier": None}
    model, many, some = swelling_model(), npy(np.zeros((50_000, 256), np.uint8)), npy(cases[:10_000])
    tensor = {"name": "images", "shape": [50_000, 256], "datatype": "UINT8", "data": "ZEROS"}
    v2 = httpx.Request("POST", "/", json={"inputs": [tensor]}).content
    v2 = v2.replace(b'"ZEROS"', b"[%b0]" % (b"0," * (50_000 * 256 - 1)))
    as_npy, packed = {"Accept": "application/x-npy"}, {"Content-Encoding": "gzip"}
    return {
        "250 MB `decode`": [send(f"{MODEL}/decode", content=numbers_json("features", 500, 250))] * 2,
        "250 MB log Z": [send("/v1/log-z", content=numbers_json("weights", 10_000, 250))] * 2,
        "15 MB `decode`": [send(f"{MODEL}/decode", content=numbers_json("features", 500, 15))] * 4,
        "jobs on 47 MB of data": [send("/v1/jobs", json=training)] * 8,
        "previews of it": [send(f"/v1/datasets/{dataset}/preview.png", "GET")] * 8,
        "uploads of it": [send("/v1/datasets", files={"file": npy(cases)})] * 4,
        "`encode` of 50,000, as .npy": [send(f"{MODEL}/encode", content=many, headers=as_npy)] * 6,
        "`encode` of 10,000, as JSON": [send(f"{MODEL}/encode", content=some)] * 6,
        "V2 of 50,000, as JSON": [send("/v2/models/default/infer", content=v2)] * 2,
        "123 MB models, imported and used": [import_and_use] * 16,
        "25-megapixel pictures": [send(PREDICT, files={"file": large_picture()})] * 4,
        "1 GB, gzipped": [send(PREDICT, content=gzip.compress(b" " * 2**24) * 64, headers=packed)] * 2,
        "stalled uploads": [partial(stall, PREDICT, b" " * 10**8, 5 * 10**8)] * 2,
        "unread replies": [partial(stall, f"{MODEL}/encode", some, len(some))] * 8,
    }


def resident_bytes(server: Server) -> int:
    total = 0
    for process in (server.process, *server.process.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def endure(server: Server, name: str, requests: Sequence[Send]) -> list[object]:
    done = threading.Event()

    def repeat(measure: Callable[[httpx.Client], float]) -> list[float]:
        with httpx.Client(base_url=server.api.base_url, timeout=60) as api:
            found = [measure(api)]
            while not done.wait(0.02):
                found.append(measure(api))
        return found

    with ThreadPoolExecutor(len(requests) + 3) as threads:
        sizes = threads.submit(repeat, lambda _: resident_bytes(server))
        waits = threads.submit(repeat, lambda api: api.get("/health/live").elapsed.total_seconds())
        served = threads.submit(repeat, lambda api: api.post(PREDICT, json={"images": [0] * 256}).is_success)
        try:
            statuses = Counter(threads.map(lambda send: send(), requests))
        finally:
            done.set()
    return [
        f"{len(requests)} × {name}",
        ", ".join(f"{count} × {status}" for status, count in sorted(statuses.items()) if status),
        f"{max(sizes.result()) / 2**20:,.0f}",
        f"{max(waits.result()):.2f}",
        f"{np.mean(served.result()):.0%}",
    ]


def main() -> None:
    with service(max_memory_bytes=BUDGET) as server:
        kinds = heavy_requests(server)
        kinds["all of these"] = [send for requests in kinds.values() for send in requests]
        print_table(
            ["At once", "Answers", "Peak, MiB", "Slowest `/health/live`, s", "Predictions served"],
            (endure(server, name, requests) for name, requests in kinds.items()),
        )


if __name__ == "__main__":
    main()
