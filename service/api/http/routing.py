"""How a request reaches its route, and how a route reaches the store and checks its options."""

from collections.abc import Callable, Coroutine, Sequence
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Path, Request, Response, params
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from rbm_engine.errors import InvalidInputError
from rbm_engine.io.json_body import read_json
from service.api.http.problems import ANSWERABLE, describe_validation_errors, problem_for
from service.store import Store

Options = TypeVar("Options", bound=BaseModel)


def store_of(request: Request) -> Store:
    store: Store = request.scope["state"]["store"]
    return store


async def _provide_store(request: Request) -> Store:
    return store_of(request)


StoreDependency = Annotated[Store, Depends(_provide_store)]


def validated(schema: type[Options], fields: dict[str, Any]) -> Options:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise InvalidInputError(describe_validation_errors(error.errors())) from error


class _CheckedJsonRequest(Request):
    async def json(self) -> dict[str, Any]:
        return await run_in_threadpool(read_json, await self.body(), store_of(self).settings)


class CheckedRoute(APIRoute):
    """A route whose JSON body is held to the limits, and needs no `Content-Type`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        if self.body_field is None or isinstance(self.body_field.field_info, params.Form):
            return handler

        async def handle_json(request: Request) -> Response:
            if request.query_params:
                raise InvalidInputError("This route takes its options in a JSON body, not in the query.")
            # `curl -d` calls its body a form.
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            return await handler(_CheckedJsonRequest(request.scope, request.receive))

        return handle_json


ModelReference = Annotated[str, Path(alias="model", description="A model's id or name", examples=["default"])]


def headers_of(scope: Scope) -> dict[bytes, bytes]:
    """By lower-case name. Built once, because Starlette searches the whole list at each look-up."""
    headers: dict[bytes, bytes] | None = scope.get("headers_by_name")
    if headers is None:
        headers = scope["headers_by_name"] = dict(scope["headers"])
    return headers


def content_type(scope: Scope) -> bytes:
    return headers_of(scope).get(b"content-type", b"").lower()


class DirectRoute(APIRoute):
    """A POST route that takes the bare request, since its body may be JSON, an array or pictures.

    `DirectDispatch` calls it past FastAPI's router, dependencies and validation, which cost more than a
    small prediction does. FastAPI still describes it, and refuses its other methods.
    """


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
