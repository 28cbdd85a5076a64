"""Everything that the service keeps, as the API and the workers both see it."""

import time
from dataclasses import dataclass

import structlog

from service.database.connection import Database
from service.datasets.catalogue import Catalogue
from service.errors import UnavailableError
from service.jobs.ledger import Ledger
from service.jobs.queue import Queue
from service.registry.cache import ModelCache
from service.registry.registry import Registry
from service.settings import Settings
from service.storage import Storage

log = structlog.get_logger()

STARTUP_TRIES = 60


@dataclass(frozen=True)
class Backend:
    settings: Settings
    database: Database
    storage: Storage
    datasets: Catalogue
    registry: Registry
    models: ModelCache
    jobs: Ledger


def open_backend(settings: Settings) -> Backend:
    """Connect, migrate and install what is built in, waiting for servers that are still starting."""
    database, storage = Database(settings), Storage(settings)
    queue, registry = Queue(database), Registry(database, storage)
    backend = Backend(
        settings,
        database,
        storage,
        Catalogue(database, storage, settings),
        registry,
        ModelCache(registry, settings.cached_models),
        Ledger(database, storage, queue, settings),
    )
    for tries_left in reversed(range(STARTUP_TRIES)):
        try:
            database.migrate()
            queue.migrate()
            backend.datasets.list_built_ins()
            registry.install_shipped_model()
            break
        except UnavailableError:
            if not tries_left:
                raise
            time.sleep(0.5)
    return backend
