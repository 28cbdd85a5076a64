"""The picture files of a request, which may be base64 or packed in zips."""

import base64
import binascii
import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.errors import EngineError, InvalidInputError
from rbm_engine.files.archives import open_zip, read_member, visible_members
from rbm_engine.files.failures import damage_reported
from rbm_engine.files.formats import PICTURE_SUFFIXES, looks_like_table, recognise
from rbm_engine.model import Model
from service.errors import with_members
from service.limits import Limits
from service.memory import borrowed
from service.reader_process import in_subprocess

Result = TypeVar("Result")

PICTURE_COST = 1e8
BYTE_COST = 200
"""In multiply-adds: finding the writing in a small picture, and decoding each byte of its file."""
NOT_A_TABLES_MODEL = "This is a table, and the model takes pictures. Ask a model that was trained on a table."
MOST_NAMED = 20
"""A refusal's message names this many bad pictures; its `pictures` member has them all."""


class File(NamedTuple):
    data: bytes
    name: str | None = None
    """None unless it came in a form."""
    is_base64: bool = False
    """Such a file is decoded with the rest of its picture, so that it fails alone."""


class Picture(NamedTuple):
    name: str | None
    size: int
    load: Callable[[], bytes]

    @property
    def cost(self) -> float:
        return PICTURE_COST + BYTE_COST * self.size


def pictures_in(files: Sequence[File], limits: Limits) -> list[Picture]:
    """The pictures in order, with each zip replaced by those in it. None is unpacked until it is loaded."""
    pictures: list[Picture] = []
    for file in files:
        if recognise(file.data) == "zip":
            pictures += _members(file.data, limits)
        else:
            pictures.append(Picture(file.name, len(file.data), partial(_content, file)))
        limits.check("max_batch_pictures", len(pictures), "The number of pictures so far")
    return pictures


def read_each(
    pictures: Sequence[Picture],
    read: Callable[[bytes], Result],
    limits: Limits,
    report: Callable[[str, float], None],
) -> Iterator[Result | EngineError]:
    """What `read`, which must be picklable, makes of each picture, or what is wrong with that picture."""
    for done, picture in enumerate(pictures):
        report("reading pictures", done / len(pictures))
        try:
            with borrowed():
                data = picture.load()
                # HEIC and AVIF go through video codecs, which a damaged file is far likelier to crash.
                result = in_subprocess(partial(read, data), limits) if data[4:8] == b"ftyp" else read(data)
        except EngineError as error:
            yield type(error)(str(error))  # the original's traceback would keep the pixels
        else:
            yield result


def cases_from_pictures(
    pictures: Sequence[Picture], model: Model, limits: Limits, report: Callable[[str, float], None]
) -> tuple[Floats, Booleans]:
    """The images, and which of them the line reader takes for one digit.

    A refusal names every bad picture, and is of the first one's kind.
    """
    from rbm_engine.reading import find_character  # SciPy is slow to import

    assert model.image_shape
    read = partial(find_character, shape=model.image_shape, limits=limits, framing=model.framing)
    outcomes = list(read_each(pictures, read, limits, report))
    if faults := {index: each for index, each in enumerate(outcomes) if isinstance(each, EngineError)}:
        raise _refusal(pictures, faults)
    images, are_digits = zip(*(each for each in outcomes if not isinstance(each, EngineError)), strict=True)
    return np.reshape(images, (len(pictures), model.width)), np.array(are_digits)


def _refusal(pictures: Sequence[Picture], faults: dict[int, EngineError]) -> EngineError:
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


def _content(file: File) -> bytes:
    if not file.is_base64:
        refuse_table(file.data)
        return file.data
    text = file.data.partition(b",")[2] if file.data.startswith(b"data:") else file.data
    try:
        # Apps wrap the lines, use the alphabet for URLs, and leave out the padding.
        letters = text.translate(bytes.maketrans(b"-_", b"+/"), b" \r\n=")
        return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)
    except binascii.Error as error:
        raise InvalidInputError("It is not base64. Send the file's bytes as base64 or a data URL.") from error


def _members(data: bytes, limits: Limits) -> list[Picture]:
    refuse_table(data)
    with damage_reported("zip"):
        archive = open_zip(io.BytesIO(data), limits)

    def unpack(member: zipfile.ZipInfo) -> bytes:
        limits.check("max_body_bytes", member.file_size, "The picture's size in bytes")
        return read_member(archive, member, limits)

    members = [m for m in visible_members(archive).values() if m.filename.lower().endswith(PICTURE_SUFFIXES)]
    if not members:
        raise InvalidInputError("The zip holds no pictures. Name them with their format, as in 1.png.")
    return [Picture(member.filename, member.file_size, partial(unpack, member)) for member in members]


def refuse_table(data: bytes) -> None:
    if looks_like_table(data):
        raise InvalidInputError(NOT_A_TABLES_MODEL)
