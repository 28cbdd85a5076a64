"""Takes one job from the queue to a final state, whatever happens on the way."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import structlog

from rbm_engine.errors import EngineError
from service.errors import BusyError, DatabaseUnavailableError, ServiceError, StorageUnavailableError
from service.operations import OPERATIONS
from service.operations.cases import Cases
from service.operations.operation import Work
from service.operations.partition import log_z_of_matrix
from service.operations.training import run_training
from service.store import Store
from service.store.attempt import Attempt, JobLostError
from service.store.jobs import JobSpec, all_files
from service.store.results import Result

log = structlog.get_logger()

Outcome = TypeVar("Outcome")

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
    """Jobs read their inputs and reserve their memory first, and a finished result is kept."""
    result = None
    while True:
        try:
            with store.budget.claim():
                result = result or _compute(attempt.spec(), store, attempt)
                return attempt.store_result(result)
        except BusyError:  # the worker's other jobs hold it
            lacking = "memory"
        except (DatabaseUnavailableError, StorageUnavailableError):  # or an outage would fail the whole queue
            lacking = "storage"
        attempt.report(f"waiting for {lacking}", 0, at_once=True)
        time.sleep(RETRY_SECONDS)


def _compute(spec: JobSpec, store: Store, attempt: Attempt) -> Result:
    if spec.kind == "training":
        return Result(run_training(spec, store, attempt))
    if spec.model_id is None:
        return Result(log_z_of_matrix(spec, store.settings, attempt.report))
    operation = OPERATIONS[spec.kind].model_validate(spec.request)
    cases = Cases.from_arrays(spec.arrays, store.settings)
    fields = operation.run(work := Work(store, store.cache.get(spec.model_id), cases, attempt.report))
    main_array = operation.main_array(fields)
    return Result(operation.with_cells(fields, work), main_array, is_table=bool(cases.details))


def retry_through_outage(act: Callable[[], Outcome]) -> Outcome:
    """Wait out a database outage: until it ends, there is no recording a failure either."""
    while True:
        try:
            return act()
        except DatabaseUnavailableError:
            time.sleep(RETRY_SECONDS)
