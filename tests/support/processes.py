"""Real service processes on loopback, for tests and nothing else."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

RBM = str(Path(sys.executable).parent / "rbm")


def require(found, what):
    """Skip without `what`, except in CI, which must have everything."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=60, pause=0.02):
    """The condition's first true value. The time allowed is a guard against hanging, not a measurement."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if value := condition():
                return value
        time.sleep(pause)
    raise AssertionError(f"still false after {seconds} s")


def environment(**settings):
    """This environment with only the given settings. The mirror has no files, so nothing is downloaded."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RBM_")}
    settings = {"dataset_mirror": Path(__file__).parent} | settings
    named = {name if name.isupper() else f"RBM_{name.upper()}": value for name, value in settings.items()}
    return inherited | {name: str(value) for name, value in named.items()}


class Process:
    """`rbm worker`, or another command, that can be killed and started again."""

    def __init__(self, folder, command=(RBM, "worker"), **settings):
        self.data_dir = Path(folder) / "data"
        self.log = Path(folder) / f"{time.monotonic_ns()}.log"
        self.command = command
        self.settings = {"data_dir": self.data_dir} | settings

    def start(self):
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=environment(**self.settings), stdout=log, stderr=log, cwd=self.log.parent
            )
        return self

    def family(self):
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.process.pid)
            return [parent, *parent.children(recursive=True)]
        return []

    def kill(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def stop(self, with_signal=signal.SIGTERM):
        self.process.send_signal(with_signal)
        return self.process.wait(60)


class Service(Process):
    """`rbm serve`, and a client of it."""

    def __init__(self, folder, command=(RBM, "serve"), **settings):
        super().__init__(folder, command, **{"port": free_port()} | settings)
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        key = {"Authorization": f"Bearer {settings['api_key']}"} if "api_key" in settings else {}
        self.api = httpx.Client(base_url=self.url, headers=key, timeout=120)

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            return self.api.get("/health/ready").is_success

        eventually(is_ready)
        return self

    def restart(self):
        return self.start().wait_until_ready()

    def worker(self):
        def find():
            with suppress(psutil.Error):
                return next((p for p in self.family() if "service.worker.process" in p.cmdline()), None)

        return eventually(find)


@contextmanager
def running(process):
    process.start()
    try:
        yield process.wait_until_ready() if isinstance(process, Service) else process
    finally:
        process.kill()
        if isinstance(process, Service):
            process.api.close()
