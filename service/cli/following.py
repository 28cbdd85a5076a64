"""Following a job to its end, through restarts of the service."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from service.cli.client import Client, route
from service.cli.errors import CommandError, InterruptedCommandError, UnavailableError
from service.cli.output import Record, tell

PATIENCE_SECONDS = 120
RECONNECT_SECONDS = 0.5
UNFINISHED = ("queued", "running")
NO_EPOCHS = 2**31 - 1
"""The bar needs only progress, so it asks for the epochs after the last that there could be."""


def is_job(answer: Record) -> bool:
    return "progress" in answer


def run_to_end(client: Client, ask: Callable[[], Record]) -> Record:
    """What `ask` gives or, if that is a job, the job once it has ended. Ctrl-C cancels it."""
    answer: Record = {}
    try:
        with _interrupt_held():
            answer = ask()
        return follow(client, answer) if is_job(answer) else answer
    except KeyboardInterrupt:
        if not is_job(answer):
            raise
        raise InterruptedCommandError(_cancel(client, answer["id"])) from None


def follow(client: Client, job: Record) -> Record:
    from service.cli.progress import progress_display

    if job["status"] not in UNFINISHED:
        return job
    tell(f"Following {job['id']}.")
    with progress_display() as show:
        for kind, data in _unbroken_events(client, job["id"]):
            job = data if kind == "status" else job | {"progress": job["progress"] | data}
            show(job["progress"])
            if job["status"] not in UNFINISHED:
                break
    return job


def result_of(job: Record) -> Record:
    if job["status"] == "cancelled":
        raise CommandError(f"{job['id']} was cancelled.")
    if job["status"] == "failed":
        raise CommandError(f"{job['id']} failed: {job['error']}")
    result: Record = job["result"]
    return result


def _unbroken_events(client: Client, job_id: str) -> Iterator[tuple[str, Record]]:
    """The job's events without end: when one stream stops, another is opened."""
    give_up_at = None
    while True:
        try:
            for event in client.events(job_id, NO_EPOCHS):
                give_up_at = None
                yield event
        except UnavailableError as error:
            give_up_at = give_up_at or time.monotonic() + PATIENCE_SECONDS
            if time.monotonic() >= give_up_at:
                raise UnavailableError(f"{error} Then `rbm jobs follow {job_id}` carries on.") from None
            yield "progress", {"stage": "waiting for the service", "eta_seconds": None}
        time.sleep(RECONNECT_SECONDS)


def _cancel(client: Client, job_id: str) -> str:
    try:
        client.call("POST", route("jobs", job_id, "cancel"))
    except CommandError as error:
        return f"Could not cancel {job_id}. {error}"
    return f"Cancelled {job_id}."


@contextmanager
def _interrupt_held() -> Iterator[None]:
    """Put off the first Ctrl-C: a job cannot be cancelled until the service has given its id."""
    pressed = threading.Event()

    def hold(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, usual)
        tell("Waiting for the service's answer, to cancel. Press Ctrl-C again to leave now.")

    usual = signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if pressed.is_set():
        raise KeyboardInterrupt
