"""Pictures in a request: one as the body, or several as multipart `file` parts."""

from collections.abc import Callable, Mapping
from functools import cache

import anyio.to_thread
import numpy as np
from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException

from rbm_engine.arrays import Floats
from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.model import Model
from service.cores import usable_cores
from service.http.headers import content_type
from service.limits import Limits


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
            raise type(error)(f"{name}: {error}") from error

    return np.stack([await anyio.to_thread.run_sync(read, name, limiter=_decoders()) for name in readers])


@cache
def _decoders() -> anyio.CapacityLimiter:
    """A decoded picture can take hundreds of megabytes, so only a few are open at once."""
    return anyio.CapacityLimiter(usable_cores())
