"""Reading uploaded files in another process.

Readers hold the interpreter for seconds, and some are C libraries that a damaged file can crash.
"""

import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeVar

import anyio
import anyio.to_process
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from rbm_engine.errors import InvalidInputError, LimitError
from service.cores import usable_cores
from service.limits import Limits

Result = TypeVar("Result")
Files = TypeVar("Files")
Options = TypeVar("Options")


@asynccontextmanager
async def saved(**uploads: UploadFile | None) -> AsyncIterator[dict[str, Path]]:
    """The uploads that are present, as temporary files named after their fields."""
    with tempfile.TemporaryDirectory(prefix="rbm-upload-") as folder:
        yield {
            field: await run_in_threadpool(_save, upload.file, Path(folder, field))
            for field, upload in uploads.items()
            if upload is not None
        }


async def read_apart(
    reader: Callable[[Files, Options, Limits], Result], files: Files, options: Options, settings: Limits
) -> Result:
    # The other process needs the limits, and not the rest of the settings.
    limits = Limits(**settings.model_dump(include=set(Limits.model_fields)))
    try:
        async with _turns():
            with anyio.fail_after(limits.max_read_seconds):
                return await anyio.to_process.run_sync(reader, files, options, limits, cancellable=True)
    except TimeoutError as error:
        raise LimitError(
            f"The file was still being read after {limits.max_read_seconds} s (RBM_MAX_READ_SECONDS)."
        ) from error
    except (anyio.BrokenWorkerProcess, MemoryError) as error:
        raise InvalidInputError(
            "The file could not be read: it is damaged, or too large for this machine's memory."
        ) from error


@cache
def _turns() -> anyio.Semaphore:
    """Waiting for a turn does not count as reading."""
    return anyio.Semaphore(usable_cores())


def _save(source: BinaryIO, path: Path) -> Path:
    with path.open("wb") as target:
        shutil.copyfileobj(source, target)
    return path
