"""The durable queue. This is the only module that knows DBOS.

DBOS hands each message to some worker until that returns, and cancels, recovers and deletes its workflows.
A message is a job's id or a webhook's body. What a job is, and how it ended, is in `JobStore`.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, Literal, TypeAlias

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from service.store.database import Database

Lane: TypeAlias = Literal["long", "short", "inference"]
"""The inference key's jobs have a lane to themselves."""

APPLICATION = "rbm-service"
# DBOS gives a job only to a worker of the version that queued it, so this must never change.
APPLICATION_VERSION = "1"
# Work of under a second never becomes a short job, but a training job can be over in a moment.
POLLING_SECONDS = {"long": 0.05, "short": 0.25, "inference": 0.25, "webhooks": 0.5}
CONCURRENCY = {"long": 1, "short": 1, "inference": 1, "webhooks": 8}
LIVE = ["DELAYED", "ENQUEUED", "PENDING"]
ENDED = ["SUCCESS", "ERROR", "CANCELLED"]
DELETED_AT_ONCE = 1000


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._url = database.url.render_as_string(hide_password=False)

    @cached_property
    def _client(self) -> DBOSClient:
        return DBOSClient(
            system_database_engine=self._database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def migrate(self) -> None:
        # DBOS's own lock lasts for a session, which PgBouncer's transaction mode does not keep.
        with self._database.migration_lock():
            DBOS.migrate(self._url)
            for name, seconds in POLLING_SECONDS.items():
                self._client.register_queue(
                    name, worker_concurrency=CONCURRENCY[name], polling_interval_sec=seconds
                )

    def put_job(self, transaction: sa.Connection, job_id: str, lane: Lane) -> None:
        """Queue the job if, and only if, `transaction` commits. If it is there already, nothing changes."""
        self._client.enqueue_in_transaction(transaction, _options("run_job", job_id, lane), job_id)

    def put_webhook(
        self, transaction: sa.Connection, job_id: str, body: str, attempt: int = 0, delay_seconds: float = 0
    ) -> None:
        options = _options("send_webhook", f"{job_id}.webhook.{attempt}", "webhooks")
        if delay_seconds:
            options["delay_seconds"] = delay_seconds
        self._client.enqueue_in_transaction(transaction, options, job_id, body, attempt)

    def cancel(self, job_id: str) -> None:
        with self._database.explained():
            self._client.cancel_workflow(job_id)

    def live_jobs(self) -> set[str]:
        """The ids of those that are waiting or running."""
        return {workflow.workflow_id for workflow in self._list(LIVE, name="run_job")}

    def busy_workers(self) -> set[str]:
        return {workflow.executor_id for workflow in self._list(["PENDING"])}

    def recover(self, worker_ids: Collection[str]) -> None:
        """Queue again whatever these dead workers were running. Only a worker can call this."""
        with self._database.explained():
            DBOS.recover_workflows(list(worker_ids))

    def delete_ended(self) -> None:
        while ended := self._list(ENDED, limit=DELETED_AT_ONCE):
            with self._database.explained():
                self._client.delete_workflows([workflow.workflow_id for workflow in ended])

    def consume(
        self, worker_id: str, run_job: Callable[[str], None], send_webhook: Callable[[str, str, int], None]
    ) -> None:
        """Start calling these on background threads, first for whatever this id left unfinished."""
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": APPLICATION_VERSION,
                "executor_id": worker_id,
                "system_database_url": self._url,
                "system_database_engine": self._database.engine,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "use_listen_notify": False,
                "log_level": "WARNING",
            }
        )
        _register("run_job", run_job)
        _register("send_webhook", send_webhook)
        DBOS.launch()

    def _list(self, status: list[str], **filters: Any) -> list[Any]:
        with self._database.explained():
            return self._client.list_workflows(status=status, load_input=False, load_output=False, **filters)


def _options(workflow: str, workflow_id: str, queue: str) -> EnqueueOptions:
    return EnqueueOptions(
        workflow_name=workflow, workflow_id=workflow_id, queue_name=queue, app_version=APPLICATION_VERSION
    )


def _register(name: str, handle: Callable[..., None]) -> None:
    # DBOS would count every recovery, even of a job that is making progress. `Attempt` counts the others.
    @DBOS.workflow(name=name, max_recovery_attempts=None)
    def workflow(*message: Any) -> None:
        DBOS.run_step({"name": name}, handle, *message)  # only a step may queue more
