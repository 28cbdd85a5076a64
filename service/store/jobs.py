"""Jobs: what was asked, how far it has got, and how it ended."""

import math
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import pydantic_core
import sqlalchemy as sa
import structlog
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from rbm_engine.files.npy import pack_arrays
from service.errors import BusyError, ConflictError, NotFoundError, not_found
from service.schema import is_reference, new_id
from service.settings import Settings
from service.store.database import Database, Page, PageQuery
from service.store.files import FileStore
from service.store.models import model_key
from service.store.queue import Lane, Queue
from service.store.tables import deleted_jobs, job_epochs, job_inputs, jobs

Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED: tuple[Status, ...] = ("queued", "running")


class JobProgress(BaseModel):
    stage: str = Field(description="What the job is doing")
    fraction: float = Field(description="Share of the whole job that is done, from 0 to 1")
    eta_seconds: float | None = Field(None, description="Estimated time left")


class Job(BaseModel):
    id: str
    kind: str = Field(description="`training`, or the route that queued it")
    status: Status
    progress: JobProgress
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    request: dict[str, Any] = Field(description="What was asked, with every default filled in")
    result: dict[str, Any] | None = Field(
        description="For training, `{model, metrics, seconds}`; else what a 200 would have held"
    )
    error: str | None = Field(description="Why the job failed")
    lane: SkipJsonSchema[Lane] = Field(exclude=True)
    has_result_file: SkipJsonSchema[bool] = Field(exclude=True)


FilePurpose: TypeAlias = Literal["arrays", "checkpoint", "weights", "result"]

MULTIPLY_ADDS_PER_SECOND = 3e10
SHORT_LANE_SECONDS = 60
INFERENCE_KEY_SHARE = 10
"""The inference key has this many times less of the queue, and of the cost of a job, than the owner."""
INFERENCE_KEY_KEPT_SECONDS = 3600


@dataclass(frozen=True)
class JobSpec:
    """What a job is to do. It has the ids of its model and data, since a name may move while it waits."""

    kind: str
    request: dict[str, Any]
    model_id: str | None = None
    dataset_ids: tuple[str, ...] = ()
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)


def model_made_by(job_id: str) -> str:
    """The same on every try, so that a crash leaves no stray file."""
    return job_id.replace("job", "model")


def job_file(job_id: str, purpose: FilePurpose) -> str:
    return f"jobs/{job_id}.{purpose}.npz"


def all_files(job_id: str) -> list[str]:
    """Whatever a job may write."""
    return [
        *(job_file(job_id, purpose) for purpose in get_args(FilePurpose)),
        model_key(model_made_by(job_id)),
    ]


log = structlog.get_logger()


class Idempotency(NamedTuple):
    key: str
    fingerprint: str
    """Of the request that came with the key."""


