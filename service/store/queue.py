"""The durable queue. This is the only module that knows DBOS.

The queue carries job ids and makes sure that some worker keeps trying each until it returns. What a job
is, and how it ended, is in `JobStore`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, TypeAlias

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from service.store.database import Database

Lane: TypeAlias = Literal["long", "short"]

APPLICATION = "rbm-service"
# DBOS gives a job only to a worker of the version that queued it, so this must never change.
APPLICATION_VERSION = "1"
WORKFLOW = "run_job"
# Work of under a second never becomes a short job, but a training job can be over in a moment.
POLLING_SECONDS: dict[Lane, float] = {"long": 0.05, "short": 0.25}


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database

    @cached_property
    def _client(self) -> DBOSClient:
        return DBOSClient(
            system_database_engine=self._database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def migrate(self) -> None:
        DBOS.migrate(self._database.url.render_as_string(hide_password=False))
        for lane, seconds in POLLING_SECONDS.items():
            self._client.register_queue(lane, worker_concurrency=1, polling_interval_sec=seconds)

    def put(self, transaction: sa.Connection, job_id: str, lane: Lane) -> None:
        """Queue the job if, and only if, `transaction` commits."""
        self._client.enqueue_in_transaction(
            transaction,
            {
                "workflow_name": WORKFLOW,
                "workflow_id": job_id,
                "queue_name": lane,
                "app_version": APPLICATION_VERSION,
            },
            job_id,
        )

    def consume(self, worker_id: str, run_job: Callable[[str], None]) -> None:
        """Start calling `run_job` on background threads, first for any job that this id left unfinished."""
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": APPLICATION_VERSION,
                "executor_id": worker_id,
                "system_database_url": self._database.url.render_as_string(hide_password=False),
                "system_database_engine": self._database.engine,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "log_level": "WARNING",
            }
        )
        # `JobStore` counts tries, because a job handed back at shutdown has not used one up.
        DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)(run_job)
        DBOS.launch()

    def take_back(self, worker_id: str) -> None:
        """Queue again whatever a dead worker was running."""
        DBOS.recover_workflows([worker_id])
