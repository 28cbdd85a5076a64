"""Models in memory. Using one touches neither the database nor storage, so it works while they are down."""

import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool

from rbm_engine.model import Model
from service.errors import UnavailableError
from service.store.models import DEFAULT_NAME, ModelStore


@dataclass(frozen=True)
class LoadedModel:
    id: str
    model: Model


class ModelCache:
    """The most recently used, by the id or name that they were asked for."""

    def __init__(self, models: ModelStore, size: int) -> None:
        self._models = models
        self._size = size
        self._loaded: OrderedDict[str, LoadedModel] = OrderedDict()
        self._changing = threading.Lock()
        # Loading takes several times a model's size, so only a few may load at once.
        self._loading = threading.Semaphore(4)

    def get(self, reference: str) -> LoadedModel:
        return self._recall(reference) or self._load(reference)

    async def get_async(self, reference: str) -> LoadedModel:
        return self._recall(reference) or await run_in_threadpool(self._load, reference)

    def drop_outdated(self) -> None:
        """Forget names that have moved and models that are gone."""
        held = self._held()
        with suppress(UnavailableError):
            current = self._models.resolve_all(list(held))
            with self._changing:
                for reference, loaded in held.items():
                    if current.get(reference) != loaded.id:
                        self._loaded.pop(reference, None)

    def _recall(self, reference: str) -> LoadedModel | None:
        with self._changing:
            if loaded := self._loaded.get(reference):
                self._loaded.move_to_end(reference)
            return loaded

    def _load(self, reference: str) -> LoadedModel:
        model_id = self._models.resolve(reference)
        with self._loading:
            twin = next((loaded for loaded in self._held().values() if loaded.id == model_id), None)
            loaded = twin or LoadedModel(model_id, self._models.load(model_id))
            with self._changing:
                self._loaded[reference] = loaded
                # Readiness rests on `default`, so it is never the one to go.
                evictable = [name for name in self._loaded if name != DEFAULT_NAME]
                for name in evictable[: -self._size]:
                    del self._loaded[name]
        return loaded

    def _held(self) -> dict[str, LoadedModel]:
        with self._changing:
            return dict(self._loaded)
