"""One worker's try at one job.

Every write is conditional on the job still being this worker's, so a cancelled job stores nothing, and
a worker that was given up for dead cannot finish a job a second time.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from rbm_engine.files.npy import unpack_arrays
from service.errors import ServiceError, StorageUnavailableError, UnavailableError
from service.store import Store
from service.store.jobs import UNFINISHED, JobSpec, job_file
from service.store.results import Result
from service.store.tables import job_epochs, job_inputs, jobs

MAX_TRIES = 3
REPORT_SECONDS = 0.2
STORAGE_RETRY_SECONDS = 0.5


class JobLostError(Exception):
    """The job was cancelled, or is now another worker's."""


class Attempt:
    def __init__(self, store: Store, job_id: str, worker_id: str) -> None:
        self.job_id = job_id
        self.on_success: Callable[[sa.Connection], None] | None = None
        """Runs in the transaction that marks the job as succeeded."""
        self._store = store
        self._worker_id = worker_id
        self._is_mine = sa.and_(jobs.c.status == "running", jobs.c.worker_id == worker_id)
        self._update = jobs.update().where(jobs.c.id == job_id, self._is_mine)
        self._unsent_epochs: list[dict[str, Any]] = []
        self._started_at = self._sent_at = time.monotonic()
        self._first_report: tuple[float, float] | None = None

    def claim(self) -> bool:
        """Make the job this worker's, unless it is finished or has killed too many workers."""
        error = f"The worker died on {MAX_TRIES} tries in a row, with no progress. It may need more memory."
        with self._store.database.transaction() as connection:
            self._store.jobs.close(connection, self.job_id, "failed", jobs.c.tries >= MAX_TRIES, error=error)
            claim = jobs.update().where(jobs.c.id == self.job_id, jobs.c.status.in_(UNFINISHED))
            claim = claim.values(
                status="running",
                worker_id=self._worker_id,
                tries=jobs.c.tries + 1,
                started_at=sa.func.coalesce(jobs.c.started_at, time.time()),
            )
            return connection.execute(claim).rowcount > 0

    def spec(self) -> JobSpec:
        query = job_inputs.select().filter_by(job_id=self.job_id).order_by(job_inputs.c.position)
        inputs = self._store.database.read(query).all()
        job = self._store.database.read(jobs.select().where(jobs.c.id == self.job_id, self._is_mine)).first()
        if job is None:
            raise JobLostError
        arrays = self._store.files.read(job_file(self.job_id, "arrays")) if job.has_arrays else None
        return JobSpec(
            job.kind,
            job.request,
            model_id=next((row.model_id for row in inputs if row.model_id), None),
            dataset_ids=tuple(row.dataset_id for row in inputs if row.dataset_id),
            arrays=unpack_arrays(arrays) if arrays else {},
        )

    def record_request(self, request: dict[str, Any]) -> None:
        self._store.database.write(self._update.values(request=request))

    def add_epoch(self, number: int, record: dict[str, Any]) -> None:
        self._unsent_epochs.append({"job_id": self.job_id, "number": number, "record": record})

    def report(self, stage: str, fraction: float, *, at_once: bool = False) -> None:
        """Note the progress. Raises if the job should stop."""
        now = time.monotonic()
        self._first_report = self._first_report or (now, fraction)
        if now - self._sent_at < REPORT_SECONDS and not at_once:
            return
        # A resumed job starts part of the way through, so the rate counts from this attempt's start.
        elapsed, done = now - self._first_report[0], fraction - self._first_report[1]
        eta = round((1 - fraction) * elapsed / done, 2) if done > 0 else None
        update = self._update.values(progress={"stage": stage, "fraction": fraction, "eta_seconds": eta})
        # The work needs no database until it ends, so it carries on through an outage.
        with suppress(UnavailableError):
            with self._store.database.transaction() as connection:
                if not connection.execute(update).rowcount:
                    raise JobLostError
                self._send_epochs(connection)
            self._unsent_epochs.clear()
        self._sent_at = time.monotonic()

    def note_checkpoint(self) -> None:
        """A job that makes progress may be interrupted any number of times."""
        with suppress(UnavailableError):
            self._store.database.write(self._update.values(tries=0))

    def save(self, key: str, data: bytes) -> None:
        """Write the job's outcome. Storage that is down is worth waiting for as long as the work took."""
        deadline = 2 * time.monotonic() - self._started_at
        while True:
            self.report("saving", 1.0, at_once=True)
            try:
                return self._store.files.write(key, data)
            except StorageUnavailableError as error:
                if time.monotonic() > deadline:
                    raise ServiceError(str(error)) from error
                time.sleep(STORAGE_RETRY_SECONDS)

    def store_result(self, result: Result) -> dict[str, Any]:
        """Returns the columns for `succeed` to set."""
        in_row, file = result.stored_forms(self._store.settings)
        if file:
            self.save(job_file(self.job_id, "result"), file)
        return {"result": in_row or sa.null(), "has_result_file": bool(file)}

    def succeed(self, columns: dict[str, Any]) -> None:
        with self._store.database.transaction() as connection:
            if self._store.jobs.close(connection, self.job_id, "succeeded", self._is_mine, **columns):
                self._send_epochs(connection)
                if self.on_success:
                    self.on_success(connection)

    def fail(self, cause: str) -> None:
        with self._store.database.transaction() as connection:
            if self._store.jobs.close(connection, self.job_id, "failed", self._is_mine, error=cause):
                self._send_epochs(connection)

    def _send_epochs(self, connection: sa.Connection) -> None:
        if self._unsent_epochs:
            # A resumed job goes through the epochs since its checkpoint again.
            insertion = self._store.database.insert(job_epochs).on_conflict_do_nothing()
            connection.execute(insertion, self._unsent_epochs)
