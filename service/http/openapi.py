"""Adds what all routes share to the OpenAPI document: their errors, and the key."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from service.http.access import is_public
from service.http.problems import PROBLEM_MEDIA_TYPE, Problem
from service.open_inference.schemas import Error, InferenceRequest

DESCRIPTION = """\
Train restricted Boltzmann machines and deep belief nets in the background, and use them to classify, encode,
score and draw handwritten digits.

A model or data set is named by id or by name, and `default` is ready from the first start. An image is 256
numbers, or 16 rows of 16, with 0 for paper and 1 for ink. Weight matrices are hidden × visible.
"""


class DocumentedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            _complete(super().openapi())
        return super().openapi()


def _complete(document: dict[str, Any]) -> None:
    components = document["components"]
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    unseen_by_fastapi = (Problem, Error, InferenceRequest)
    _, definitions = models_json_schema(
        [(model, "validation") for model in unseen_by_fastapi], ref_template="#/components/schemas/{model}"
    )
    components["schemas"] |= definitions["$defs"]
    components["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer", "description": "RBM_API_KEY"}
    }
    for path, operations in document["paths"].items():
        media_type, error = (
            ("application/json", "Error") if path.startswith("/v2") else (PROBLEM_MEDIA_TYPE, "Problem")
        )
        content = {media_type: {"schema": {"$ref": f"#/components/schemas/{error}"}}}
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {"description": "Refused, with the cause", "content": content}
            operation["responses"]["503"] = {
                "description": "Something needed is out of reach",
                "content": content,
            }
            if not is_public(path):
                operation["security"] = [{}, {"key": []}]
