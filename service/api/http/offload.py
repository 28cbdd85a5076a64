"""Work that is too long for the event loop, on a thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from service.memory import MAX_WAITING, reserve

Result = TypeVar("Result")

# These start work sooner than Starlette's threads, and are never all waiting on the database or for memory.
_threads = ThreadPoolExecutor(3 * MAX_WAITING, "offload")


async def offload(work: Callable[..., Result], *arguments: object) -> Result:
    def run() -> Result:
        reserve(0)  # the caller may have left while this waited for a thread
        return work(*arguments)

    reserve(0)  # which begins to watch for that
    return await asyncio.get_running_loop().run_in_executor(_threads, copy_context().run, run)
