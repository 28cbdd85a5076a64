"""What a file of cases is, and so how it is sent to a model."""

import codecs
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

MEDIA_TYPES = {b"\x93N": "application/x-npy", b"PK": "application/zip"}
"""By a file's first two bytes."""


def is_table(file: Path) -> bool:
    """Whatever is not a request's body or an array. A pipe, which cannot be read twice, counts as one."""
    if not file.is_file():
        return file.exists()
    with file.open("rb") as opened:
        start = opened.read(100)
    return as_body(start) is None or re.match(rb"PK|\s*\[\s*\{", start) is not None


def as_body(content: bytes) -> bytes | None:
    """The request body for .npy, JSON or a zip. Anything else is taken for a picture."""
    text = content.removeprefix(codecs.BOM_UTF8).lstrip()
    if text.startswith(b"["):
        return b'{"images":' + text + b"}"
    return text if text.startswith((b"{", *MEDIA_TYPES)) else None


def sent_as(body: bytes) -> dict[str, Any]:
    """The arguments of `Client.call` for a body from `as_body`."""
    return {"content": body, "headers": {"Content-Type": MEDIA_TYPES.get(body[:2], "application/json")}}


def wrong_model(file: Path, model: str) -> str | None:
    """Why a model of pictures refused the file, if that is because it is a table."""
    from rbm_engine.files.formats import looks_like_table  # NumPy is slow to import

    with suppress(OSError):
        if file.is_file() and looks_like_table(file.read_bytes()):
            return f"This is a table, and the model `{model}` takes pictures. Name another with --model."
    return None
