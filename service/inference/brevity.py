"""What the event loop may do itself. Work of under a millisecond costs less in place than on a thread."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from service.registry.cache import LoadedModel

Result = TypeVar("Result")

BRIEF_JSON_BYTES = 128 * 1024
BRIEF_BINARY_BYTES = 1024 * 1024
BRIEF_REPLY_NUMBERS = 10_000
BRIEF_MULTIPLY_ADDS = 10**7


def brief_batch(loaded: LoadedModel) -> int:
    """The most cases that go through this model briefly."""
    return min(BRIEF_MULTIPLY_ADDS // loaded.cost, 32)


async def off_loop(work: Callable[[], Result]) -> Result:
    # asyncio's own threads start work sooner than Starlette's, and are never all waiting on the database.
    return await asyncio.get_running_loop().run_in_executor(None, work)


async def off_loop_unless(is_brief: bool, work: Callable[[], Result]) -> Result:
    return work() if is_brief else await off_loop(work)
