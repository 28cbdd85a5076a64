"""How a body becomes a model's cases, in two steps.

`parse` is quick for a small body, and may run on the event loop. It gives rows of numbers, or files.
`to_cases` checks and scales rows, often for several requests at once, and decodes files on a thread.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import orjson
from fastapi import Request
from numpy.typing import NDArray
from starlette.concurrency import run_in_threadpool

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.json_body import check_batch
from rbm_engine.files.npy import MAGIC as NPY_MAGIC
from rbm_engine.files.npy import read_npy
from rbm_engine.model import Model
from service.api.http.bodies import NPY_MEDIA_TYPE, Body, File, parse_json
from service.api.http.pictures import (
    cases_from_pictures,
    files_from_base64,
    files_in,
    is_picture,
    refuse_table,
)
from service.api.http.routing import Options, store_of, validated
from service.errors import UnsupportedMediaError
from service.inputs import ImageOptions, as_inputs, as_rows
from service.limits import Limits
from service.store.cache import LoadedModel

Content: TypeAlias = NDArray[Any] | Sequence[File]

_NPY_TYPE = NPY_MEDIA_TYPE.encode()


async def model_of(request: Request, parameter: str = "model") -> LoadedModel:
    cache, reference = store_of(request).cache, request.path_params[parameter]
    return cache.recall(reference) or await run_in_threadpool(cache.get, reference)


def parse(body: Body, model: Model, limits: Limits) -> tuple[Content, dict[str, Any]]:
    """What the body holds, and the options that came with it."""
    if files := files_in(body):
        return files, dict(body.fields)
    try:
        array, fields = _parse_fields(body, "images", model.width, limits)
        if array is None and "pictures" in fields:
            return files_from_base64(fields.pop("pictures")), fields
        return as_rows(_required(array, "images"), "images", model.width, model.image_shape, limits), fields
    except InvalidInputError:
        if model.image_shape:
            refuse_table(body.data)
        raise


def parse_array(
    body: Body, name: str, width: int, limits: Limits, *, gaps: bool = False
) -> tuple[NDArray[Any], dict[str, Any]]:
    """The array in a .npy body, or under `name` in a JSON one. Its rows are at least `width` long."""
    if is_picture(body):
        raise UnsupportedMediaError("This route takes numbers, as JSON or .npy, and not a picture.")
    array, fields = _parse_fields(body, name, width, limits, gaps)
    return _required(array, name), fields


def _parse_fields(
    body: Body, name: str, width: int, limits: Limits, gaps: bool = False
) -> tuple[NDArray[Any] | None, dict[str, Any]]:
    data = body.data
    if data.startswith(NPY_MAGIC) or body.content_type == _NPY_TYPE:
        return read_npy(data, limits), dict(body.fields)
    check_batch(data, width, limits)
    fields = parse_json(data, limits, name, null_is_nan=gaps)
    return fields.pop(name, None), {**body.fields, **fields}


def _required(array: NDArray[Any] | None, name: str) -> NDArray[Any]:
    if array is None:
        raise InvalidInputError(f"The body has no {name!r}; /docs has an example.")
    return array


def to_cases(content: Content, model: Model, options: ImageOptions, limits: Limits) -> Floats:
    if isinstance(content, np.ndarray):
        return as_inputs(content, model, options.pixel_range, limits)
    return cases_from_pictures(content, model, limits)


def shared_options(schema: type[Options], fields: dict[str, Any]) -> Options:
    """The same object for the same fields, which is how a batch knows that requests can be joined."""
    try:
        text = orjson.dumps(fields)
    except TypeError:  # no valid option holds an array
        return validated(schema, fields)
    return _remembered(schema, text) if len(text) < 500 else validated(schema, fields)


@lru_cache(maxsize=256)
def _remembered(schema: type[Options], text: bytes) -> Options:
    return validated(schema, orjson.loads(text))
