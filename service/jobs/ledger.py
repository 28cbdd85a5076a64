"""The record of every job, as the API reads and writes it."""

import time
from typing import Any, NamedTuple

import sqlalchemy as sa
import structlog

from service.database.connection import Database
from service.database.paging import Page, fetch_page
from service.database.tables import job_epochs, job_inputs, jobs
from service.errors import BusyError, ConflictError, NotFoundError
from service.jobs.queue import Queue
from service.jobs.schemas import UNFINISHED, Job, JobQuery, Status
from service.jobs.work import Work, job_file
from service.limits import Limits
from service.names import is_reference, new_id
from service.storage import Storage, pack_arrays

log = structlog.get_logger()


class Idempotency(NamedTuple):
    key: str
    fingerprint: str
    """Of the request that came with the key."""


class Ledger:
    def __init__(self, database: Database, storage: Storage, queue: Queue, limits: Limits) -> None:
        self._database = database
        self._storage = storage
        self._limits = limits
        self.queue = queue

    def submit(self, work: Work, cost: float, idempotency: Idempotency | None = None) -> Job:
        """Record and queue a job in one transaction. `cost` is in multiply-adds."""
        self._limits.check("max_job_cost", cost, "The job's cost in multiply-adds")
        self._check_room()
        job_id = new_id("job")
        if work.arrays:
            self._storage.write(job_file(job_id, "arrays"), pack_arrays(work.arrays))
        try:
            with self._database.transaction() as connection:
                job = _insert(connection, job_id, work, idempotency)
                self.queue.put(connection, job_id, work.lane(cost))
        except sa.exc.IntegrityError as error:
            self._storage.delete(job_file(job_id, "arrays"))
            if idempotency and (twin := self.find_repeat(idempotency)):
                return twin
            raise ConflictError(
                "The job's model or data set has just been deleted. Choose another."
            ) from error
        log.info("job queued", job_id=job_id, kind=work.kind)
        return job

    def find_repeat(self, idempotency: Idempotency) -> Job | None:
        """The job that this key has already started, if any."""
        with self._database.transaction() as connection:
            row = connection.execute(jobs.select().where(jobs.c.idempotency_key == idempotency.key)).first()
        if row and row.fingerprint != idempotency.fingerprint:
            raise ConflictError(f"This Idempotency-Key started {row.id} with another request. Use a new key.")
        return _job(row) if row else None

    def get(self, job_id: str) -> Job:
        if is_reference(job_id):
            with self._database.transaction() as connection:
                if row := connection.execute(jobs.select().where(jobs.c.id == job_id)).first():
                    return _job(row)
        raise NotFoundError(f"There is no job {job_id[:64]!r}; GET /v1/jobs lists them.")

    def page(self, query: JobQuery) -> Page[Job]:
        """Results that hold a number for each image are too large for a list, and are left out."""
        result = sa.case((jobs.c.kind.in_(("training", "log_z", "evaluate")), jobs.c.result)).label("result")
        selection = sa.select(*(column for column in jobs.c if column is not jobs.c.result), result)
        selection = selection.filter_by(**query.model_dump(include={"status", "kind"}, exclude_none=True))
        with self._database.transaction() as connection:
            rows, cursor = fetch_page(connection, selection, query)
        return Page[Job](items=[_job(row) for row in rows], next=cursor)

    def epochs(self, job_id: str, after: int) -> list[tuple[int, dict[str, Any]]]:
        """The job's numbered epoch records."""
        number = job_epochs.c.number
        query = sa.select(number, job_epochs.c.record).where(job_epochs.c.job_id == job_id, number > after)
        with self._database.transaction() as connection:
            return [(row.number, row.record) for row in connection.execute(query.order_by(number))]

    def cancel(self, job_id: str) -> Job:
        """The job's worker stops at its next report, and can no longer store a result."""
        self.get(job_id)
        with self._database.transaction() as connection:
            close_job(connection, job_id, "cancelled")
        job = self.get(job_id)
        if job.status != "cancelled":
            raise ConflictError(f"The job has already {job.status}, so there is nothing to cancel.")
        return job

    def counts(self) -> dict[tuple[str, str], int]:
        """The number of jobs of each kind and status."""
        query = sa.select(jobs.c.kind, jobs.c.status, sa.func.count()).group_by(jobs.c.kind, jobs.c.status)
        with self._database.transaction() as connection:
            return {(kind, status): count for kind, status, count in connection.execute(query)}

    def _check_room(self) -> None:
        with self._database.transaction() as connection:
            queued = connection.execute(
                sa.select(sa.func.count()).where(jobs.c.status == "queued")
            ).scalar_one()
        if queued >= self._limits.max_queued_jobs:
            raise BusyError(f"{queued:,} jobs are waiting, the limit (RBM_MAX_QUEUED_JOBS). Try again later.")


def close_job(
    connection: sa.Connection, job_id: str, status: Status, *conditions: sa.ColumnElement[bool], **values: Any
) -> bool:
    """Give the job its final state, unless it has one or fails a condition. Says whether it did."""
    unfinished = jobs.update().where(jobs.c.id == job_id, jobs.c.status.in_(UNFINISHED), *conditions)
    progress = connection.scalar(
        unfinished.values(status=status, finished_at=time.time(), **values).returning(jobs.c.progress)
    )
    if progress is None:
        return False
    final = {"stage": status, "fraction": 1.0 if status == "succeeded" else progress["fraction"]}
    connection.execute(jobs.update().where(jobs.c.id == job_id).values(progress=final))
    connection.execute(job_inputs.delete().where(job_inputs.c.job_id == job_id))
    log.info(f"job {status}", job_id=job_id, error=values.get("error"))
    return True


def _insert(connection: sa.Connection, job_id: str, work: Work, idempotency: Idempotency | None) -> Job:
    key, fingerprint = idempotency or (None, None)
    insertion = jobs.insert().values(
        id=job_id,
        kind=work.kind,
        status="queued",
        request=work.request,
        progress={"stage": "queued", "fraction": 0.0},
        created_at=time.time(),
        idempotency_key=key,
        fingerprint=fingerprint,
        tries=0,
    )
    row = connection.execute(insertion.returning(jobs)).one()
    for dataset_id in work.dataset_ids:
        connection.execute(job_inputs.insert().values(job_id=job_id, dataset_id=dataset_id))
    if work.model_id:
        connection.execute(job_inputs.insert().values(job_id=job_id, model_id=work.model_id))
    return _job(row)


def _job(row: sa.Row[Any]) -> Job:
    return Job.model_validate(row, from_attributes=True)
