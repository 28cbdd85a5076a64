"""How a route reaches the backend and checks its options."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response, params
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders

from rbm_engine.errors import InvalidInputError
from rbm_engine.io.json_body import read_json
from service.backend import Backend
from service.http.problems import describe_complaints

Options = TypeVar("Options", bound=BaseModel)


def backend_of(request: Request) -> Backend:
    backend: Backend = request.scope["state"]["backend"]
    return backend


async def _provide_backend(request: Request) -> Backend:
    return backend_of(request)


BackendDependency = Annotated[Backend, Depends(_provide_backend)]


def validated(schema: type[Options], fields: dict[str, Any]) -> Options:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise InvalidInputError(describe_complaints(error.errors())) from error


class _CheckedJsonRequest(Request):
    async def json(self) -> dict[str, Any]:
        return await run_in_threadpool(read_json, await self.body(), backend_of(self).settings)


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
