"""What the routes of one app share, and how they reach it."""

import threading
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Path, Request
from starlette.concurrency import run_in_threadpool

from service.api.http.batching import Batcher
from service.api.http.metrics import Metrics
from service.store import Store
from service.store.cache import LoadedModel


@dataclass(eq=False)
class State:
    store: Store
    stopping: threading.Event
    """Set as shutdown begins, which ends event streams, waiting and readiness."""
    metrics: Metrics = field(default_factory=Metrics)
    batcher: Batcher = field(default_factory=Batcher)


def state_of(request: Request) -> State:
    state: State = request.scope["service"]
    return state


def store_of(request: Request) -> Store:
    return state_of(request).store


async def _provide_store(request: Request) -> Store:
    return store_of(request)


StoreDependency = Annotated[Store, Depends(_provide_store)]
ModelReference = Annotated[str, Path(alias="model", description="A model's id or name", examples=["default"])]


async def load_model(request: Request, reference: ModelReference) -> LoadedModel:
    cache = store_of(request).cache
    return cache.recall(reference) or await run_in_threadpool(cache.get, reference)


ModelDependency = Annotated[LoadedModel, Depends(load_model)]
