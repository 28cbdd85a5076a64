"""Keeps a worker process running beside the API."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from subprocess import PIPE

import structlog

from service import ONE_BLAS_THREAD
from service.schema import new_id
from service.settings import Settings

log = structlog.get_logger()

PAUSE_SECONDS = 0.5
START_SECONDS = 120
STOP_SECONDS = 10


@contextmanager
def supervised_worker(settings: Settings) -> Iterator[None]:
    stopping = threading.Event()
    supervisor = threading.Thread(
        target=_supervise, args=[stopping, settings], name="supervisor", daemon=True
    )
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()


def _supervise(stopping: threading.Event, settings: Settings) -> None:
    # A replacement has the same id, so it resumes the jobs without waiting for a missed heartbeat.
    command = [sys.executable, "-P", "-m", "service.worker.process", new_id("worker")]
    env = ONE_BLAS_THREAD | dict(os.environ)
    while not stopping.is_set():
        # The worker leaves when its input closes, as it does even if this process is killed.
        # In a process group of its own, it is spared the terminal's Ctrl-C.
        with subprocess.Popen(
            command, bufsize=0, stdin=PIPE, stdout=PIPE, env=env, process_group=0
        ) as worker:
            assert worker.stdin
            with suppress(BrokenPipeError):
                worker.stdin.write(pickle.dumps(settings))
            _listen(worker, stopping, settings.worker_timeout_seconds)
            if stopping.is_set():
                _stop(worker)
            else:
                worker.kill()
                log.warning("worker died or froze; starting another", exit_code=worker.wait())
        stopping.wait(PAUSE_SECONDS)


def _listen(worker: subprocess.Popen[bytes], stopping: threading.Event, silence_seconds: float) -> None:
    """Return when the worker, which writes a pulse once it has started up, ends or falls silent."""
    assert worker.stdout
    deadline = time.monotonic() + START_SECONDS
    while not stopping.is_set():
        if wait([worker.stdout.fileno()], PAUSE_SECONDS):
            if not os.read(worker.stdout.fileno(), 65536):
                return
            deadline = time.monotonic() + silence_seconds
        elif time.monotonic() > deadline:
            return


def _stop(worker: subprocess.Popen[bytes]) -> None:
    log.info("stopping the worker; unfinished jobs resume at the next start")
    worker.terminate()
    try:
        worker.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        worker.kill()
