"""Work that is too long for the event loop: on a thread or, for reading files, in another process."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import copy_context
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO, TypeVar

from starlette.datastructures import UploadFile

from service.api.http.reader_process import in_subprocess
from service.limits import Limits, usable_cores
from service.memory import MAX_WAITING, reserve
from service.scratch import scratch_folder

Result = TypeVar("Result")
Files = TypeVar("Files")
Options = TypeVar("Options")

# These start work sooner than Starlette's threads, and are never all waiting on the database or for memory.
_threads = ThreadPoolExecutor(2 * MAX_WAITING, "offload")


async def offload(work: Callable[[], Result]) -> Result:
    def run() -> Result:
        reserve(0)
        return work()

    return await asyncio.get_running_loop().run_in_executor(_threads, copy_context().run, run)


@asynccontextmanager
async def saved(**uploads: UploadFile | None) -> AsyncIterator[dict[str, Path]]:
    """The uploads that are present, as temporary files named after their fields."""
    with scratch_folder() as folder:
        yield {
            field: await offload(partial(_save, upload.file, Path(folder, field)))
            for field, upload in uploads.items()
            if upload is not None
        }


async def read_in_subprocess(
    reader: Callable[[Files, Options, Limits], Result], files: Files, options: Options, limits: Limits
) -> Result:
    async with _turns():
        return await offload(partial(in_subprocess, partial(reader, files, options, limits), limits))


@cache
def _turns() -> asyncio.Semaphore:
    return asyncio.Semaphore(usable_cores())


def _save(source: BinaryIO, path: Path) -> Path:
    with path.open("wb") as target:
        shutil.copyfileobj(source, target)
    return path
