import asyncio
from types import SimpleNamespace

import httpx
from fastapi import FastAPI

from service.api.http.gate import Gate
from service.api.http.metrics import Metrics
from service.api.http.problems import answer_errors_with_problems
from service.memory import Budget
from service.settings import Settings
from tests.support.calls import refused


def test_a_bug_gives_a_problem_document_that_points_to_the_log_and_tells_nothing_else():
    app = FastAPI()
    answer_errors_with_problems(app)

    @app.get("/v1/bug")
    async def bug():
        raise PermissionError("a private path")

    async def serve(scope, receive, send):
        state = {"store": SimpleNamespace(budget=Budget(1)), "has_left": lambda: False}
        await Gate(app, [], Settings(), Metrics())(scope | {"state": state}, receive, send)

    async def ask():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(serve)) as client:
            return await client.get("http://localhost/v1/bug")

    reply = asyncio.run(ask())
    refused(reply, 500, reply.headers["x-request-id"])
    assert "private" not in reply.text
