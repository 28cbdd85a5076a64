"""Where work runs: on the event loop if it takes under a millisecond, else on a thread or in a process."""

import asyncio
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
from service.limits import Limits, usable_cores
from service.store.cache import LoadedModel

Result = TypeVar("Result")

INLINE_JSON_BYTES = 128 * 1024
INLINE_BINARY_BYTES = 1024 * 1024
INLINE_REPLY_NUMBERS = 10_000
INLINE_MULTIPLY_ADDS = 10**7


def inline_batch(loaded: LoadedModel) -> int:
    """The most cases that this model can classify on the event loop."""
    return min(INLINE_MULTIPLY_ADDS // loaded.model.cost, 32)


async def offload(work: Callable[[], Result]) -> Result:
    # asyncio's own threads start work sooner than Starlette's, and are never all waiting on the database.
    return await asyncio.get_running_loop().run_in_executor(None, work)


async def offload_unless(is_small: bool, work: Callable[[], Result]) -> Result:
    return work() if is_small else await offload(work)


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


async def read_in_subprocess(
    reader: Callable[[Files, Options, Limits], Result], files: Files, options: Options, settings: Limits
) -> Result:
    """Readers hold the GIL for seconds, and some are C libraries that a damaged file can crash."""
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
