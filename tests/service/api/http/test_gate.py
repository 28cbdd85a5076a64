import asyncio
import threading
from collections import deque
from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI
from prometheus_client import Histogram

from service.api.http.gate import Gate
from service.api.http.metrics import LATENCY_BUCKETS, _observe_all
from service.api.http.problems import LEFT_TO_GATE
from service.api.http.state import State
from service.memory import Budget
from service.settings import Settings
from tests.support.calls import refused


def test_a_bug_gives_a_problem_document_that_points_to_the_log_and_tells_nothing_else():
    app = FastAPI(exception_handlers=LEFT_TO_GATE)

    @app.get("/v1/bug")
    async def bug():
        raise PermissionError("a private path")

    serve = Gate(app, [], State(SimpleNamespace(budget=Budget(1), settings=Settings()), threading.Event()))

    async def ask():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(serve)) as client:
            return await client.get("http://localhost/v1/bug")

    reply = asyncio.run(ask())
    refused(reply, 500, reply.headers["x-request-id"])
    assert "private" not in reply.text


def test_values_reach_the_same_buckets_in_bulk_as_one_by_one():
    values = [0, 0.00025, 0.0003, 0.1, 1, 30, 31]
    bulk, single = (Histogram("seconds", "", buckets=LATENCY_BUCKETS, registry=None) for _ in range(2))
    _observe_all(bulk, LATENCY_BUCKETS, deque(values))
    for value in values:
        single.observe(value)
    counts = [
        [each.value for each in h.collect()[0].samples if "created" not in each.name] for h in (bulk, single)
    ]
    assert counts[0] == pytest.approx(counts[1])
