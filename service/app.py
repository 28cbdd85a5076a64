"""Puts the API together."""

import asyncio
import gc
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import TypedDict

import structlog
from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from service.api import (
    datasets,
    generation,
    health,
    inference,
    jobs,
    models,
    open_inference,
    partition,
    reading,
    scoring,
)
from service.api.http.batching import Batcher
from service.api.http.gate import Gate
from service.api.http.metrics import Metrics
from service.api.http.openapi import DESCRIPTION, DocumentedApp
from service.api.http.problems import answer_errors_with_problems
from service.api.http.tensors import InferenceRequest
from service.errors import UnavailableError
from service.settings import Settings
from service.store import Store, open_store
from service.store.aliases import DEFAULT_NAME
from service.web import routes as web

log = structlog.get_logger()

FEATURES = (
    inference,
    reading,
    jobs,
    models,
    datasets,
    generation,
    scoring,
    partition,
    open_inference,
    health,
    web,
)
ROUTES = [route for feature in FEATURES for route in feature.router.routes]
CACHE_CHECK_SECONDS = 0.25


class State(TypedDict):
    store: Store
    metrics: Metrics
    batcher: Batcher
    stopping: threading.Event


def create_app(settings: Settings, stopping: threading.Event) -> ASGIApp:
    """`stopping` is set as shutdown begins, which ends event streams and readiness."""
    metrics = Metrics()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[State]:
        store = await run_in_threadpool(open_store, settings)
        # With a damaged default model the service still starts, so that the name can be moved.
        with suppress(UnavailableError):
            store.cache.get(DEFAULT_NAME)
        watcher = asyncio.create_task(_keep_up(store, metrics))
        # Otherwise each full collection walks every imported object, and stalls requests meanwhile.
        gc.freeze()
        yield State(
            store=store,
            metrics=metrics,
            batcher=Batcher(metrics.batches.append),
            stopping=stopping,
        )
        watcher.cancel()
        store.database.engine.dispose()

    app = DocumentedApp(
        title="rbm-service",
        version=version("rbm-service"),
        description=DESCRIPTION,
        routes=ROUTES,
        servers=[{"url": settings.root_path}] if settings.root_path else None,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.unrouted_schemas = [InferenceRequest]
    answer_errors_with_problems(app)
    gate = Gate(app, ROUTES, settings, metrics)
    if not settings.cors_origins:
        return gate
    exposed = ["ETag", "Location", "RBM-Model", "RBM-Notes", "Retry-After", "X-Request-ID"]
    return CORSMiddleware(gate, settings.cors_origins, ["*"], allow_headers=["*"], expose_headers=exposed)


async def _keep_up(store: Store, metrics: Metrics) -> None:
    """Notice what other processes have done to the loaded models, and let them see this one's metrics."""
    while True:
        await asyncio.sleep(CACHE_CHECK_SECONDS)
        metrics.flush()
        try:
            await run_in_threadpool(store.cache.drop_outdated)
        except Exception:
            log.exception("checking the loaded models crashed")
