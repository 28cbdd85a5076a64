"""How a request reaches its route, and how a route checks its options."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from fastapi import Request, Response, params
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.datastructures import MutableHeaders

from rbm_engine.errors import InvalidInputError
from service.api.http.bodies import parse_json, receive_bytes
from service.api.http.offload import offload
from service.api.http.problems import describe_validation_errors
from service.api.http.state import store_of
from service.errors import with_members

Options = TypeVar("Options", bound=BaseModel)


def validated(schema: type[Options], fields: dict[str, Any]) -> Options:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        refusal = InvalidInputError(describe_validation_errors(error.errors()))
        names = dict.fromkeys(str(fault["loc"][0])[:64] for fault in error.errors()[:20] if fault["loc"])
        raise with_members(refusal, options=list(names)) from error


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
            request = Request(request.scope, request.receive)
            # FastAPI finds both where Starlette would have cached them.
            request._body = await receive_bytes(request)
            if request._body:
                request._json = await offload(parse_json, request._body, store_of(request).settings)
            return await handler(request)

        return handle_json


class DirectRoute(APIRoute):
    """A POST route that takes the bare request, since its body may be JSON, an array or pictures.

    The gate calls it past FastAPI's router, dependencies and validation, which cost more than a
    small prediction does. FastAPI still describes it, and refuses its other methods.
    """
