"""Prometheus metrics, and the middleware that gives each request an id, times it and logs it."""

import itertools
import os
import re
import secrets
import time
from collections.abc import Awaitable, Iterator
from functools import cache

import structlog
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.http.problems import BUG, problem
from service.api.http.routing import headers_of
from service.errors import UnavailableError
from service.logs import request_id
from service.store import Store
from service.store.jobs import UNFINISHED
from service.store.workers import count_living

LATENCY_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30)
BATCH_BUCKETS = (1, 4, 16, 64, 256, 1024, 16384)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        latency = Histogram(
            "rbm_request_seconds",
            "Time to answer a request",
            ["route", "status"],
            buckets=LATENCY_BUCKETS,
            registry=self._registry,
        )
        self._latency_of = cache(latency.labels)
        self.batch_images = Histogram(
            "rbm_batch_images", "Images classified together", buckets=BATCH_BUCKETS, registry=self._registry
        )

    def observe_request(self, route: str, status: int, seconds: float) -> None:
        self._latency_of(route, status).observe(seconds)

    def render(self, store: Store) -> bytes:
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        everything = CollectorRegistry()
        everything.register(MultiProcessCollector(None) if shared else self._registry)  # type: ignore[no-untyped-call]
        everything.register(_JobCollector(store))
        return generate_latest(everything)


class _JobCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            counts, workers = self._store.jobs.counts(), count_living(self._store)
        except UnavailableError:
            return
        yield GaugeMetricFamily("rbm_workers", "Workers that are alive", workers)
        for unfinished in UNFINISHED:
            total = sum(count for (_, status), count in counts.items() if status == unfinished)
            yield GaugeMetricFamily(f"rbm_jobs_{unfinished}", f"Jobs that are {unfinished}", total)
        finished = CounterMetricFamily("rbm_jobs_finished", "Jobs that have ended", labels=["kind", "status"])
        for (kind, status), count in counts.items():
            if status not in UNFINISHED:
                finished.add_metric([kind, status], count)
        yield finished


log = structlog.get_logger()

_CALLERS_ID = re.compile(rb"[\w.:-]{1,128}")
_CLIENT_LEFT = 499


class Observation:
    def __init__(self, app: ASGIApp, metrics: Metrics, logs_everything: bool) -> None:
        self._app = app
        self._metrics = metrics
        self._logs_everything = logs_everything
        self._id_format = secrets.token_hex(4).encode() + b"-%x"
        self._numbers = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 0
        identifier = self._identify(scope)
        request_id.set(identifier)

        def send_marked(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", identifier)]
            return send(message)

        try:
            await self._app(scope, receive, send_marked)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception:
            log.exception("request crashed")
            if not status:
                detail = f"The service hit a bug. Its log has the cause, under request {identifier.decode()}."
                await problem(scope["path"], BUG, detail)(scope, receive, send_marked)
        self._record(scope, status, time.perf_counter() - started)

    def _identify(self, scope: Scope) -> bytes:
        given = headers_of(scope).get(b"x-request-id")
        if given and _CALLERS_ID.fullmatch(given):
            return given
        return self._id_format % next(self._numbers)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "name", "unrouted")
        self._metrics.observe_request(route, status, seconds)
        # A log line costs as much as a prediction, so plain successes are only counted.
        if self._logs_everything or status not in (200, 304):
            log.info(
                "request",
                method=scope["method"],
                path=scope["path"],
                status=status,
                seconds=round(seconds, 4),
            )
