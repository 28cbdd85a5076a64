"""Models in memory. Using one touches neither the database nor storage, so it works while they are down."""

import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import CHUNK_ROWS
from rbm_engine.model import Model
from rbm_engine.model.gaps import COMPLETIONS
from service.errors import UnavailableError
from service.memory import borrowed
from service.store.aliases import DEFAULT_NAME
from service.store.models import ModelStore


@dataclass(eq=False)
class LoadedModel:
    id: str
    model: Model
    size: int
    used_at: float = 0

    def memory_for(self, cases: int, results: int) -> int:
        """The bytes that passing `cases` through the model takes, if it gives this many numbers."""
        # Results are made in chunks and then joined. A chunk's activities are in a few arrays at once.
        return 2 * self.model.dtype.itemsize * (results + 2 * min(cases, CHUNK_ROWS) * self._units)

    @cached_property
    def _units(self) -> int:
        """The activities for one case. A table's row may have gaps, which are filled in several ways."""
        units = self.model.input_units.size + sum(rbm.hidden_units for rbm in self.model.rbms)
        return units if self.model.image_shape else COMPLETIONS * units

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes, to be picked by position. Text stays in objects, which keep a trailing NUL."""
        classes = self.model.classes
        return np.array(classes, object if classes and isinstance(classes[0], str) else np.int64)


class ModelCache:
    """The most recently used, by the id or name that they were asked for."""

    def __init__(self, models: ModelStore, most_models: int, most_bytes: int) -> None:
        self._models = models
        self._most_models, self._most_bytes = most_models, most_bytes
        # It is replaced and never changed, so that reading it needs no lock.
        self._loaded: dict[str, LoadedModel] = {}
        self._changing = threading.Lock()
        self._loading = [threading.Lock() for _ in range(64)]

    def recall(self, reference: str) -> LoadedModel | None:
        if loaded := self._loaded.get(reference):
            loaded.used_at = time.monotonic()
        return loaded

    def get(self, reference: str) -> LoadedModel:
        return self.recall(reference) or self._load(reference)

    def drop_outdated(self) -> None:
        """Forget names that have moved and models that are gone."""
        held = self._loaded
        with suppress(UnavailableError):
            current = self._models.resolve_all(list(held))
            with self._changing:
                self._loaded = {
                    name: loaded
                    for name, loaded in self._loaded.items()
                    if loaded is not held.get(name) or current.get(name) == loaded.id
                }

    def _load(self, reference: str) -> LoadedModel:
        model_id = self._models.resolve(reference)
        # Callers who want the same model take turns, so that only the first loads it.
        with self._loading[hash(model_id) % len(self._loading)]:
            twin = next((loaded for loaded in self._loaded.values() if loaded.id == model_id), None)
            loaded = twin or self._read(model_id)
            loaded.used_at = time.monotonic()
            with self._changing:
                self._loaded = self._within_limits(self._loaded | {reference: loaded})
        return loaded

    def _read(self, model_id: str) -> LoadedModel:
        with borrowed() as keep:
            model = self._models.load(model_id)
            keep(size := _size_of(model))  # the cache may drop it while this work still uses it
        return LoadedModel(model_id, model, size)

    def _within_limits(self, held: dict[str, LoadedModel]) -> dict[str, LoadedModel]:
        # Readiness rests on `default`, so it is never the one to go.
        others = sorted(set(held.values()) - {held.get(DEFAULT_NAME)}, key=lambda loaded: loaded.used_at)
        size = sum(loaded.size for loaded in set(held.values()))
        while len(others) > 1 and (len(others) > self._most_models or size > self._most_bytes):
            oldest = others.pop(0)
            size -= oldest.size
            held = {name: loaded for name, loaded in held.items() if loaded is not oldest}
        return held


def _size_of(value: object) -> int:
    match value:
        case np.ndarray():
            return value.nbytes
        case dict():
            return sys.getsizeof(value) + sum(map(_size_of, (*value, *value.values())))
        case list() | tuple():
            return sys.getsizeof(value) + sum(map(_size_of, value))
    if is_dataclass(value):  # its fields alone, since a cached property may refer back to it
        return sum(_size_of(getattr(value, field.name)) for field in fields(value))
    return sys.getsizeof(value)
