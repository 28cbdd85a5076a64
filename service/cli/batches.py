"""Sending files of images to a model, in few requests, so that a bad file fails alone."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from service.cli.client import Client
from service.cli.errors import RefusedError
from service.cli.output import Record

BATCH_PICTURES = 64
BATCH_BYTES = 16 * 2**20
NPY_MAGIC = b"\x93NUMPY"
INPUT_AT_FAULT = (400, 413, 415, 422)
PICTURE_NUMBER = re.compile(r"^Picture 1 \('picture'\): ")


class Answer(NamedTuple):
    """One image's place in a reply. `position` counts within a file that has several."""

    file: Path
    position: int | None
    reply: Record
    row: int


class Failure(NamedTuple):
    file: Path
    error: str


class _Picture(NamedTuple):
    file: Path
    content: bytes


@dataclass(frozen=True)
class Sender:
    client: Client
    path: str
    query: Record

    def send(self, files: Iterable[Path]) -> Iterator[Answer | Failure]:
        """The outcome for each image, in the files' order."""
        batch: list[_Picture] = []
        for file in files:
            try:
                content = file.read_bytes()
            except OSError as error:
                yield from self._flush(batch)
                yield Failure(file, f"{error.strerror}.")
                continue
            if (body := _as_array_body(content)) is not None:
                yield from self._flush(batch)
                yield from self._send_array(file, body)
                continue
            batch.append(_Picture(file, content))
            if len(batch) == BATCH_PICTURES or sum(len(picture.content) for picture in batch) >= BATCH_BYTES:
                yield from self._flush(batch)
        yield from self._flush(batch)

    def _flush(self, batch: list[_Picture]) -> Iterator[Answer | Failure]:
        if batch:
            yield from self._send_pictures(batch)
            batch.clear()

    def _send_pictures(self, batch: Sequence[_Picture]) -> Iterator[Answer | Failure]:
        reply = self._post(files=[("file", ("picture", picture.content)) for picture in batch])
        if isinstance(reply, dict):
            yield from (Answer(picture.file, None, reply, row) for row, picture in enumerate(batch))
        elif len(batch) == 1:
            yield Failure(batch[0].file, PICTURE_NUMBER.sub("", reply))
        else:
            # One bad picture has the whole request refused, so halve the batch until it is alone.
            yield from self._send_pictures(batch[: len(batch) // 2])
            yield from self._send_pictures(batch[len(batch) // 2 :])

    def _send_array(self, file: Path, body: bytes) -> Iterator[Answer | Failure]:
        media_type = "application/x-npy" if body.startswith(NPY_MAGIC) else "application/json"
        reply = self._post(content=body, headers={"Content-Type": media_type})
        if isinstance(reply, str):
            yield Failure(file, reply)
            return
        count = len(reply.get("labels") or reply["features"])
        yield from (Answer(file, row if count > 1 else None, reply, row) for row in range(count))

    def _post(self, **request: Any) -> Record | str:
        """The reply, or what is wrong with the input. Any other failure ends the command."""
        try:
            return self.client.call("POST", self.path, params=self.query, **request)
        except RefusedError as error:
            if error.status not in INPUT_AT_FAULT:
                raise
            return str(error)


def _as_array_body(content: bytes) -> bytes | None:
    """The request body for .npy or JSON. Anything else is taken for a picture."""
    text = content.removeprefix(codecs.BOM_UTF8).lstrip()
    if text.startswith(b"["):
        return b'{"images":' + text + b"}"
    return text if text.startswith((b"{", NPY_MAGIC)) else None
