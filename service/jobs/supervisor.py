"""Keeps a worker process running beside the API."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from service.names import new_id

log = structlog.get_logger()

RESTART_PAUSE_SECONDS = 0.5
STOP_SECONDS = 10


@contextmanager
def supervised_worker() -> Iterator[None]:
    stopping = threading.Event()
    supervisor = threading.Thread(target=_supervise, args=[stopping], name="supervisor")
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()


def _supervise(stopping: threading.Event) -> None:
    # A replacement has the same id, so it resumes the jobs without waiting for a missed heartbeat.
    command = [sys.executable, "-P", "-m", "service.jobs.worker", new_id("worker")]
    while not stopping.is_set():
        # The worker leaves when its input closes, as it does even if this process is killed.
        # In a process group of its own, it is spared the terminal's Ctrl-C.
        with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as worker:
            while worker.poll() is None and not stopping.wait(RESTART_PAUSE_SECONDS):
                pass
            if stopping.is_set():
                _stop(worker)
            else:
                log.warning("worker died; starting another", exit_code=worker.returncode)


def _stop(worker: subprocess.Popen[bytes]) -> None:
    log.info("stopping the worker; unfinished jobs resume at the next start")
    worker.terminate()
    try:
        worker.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        worker.kill()
