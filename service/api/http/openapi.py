"""What FastAPI cannot work out for the OpenAPI document: errors, the key, and bodies read by hand."""

import json
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from rbm_engine.tables.dialect import TableOptions
from service.api.http.bodies import NPY_MEDIA_TYPE
from service.api.http.guards import is_inference, is_public
from service.api.http.problems import PROBLEM_MEDIA_TYPE, Error, Problem
from service.api.http.replies import BINARY, CSV_REPLY

DESCRIPTION = """\
Train restricted Boltzmann machines and deep belief nets in the background, and use them to classify, encode,
score and draw handwritten digits.

A model or data set is named by id or by name, and `default` is ready from the first start. An image is 256
numbers, or 16 rows of 16, with 0 for paper and 1 for ink. Weight matrices are hidden × visible.
"""

BYTES_MEDIA_TYPE = "application/octet-stream"
"""The one binary type that generators of clients know. A body's format is told from its content anyway."""


class DocumentedApp(FastAPI):
    unrouted_schemas: Sequence[type[BaseModel]] = ()
    """Bodies that routes read by hand, and refer to by name."""

    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            _complete(super().openapi(), [Problem, Error, *self.unrouted_schemas])
        return super().openapi()


def _complete(document: dict[str, Any], unrouted: Sequence[type[BaseModel]]) -> None:
    components = document["components"]
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    _, definitions = models_json_schema(
        [(model, "validation") for model in unrouted], ref_template="#/components/schemas/{model}"
    )
    components["schemas"] |= definitions["$defs"]
    components["securitySchemes"] = {
        name: {"type": "http", "scheme": "bearer", "description": setting}
        for name, setting in (("key", "RBM_API_KEY"), ("inferenceKey", "RBM_INFERENCE_KEY"))
    }
    for path, operations in document["paths"].items():
        media_type, error = (
            ("application/json", "Error") if path.startswith("/v2") else (PROBLEM_MEDIA_TYPE, "Problem")
        )
        content = {media_type: {"schema": {"$ref": f"#/components/schemas/{error}"}}}
        for method, operation in operations.items():
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {"description": "Refused, with the cause", "content": content}
            operation["responses"]["503"] = {
                "description": "Something needed is out of reach",
                "content": content,
            }
            for reply in operation["responses"].values():
                if "image/png" in reply.get("content", {}):
                    reply["content"][BYTES_MEDIA_TYPE] = BINARY
            if not is_public(path):
                operation["security"] = [{}, {"key": []}]
            if is_inference(method.upper(), path):
                operation["security"].append({"inferenceKey": []})


_SEVEN = (
    "................",
    "..############..",
    "..############..",
    "...........###..",
    "..........###...",
    "..........###...",
    ".........###....",
    "........###.....",
    "........###.....",
    ".......###......",
    "......###.......",
    "......###.......",
    ".....###........",
    ".....###........",
    "....###.........",
    "....###.........",
)
EXAMPLE_IMAGE = [int(mark == "#") for row in _SEVEN for mark in row]
_EXAMPLE_PICTURE = (  # the number 74
    "iVBORw0KGgoAAAANSUhEUgAAADAAAAAgAQAAAAB8r8axAAAAVElEQVR42n2PsQ2AMAwELyF7MApsxopsAT00RA5Pk6CgAJV10v3b"
    "dgLA8z0wunNSIWkxU2OumRJ4mJ8tEZCGrc1p3CEAR+jvDSZVZnq7LFbkfn64AB+LH6Kb9eYnAAAAAElFTkSuQmCC"
)
_BASE64 = {"type": "array", "minItems": 1, "items": {"type": "string"}, "description": "Base64 or data URLs"}
NPY_REPLY: dict[int | str, dict[str, Any]] = {
    200: {"content": {NPY_MEDIA_TYPE: BINARY, **CSV_REPLY[200]["content"]}}
}
MODEL_PARAMETER = {
    "name": "model",
    "in": "path",
    "required": True,
    "description": "A model's id or name",
    "schema": {"type": "string", "examples": ["default"]},
}


def array_schema(description: str, cell: dict[str, Any] | None = None) -> dict[str, Any]:
    number = cell or {"type": "number"}
    row = {"type": "array", "items": number}
    entry = {"anyOf": [number, {"type": "array", "items": {"anyOf": [number, row]}}]}
    return {"type": "array", "minItems": 1, "items": entry, "description": description}


def _options(options: type[BaseModel]) -> dict[str, Any]:
    """Their schemas, with no `default`: a client would send it in the body, and so override the query."""
    schemas: dict[str, Any] = options.model_json_schema()["properties"]
    for schema in schemas.values():
        if (default := schema.pop("default", None)) is not None:
            schema["description"] = (
                f"{schema.get('description', '')} (default: {json.dumps(default)})".lstrip()
            )
    return schemas


def object_schema(options: type[BaseModel], required: str, **fields: Any) -> dict[str, Any]:
    return options.model_json_schema() | {"properties": fields | _options(options), "required": [required]}


def in_query(options: type[BaseModel]) -> list[dict[str, Any]]:
    return [{"name": name, "in": "query", "schema": schema} for name, schema in _options(options).items()]


def takes_array(
    options: type[BaseModel],
    name: str,
    schema: dict[str, Any],
    example: object,
    whole_file: str = "A .npy array",
    **other_bodies: Any,
) -> dict[str, Any]:
    as_json = {"schema": object_schema(options, name, **{name: schema}), "example": {name: example}}
    as_file = {"schema": BINARY["schema"] | {"description": whole_file}}
    content = {"application/json": as_json, BYTES_MEDIA_TYPE: as_file, **other_bodies}
    body = {"required": True, "content": content}
    return {"parameters": [MODEL_PARAMETER, *in_query(options)], "requestBody": body}


def takes_images(options: type[BaseModel], *, gaps: bool = False) -> dict[str, Any]:
    """Images or a table's rows. With `gaps`, unknown pixels are null, which a picture's file cannot say."""
    cell = {"type": ["number", "string", "null"]}
    images = array_schema(
        "One image or a list of them; each is flat or in rows, with 0 for paper and 1 for ink. "
        "A table's cells may be text, or null for a gap",
        cell,
    )
    form = _form("Pictures of one digit each, zips of them, or one table", TableOptions)
    whole_file = "A .npy array or a table" + ", a picture, or a zip of pictures" * (not gaps)
    example = EXAMPLE_IMAGE[:128] + [None] * 128 if gaps else EXAMPLE_IMAGE
    described = takes_array(options, "images", images, [example], whole_file, **form)
    schema = described["requestBody"]["content"]["application/json"]["schema"]
    row = {"type": "object", "additionalProperties": cell}
    schema["properties"]["rows"] = {
        "type": "array",
        "items": row,
        "description": "In place of images: a table's cells by name",
    }
    del schema["required"]
    if not gaps:
        schema["properties"]["pictures"] = _BASE64
    return described


def _form(description: str, options: type[BaseModel]) -> dict[str, Any]:
    files = {"type": "array", "items": BINARY["schema"], "description": description}
    fields = {"file": files} | _options(options)
    return {"multipart/form-data": {"schema": {"type": "object", "properties": fields, "required": ["file"]}}}


def takes_pictures(options: type[BaseModel]) -> dict[str, Any]:
    form = _form("Pictures, or zips of them", options)
    return takes_array(
        options, "pictures", _BASE64, [_EXAMPLE_PICTURE], "A picture, or a zip of them", **form
    )
