"""Predictions over HTTP, beside MLServer and Mosec serving the same network. Needs `wrk` and two cores.

Each server has the first core and `wrk` the second. The peers do no range checks, metrics or `unfamiliar`.
"""

import json
import pickle
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import (
    PREDICT,
    Server,
    free_port,
    npy,
    print_table,
    seconds,
    server,
    service,
    usps,
)
from benchmarks.load import load
from rbm_engine import model_file
from rbm_engine.core.arrays import Floats
from rbm_engine.shipped import SHIPPED_MODEL

PEERS = Path(__file__).parent / "peers"
REQUIREMENTS = {
    "rapidocr": ["rapidocr==3.10.0", "onnxruntime"],
    "mlserver": ["mlserver==1.7.1", "httptools"],
    "mosec": ["mosec~=0.9.0", "orjson"],
}
JSON = {"Content-Type": "application/json"}
ROUNDS, SECONDS = 9, 2


class Contender(NamedTuple):
    server: Server
    path: str

    def body(self, images: Floats) -> bytes:
        rows = images.astype(float).round(4)
        tensor = {"name": "images", "shape": rows.shape, "datatype": "FP32", "data": rows.ravel().tolist()}
        return json.dumps(
            {"inputs": [tensor]} if self.path.startswith("/v2") else {"images": rows.tolist()}
        ).encode()

    def labels(self, images: Floats) -> object:
        reply = (
            self.server.api.post(self.path, content=self.body(images), headers=JSON).raise_for_status().json()
        )
        return reply["outputs"][0]["data"] if "outputs" in reply else reply["labels"]


def install(peer: str) -> Path:
    """The peer's own environment, with the NumPy that the service has."""
    home, uv = PEERS.parent / ".peers" / peer, [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, home], check=True)
    wanted = [*REQUIREMENTS[peer], "lazy-loader", "pydantic", "pysimdjson", f"numpy=={np.__version__}"]
    subprocess.run([*uv, "pip", "install", "--python", home / "bin" / "python", *wanted], check=True)
    return home / "bin"


@contextmanager
def peer_server(
    command: Sequence[object], port: int, ready_path: str, **variables: object
) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        network = Path(folder, "network.pickle")
        network.write_bytes(pickle.dumps(model_file.load(SHIPPED_MODEL).classifier))
        variables |= {"PYTHONPATH": PEERS.parents[1], "NETWORK_FILE": network}
        with server(command, port, ready_path, variables, one_core=True) as started:
            yield started


@contextmanager
def mlserver() -> Iterator[Contender]:
    port = free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    fastest = {"parallel_workers": 0, "debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    model = {"name": "digits", "implementation": "benchmarks.peers.mlserver_model.Digits"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.json").write_text(json.dumps(settings | fastest))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        command = [install("mlserver") / "mlserver", "start", folder]
        with peer_server(command, port, "/v2/models/digits/ready") as started:
            yield Contender(started, "/v2/models/digits/infer")


@contextmanager
def mosec(batch: int) -> Iterator[Contender]:
    port = free_port()
    command = [install("mosec") / "python", "-m", "benchmarks.peers.mosec_server", "--address=127.0.0.1"]
    command += [f"--port={port}", "--log-level=error"]
    with peer_server(command, port, "/", BATCH=batch) as started:
        yield Contender(started, "/inference")


def json_rows(contenders: list[Contender], images: Floats) -> Iterator[list[str]]:
    for count, connections in ((1, 1), (1, 32), (256, 4)):
        calls = [
            partial(load, c.server.url(c.path), c.body(images[:count]), JSON, connections, SECONDS)
            for c in contenders
        ]
        # Taking turns spreads any drift in the machine's speed evenly.
        rounds = [[call().per_second for call in calls] for _ in range(ROUNDS)]
        ours, *peers = map(statistics.median, zip(*rounds, strict=True))
        yield [
            f"{count} × {connections}",
            f"{ours:,.0f}",
            *(f"{peer:,.0f} (**{ours / peer:.2f}×**)" for peer in peers),
        ]


def binary_rows(ours: Server, images: Floats) -> Iterator[list[str]]:
    model = model_file.load(SHIPPED_MODEL)
    for count in (256, 2000):
        batch = images[:count]
        tensor = {
            "name": "images",
            "shape": batch.shape,
            "datatype": "FP32",
            "parameters": {"binary_data_size": batch.nbytes},
        }
        outputs = [{"name": name} for name in ("labels", "probabilities", "unfamiliar")]
        head = json.dumps(
            {"inputs": [tensor], "outputs": outputs, "parameters": {"binary_data_output": True}}
        ).encode()
        forms = [
            (PREDICT, npy(batch), dict.fromkeys(("Content-Type", "Accept"), "application/x-npy")),
            (
                "/v2/models/default/infer",
                head + batch.tobytes(),
                {"Inference-Header-Content-Length": str(len(head))},
            ),
        ]
        times = [load(ours.url(path), body, headers, 1, SECONDS).median_ms for path, body, headers in forms]
        bare = 1000 * seconds(partial(model.predict, batch), repeats=100)
        yield [f"{count:,}", f"{bare:.2f}", *(f"{ms:.2f} (**{ms / bare:.2f}×**)" for ms in times)]


def process_rows(images: Floats) -> Iterator[list[str]]:
    """Large batches cost `wrk` little, so it leaves the second process most of a core."""
    rates = []
    for count in (1, 2):
        with service(api_processes=count, workers=0) as started:
            call = partial(load, started.url(PREDICT), Contender(started, PREDICT).body(images[:64]), JSON)
            call(32, SECONDS)  # until every process is up
            rates.append(statistics.median(call(32, SECONDS).per_second for _ in range(ROUNDS)))
        yield [str(count), f"{rates[-1]:,.0f}", f"**{rates[-1] / rates[0]:.2f}×**"]


def main() -> None:
    images = usps().splits["test"].inputs
    with ExitStack() as running:
        ours = Contender(running.enter_context(service(one_core=True)), PREDICT)
        peers = [running.enter_context(peer) for peer in (mlserver(), mosec(batch=1), mosec(batch=16))]
        if any(peer.labels(images[:256]) != ours.labels(images[:256]) for peer in peers):
            raise SystemExit("A peer gives other labels, so it is not serving the same network.")
        header = [
            "JSON requests a second: images × connections",
            "rbm-service",
            "MLServer",
            "Mosec",
            "Mosec, batches of 16",
        ]
        print_table(header, json_rows([ours, *peers], images))
        print_table(
            ["Images", "Engine call, ms", ".npy, ms", "V2 binary, ms"], binary_rows(ours.server, images)
        )
    print_table(["API processes", "Requests a second: 64 images × 32", "Ratio"], process_rows(images))


if __name__ == "__main__":
    main()
