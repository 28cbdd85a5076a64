"""Which workers are alive. DBOS does not notice a dead one, so each stamps its row every second."""

import sqlalchemy as sa

from service.store.database import Database
from service.store.queue import Queue
from service.store.tables import jobs, workers


class WorkerStore:
    def __init__(self, database: Database, queue: Queue, timeout_seconds: float) -> None:
        self._database = database
        self._queue = queue
        self._is_silent = workers.c.seen_at <= database.clock() - timeout_seconds

    def beat(self, worker_id: str) -> None:
        now = self._database.clock()
        stamp = self._database.insert(workers).values(id=worker_id, seen_at=now)
        self._database.write(stamp.on_conflict_do_update(index_elements=["id"], set_={"seen_at": now}))

    def living(self) -> set[str]:
        return set(self._database.read(sa.select(workers.c.id).where(~self._is_silent)).scalars())

    def recover_from_the_dead(self) -> None:
        # In this order, since a worker beats before it takes its first job.
        if dead := self._queue.busy_workers() - self.living():
            self._queue.recover(dead)

    def forget_the_dead(self) -> None:
        self._database.write(workers.delete().where(self._is_silent))

    def retire(self, worker_id: str) -> None:
        """Hand back this worker's jobs without using up a try, and let others take them at once."""
        running = jobs.update().filter_by(worker_id=worker_id, status="running")
        tries = sa.case((jobs.c.tries > 0, jobs.c.tries - 1), else_=0)
        with self._database.transaction() as connection:
            connection.execute(running.values(status="queued", worker_id=None, tries=tries))
            connection.execute(workers.delete().filter_by(id=worker_id))
