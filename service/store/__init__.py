"""Everything that the service keeps, as the API and the workers both see it."""

import time
from dataclasses import dataclass

import structlog

from service.errors import UnavailableError
from service.memory import Budget, share_out
from service.settings import Settings
from service.store.cache import ModelCache
from service.store.database import Database
from service.store.datasets import DatasetStore
from service.store.files import FileStore
from service.store.jobs import JobStore
from service.store.models import ModelStore
from service.store.queue import Queue

log = structlog.get_logger()

STARTUP_TRIES = 60


@dataclass(frozen=True)
class Store:
    settings: Settings
    database: Database
    files: FileStore
    datasets: DatasetStore
    models: ModelStore
    budget: Budget
    cache: ModelCache
    jobs: JobStore


def open_store(settings: Settings) -> Store:
    """Connect, migrate and install what is built in, waiting for servers that are still starting."""
    database, files = Database(settings), FileStore(settings)
    queue, models = Queue(database), ModelStore(database, files)
    for_work, for_models = share_out(settings.max_memory_bytes, settings.api_processes + settings.workers)
    store = Store(
        settings,
        database,
        files,
        DatasetStore(database, files, settings),
        models,
        Budget(for_work),
        ModelCache(models, settings.cached_models, for_models),
        JobStore(database, files, queue, settings),
    )
    for tries_left in reversed(range(STARTUP_TRIES)):
        try:
            database.migrate()
            queue.migrate()
            store.datasets.list_built_ins()
            models.install_shipped_model()
            break
        except UnavailableError:
            if not tries_left:
                raise
            time.sleep(0.5)
    return store
