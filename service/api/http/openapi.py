"""What FastAPI cannot work out for the OpenAPI document: errors, the key, and bodies read by hand."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from rbm_engine.io.dialect import TableOptions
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
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/heic", "application/zip")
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


def object_schema(options: type[BaseModel], required: str, **fields: Any) -> dict[str, Any]:
    schema = options.model_json_schema()
    return schema | {"properties": fields | schema["properties"], "required": [required]}


def takes_array(
    options: type[BaseModel], name: str, schema: dict[str, Any], example: object, **other_bodies: Any
) -> dict[str, Any]:
    as_json = {"schema": object_schema(options, name, **{name: schema}), "example": {name: example}}
    in_query = [
        {"name": option, "in": "query", "schema": declared, "explode": False}
        for option, declared in options.model_json_schema()["properties"].items()
    ]
    content = {"application/json": as_json, NPY_MEDIA_TYPE: BINARY, **other_bodies}
    return {"parameters": [MODEL_PARAMETER, *in_query], "requestBody": {"required": True, "content": content}}


def takes_images(options: type[BaseModel], *, gaps: bool = False) -> dict[str, Any]:
    """Images or a table's rows. With `gaps`, unknown pixels are null, which a picture's file cannot say."""
    cell = {"type": ["number", "string", "null"]}
    images = array_schema(
        "One image or a list of them; each is flat or in rows, with 0 for paper and 1 for ink. "
        "A table's cells may be text, or null for a gap",
        cell,
    )
    form = _form("Pictures of one digit each, zips of them, or one table", TableOptions)
    bodies = form | dict.fromkeys(["text/csv"] if gaps else ["text/csv", *_PICTURE_TYPES], BINARY)
    example = EXAMPLE_IMAGE[:128] + [None] * 128 if gaps else EXAMPLE_IMAGE
    described = takes_array(options, "images", images, [example], **bodies)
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
    fields = {"file": files} | options.model_json_schema()["properties"]
    return {"multipart/form-data": {"schema": {"type": "object", "properties": fields, "required": ["file"]}}}


def takes_pictures(options: type[BaseModel]) -> dict[str, Any]:
    bodies = _form("Pictures, or zips of them", options) | dict.fromkeys(_PICTURE_TYPES, BINARY)
    described = takes_array(options, "pictures", _BASE64, [_EXAMPLE_PICTURE], **bodies)
    del described["requestBody"]["content"][NPY_MEDIA_TYPE]
    return described
