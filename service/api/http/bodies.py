"""Reads a body of cases, sent as JSON, as a .npy array or as pictures."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import anyio.to_thread
import numpy as np
from fastapi import Request
from numpy.typing import NDArray
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException

from rbm_engine.arrays import Floats
from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.io.json_body import check_batch, read_json
from rbm_engine.io.npy import MAGIC as NPY_MAGIC
from rbm_engine.io.npy import read_npy
from rbm_engine.model import Model
from service.api.http.offload import INLINE_BINARY_BYTES, INLINE_JSON_BYTES, offload_unless
from service.api.http.replies import NPY_MEDIA_TYPE
from service.api.http.routing import Options, content_type, store_of, validated
from service.errors import UnsupportedMediaError, with_members
from service.inputs import ImageOptions, as_inputs
from service.limits import Limits, usable_cores
from service.store.cache import LoadedModel

ImageOptionsT = TypeVar("ImageOptionsT", bound=ImageOptions)

PICTURE_MAGIC = (b"\x89PNG", b"\xff\xd8", b"RIFF", b"GIF8", b"BM", b"II*\0", b"MM\0*")


class Call(NamedTuple, Generic[ImageOptionsT]):
    loaded: LoadedModel
    inputs: Floats
    options: ImageOptionsT


async def model_of(request: Request) -> LoadedModel:
    return await store_of(request).cache.get_async(request.path_params["model"])


async def read_images(request: Request, schema: type[ImageOptionsT]) -> Call[ImageOptionsT]:
    loaded, limits = await model_of(request), store_of(request).settings
    if content_type(request.scope).startswith((b"multipart/", b"image/")):
        inputs, fields = await read_pictures(request, loaded.model, limits)
        return Call(loaded, inputs, validated(schema, {**request.query_params, **fields}))
    body = await request.body()
    is_npy = body.startswith(NPY_MAGIC)

    def parse() -> Call[ImageOptionsT]:
        if not is_npy:
            check_batch(body, loaded.model.width, limits)
        array, options = parse_array(request, body, "images", schema)
        return Call(loaded, as_inputs(array, loaded.model, options.pixel_range, limits), options)

    inline_size = INLINE_BINARY_BYTES if is_npy else INLINE_JSON_BYTES
    return await offload_unless(len(body) <= inline_size, parse)


def parse_array(
    request: Request, body: bytes, name: str, schema: type[Options], *, gaps: bool = False
) -> tuple[NDArray[Any], Options]:
    """The array in a .npy body, or under `name` in a JSON one, and the options that came with it."""
    limits = store_of(request).settings
    query = dict(request.query_params) if request.scope["query_string"] else {}
    if body.startswith(NPY_MAGIC) or content_type(request.scope) == NPY_MEDIA_TYPE.encode():
        return read_npy(body, limits), validated(schema, query)
    if body.startswith(PICTURE_MAGIC):
        raise UnsupportedMediaError("Send a picture with its image/… Content-Type, or as a multipart `file`.")
    fields = read_json(body, limits, name, null_is_nan=gaps)
    if (array := fields.pop(name, None)) is None:
        raise InvalidInputError(f"The body has no {name!r}; /docs has an example.")
    return array, validated(schema, query | fields)


async def read_pictures(request: Request, model: Model, limits: Limits) -> tuple[Floats, dict[str, str]]:
    """The pictures as the model's inputs, and the form's other fields."""
    if not content_type(request.scope).startswith(b"multipart/"):
        body = await request.body()
        return await _normalise({"The picture": lambda: body}, model, limits), {}
    try:
        async with request.form(max_files=limits.max_batch_pictures) as form:
            parts = form.getlist("file")
            files = [part for part in parts if isinstance(part, UploadFile)]
            if not files or len(files) < len(parts):
                raise InvalidInputError(
                    "Send each picture as a file part named `file`: curl -F file=@digit.png"
                )
            readers = {
                f"Picture {number} ({(part.filename or '')[:100]!r})": part.file.read
                for number, part in enumerate(files, 1)
            }
            fields = {name: str(value) for name, value in form.items() if name != "file"}
            return await _normalise(readers, model, limits), fields
    except MultiPartException as error:
        if error.message.startswith("Too many files"):
            limits.check("max_batch_pictures", limits.max_batch_pictures + 1, "The number of pictures so far")
        raise


async def _normalise(readers: Mapping[str, Callable[[], bytes]], model: Model, limits: Limits) -> Floats:
    if (shape := model.image_shape) is None or model.real_valued:
        raise InvalidInputError(
            "Files are read as pictures, and this model was not trained on pictures. Send lists of "
            f"{model.width} numbers, as JSON or .npy."
        )

    def read(name: str) -> Floats:
        from rbm_engine.io.pictures import read_picture  # SciPy is slow to import

        try:
            return read_picture(readers[name](), shape, limits).ravel()
        except (InvalidInputError, LimitError) as error:
            bad = [{"index": list(readers).index(name), "detail": str(error)}]
            raise with_members(type(error)(f"{name}: {error}"), pictures=bad) from error

    return np.stack([await anyio.to_thread.run_sync(read, name, limiter=_decoders()) for name in readers])


@cache
def _decoders() -> anyio.CapacityLimiter:
    """A decoded picture can take hundreds of megabytes, so only a few are open at once."""
    return anyio.CapacityLimiter(usable_cores())
