"""Takes one job from the queue to a final state, whatever happens on the way."""

import time
from collections.abc import Callable
from typing import Any, TypeVar, get_args

import structlog

from rbm_engine.errors import EngineError
from service.backend import Backend
from service.errors import DatabaseUnavailableError, ServiceError, UnavailableError
from service.generation.tasks import run_inpaint, run_sample
from service.jobs.attempt import Attempt, JobLostError
from service.jobs.schemas import UNFINISHED, Kind
from service.jobs.work import FilePurpose, Work, job_file, model_made_by
from service.partition.tasks import run_log_z
from service.registry.registry import model_key
from service.scoring.tasks import run_evaluate, run_score
from service.training.task import run_training

log = structlog.get_logger()

Result = TypeVar("Result")

RETRY_SECONDS = 1
TASKS: dict[Kind, Callable[[Work, Backend, Attempt], dict[str, Any]]] = {
    "training": run_training,
    "log_z": run_log_z,
    "score": run_score,
    "evaluate": run_evaluate,
    "sample": run_sample,
    "inpaint": run_inpaint,
}


def execute(backend: Backend, job_id: str, worker_id: str) -> None:
    attempt = Attempt(backend, job_id, worker_id)
    with structlog.contextvars.bound_contextvars(job_id=job_id):
        if _patiently(attempt.claim):
            log.info("job started", worker_id=worker_id)
            _run(backend, attempt)
        _clean_up(backend, job_id)


def _run(backend: Backend, attempt: Attempt) -> None:
    try:
        work = _patiently(attempt.work)
        result = TASKS[work.kind](work, backend, attempt)
        _patiently(lambda: attempt.succeed(result))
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
    _patiently(lambda: attempt.fail(cause))


def _clean_up(backend: Backend, job_id: str) -> None:
    status = _patiently(lambda: backend.jobs.get(job_id)).status
    if status in UNFINISHED:
        return
    keys = [job_file(job_id, purpose) for purpose in get_args(FilePurpose)]
    if status != "succeeded":
        keys.append(model_key(model_made_by(job_id)))
    try:
        for key in keys:
            backend.storage.delete(key)
    except UnavailableError:
        log.warning("a finished job's files were left in storage")


def _patiently(act: Callable[[], Result]) -> Result:
    """Wait out a database outage: until it ends, there is no recording a failure either."""
    while True:
        try:
            return act()
        except DatabaseUnavailableError:
            time.sleep(RETRY_SECONDS)
