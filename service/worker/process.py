"""The worker process: `rbm worker`, or one that `rbm serve` supervises."""

import os
import select
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

import sqlalchemy as sa
import structlog

from service.errors import UnavailableError
from service.logs import configure_logging
from service.settings import Settings
from service.store import Store, open_store
from service.store.workers import beat, retire, take_back_from_the_dead
from service.worker.execution import execute

log = structlog.get_logger()

NICENESS = 10
"""Training yields the processor to serving."""
HEARTBEAT_SECONDS = 1
PULSE_SECONDS = 0.5


def work(settings: Settings, worker_id: str, stopping: threading.Event) -> NoReturn:
    """Run jobs until a signal comes or `stopping` is set, then hand them back and end the process."""
    configure_logging(settings)
    os.nice(NICENESS)
    store = open_store(settings)
    store.files.remove_abandoned_writes()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())

    def run_job(job_id: str) -> None:
        execute(store, job_id, worker_id)
        if stopping.is_set():
            # Returning would tell the queue that a job which was handed back is done.
            threading.Event().wait()

    beat(store, worker_id)
    store.jobs.queue.consume(worker_id, run_job)
    log.info("worker ready", worker_id=worker_id)
    _keep_beating(store, worker_id, stopping)
    with suppress(UnavailableError):
        retire(store, worker_id)
    log.info("worker stopped", worker_id=worker_id)
    # A job's thread cannot be interrupted, and it has nothing to flush: jobs survive even a kill.
    os._exit(0)


def _keep_beating(store: Store, worker_id: str, stopping: threading.Event) -> None:
    # After an outage everyone looks silent, so the others get time to be heard before they are judged.
    beats_to_wait = 0.0
    while not stopping.is_set():
        try:
            beat(store, worker_id)
            if (beats_to_wait := beats_to_wait - 1) < 0:
                take_back_from_the_dead(store)
        except (UnavailableError, sa.exc.DBAPIError):
            beats_to_wait = store.settings.worker_timeout_seconds / HEARTBEAT_SECONDS
        stopping.wait(HEARTBEAT_SECONDS)


def _work_for_supervisor(worker_id: str) -> NoReturn:
    stopping = threading.Event()

    def watch_supervisor() -> None:
        input_closed = False
        with suppress(BrokenPipeError):
            while not input_closed:
                os.write(sys.stdout.fileno(), b".")
                input_closed = bool(select.select([sys.stdin], [], [], PULSE_SECONDS)[0])
        stopping.set()

    threading.Thread(target=watch_supervisor, daemon=True).start()
    work(Settings(), worker_id, stopping)


if __name__ == "__main__":
    _work_for_supervisor(worker_id=sys.argv[1])
