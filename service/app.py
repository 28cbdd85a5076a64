"""The service as an ASGI app, which any server or test client can run, and any other app can mount."""

import atexit
import threading
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from importlib.metadata import version
from typing import Self

import structlog
from starlette.concurrency import run_in_threadpool
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from service.api import datasets, health, jobs, models, open_inference, operations, partition
from service.api.http.gate import Gate
from service.api.http.openapi import DESCRIPTION, DocumentedApp
from service.api.http.problems import LEFT_TO_GATE
from service.api.http.state import State
from service.errors import UnavailableError
from service.logs import configure_logging
from service.scratch import remove_dead_scratch_folders
from service.settings import Settings
from service.store import open_store
from service.store.aliases import DEFAULT_NAME
from service.web import routes as web
from service.worker.supervisor import supervised_worker

log = structlog.get_logger()

FEATURES = (operations, jobs, models, datasets, partition, open_inference, health, web)
ROUTES = [route for feature in FEATURES for route in feature.router.routes]
EXPOSED_HEADERS = ["ETag", "Location", "RBM-Model", "RBM-Notes", "Retry-After", "X-Request-ID"]
CACHE_CHECK_SECONDS = 0.25


def create_app(settings: Settings | None = None) -> "App":
    """The whole service, with `settings.workers` processes for its jobs. By default, `Settings()`."""
    settings = settings or Settings()
    return App(settings, settings.workers)


class App:
    """It starts with its lifespan or, since a mounted app and some test clients have none, on first use.

    It stops with its lifespan, at the end of a `with` block, or when the process exits.
    """

    def __init__(self, settings: Settings, workers: int) -> None:
        self.stopping = threading.Event()
        """Set it as shutdown begins, to end event streams, waiting and readiness."""
        self._settings, self._workers = settings, workers
        self._running = ExitStack()
        self._changing = threading.Lock()
        self._api: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await Router(lifespan=self._lifespan)(scope, receive, send)
        else:
            await (self._api or await run_in_threadpool(self._start))(scope, receive, send)

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the workers, whose unfinished jobs resume at the next start, and let go of the database."""
        with self._changing:
            self.stopping.set()
            self._running.close()
            self._api = None
            self.stopping.clear()

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        await run_in_threadpool(self._start)
        try:
            yield
        finally:
            await run_in_threadpool(self.close)

    def _start(self) -> ASGIApp:
        with self._changing, ExitStack() as running:
            if self._api is not None:
                return self._api
            if not structlog.is_configured():
                configure_logging(self._settings, own_process=False)
            remove_dead_scratch_folders()
            state = State(running.enter_context(open_store(self._settings)), self.stopping)
            for _ in range(self._workers):
                running.enter_context(supervised_worker(self._settings))
            # With a damaged default model the service still starts, so that the name can be moved.
            with suppress(UnavailableError):
                state.store.cache.get(DEFAULT_NAME)
            self._api = _assemble(state)
            (keeper := threading.Thread(target=_keep_up, args=[state], daemon=True)).start()
            running.callback(keeper.join)
            running.callback(atexit.unregister, atexit.register(self.close))
            self._running = running.pop_all()
            return self._api


def _assemble(state: State) -> ASGIApp:
    routed = DocumentedApp(
        title="rbm-service",
        version=version("rbm-service"),
        description=DESCRIPTION,
        routes=ROUTES,
        openapi_url=None,
        exception_handlers=LEFT_TO_GATE,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    gate = Gate(routed, ROUTES, state)
    if origins := state.store.settings.cors_origins:
        return CORSMiddleware(gate, origins, ["*"], allow_headers=["*"], expose_headers=EXPOSED_HEADERS)
    return gate


def _keep_up(state: State) -> None:
    """Notice what other processes have done to the loaded models, and let them see this one's metrics."""
    while not state.stopping.wait(CACHE_CHECK_SECONDS):
        state.metrics.flush()
        try:
            state.store.cache.drop_outdated()
        except Exception:
            log.exception("checking the loaded models crashed")
