"""What FastAPI cannot work out for the OpenAPI document: errors, the key, and bodies read by hand."""

import json
from typing import Any, TypeAlias

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from rbm_engine.tables.options import TableOptions
from service.api.http.bodies import NPY_MEDIA_TYPE
from service.api.http.guards import is_inference, is_public
from service.api.http.problems import PROBLEM_MEDIA_TYPE, Error, Problem
from service.api.http.tensors import InferenceRequest
from service.csv_replies import CSV_MEDIA_TYPE
from service.operations.operation import Operation, Takes
from service.store.jobs import Job

DESCRIPTION = """\
Train restricted Boltzmann machines and deep belief nets in the background, and use them to classify, encode,
score and draw handwritten digits.

A model or data set is named by id or by name, and `default` is ready from the first start. An image is 256
numbers, or 16 rows of 16, with 0 for paper and 1 for ink. Weight matrices are hidden × visible.
"""

BYTES_MEDIA_TYPE = "application/octet-stream"
"""The one binary type that generators of clients know. A body's format is told from its content anyway."""

Replies: TypeAlias = dict[int | str, dict[str, Any]]

BINARY = {"schema": {"type": "string", "format": "binary"}}
CSV_REPLY: Replies = {200: {"content": {CSV_MEDIA_TYPE: {"schema": {"type": "string"}}}}}
ARRAY_REPLY: Replies = {200: {"content": {NPY_MEDIA_TYPE: BINARY, **CSV_REPLY[200]["content"]}}}
JOB_REPLY: Replies = {
    202: {"model": Job, "description": "The work is long, so it runs as a job whose `result` is this reply"}
}
PNG = {"content": {"image/png": BINARY, BYTES_MEDIA_TYPE: BINARY}}
PNG_REPLY: Replies = {
    200: PNG,
    304: {"description": "The picture still has the ETag sent in `If-None-Match`"},
}
MODEL_PARAMETER = {
    "name": "model",
    "in": "path",
    "required": True,
    "description": "A model's id or name",
    "schema": {"type": "string", "examples": ["default"]},
}
PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "`wait=SECONDS` waits up to that long for the job to end, and then answers 200",
    "schema": {"type": "string"},
}


class DocumentedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            _complete(super().openapi())
        return super().openapi()


def _complete(document: dict[str, Any]) -> None:
    components = document["components"]
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    unrouted = [(model, "validation") for model in (Problem, Error, InferenceRequest)]
    _, definitions = models_json_schema(unrouted, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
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
            replies = operation["responses"]
            replies.pop("422", None)
            replies["4XX"] = {"description": "Refused, with the cause", "content": content}
            replies["503"] = {"description": "Something needed is out of reach", "content": content}
            if not is_public(path):
                operation["security"] = [{}, {"key": []}]
            if is_inference(method.upper(), path):
                operation["security"].append({"inferenceKey": []})


EXAMPLE_IMAGE = [int(column in (7, 8)) for _ in range(16) for column in range(16)]  # the digit 1
_EXAMPLE_PICTURE = (  # the number 74
    "iVBORw0KGgoAAAANSUhEUgAAADAAAAAgAQAAAAB8r8axAAAAVElEQVR42n2PsQ2AMAwELyF7MApsxopsAT00RA5Pk6CgAJV10v3b"
    "dgLA8z0wunNSIWkxU2OumRJ4mJ8tEZCGrc1p3CEAR+jvDSZVZnq7LFbkfn64AB+LH6Kb9eYnAAAAAElFTkSuQmCC"
)
_BASE64 = {"type": "array", "minItems": 1, "items": {"type": "string"}, "description": "Base64 or data URLs"}
_CELL = {"type": ["number", "string", "null"]}
_ROWS = {
    "type": "array",
    "items": {"type": "object", "additionalProperties": _CELL},
    "description": "In place of images: a table's cells by name",
}


def _nested(cell: dict[str, Any], description: str) -> dict[str, Any]:
    row = {"type": "array", "items": cell}
    entry = {"anyOf": [cell, {"type": "array", "items": {"anyOf": [cell, row]}}]}
    return {"type": "array", "minItems": 1, "items": entry, "description": description}


_IMAGES = _nested(
    _CELL,
    "One image or a list of them; each is flat or in rows, with 0 for paper and 1 for ink. "
    "A table's cells may be text, or null for a gap",
)
_CASES = {"images": _IMAGES, "rows": _ROWS, "pictures": _BASE64}
_ANY_FILE = "A .npy array, a table, a picture of one digit, or a zip of them"
_BODIES: dict[Takes, tuple[dict[str, Any], dict[str, Any], str | None]] = {
    Takes.NOTHING: ({}, {}, None),
    Takes.CASES: (_CASES, {"images": [EXAMPLE_IMAGE]}, _ANY_FILE),
    Takes.CASES_OR_NOTHING: (_CASES, {}, _ANY_FILE),
    Takes.CASES_WITH_GAPS: (
        {"images": _IMAGES, "rows": _ROWS},
        {"images": [EXAMPLE_IMAGE[:128] + [None] * 128]},
        "A .npy array or a table",
    ),
    Takes.FEATURES: (
        {"features": _nested({"type": "number"}, "As encode gives them")},
        {"features": [[0, 1] * 250]},
        "A .npy array",
    ),
    Takes.PICTURES: ({"pictures": _BASE64}, {"pictures": [_EXAMPLE_PICTURE]}, "A picture, or a zip of them"),
}
"""The fields of JSON besides the options, an example of them, and what a file may be."""


def request_of(kind: type[Operation]) -> dict[str, Any]:
    fields, example, file = _BODIES[kind.takes]
    options = kind.model_fields
    required = [name for name, option in options.items() if option.is_required()]
    example = example | {name: option.examples[0] for name, option in options.items() if option.examples}
    content = {"application/json": {"schema": object_schema(kind, required, **fields), "example": example}}
    if file:
        whole = BINARY["schema"] | {"description": file}
        parts = {"file": {"type": "array", "items": whole}}
        parts |= _options(TableOptions if "rows" in fields else kind)
        content[BYTES_MEDIA_TYPE] = {"schema": whole}
        content["multipart/form-data"] = {
            "schema": {"type": "object", "properties": parts, "required": ["file"]}
        }
    is_needed = bool(required) or kind.takes not in (Takes.NOTHING, Takes.CASES_OR_NOTHING)
    parameters = [MODEL_PARAMETER, *(in_query(kind) if file else ()), PREFER]
    return {"parameters": parameters, "requestBody": {"required": is_needed, "content": content}}


def _options(options: type[BaseModel]) -> dict[str, Any]:
    """Their schemas, with no `default`: a client would send it in the body, and so override the query."""
    schemas: dict[str, Any] = options.model_json_schema()["properties"]
    for schema in schemas.values():
        if (default := schema.pop("default", None)) is not None:
            schema["description"] = (
                f"{schema.get('description', '')} (default: {json.dumps(default)})".lstrip()
            )
    return schemas


def object_schema(options: type[BaseModel], required: list[str], **fields: Any) -> dict[str, Any]:
    return options.model_json_schema() | {"properties": fields | _options(options), "required": required}


def in_query(options: type[BaseModel]) -> list[dict[str, Any]]:
    return [{"name": name, "in": "query", "schema": schema} for name, schema in _options(options).items()]
