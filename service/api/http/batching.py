"""Joins the small requests that arrive within two turns of the event loop. None of them waits on a timer."""

import asyncio
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any, TypeVar

Result = TypeVar("Result")

TURN_COST = 1.2e8
"""About a millisecond's multiply-adds: the most that one request, and then one turn, takes from the loop."""
LEAST_COST = TURN_COST / 512

_Entry = tuple[tuple[Any, ...], object, float, asyncio.Future[Any]]


class Batcher(threading.local):
    """Each thread has a queue of its own, since a test client may run event loops on several."""

    def __init__(self) -> None:
        self._queue: deque[_Entry] = deque()

    def join(
        self,
        process: Callable[..., Sequence[Result]],
        shared: tuple[object, ...],
        item: object,
        cost: float,
        is_alone: bool,
    ) -> asyncio.Future[Result | None]:
        """This item's entry in `process(*shared, items)`, or None if that raises for it.

        It runs in an empty context, and so with no claim on memory: waiting for some would stop the loop.
        """
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result | None] = loop.create_future()
        self._queue.append(((process, *shared), item, cost, future))
        if is_alone:  # nothing can join it, and waiting a turn would cost 6%
            Context().run(self._take_turn)
        elif len(self._queue) == 1:
            # Requests that are being read now start in the loop's next turn, in time to join this batch.
            loop.call_soon(loop.call_soon, self._take_turn, context=Context())
        return future

    def _take_turn(self) -> None:
        batches, spent = defaultdict(list), 0.0
        while self._queue and spent < TURN_COST:
            key, item, cost, future = self._queue.popleft()
            if not future.cancelled():
                batches[key].append((item, future))
                spent += max(cost, LEAST_COST)
        if self._queue:
            asyncio.get_running_loop().call_soon(self._take_turn)
        for key, batch in batches.items():
            _settle(key, batch)


def _settle(key: tuple[Any, ...], batch: list[tuple[object, asyncio.Future[Any]]]) -> None:
    process, *shared = key
    try:
        results = process(*shared, [item for item, _ in batch])
    except Exception:
        if len(batch) > 1:  # halving finds the bad requests, which harm no other
            _settle(key, batch[: len(batch) // 2])
            _settle(key, batch[len(batch) // 2 :])
            return
        results = [None]
    for (_, future), result in zip(batch, results, strict=True):
        future.set_result(result)