class JobStore:
    def __init__(self, database: Database, files: FileStore, queue: Queue, settings: Settings) -> None:
        self._database = database
        self._files = files
        self._settings = settings
        self._queue = queue

    def submit(
        self,
        spec: JobSpec,
        cost: float,
        idempotency: Idempotency | None = None,
        for_inference_key: bool = False,
    ) -> Job:
        """Record and queue a job in one transaction. `cost` is in multiply-adds."""
        job_id = new_id("job")
        lane: Lane = "inference" if for_inference_key else _owners_lane(spec, cost)
        self._check_room(lane, cost)
        files = {job_file(job_id, "arrays"): pack_arrays(spec.arrays)} if spec.arrays else {}
        try:
            with self._files.adding(files) as connection:
                job = _insert(connection, job_id, spec, lane, idempotency)
                self._queue.put_job(connection, job_id, lane)
        except sa.exc.IntegrityError as error:
            if idempotency and (twin := self.find_repeat(idempotency)):
                return twin
            raise ConflictError(
                "The job's model or data set has just been deleted. Choose another."
            ) from error
        log.info("job queued", job_id=job_id, kind=spec.kind)
        return job

    def find_repeat(self, idempotency: Idempotency) -> Job | None:
        """The job that this key has already started, if any."""
        row = self._database.read(jobs.select().filter_by(idempotency_key=idempotency.key)).first()
        if row and row.fingerprint != idempotency.fingerprint:
            raise ConflictError(f"This Idempotency-Key started {row.id} with another request. Use a new key.")
        return _job(row) if row else None

    def get(self, job_id: str) -> Job:
        if is_reference(job_id) and (row := self._database.read(jobs.select().filter_by(id=job_id)).first()):
            return _job(row)
        raise not_found("jobs", job_id)

    def page(self, query: PageQuery, bulky_kinds: Collection[str]) -> Page[Job]:
        """The results of `bulky_kinds` are too large for a list, and are left out."""
        result = sa.case((jobs.c.kind.not_in(bulky_kinds), jobs.c.result)).label("result")
        selection = sa.select(*(column for column in jobs.c if column is not jobs.c.result), result)
        selection = selection.filter_by(**query.model_dump(include={"status", "kind"}, exclude_none=True))
        rows, cursor = self._database.page(selection, query)
        return Page[Job](items=[_job(row) for row in rows], next=cursor)

    def epochs(self, job_id: str, after: int) -> list[tuple[int, dict[str, Any]]]:
        """The job's numbered epoch records."""
        number = job_epochs.c.number
        query = sa.select(number, job_epochs.c.record).where(job_epochs.c.job_id == job_id, number > after)
        return [(row.number, row.record) for row in self._database.read(query.order_by(number))]

    def cancel(self, job_id: str) -> Job:
        """The job's worker stops at its next report, and can no longer store a result."""
        is_running = self.get(job_id).status == "running"
        with self._database.transaction() as connection:
            self.close(connection, job_id, "cancelled")
        job = self.get(job_id)
        if job.status != "cancelled":
            raise ConflictError(f"The job has already {job.status}, so there is nothing to cancel.")
        if not is_running:  # DBOS cannot stop a thread, and logs an error when a cancelled one returns
            self._queue.cancel(job_id)
        self._files.discard(all_files(job_id))
        return job

    def close(
        self,
        connection: sa.Connection,
        job_id: str,
        status: Status,
        *conditions: sa.ColumnElement[bool],
        **values: Any,
    ) -> bool:
        """Give the job its final state, unless it has one or fails a condition. Says whether it did."""
        update = jobs.update().filter_by(id=job_id)
        closing = update.where(jobs.c.status.in_(UNFINISHED), *conditions).returning(jobs.c.progress)
        progress = connection.scalar(closing.values(status=status, finished_at=time.time(), **values))
        if progress is None:
            return False
        final = {"stage": status, "fraction": 1.0 if status == "succeeded" else progress["fraction"]}
        job = _job(connection.execute(update.values(progress=final).returning(jobs)).one())
        connection.execute(job_inputs.delete().filter_by(job_id=job_id))
        outcome = {job_file(job_id, "result"), model_key(model_made_by(job_id))}
        self._files.release(
            connection, set(all_files(job_id)) - (outcome if status == "succeeded" else set())
        )
        if self._settings.webhook_url:
            event = {"type": f"job.{status}", "timestamp": job.finished_at, "data": job}
            self._queue.put_webhook(connection, job_id, pydantic_core.to_json(event).decode())
        log.info(f"job {status}", job_id=job_id, error=job.error)
        return True

    def delete(self, job_id: str) -> None:
        """Forget an ended job. Its model stays."""
        job = self.get(job_id)
        if job.status in UNFINISHED:
            raise ConflictError(f"The job is {job.status}. Cancel it first, or wait for it.")
        tally = self._database.insert(deleted_jobs).values(kind=job.kind, status=job.status, total=1)
        one_more = {"total": deleted_jobs.c.total + 1}
        with self._files.removing([job_file(job_id, "result")]) as connection:
            connection.execute(job_epochs.delete().filter_by(job_id=job_id))
            if connection.execute(jobs.delete().filter_by(id=job_id)).rowcount:
                connection.execute(
                    tally.on_conflict_do_update(index_elements=["kind", "status"], set_=one_more)
                )

    def delete_expired(self) -> None:
        """Keep to RBM_KEEP_JOBS_DAYS. The inference key keeps as many as it may queue, for an hour."""
        ended = sa.select(jobs.c.id).where(jobs.c.finished_at.is_not(None))
        keys_own = ended.filter_by(lane="inference")
        queries = [
            keys_own.where(jobs.c.finished_at < time.time() - INFERENCE_KEY_KEPT_SECONDS),
            keys_own.order_by(jobs.c.finished_at.desc()).offset(self._room("inference")),
        ]
        if (days := self._settings.keep_jobs_days) is not None:
            queries.append(ended.where(jobs.c.finished_at < time.time() - days * 86400))
        for job_id in {row.id for query in queries for row in self._database.read(query)}:
            with suppress(NotFoundError):  # another worker was first
                self.delete(job_id)

    def requeue_dropped(self) -> None:
        """Queue the unfinished jobs that the queue lacks: restored ones, and any whose workflow failed."""
        query = sa.select(jobs.c.id, jobs.c.lane).where(jobs.c.status.in_(UNFINISHED))
        unfinished = self._database.read(query.order_by(jobs.c.position))
        live = self._queue.live_jobs()
        for job_id, lane in unfinished:
            if job_id not in live:
                with self._database.transaction() as connection:
                    self._queue.put_job(connection, job_id, lane)

    def counts(self) -> Counter[tuple[str, str]]:
        """The number of jobs of each kind and status, deleted ones included."""
        kept = sa.select(jobs.c.kind, jobs.c.status, sa.func.count()).group_by(jobs.c.kind, jobs.c.status)
        counts: Counter[tuple[str, str]] = Counter()
        for row in self._database.read(deleted_jobs.select().union_all(kept)):
            counts[row.kind, row.status] += row.total
        return counts

    def _room(self, lane: Lane) -> int:
        return math.ceil(self._settings.max_queued_jobs / (INFERENCE_KEY_SHARE if lane == "inference" else 1))

    def _check_room(self, lane: Lane, cost: float) -> None:
        """The two keys' jobs are counted apart, so that neither can fill the other's queue."""
        if lane == "inference":
            what = f"The job's cost in multiply-adds, which counts {INFERENCE_KEY_SHARE} times for this key,"
            self._settings.check("max_job_cost", INFERENCE_KEY_SHARE * cost, what)
        self._settings.check("max_job_cost", cost, "The job's cost in multiply-adds")
        is_alike = (jobs.c.lane == "inference") == (lane == "inference")
        query = sa.select(sa.func.count()).where(jobs.c.status == "queued", is_alike)
        if (queued := self._database.read(query).scalar_one()) >= self._room(lane):
            raise BusyError(f"{queued:,} jobs are waiting, the limit (RBM_MAX_QUEUED_JOBS). Try again later.")


