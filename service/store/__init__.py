"""Everything that the service keeps, as the API and the workers both see it."""

import time
from typing import Self

from service.errors import UnavailableError
from service.memory import Budget, share_out
from service.settings import Settings
from service.store.aliases import AliasStore
from service.store.cache import ModelCache
from service.store.database import Database
from service.store.datasets import DatasetStore
from service.store.files import FileStore
from service.store.jobs import JobStore
from service.store.models import ModelStore
from service.store.queue import Queue
from service.store.workers import WorkerStore

STARTUP_SECONDS = 30


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings)
        self.files = FileStore(self.database, settings)
        self.queue = Queue(self.database)
        self.datasets = DatasetStore(self.database, self.files, settings)
        self.aliases = AliasStore(self.database)
        self.models = ModelStore(self.database, self.files, self.aliases)
        for_work, for_models = share_out(settings.max_memory_bytes, settings.api_processes + settings.workers)
        self.budget = Budget(for_work)
        self.cache = ModelCache(self.models, settings.cached_models, for_models)
        self.jobs = JobStore(self.database, self.files, self.queue, settings)
        self.workers = WorkerStore(self.database, self.queue, settings.worker_timeout_seconds)

    def check_job_memory(self, size: float) -> None:
        """Refuse a job that can never fit. Only workers started beside this process have the same share."""
        if self.settings.workers:
            self.budget.check(size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.engine.dispose()


def open_store(settings: Settings) -> Store:
    """Connect, migrate and install what is built in, waiting for servers that are still starting."""
    store, deadline = Store(settings), time.monotonic() + STARTUP_SECONDS
    while True:
        try:
            store.database.migrate()
            store.queue.migrate()
            store.datasets.list_built_ins()
            store.models.install_shipped_model()
            store.database.keep_reserve()
            return store
        except UnavailableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)
