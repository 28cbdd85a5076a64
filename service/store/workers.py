"""Which workers are alive. Each one stamps its row, and takes back the jobs of those that stop."""

import sqlalchemy as sa

from service.store import Store
from service.store.tables import jobs, workers

FORGOTTEN_AFTER_SECONDS = 3600


def beat(store: Store, worker_id: str) -> None:
    now = store.database.clock()
    stamp = store.database.insert(workers).values(id=worker_id, seen_at=now)
    with store.database.transaction() as connection:
        connection.execute(stamp.on_conflict_do_update(index_elements=["id"], set_={"seen_at": now}))


def count_living(store: Store) -> int:
    with store.database.transaction() as connection:
        return connection.execute(sa.select(sa.func.count()).where(~_is_silent(store))).scalar_one()


def take_back_from_the_dead(store: Store) -> None:
    """A silent worker's row stays for a while, in case it wakes just long enough to take another job."""
    with store.database.transaction() as connection:
        silent = connection.scalars(sa.select(workers.c.id).where(_is_silent(store))).all()
    for worker_id in silent:
        store.jobs.queue.take_back(worker_id)
    if silent:
        long_gone = workers.c.seen_at < store.database.clock() - FORGOTTEN_AFTER_SECONDS
        with store.database.transaction() as connection:
            connection.execute(workers.delete().where(workers.c.id.in_(silent), long_gone))


def retire(store: Store, worker_id: str) -> None:
    """Hand back this worker's jobs without using up a try, and let others take them at once."""
    running = jobs.update().where(jobs.c.worker_id == worker_id, jobs.c.status == "running")
    expired = store.database.clock() - store.settings.worker_timeout_seconds
    with store.database.transaction() as connection:
        connection.execute(running.values(status="queued", worker_id=None, tries=jobs.c.tries - 1))
        connection.execute(workers.update().where(workers.c.id == worker_id).values(seen_at=expired))


def _is_silent(store: Store) -> sa.ColumnElement[bool]:
    return workers.c.seen_at <= store.database.clock() - store.settings.worker_timeout_seconds
