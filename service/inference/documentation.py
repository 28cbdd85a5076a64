"""OpenAPI for the routes that read their own bodies, which FastAPI cannot work out for itself."""

from typing import Any

from pydantic import BaseModel

from service.http.replies import BINARY, NPY_MEDIA_TYPE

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
NPY_REPLY: dict[int | str, dict[str, Any]] = {200: {"content": {NPY_MEDIA_TYPE: BINARY}}}
MODEL_PARAMETER = {
    "name": "model",
    "in": "path",
    "required": True,
    "description": "A model's id or name",
    "schema": {"type": "string", "examples": ["default"]},
}


def array_schema(description: str, *, nulls: bool = False) -> dict[str, Any]:
    number = {"type": ["number", "null"] if nulls else "number"}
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


def takes_images(options: type[BaseModel]) -> dict[str, Any]:
    images = array_schema(
        "One image or a list of them; each is flat or in rows, with 0 for paper and 1 for ink"
    )
    files = {"type": "array", "items": BINARY["schema"], "description": "Pictures of one digit each"}
    form = {"schema": {"type": "object", "properties": {"file": files}, "required": ["file"]}}
    pictures = {"multipart/form-data": form, "image/png": BINARY, "image/jpeg": BINARY}
    return takes_array(options, "images", images, [EXAMPLE_IMAGE], **pictures)
