"""Work that is too long for the event loop, on a thread."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

from starlette.datastructures import UploadFile

from service.memory import MAX_WAITING, reserve
from service.scratch import scratch_folder

Result = TypeVar("Result")

# These start work sooner than Starlette's threads, and are never all waiting on the database or for memory.
_threads = ThreadPoolExecutor(3 * MAX_WAITING, "offload")


async def offload(work: Callable[[], Result]) -> Result:
    def run() -> Result:
        reserve(0)  # the caller may have left while this waited for a thread
        return work()

    reserve(0)  # which begins to watch for that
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


def _save(source: BinaryIO, path: Path) -> Path:
    with path.open("wb") as target:
        shutil.copyfileobj(source, target)
    return path
