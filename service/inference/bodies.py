"""Reads a body of cases, sent as JSON, as a .npy array or as pictures."""

from typing import Any, Generic, NamedTuple, TypeVar

from fastapi import Request
from numpy.typing import NDArray

from rbm_engine.arrays import Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.io.json_body import check_batch, read_json
from rbm_engine.io.npy import MAGIC as NPY_MAGIC
from rbm_engine.io.npy import read_npy
from service.errors import UnsupportedMediaError
from service.http.headers import content_type
from service.http.replies import NPY_MEDIA_TYPE
from service.http.routing import Options, backend_of, validated
from service.inference.brevity import BRIEF_BINARY_BYTES, BRIEF_JSON_BYTES, off_loop_unless
from service.inference.images import as_inputs
from service.inference.pictures import read_pictures
from service.inference.schemas import ImageOptions
from service.registry.cache import LoadedModel

ImageOptionsT = TypeVar("ImageOptionsT", bound=ImageOptions)

PICTURE_MAGIC = (b"\x89PNG", b"\xff\xd8", b"RIFF", b"GIF8", b"BM", b"II*\0", b"MM\0*")


class Call(NamedTuple, Generic[ImageOptionsT]):
    loaded: LoadedModel
    inputs: Floats
    options: ImageOptionsT


async def model_of(request: Request) -> LoadedModel:
    return await backend_of(request).models.get_async(request.path_params["model"])


async def read_images(request: Request, schema: type[ImageOptionsT]) -> Call[ImageOptionsT]:
    loaded, limits = await model_of(request), backend_of(request).settings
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

    brief_size = BRIEF_BINARY_BYTES if is_npy else BRIEF_JSON_BYTES
    return await off_loop_unless(len(body) <= brief_size, parse)


def parse_array(
    request: Request, body: bytes, name: str, schema: type[Options], *, gaps: bool = False
) -> tuple[NDArray[Any], Options]:
    """The array in a .npy body, or under `name` in a JSON one, and the options that came with it."""
    limits = backend_of(request).settings
    query = dict(request.query_params) if request.scope["query_string"] else {}
    if body.startswith(NPY_MAGIC) or content_type(request.scope) == NPY_MEDIA_TYPE.encode():
        return read_npy(body, limits), validated(schema, query)
    if body.startswith(PICTURE_MAGIC):
        raise UnsupportedMediaError("Send a picture with its image/… Content-Type, or as a multipart `file`.")
    fields = read_json(body, limits, name, null_is_nan=gaps)
    if (array := fields.pop(name, None)) is None:
        raise InvalidInputError(f"The body has no {name!r}; /docs has an example.")
    return array, validated(schema, query | fields)
