"""Which workers are alive. Each one stamps its row, and takes back the jobs of those that stop."""

import sqlalchemy as sa

from service.backend import Backend
from service.database.tables import jobs, workers

FORGOTTEN_AFTER_SECONDS = 3600


def beat(backend: Backend, worker_id: str) -> None:
    now = backend.database.clock()
    stamp = backend.database.insert(workers).values(id=worker_id, seen_at=now)
    with backend.database.transaction() as connection:
        connection.execute(stamp.on_conflict_do_update(index_elements=["id"], set_={"seen_at": now}))


def count_living(backend: Backend) -> int:
    with backend.database.transaction() as connection:
        return connection.execute(sa.select(sa.func.count()).where(~_is_silent(backend))).scalar_one()


def take_back_from_the_dead(backend: Backend) -> None:
    """A silent worker's row stays for a while, in case it wakes just long enough to take another job."""
    with backend.database.transaction() as connection:
        silent = connection.scalars(sa.select(workers.c.id).where(_is_silent(backend))).all()
    for worker_id in silent:
        backend.jobs.queue.take_back(worker_id)
    if silent:
        long_gone = workers.c.seen_at < backend.database.clock() - FORGOTTEN_AFTER_SECONDS
        with backend.database.transaction() as connection:
            connection.execute(workers.delete().where(workers.c.id.in_(silent), long_gone))


def retire(backend: Backend, worker_id: str) -> None:
    """Hand back this worker's jobs without using up a try, and let others take them at once."""
    running = jobs.update().where(jobs.c.worker_id == worker_id, jobs.c.status == "running")
    expired = backend.database.clock() - backend.settings.worker_timeout_seconds
    with backend.database.transaction() as connection:
        connection.execute(running.values(status="queued", worker_id=None, tries=jobs.c.tries - 1))
        connection.execute(workers.update().where(workers.c.id == worker_id).values(seen_at=expired))


def _is_silent(backend: Backend) -> sa.ColumnElement[bool]:
    return workers.c.seen_at <= backend.database.clock() - backend.settings.worker_timeout_seconds
