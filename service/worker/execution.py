"""Takes one job from the queue to a final state, whatever happens on the way."""

import time
from collections.abc import Callable
from typing import TypeVar, get_args

import structlog

from rbm_engine.errors import EngineError
from service.errors import DatabaseUnavailableError, ServiceError, UnavailableError
from service.store import Store
from service.store.attempt import Attempt, JobLostError
from service.store.jobs import UNFINISHED, FilePurpose, job_file, model_made_by
from service.store.models import model_key
from service.tasks import TASKS

log = structlog.get_logger()

Result = TypeVar("Result")

RETRY_SECONDS = 1


def execute(store: Store, job_id: str, worker_id: str) -> None:
    attempt = Attempt(store, job_id, worker_id)
    with structlog.contextvars.bound_contextvars(job_id=job_id):
        if _retry_through_outage(attempt.claim):
            log.info("job started", worker_id=worker_id)
            _run(store, attempt)
        _clean_up(store, job_id)


def _run(store: Store, attempt: Attempt) -> None:
    try:
        work = _retry_through_outage(attempt.work)
        result = TASKS[work.kind].run(work, store, attempt)
        _retry_through_outage(lambda: attempt.succeed(result))
        return
    except JobLostError:
        return
    except (EngineError, ServiceError) as error:
        cause = str(error)
    except MemoryError:
        cause = "The worker ran out of memory. Ask for less, or give it more."
    except Exception:
        log.exception("job crashed")
        cause = "The worker hit a bug. Its log has the cause, under this job's id."
    _retry_through_outage(lambda: attempt.fail(cause))


def _clean_up(store: Store, job_id: str) -> None:
    status = _retry_through_outage(lambda: store.jobs.get(job_id)).status
    if status in UNFINISHED:
        return
    keys = [job_file(job_id, purpose) for purpose in get_args(FilePurpose)]
    if status != "succeeded":
        keys.append(model_key(model_made_by(job_id)))
    try:
        for key in keys:
            store.files.delete(key)
    except UnavailableError:
        log.warning("a finished job's files were left in storage")


def _retry_through_outage(act: Callable[[], Result]) -> Result:
    """Wait out a database outage: until it ends, there is no recording a failure either."""
    while True:
        try:
            return act()
        except DatabaseUnavailableError:
            time.sleep(RETRY_SECONDS)
