"""The path that predict, encode, decode, reconstruct and V2 share. Its unit of work is the batch.

Small requests that arrive in the same turn of the event loop are checked, converted and passed through the
weights together; none waits for a batch to fill. Any other request is a batch of one, on a thread.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any, Generic, TypeAlias

import numpy as np
from fastapi import Request, Response
from numpy.typing import NDArray

from rbm_engine.arrays import Floats
from rbm_engine.io.npy import MAGIC as NPY_MAGIC
from service.api.http.bodies import SMALL_JSON_BYTES, Body, receive_body
from service.api.http.cases import Content, model_of, parse, shared_options, to_cases
from service.api.http.offload import offload
from service.api.http.replies import array_reply
from service.api.http.routing import Options, store_of
from service.inputs import ImageOptions
from service.limits import Limits
from service.memory import reserve
from service.store.cache import LoadedModel

Arrays: TypeAlias = dict[str, NDArray[Any]]
"""Each has a row for each case."""

# Costs are in multiply-adds, or what takes as long.
TURN_COST = 1.2e8
"""About a millisecond: the most that one request, and then the whole batch, takes from the event loop."""
LEAST_CASE_COST = TURN_COST / 512
REPLY_NUMBER_COST = 1500
JSON_BYTE_COST = 200
SMALL_BODY_BYTES = 1024 * 1024


class Call(Generic[Options]):
    """One request. A subclass says how its route reads, computes and writes."""

    schema: type[Options]
    options: Options
    content: Content | None = None
    future: asyncio.Future[Response | None]

    def __init__(self, request: Request, loaded: LoadedModel, body: Body, limits: Limits) -> None:
        self.request, self.body, self.limits = request, body, limits
        self.loaded, self.model = loaded, loaded.model

    @classmethod
    async def answer(cls, request: Request, loaded: LoadedModel | None = None) -> Response:
        limits = store_of(request).settings
        call = cls(request, loaded or await model_of(request), await receive_body(request, limits), limits)
        batcher: Batcher = request.scope["state"]["batcher"]
        is_small = len(call.body.data) <= SMALL_BODY_BYTES and call.text_size() <= SMALL_JSON_BYTES
        reply = await batcher.join(call) if is_small else None
        return reply or await offload(lambda: batcher.answer_alone(call))

    def text_size(self) -> int:
        """How much of the body needs parsing."""
        return 0 if self.body.data.startswith(NPY_MAGIC) else len(self.body.data)

    def read(self) -> tuple[Content, Options]:
        content, fields = parse(self.body, self.model, self.limits)
        return content, shared_options(self.schema, fields)

    def reply_width(self) -> int:
        """The numbers in the reply, for each case."""
        return self.model.width

    def convert(self, content: Content) -> Floats:
        assert isinstance(self.options, ImageOptions)
        return to_cases(content, self.model, self.options, self.limits)

    def compute(self, cases: Floats) -> Arrays:
        """It may depend only on the model and the options, since `cases` may be several requests'."""
        raise NotImplementedError

    def write(self, arrays: Arrays) -> Response:
        return array_reply(self.request, {"model": self.loaded.id, **arrays}, "images")


def classify(loaded: LoadedModel, cases: Floats) -> Arrays:
    indices, confidence, probabilities, unfamiliar = loaded.model.predict(cases)
    labels = loaded.labels[indices]
    return {
        "labels": labels,
        "confidence": confidence,
        "probabilities": probabilities,
        "unfamiliar": unfamiliar,
    }


class Batcher:
    def __init__(self, observe_batch: Callable[[float], None]) -> None:
        self._observe_batch = observe_batch
        self._queue: deque[Call[Any]] = deque()
        self._loop = asyncio.get_running_loop()
        self._context = Context()  # with no claim in it, so nothing waits for memory on the loop

    def join(self, call: Call[Any]) -> asyncio.Future[Response | None]:
        """The reply, or None if the call proves too large for the event loop."""
        if not self._queue:
            self._loop.call_soon(self._take_turn, context=self._context)
        self._queue.append(call)
        call.future = self._loop.create_future()
        return call.future

    def answer_alone(self, call: Call[Any]) -> Response:
        if call.content is None:
            call.content, call.options = call.read()
        return call.write(self._compute(call, call.content))

    def _take_turn(self) -> None:
        batches, spent = defaultdict(list), 0.0
        while self._queue and spent < TURN_COST:
            call = self._queue.popleft()
            if call.future.cancelled():
                continue
            spent += JSON_BYTE_COST * call.text_size()
            try:
                call.content, call.options = call.read()
                case_cost = max(call.model.cost + REPLY_NUMBER_COST * call.reply_width(), LEAST_CASE_COST)
            except Exception as error:
                call.future.set_exception(error)
                continue
            if isinstance(call.content, np.ndarray) and (cost := len(call.content) * case_cost) <= TURN_COST:
                batches[type(call), call.loaded, id(call.options)].append(call)
                spent += cost
            else:
                call.future.set_result(None)
        if self._queue:
            self._loop.call_soon(self._take_turn, context=self._context)
        for batch in batches.values():
            self._answer(batch)

    def _answer(self, batch: Sequence[Any]) -> None:
        try:
            rows = batch[0].content if len(batch) == 1 else np.concatenate([call.content for call in batch])
            arrays, end, replies = self._compute(batch[0], rows), 0, []
            for call in batch:
                own = slice(end, end := end + len(call.content))
                replies.append(call.write({name: array[own] for name, array in arrays.items()}))
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(error)
            else:  # halving finds the bad requests, which get their own messages and harm no other
                self._answer(batch[: len(batch) // 2])
                self._answer(batch[len(batch) // 2 :])
        else:
            for call, reply in zip(batch, replies, strict=True):
                call.future.set_result(reply)

    def _compute(self, call: Call[Any], content: Content) -> Arrays:
        cases = call.convert(content)
        numbers = len(cases) * call.reply_width()
        call.limits.check("max_array_values", numbers, "The count of numbers in the reply")
        reserve(call.loaded.memory_for(len(cases), numbers))
        self._observe_batch(len(cases))
        return call.compute(cases)
