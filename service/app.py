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

from service.backend import Backend, open_backend
from service.datasets import routes as datasets
from service.errors import UnavailableError
from service.generation import routes as generation
from service.health import routes as health
from service.health.metrics import Metrics
from service.http.access import AccessControl
from service.http.admission import Admission
from service.http.direct import DirectDispatch
from service.http.observation import Observation
from service.http.openapi import DESCRIPTION, DocumentedApp
from service.http.problems import answer_errors_with_problems
from service.inference import routes as inference
from service.inference.predictor import Predictor
from service.jobs import routes as jobs
from service.open_inference import routes as open_inference
from service.partition import routes as partition
from service.registry import routes as registry
from service.registry.registry import DEFAULT_NAME
from service.scoring import routes as scoring
from service.settings import Settings
from service.training import routes as training
from service.web import routes as web

log = structlog.get_logger()

FEATURES = (
    inference,
    training,
    jobs,
    registry,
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
    backend: Backend
    metrics: Metrics
    predictor: Predictor
    stopping: threading.Event


def create_app(settings: Settings, stopping: threading.Event) -> ASGIApp:
    """`stopping` is set as shutdown begins, which ends event streams and readiness."""
    metrics = Metrics()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[State]:
        backend = await run_in_threadpool(open_backend, settings)
        # With a damaged default model the service still starts, so that the name can be moved.
        with suppress(UnavailableError):
            backend.models.get(DEFAULT_NAME)
        watcher = asyncio.create_task(_watch_names(backend))
        # Otherwise each full collection walks every imported object, and stalls requests meanwhile.
        gc.freeze()
        yield State(
            backend=backend,
            metrics=metrics,
            predictor=Predictor(metrics.batch_images.observe),
            stopping=stopping,
        )
        watcher.cancel()
        backend.database.engine.dispose()

    app = DocumentedApp(
        title="rbm-service",
        version=version("rbm-service"),
        description=DESCRIPTION,
        routes=ROUTES,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    answer_errors_with_problems(app)
    return _guarded(DirectDispatch(app, ROUTES), settings, metrics)


def _guarded(app: ASGIApp, settings: Settings, metrics: Metrics) -> ASGIApp:
    app = AccessControl(Admission(app, settings), settings)
    if settings.cors_origins:
        exposed = ["ETag", "Location", "RBM-Model", "Retry-After", "X-Request-ID"]
        app = CORSMiddleware(app, settings.cors_origins, ["*"], allow_headers=["*"], expose_headers=exposed)
    return Observation(app, metrics, logs_everything=settings.log_level == "debug")


async def _watch_names(backend: Backend) -> None:
    """Notice what other processes have done to the models that are in memory here."""
    while True:
        await asyncio.sleep(CACHE_CHECK_SECONDS)
        try:
            await run_in_threadpool(backend.models.drop_outdated)
        except Exception:
            log.exception("checking the loaded models crashed")
