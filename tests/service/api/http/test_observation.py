import asyncio

import httpx
from fastapi import FastAPI

from service.api.http.observation import Metrics, Observation
from service.api.http.problems import answer_errors_with_problems
from tests.support.calls import refused


def test_a_bug_gives_a_problem_document_that_points_to_the_log_and_tells_nothing_else():
    app = FastAPI()
    answer_errors_with_problems(app)

    @app.get("/v1/bug")
    async def bug():
        raise PermissionError("a private path")

    async def ask():
        transport = httpx.ASGITransport(Observation(app, Metrics(), logs_everything=False))
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.get("http://localhost/v1/bug")

    reply = asyncio.run(ask())
    refused(reply, 500, reply.headers["x-request-id"])
    assert "private" not in reply.text
