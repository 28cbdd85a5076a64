"""Prometheus metrics."""

import os
import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from service.errors import UnavailableError
from service.store import Store
from service.store.jobs import UNFINISHED

LATENCY_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30)
BATCH_BUCKETS = (1, 4, 16, 64, 256, 1024, 16384)


class Metrics:
    """Observations wait in `latencies` and `batches`, and reach the histograms in bulk."""

    def __init__(self) -> None:
        self.latencies: defaultdict[tuple[str, int], deque[float]] = defaultdict(deque)
        """By route and status."""
        self.batches: deque[float] = deque()
        self._flushing = threading.Lock()
        self._registry = CollectorRegistry()
        histogram = partial(Histogram, registry=self._registry)
        self._latency = histogram(
            "rbm_request_seconds", "Time to answer a request", ["route", "status"], buckets=LATENCY_BUCKETS
        )
        self._batch = histogram(
            "rbm_batch_images", "Cases in one pass through a model", buckets=BATCH_BUCKETS
        )

    def flush(self) -> None:
        with self._flushing:
            _observe_all(self._batch, BATCH_BUCKETS, self.batches)
            for labels, seconds in self.latencies.copy().items():
                _observe_all(self._latency.labels(*labels), LATENCY_BUCKETS, seconds)

    def render(self, store: Store) -> bytes:
        self.flush()
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        histograms = MultiProcessCollector(None) if shared else self._registry  # type: ignore[no-untyped-call]
        return generate_latest(histograms) + generate_latest(_JobCollector(store))


def _observe_all(histogram: Histogram, bounds: Sequence[float], waiting: deque[float]) -> None:
    """`observe` takes one value, and a twentieth of the time of a small request."""
    if values := [waiting.popleft() for _ in range(len(waiting))]:
        histogram._sum.inc(sum(values))
        for bucket, count in enumerate(np.bincount(np.searchsorted(bounds, values)).tolist()):
            histogram._buckets[bucket].inc(count)


class _JobCollector(NamedTuple):
    store: Store

    def collect(self) -> Iterator[Metric]:
        try:
            counts, workers = self.store.jobs.counts(), len(self.store.workers.living())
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
