"""Pictures in a request: the body itself, parts of a form, base64 in JSON, or the members of a zip."""

import base64
import binascii
import io
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import EngineError, InvalidInputError
from rbm_engine.files.archives import open_zip, visible_members
from rbm_engine.files.failures import damage_reported
from rbm_engine.files.formats import PICTURE_SUFFIXES, looks_like_table
from rbm_engine.model import Model
from service.api.http.bodies import Body, File
from service.errors import with_members
from service.limits import Limits
from service.memory import borrowed

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
PICTURE_MAGIC = (b"\x89PNG", b"\xff\xd8", b"RIFF", b"GIF8", b"BM", b"II*\0", b"MM\0*")
MOST_NAMED = 20
"""A refusal's message names this many bad pictures; its `pictures` member has them all."""


class Base64(bytes):
    """A picture as JSON carried it. It is decoded with the rest of its file, so that it fails alone."""


class Sent(NamedTuple):
    name: str | None
    load: Callable[[], bytes]


def is_picture(body: Body) -> bool:
    is_heic = body.data[4:8] == b"ftyp"
    return is_heic or body.data.startswith(PICTURE_MAGIC) or body.content_type.startswith(b"image/")


def refuse_table(data: bytes) -> None:
    if looks_like_table(data):
        raise InvalidInputError(
            "This is a table, and the model takes pictures. Ask a model that was trained on a table."
        )


def files_in(body: Body) -> Sequence[File]:
    """The parts of a form, or a body that is itself a picture or a zip; otherwise none."""
    is_file = is_picture(body) or body.data.startswith(ZIP_MAGIC)
    return body.files or [File(None, body.data)] * is_file


def files_from_base64(texts: Any) -> list[File]:
    texts = [texts] if isinstance(texts, str) else texts
    if not isinstance(texts, list) or not texts or not all(isinstance(text, str) for text in texts):
        raise InvalidInputError("pictures must be a list of strings, each base64 or a data URL.")
    return [File(None, Base64(text.encode())) for text in texts]


def pictures_in(files: Sequence[File], limits: Limits) -> list[Sent]:
    """The pictures in order, with each zip replaced by those in it. None is unpacked until it is loaded."""
    pictures: list[Sent] = []
    for name, data in files:
        if data.startswith(ZIP_MAGIC):
            pictures += _members(data, limits)
        else:
            pictures.append(Sent(name, partial(_decoded, data)))
        limits.check("max_batch_pictures", len(pictures), "The number of pictures so far")
    return pictures


def cases_from_pictures(files: Sequence[File], model: Model, limits: Limits) -> Floats:
    """A refusal names every bad picture, and is of the first one's kind."""
    from rbm_engine.reading import read_picture  # SciPy is slow to import

    if (shape := model.image_shape) is None or model.real_valued:
        raise InvalidInputError(
            "Files are read as pictures, and this model was not trained on pictures. Send lists of "
            f"{model.width} numbers, as JSON or .npy."
        )
    pictures, cases, faults = pictures_in(files, limits), [], {}
    for index, picture in enumerate(pictures):
        try:
            with borrowed():
                cases.append(read_picture(picture.load(), shape, limits, model.framing).ravel())
        except EngineError as error:
            faults[index] = type(error)(str(error))  # the original's traceback would keep the pixels
    if faults:
        raise _refusal(pictures, faults)
    return np.stack(cases)


def _refusal(pictures: list[Sent], faults: dict[int, EngineError]) -> EngineError:
    by_cause: dict[str, list[str]] = {}
    for index in list(faults)[:MOST_NAMED]:
        name = pictures[index].name
        which = f"Picture {index + 1}" + (f" ({name[:100]!r})" if name else "")
        is_alone = len(pictures) == 1 and name is None
        by_cause.setdefault(str(faults[index]), []).append("The picture" if is_alone else which)
    message = " ".join(f"{', '.join(names)}: {cause}" for cause, names in by_cause.items())
    if len(faults) > MOST_NAMED:
        message += f" In all, {len(faults)} pictures are bad."
    bad = [{"index": i, "name": pictures[i].name, "detail": str(error)} for i, error in faults.items()]
    return with_members(type(next(iter(faults.values())))(message), pictures=bad)


def _decoded(data: bytes) -> bytes:
    if not isinstance(data, Base64):
        refuse_table(data)
        return data
    text = data.partition(b",")[2] if data.startswith(b"data:") else data
    try:
        # Apps wrap the lines, use the alphabet for URLs, and leave out the padding.
        letters = text.translate(bytes.maketrans(b"-_", b"+/"), b" \r\n=")
        return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)
    except binascii.Error as error:
        raise InvalidInputError("It is not base64. Send the file's bytes as base64 or a data URL.") from error


def _members(data: bytes, limits: Limits) -> list[Sent]:
    refuse_table(data)
    with damage_reported("zip"):
        archive = open_zip(io.BytesIO(data), limits)

    def unpack(member: zipfile.ZipInfo) -> bytes:
        limits.check("max_body_bytes", member.file_size, "The picture's size in bytes")
        limits.reserve(member.file_size)
        with damage_reported("zip"), archive.open(member) as file:
            return file.read(member.file_size)  # without a length, zipfile inflates all before it counts

    members = [m for m in visible_members(archive).values() if m.filename.lower().endswith(PICTURE_SUFFIXES)]
    if not members:
        raise InvalidInputError("The zip holds no pictures. Name them with their format, as in 1.png.")
    return [Sent(member.filename, partial(unpack, member)) for member in members]
