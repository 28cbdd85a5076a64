"""Takes one job from the queue to a final state, whatever happens on the way."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import structlog

from rbm_engine.errors import EngineError
from service.errors import BusyError, DatabaseUnavailableError, ServiceError, StorageUnavailableError
from service.store import Store
from service.store.attempt import Attempt, JobLostError
from service.store.jobs import all_files
from service.tasks import TASKS
from service.tasks.tables import ROW_DETAILS

log = structlog.get_logger()

Result = TypeVar("Result")

RETRY_SECONDS = 1


def execute(store: Store, job_id: str, worker_id: str) -> None:
    attempt = Attempt(store, job_id, worker_id)
    with structlog.contextvars.bound_contextvars(job_id=job_id):
        if retry_through_outage(attempt.claim):
            log.info("job started", worker_id=worker_id)
            _run(store, attempt)
        store.files.discard(all_files(job_id))


def _run(store: Store, attempt: Attempt) -> None:
    try:
        columns = _run_when_possible(store, attempt)
        retry_through_outage(lambda: attempt.succeed(columns))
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
    retry_through_outage(lambda: attempt.fail(cause))


def _run_when_possible(store: Store, attempt: Attempt) -> dict[str, Any]:
    """Tasks read their inputs and reserve their memory first, and a finished result is kept."""
    result = None
    while True:
        try:
            with store.budget.claim():
                work = attempt.work()
                result = result or TASKS[work.kind].run(work, store, attempt)
                return attempt.store_result(result, with_csv=ROW_DETAILS in work.arrays)
        except BusyError:  # the worker's other job holds it
            lacking = "memory"
        except (DatabaseUnavailableError, StorageUnavailableError):  # or an outage would fail the whole queue
            lacking = "storage"
        attempt.report(f"waiting for {lacking}", 0, at_once=True)
        time.sleep(RETRY_SECONDS)


def retry_through_outage(act: Callable[[], Result]) -> Result:
    """Wait out a database outage: until it ends, there is no recording a failure either."""
    while True:
        try:
            return act()
        except DatabaseUnavailableError:
            time.sleep(RETRY_SECONDS)
