"""The worker process: `rbm worker`, or one that `rbm serve` supervises."""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import wait
from typing import NoReturn

import structlog

from service.errors import UnavailableError
from service.logs import configure_logging
from service.scratch import choose_temporary_folder
from service.settings import Settings
from service.store import Store, open_store
from service.worker.execution import execute, retry_through_outage
from service.worker.webhooks import send_webhook

log = structlog.get_logger()

NICENESS = 10
"""Training yields the processor to serving."""
HEARTBEAT_SECONDS = 1
PULSE_SECONDS = 0.5
HOUSEKEEPING_SECONDS = 10


def work(settings: Settings, worker_id: str, stopping: threading.Event) -> NoReturn:
    """Run jobs until a signal comes or `stopping` is set, then hand them back and end the process."""
    configure_logging(settings)
    choose_temporary_folder(settings.data_dir)
    os.nice(NICENESS)
    store = open_store(settings)
    store.files.remove_partial_writes()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())

    def run_job(job_id: str) -> None:
        execute(store, job_id, worker_id)
        if stopping.is_set():
            # Returning would tell the queue that a job which was handed back is done.
            threading.Event().wait()

    def run_webhook(job_id: str, body: str, attempt: int) -> None:
        retry_through_outage(lambda: send_webhook(store, job_id, body, attempt))

    retry_through_outage(lambda: store.workers.beat(worker_id))
    store.queue.consume(worker_id, run_job, run_webhook)
    threading.Thread(target=_keep_tidying, args=[store, stopping], daemon=True).start()
    log.info("worker ready", worker_id=worker_id)
    _keep_beating(store, worker_id, stopping)
    with suppress(UnavailableError):
        store.workers.retire(worker_id)
    log.info("worker stopped", worker_id=worker_id)
    # A job's thread cannot be interrupted, and it has nothing to flush: jobs survive even a kill.
    os._exit(0)


def _keep_beating(store: Store, worker_id: str, stopping: threading.Event) -> None:
    # After an outage everyone looks silent, so the others get time to be heard before they are judged.
    beats_to_wait = 0.0
    while not stopping.is_set():
        try:
            store.workers.beat(worker_id)
            if (beats_to_wait := beats_to_wait - 1) < 0:
                store.workers.recover_from_the_dead()
        except UnavailableError:
            beats_to_wait = store.settings.worker_timeout_seconds / HEARTBEAT_SECONDS
        stopping.wait(HEARTBEAT_SECONDS)


def tidy(store: Store) -> None:
    """Clear what is no longer needed. Any number of workers may do this at once."""
    store.queue.delete_ended()
    store.jobs.requeue_dropped()  # only now, since a failed workflow's id cannot be queued again
    store.workers.forget_the_dead()
    store.jobs.delete_expired()
    store.files.sweep()
    store.database.keep_reserve()


def _keep_tidying(store: Store, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            tidy(store)
        except UnavailableError:
            pass  # the cause is in the log already
        except Exception:
            log.exception("housekeeping crashed")
        stopping.wait(HOUSEKEEPING_SECONDS)


def _work_for_supervisor(worker_id: str) -> NoReturn:
    settings, stopping = pickle.load(sys.stdin.buffer), threading.Event()

    def watch_supervisor() -> None:
        input_closed = False
        with suppress(BrokenPipeError):
            while not input_closed:
                os.write(sys.stdout.fileno(), b".")
                input_closed = bool(wait([sys.stdin.fileno()], PULSE_SECONDS))
        stopping.set()

    threading.Thread(target=watch_supervisor, daemon=True).start()
    work(settings, worker_id, stopping)


if __name__ == "__main__":
    _work_for_supervisor(worker_id=sys.argv[1])