def _owners_lane(spec: JobSpec, cost: float) -> Lane:
    """Each worker runs one job from each lane, so short work never waits for long."""
    is_short = spec.kind != "training" and cost < SHORT_LANE_SECONDS * MULTIPLY_ADDS_PER_SECOND
    return "short" if is_short else "long"


def _insert(
    connection: sa.Connection, job_id: str, spec: JobSpec, lane: Lane, idempotency: Idempotency | None
) -> Job:
    key, fingerprint = idempotency or (None, None)
    insertion = jobs.insert().values(
        id=job_id,
        kind=spec.kind,
        status="queued",
        request=spec.request,
        progress={"stage": "queued", "fraction": 0.0},
        created_at=time.time(),
        idempotency_key=key,
        fingerprint=fingerprint,
        tries=0,
        lane=lane,
        has_arrays=bool(spec.arrays),
    )
    row = connection.execute(insertion.returning(jobs)).one()
    for dataset_id in spec.dataset_ids:
        connection.execute(job_inputs.insert().values(job_id=job_id, dataset_id=dataset_id))
    if spec.model_id:
        connection.execute(job_inputs.insert().values(job_id=job_id, model_id=spec.model_id))
    return _job(row)


def _job(row: sa.Row[Any]) -> Job:
    return Job.model_validate(row, from_attributes=True)
