"""Receives a request's body, and parses it within the memory budget."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.json_body import count_bytes, read_json
from rbm_engine.files.limits import MEBIBYTE
from rbm_engine.files.npy import MAGIC as NPY_MAGIC
from service.limits import Limits
from service.memory import borrowed
from service.operations.pictures import File
from service.reader_process import in_subprocess
from service.scratch import scratch_folder
from service.serialising import MEMORY_PER_JSON_BYTE

Result = TypeVar("Result")

NPY_MEDIA_TYPE = "application/x-npy"
_NPY_TYPE = NPY_MEDIA_TYPE.encode()
_FIRST_CHARACTER = re.compile(b"[^%b \t\r\n]" % codecs.BOM_UTF8)

SMALL_JSON_BYTES = 128 * 1024
"""Parsed in a quarter of a millisecond."""
VAST_JSON_BYTES = 32 * MEBIBYTE
"""Parsing more would hold the GIL for a good part of a second."""


class Body(NamedTuple):
    data: bytes
    """Empty for a form."""
    content_type: bytes
    files: Sequence[File]
    fields: Mapping[str, str]
    """From the query and the form. Empty ones are left out, since that is how a page sends an unset field."""

    @property
    def is_array(self) -> bool:
        return self.data.startswith(NPY_MAGIC) or self.content_type == _NPY_TYPE

    @property
    def opening(self) -> bytes:
        """The first byte that could begin some JSON."""
        found = _FIRST_CHARACTER.search(self.data)
        return found[0] if found else b""

    @property
    def is_json(self) -> bool:
        """Whether it is meant as JSON. No body at all, or `null`, stands for an empty object."""
        if self.files or self.is_array:
            return False
        return self.opening in (b"{", b"[") or self.data in (b"", b"null") or b"json" in self.content_type

    def only_file(self) -> bytes:
        if len(self.files) > 1:
            raise InvalidInputError("This takes one file at a time. Send each in its own request.")
        return self.files[0].data if self.files else self.data


def headers_of(request: Request) -> dict[bytes, bytes]:
    """By lower-case name. Starlette's own would search the whole list at each look-up."""
    headers: dict[bytes, bytes] = request.scope["headers_by_name"]
    return headers


async def receive_bytes(request: Request) -> bytes:
    """As `request.body()`, which would hold a large body twice."""
    message = await request.receive()
    if message["type"] == "http.request" and not message.get("more_body"):
        return message.get("body", b"")  # type: ignore[no-any-return]
    data = io.BytesIO()
    while message["type"] == "http.request":
        data.write(message.get("body", b""))
        if not message.get("more_body"):
            return data.getvalue()
        message = await request.receive()
    raise ClientDisconnect


async def receive_body(request: Request, limits: Limits) -> Body:
    kind = headers_of(request).get(b"content-type", b"").lower()
    query = _joined(request.query_params.multi_items()) if request.scope["query_string"] else {}
    if not kind.startswith(b"multipart/"):
        return Body(await receive_bytes(request), kind, (), query)
    try:
        async with request.form(max_files=limits.max_batch_pictures) as form:
            parts = form.getlist("file")
            files = [
                File(await part.read(), part.filename or "") for part in parts if isinstance(part, UploadFile)
            ]
            if not files or len(files) < len(parts):
                raise InvalidInputError("Send each file as a part named `file`: curl -F file=@digit.png")
            fields = _joined(item for item in form.multi_items() if item[0] != "file")
    except (MultiPartException, HTTPException) as error:  # Starlette raises the second in a mounted app
        if "Too many files" in str(error):
            limits.check("max_batch_pictures", limits.max_batch_pictures + 1, "The number of pictures so far")
        raise
    return Body(b"", kind, files, query | fields)


def _joined(fields: Iterable[tuple[str, object]]) -> dict[str, str]:
    """A list may come as `pixel_range=0,255`, or with its name repeated, as generated clients send it."""
    lists: dict[str, list[str]] = {}
    for name, value in fields:
        if value != "":
            lists.setdefault(name, []).append(str(value))
    return {name: ",".join(values) for name, values in lists.items()}


def parse_json(data: bytes, limits: Limits, *array_keys: str, **options: Any) -> dict[str, Any]:
    """`read_json`, once there is memory for it. What is large must be parsed on a thread."""
    if len(data) <= SMALL_JSON_BYTES:
        return read_json(data, limits, *array_keys, **options)
    values = len(data) // 2  # the most that it could hold, which will do until that is much memory
    if len(data) > MEBIBYTE:
        values = count_bytes(data, b",") + count_bytes(data, b"[") + 1
    read = partial(read_json, data, limits, *array_keys, **options)
    # The parser copies the text, indexes each value and puts it on a tape, and then fills an array.
    return _guarded(read, data, limits, needed=2 * len(data) + 40 * values, kept=8 * values)


def parse_cells(parse: Callable[[], Result], data: bytes, limits: Limits) -> Result:
    """`parse()`, which makes a Python object of each value of the JSON in `data`."""
    return _guarded(parse, data, limits, needed=MEMORY_PER_JSON_BYTE * len(data), kept=4 * len(data))


def _guarded(parse: Callable[[], Result], data: bytes, limits: Limits, needed: int, kept: int) -> Result:
    """`parse()` takes `needed` bytes, and its result keeps some."""
    limits.check("max_json_bytes", len(data), "The JSON's size in bytes")
    if len(data) > VAST_JSON_BYTES:
        return in_subprocess(parse, limits, len(data) + needed)
    with borrowed(needed) as keep:
        keep(kept)
        return parse()


def read_as_file(data: bytes, read: Callable[[Path], Result], limits: Limits) -> Result:
    """What `read` makes of a file of these bytes, in the reader process."""
    with scratch_folder() as folder:
        (path := folder / "upload").write_bytes(data)
        return in_subprocess(partial(read, path), limits)
