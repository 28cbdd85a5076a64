"""Starting servers, calling the service, timing and printing."""

import io
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
from numpy.typing import NDArray

from rbm_engine.data.dataset import Dataset
from service.store.built_in.usps import fetch_usps

DATA = Path(os.environ.get("RBM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
MEGABYTE = 1e6
PREDICT = "/v1/models/default/predict"
RBM_COMMAND = Path(sys.executable).parent / "rbm"

Case = tuple[str, Callable[[], object], Callable[[], object]]
"""A name, a small call and a large one."""


def usps() -> Dataset:
    return fetch_usps(str(DATA / "usps"))


@dataclass(frozen=True)
class Server:
    api: httpx.Client
    process: psutil.Process
    start_seconds: float

    def url(self, path: str) -> str:
        return str(self.api.base_url.join(path))

    def command(self, *words: object) -> Callable[[], object]:
        """A call of `rbm` that asks this server."""
        command, variables = [RBM_COMMAND, *map(str, words)], {"RBM_URL": self.url("/")}
        return partial(subprocess.check_output, command, env=variables, stderr=subprocess.DEVNULL)

    def megabytes(self) -> float:
        return self.process.memory_info().rss / MEGABYTE


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def server(
    command: Sequence[object],
    port: int,
    ready_path: str,
    environment: Mapping[str, object],
    *,
    one_core: bool,
) -> Iterator[Server]:
    words = [*(["taskset", "--cpu-list", "0"] if one_core else []), *map(str, command)]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as api,
    ):
        started = time.perf_counter()
        process = subprocess.Popen(
            words,
            env=variables,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            while not _answers(api, ready_path):
                if process.poll() is not None:
                    raise SystemExit(f"{words} ended with code {process.returncode}")
                time.sleep(0.02)
            yield Server(api, psutil.Process(process.pid), time.perf_counter() - started)
        finally:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()


def _answers(api: httpx.Client, path: str) -> bool:
    with suppress(httpx.TransportError):
        return api.get(path).is_success
    return False


@contextmanager
def service(*, one_core: bool = False, **settings: object) -> Iterator[Server]:
    """`rbm serve` on a new data folder, once its worker is up."""
    port = free_port()
    settings = {"port": port, "dataset_mirror": DATA / "usps"} | settings
    environment = {f"RBM_{name.upper()}": value for name, value in settings.items()}
    with server([RBM_COMMAND, "serve"], port, "/health/ready", environment, one_core=one_core) as started:
        while settings.get("workers", 1) and not started.api.get("/health").json()["workers"]:
            time.sleep(0.1)
        yield started


def completed(api: httpx.Client, reply: httpx.Response) -> httpx.Response:
    """The reply, or for a 202 the job once it has succeeded."""
    if reply.raise_for_status().status_code != httpx.codes.ACCEPTED:
        return reply
    location = reply.headers["location"]
    api.get(f"{location}/events")
    job = api.get(location)
    if job.json()["status"] != "succeeded":
        raise SystemExit(job.text)
    return job


def train(api: httpx.Client, request: dict[str, Any]) -> Any:
    return completed(api, api.post("/v1/jobs", json=request)).json()["result"]


def upload(api: httpx.Client, **arrays: Any) -> str:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return str(api.post("/v1/datasets", files={"file": buffer.getvalue()}).raise_for_status().json()["id"])


def npy(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The median wall-clock time of a call."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def print_cases(cases: Iterable[Case]) -> None:
    """Each call is made once untimed, and then five times, or once if it took over a second."""

    def milliseconds(call: Callable[[], object]) -> str:
        return f"{1000 * seconds(call, 1 if seconds(call) > 1 else 5):,.1f}"

    rows = ([name, milliseconds(small), milliseconds(large)] for name, small, large in cases)
    print_table(["Route or command", "First, ms", "Second, ms"], rows)
