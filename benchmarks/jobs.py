"""Jobs over HTTP, timed from the POST until the client has the result, beside a peer doing the same."""

import json
import statistics
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import httpx
import numpy as np
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits

from benchmarks.accuracy import QUICK_REQUEST, measure, pipeline
from benchmarks.harness import PREDICT, Server, completed, print_table, seconds, service, train, upload, usps
from benchmarks.load import load
from benchmarks.log_z import stable_enumeration
from rbm_engine.core.arrays import Floats
from rbm_engine.sklearn import RBMTransformer

EPOCHS = 30
"""As in the scikit-learn pipeline that the presets are compared with."""
REPEATS = 3


def same_updates(hidden: int, batch: int) -> dict[str, Any]:
    """The request that makes BernoulliRBM's updates."""
    plain = {"momentum": 0, "weight_decay": 0, "schedule": "constant", "sample_input": False}
    pretrain = {
        "method": "pcd",
        "gradient": "plain",
        "epochs": EPOCHS,
        "batch_size": batch,
        "learning_rate": 0.05,
    } | plain
    return {
        "dataset": "usps",
        "hidden_units": [hidden],
        "validation_fraction": 0,
        "classifier": None,
        "pretrain": pretrain,
    }


def training_rows(api: httpx.Client, inputs: Floats) -> Iterator[list[str]]:
    for hidden, batch in ((100, 10), (100, 100), (300, 100), (500, 32), (1000, 10), (1000, 100)):
        peer = BernoulliRBM(hidden, learning_rate=0.05, batch_size=batch, n_iter=EPOCHS, random_state=0)
        job = partial(train, api, same_updates(hidden, batch))
        calls = [job, *(partial(_fit, peer, inputs, threads) for threads in (1, 2))]
        ours, *peers = np.median([[seconds(call) for call in calls] for _ in range(REPEATS)], axis=0)
        yield [f"{hidden:,}, {batch}", f"{ours:.2f}", f"{min(peers):.2f}", f"**{min(peers) / ours:.2f}×**"]


def _fit(peer: Any, inputs: Floats, threads: int) -> None:
    with threadpool_limits(threads):
        peer.fit(inputs.astype(np.float32))


def partial_fit_rows(inputs: Floats) -> Iterator[list[str]]:
    def microseconds(kind: Any, hidden: int, batch: int) -> float:
        rbm = kind(hidden, learning_rate=0.05, batch_size=batch, random_state=0)
        batches = np.split(inputs[: 200 * batch].astype(np.float32), 200)
        rbm.partial_fit(batches[0])
        started = time.process_time()
        for cases in batches:
            rbm.partial_fit(cases)
        return 1e6 * (time.process_time() - started) / len(batches)

    for shape in ((16, 10), (100, 10), (256, 32)):
        with threadpool_limits(1):
            times = [
                [microseconds(kind, *shape) for kind in (RBMTransformer, BernoulliRBM)] for _ in range(5)
            ]
        ours, theirs = np.median(times, axis=0)
        yield [f"{shape[0]}, {shape[1]}", f"{ours:.0f}", f"{theirs:.0f}", f"**{theirs / ours:.2f}×**"]


def time_to_error_rows(api: httpx.Client) -> Iterator[list[str]]:
    def ours(seed: int) -> float:
        return float(
            train(api, QUICK_REQUEST | {"dataset": "usps", "seed": seed})["metrics"]["test"]["error_rate"]
        )

    theirs, quick = measure(partial(pipeline, usps()), 1), measure(ours, REPEATS)
    yield ["scikit-learn's pipeline", theirs.error, f"{theirs.time:.2f}"]
    yield [
        "A small model, as a job",
        quick.error,
        f"{quick.time:.2f} (**{theirs.time / quick.time:.1f}×** sooner)",
    ]


def log_z_rows(api: httpx.Client) -> Iterator[list[str]]:
    def ask(weights: Floats) -> None:
        completed(api, api.post("/v1/log-z", json={"weights": weights.tolist()}))

    for spread in (0.1, 1.0):
        weights = np.random.default_rng(0).normal(0, spread, (26, 256))
        # Enumeration does the same work for every state, so it doubles with each unit.
        peer_at_20 = seconds(partial(stable_enumeration, weights[:20]))
        for hidden in (20, 23, 26):
            ours, theirs = seconds(partial(ask, weights[:hidden]), REPEATS), peer_at_20 * 2 ** (hidden - 20)
            yield [
                f"{hidden} × 256, σ = {spread}",
                f"{ours:.3f}",
                f"{theirs:.1f}",
                f"**{theirs / ours:.0f}×**",
            ]


def responsiveness_rows(server: Server, inputs: Floats) -> Iterator[list[str]]:
    api, body = server.api, json.dumps({"images": inputs[:1].tolist()}).encode()
    tiny = {"dataset": upload(api, x=inputs[:20]), "hidden_units": [4], "pretrain": {"epochs": 1}}
    yield ["A trivial job", f"{seconds(partial(train, api, tiny), 21):.3f} s"]
    job = api.post("/v1/jobs", json={"dataset": "usps", "preset": "accurate"}).headers["location"]
    time.sleep(1)
    yield [
        "99th-percentile predict while a job trains",
        f"{load(server.url(PREDICT), body, {}, 1, 15).p99_ms:.2f} ms",
    ]
    api.post(f"{job}/cancel").raise_for_status()
    yield ["Cancelling it, until the next job has ended", f"{seconds(partial(train, api, tiny)):.2f} s"]


def start_rows() -> Iterator[list[str]]:
    figures = []
    for _ in range(REPEATS):
        with service() as server:
            first = seconds(partial(server.api.post, PREDICT, json={"images": [0] * 256}))
            figures.append((server.start_seconds + first, server.megabytes()))
    start, megabytes = map(statistics.median, zip(*figures, strict=True))
    yield ["Start to first prediction, on a new data folder", f"{start:.2f} s"]
    yield ["Idle API memory", f"{megabytes:.0f} MB"]


def main() -> None:
    inputs = usps().train.inputs
    with service() as server:
        api = server.api
        train(api, QUICK_REQUEST | {"dataset": "usps"})
        header = [f"{EPOCHS} epochs: hidden units, batch", "Job, s", "BernoulliRBM, float32, s", "Ratio"]
        print_table(header, training_rows(api, inputs))
        header = ["`partial_fit`: hidden units, batch", "Ours, µs", "BernoulliRBM, µs", "Ratio"]
        print_table(header, partial_fit_rows(inputs))
        print_table(["To 5.9% on USPS", "Test error", "Seconds"], time_to_error_rows(api))
        print_table(["Exact log Z", "HTTP, s", "Stable enumeration, s", "Ratio"], log_z_rows(api))
        rows = list(responsiveness_rows(server, inputs))
    print_table(["Measure", "Figure"], [*rows, *start_rows()])


if __name__ == "__main__":
    main()
