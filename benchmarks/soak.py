"""Minutes of mixed traffic over more models than the cache holds, watching for errors and for growth."""

import argparse
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import numpy as np
from PIL import Image

from benchmarks.harness import MEGABYTE, Server, npy, print_table, service, train, usps
from benchmarks.pictures import canvas_export

MODELS, CLIENTS = 24, 6
JOB = {"dataset": "mnist-5k", "hidden_units": [32], "pretrain": {"epochs": 1}, "classifier": {"epochs": 1}}


def traffic() -> list[tuple[int, str, str, dict[str, Any]]]:
    """Each kind of request, with how often it is sent."""
    images = usps().train.inputs
    picture = canvas_export(
        Image.fromarray((255 * images[0]).astype(np.uint8).reshape(16, 16)), np.random.default_rng(0)
    )
    tensor = {"name": "images", "shape": [1, 256], "datatype": "FP32", "data": images[0].tolist()}
    return [
        (60, "POST", "/v1/models/{}/predict", {"json": {"images": images[:1].tolist()}}),
        (10, "POST", "/v1/models/{}/predict", {"content": npy(images[:500])}),
        (5, "POST", "/v1/models/{}/predict", {"files": {"file": picture}}),
        (10, "POST", "/v1/models/{}/encode", {"json": {"images": images[:30].tolist()}}),
        (10, "POST", "/v2/models/{}/infer", {"json": {"inputs": [tensor]}}),
        (1, "POST", "/v1/models/{}/sample", {}),
        (1, "GET", "/v1/models/{}/weights.png", {}),
        (1, "POST", "/v1/log-z", {"json": {"weights": images[:12].tolist()}}),
        (1, "GET", "/v1/jobs", {}),
        (1, "GET", "/metrics", {}),
    ]


def keep_calling(server: Server, seed: int, stop: threading.Event) -> Counter[int]:
    chance, kinds = random.Random(seed), traffic()
    statuses: Counter[int] = Counter()
    with httpx.Client(base_url=server.url("/"), timeout=60) as api:
        while not stop.is_set():
            ((_, method, path, request),) = chance.choices(kinds, [kind[0] for kind in kinds])
            statuses[
                api.request(method, path.format(f"m{chance.randrange(MODELS)}"), **request).status_code
            ] += 1
    return statuses


def keep_training(server: Server, stop: threading.Event) -> int:
    jobs = 0
    while not stop.wait(1):
        train(server.api, JOB)
        jobs += 1
    return jobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=5)
    minutes, stop = parser.parse_args().minutes, threading.Event()
    with service() as server, ThreadPoolExecutor(CLIENTS + 1) as clients:
        exported = server.api.get("/v1/models/default/model.npz").content
        for number in range(MODELS):
            server.api.post(
                "/v1/models", files={"file": exported}, data={"name": f"m{number}"}
            ).raise_for_status()
        callers = [clients.submit(keep_calling, server, seed, stop) for seed in range(CLIENTS)]
        trainer, rows = clients.submit(keep_training, server, stop), []
        for minute in range(1, minutes + 1):
            time.sleep(60)
            others = sum(child.memory_info().rss for child in server.process.children()) / MEGABYTE
            rows.append([minute, f"{server.megabytes():.0f}", f"{others:.0f}"])
        stop.set()
        statuses = sum((caller.result() for caller in callers), Counter[int]())
        print(f"Replies by status: {dict(statuses)}. Jobs that succeeded: {trainer.result()}.\n")
    print_table(["Minute", "API, MB", "Worker, MB"], rows)


if __name__ == "__main__":
    main()
