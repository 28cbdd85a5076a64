"""Prometheus metrics."""

import os
from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from service.errors import UnavailableError
from service.store import Store
from service.store.jobs import UNFINISHED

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
            "rbm_batch_images",
            "Cases that went through a model together",
            buckets=BATCH_BUCKETS,
            registry=self._registry,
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
            counts, workers = self._store.jobs.counts(), len(self._store.workers.living())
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
