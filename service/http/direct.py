"""Routes whose endpoints take the bare request, since a body may be JSON, an array or pictures.

They have no use for FastAPI's router, dependencies and validation, which cost more than a small prediction
does. FastAPI still describes them, and refuses their other methods.
"""

from collections.abc import Sequence
from functools import lru_cache

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from service.http.problems import ANSWERABLE, problem_for


class DirectRoute(APIRoute):
    """Marks a POST route for `DirectDispatch`."""


class DirectDispatch:
    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._routes = [route for route in routes if type(route) is DirectRoute and route.methods == {"POST"}]
        self._find = lru_cache(maxsize=256)(self._match)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope.get("method") == "POST" and (found := self._find(scope["path"])):
            scope["route"], scope["path_params"] = found
            try:
                app = await scope["route"].endpoint(Request(scope, receive))
            except ANSWERABLE as error:
                app = problem_for(scope, error)
        await app(scope, receive, send)

    def _match(self, path: str) -> tuple[DirectRoute, dict[str, str]] | None:
        for route in self._routes:
            if match := route.path_regex.match(path):
                return route, match.groupdict()
        return None
