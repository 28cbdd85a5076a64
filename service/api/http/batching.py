"""The path that predict, encode, decode, reconstruct and V2 share. Its unit of work is the batch.

Small requests that arrive within two turns of the event loop are checked, converted and passed through the
weights together; none waits on a timer. Any other request is a batch of one, on a thread.
"""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from contextvars import Context
from functools import partial
from typing import Any, Generic

import numpy as np
from fastapi import Request, Response

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.npy import MAGIC as NPY_MAGIC
from service.api.http.bodies import SMALL_JSON_BYTES, Body, receive_body
from service.api.http.cases import Content, model_of, parse, shared_options, to_cases
from service.api.http.offload import offload
from service.api.http.replies import (
    JSON_BYTES_PER_NUMBER,
    JSONReply,
    answer_or_queue,
    array_reply,
    wants_array,
    wants_json,
)
from service.api.http.routing import Options
from service.api.http.tables import has_cells, read_work
from service.inputs import ImageOptions
from service.limits import Limits
from service.memory import reserve
from service.serialising import to_json_for_each_row
from service.store.cache import LoadedModel
from service.store.jobs import MULTIPLY_ADDS_PER_SECOND
from service.tasks.inference import Arrays
from service.tasks.tables import with_rows

# Costs are in multiply-adds, or what takes as long.
TURN_COST = 1.2e8
"""About a millisecond: the most that one request, and then the whole batch, takes from the event loop."""
LEAST_CASE_COST = TURN_COST / 512
LEAST_CALL_COST = TURN_COST / 128
REPLY_NUMBER_COST = 1500
JSON_BYTE_COST = 200
SMALL_BODY_BYTES = 1024 * 1024

AROUND_ONE_IMAGE = {
    (b'{"images":' + space + opening, closing + b"}" + ending)
    for opening, closing in ((b"", b""), (b"[", b"]"))
    for space in (b"", b" ")
    for ending in (b"", b"\n")
}
"""What JSON libraries write before and after the list of a lone image's pixels."""


class Call(Generic[Options]):
    """One request. A subclass says how its route reads, computes and writes."""

    schema: type[Options]
    main_array = "images"
    task: str | None = None
    """What answers a table's rows and files, which are not batched."""
    options: Options
    content: Content | None = None
    row = b""
    future: asyncio.Future[Response | None]

    def __init__(self, request: Request, loaded: LoadedModel, body: Body, limits: Limits) -> None:
        self.request, self.body, self.limits = request, body, limits
        self.loaded, self.model = loaded, loaded.model
        self.text_size = 0 if body.data.startswith(NPY_MAGIC) else len(body.data)

    @classmethod
    async def answer(cls, request: Request, loaded: LoadedModel | None = None) -> Response:
        state = request.scope["state"]
        store, batcher = state["store"], state["batcher"]
        loaded = (
            loaded or store.cache.recall(request.scope["path_params"]["model"]) or await model_of(request)
        )
        call = cls(request, loaded, await receive_body(request, store.settings), store.settings)
        if cls.task and not loaded.model.image_shape and has_cells(call.body, loaded.model):
            return await offload(partial(call.answer_rows, cls.task))
        is_small = call.text_size <= SMALL_JSON_BYTES and len(call.body.data) <= SMALL_BODY_BYTES
        reply: Response | None = await batcher.join(call, len(state["requests"]) == 1) if is_small else None
        return reply or (await offload(partial(batcher.answer, [call])))[0]

    def answer_rows(self, task: str) -> Response:
        work, self.options, cost = read_work(task, self.loaded, self.body, self.schema, self.limits)
        cases = work.arrays["images"]
        numbers = len(cases) * self.reply_width()
        self.limits.check("max_array_values", numbers, "The count of numbers in the reply")
        cost += self.model.cost_of(cases) + REPLY_NUMBER_COST * numbers
        if cost >= MULTIPLY_ADDS_PER_SECOND:
            self.limits.check(
                "max_json_bytes", JSON_BYTES_PER_NUMBER * numbers, "The size in bytes of the result"
            )
            self.compute(
                self.convert(cases[:1])
            )  # a wrong model or layer is refused now, and not by a job later
        return answer_or_queue(self.request, work, cost)

    def plan(self) -> tuple[Hashable, float]:
        """What another call must have in common with this one to share its batch, and this one's cost."""
        data = self.body.data
        start, end = data.rfind(b"[", 0, self.text_size), data.find(b"]", 0, self.text_size)
        is_one_image = 0 < start < 16 and (data[:start], data[end + 1 :]) in AROUND_ONE_IMAGE
        if is_one_image and not self.body.fields and self.model.image_shape and wants_json(self.request):
            self.row = data[start + 1 : end]
            return self.body.content_type, self.model.cost
        self.content, self.options = self.read(self.body)
        if not isinstance(self.content, np.ndarray):
            return None, math.inf
        count = len(self.content)
        cost = self.model.cost_of(self.content) + REPLY_NUMBER_COST * count * self.reply_width()
        return id(self.options), max(cost, count * LEAST_CASE_COST)

    def read(self, body: Body) -> tuple[Content, Options]:
        content, fields = parse(body, self.model, self.limits)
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

    def fields(self, arrays: Arrays) -> dict[str, Any]:
        return {"model": self.loaded.id, **arrays}

    def write(self, arrays: Arrays) -> Response:
        fields = self.fields(arrays)
        if "images" in fields and not wants_array(self.request):
            fields = with_rows(fields, self.model)
        return array_reply(self.request, fields, self.main_array)


class Batcher:
    def __init__(self, observe_batch: Callable[[float], None]) -> None:
        self._observe_batch = observe_batch
        self._queue: deque[Call[Any]] = deque()
        self._loop = asyncio.get_running_loop()
        self._context = Context()  # with no claim in it, so nothing waits for memory on the loop

    def join(self, call: Call[Any], is_alone: bool) -> asyncio.Future[Response | None]:
        """The reply, or None if the call proves too large for the event loop."""
        call.future = self._loop.create_future()
        self._queue.append(call)
        if is_alone:  # nothing can join it, and waiting a turn would cost 6%
            self._context.run(self._take_turn)
        elif len(self._queue) == 1:
            # Requests that are being read now start in the loop's next turn, in time to join this batch.
            self._loop.call_soon(self._loop.call_soon, self._take_turn, context=self._context)
        return call.future

    def answer(self, batch: Sequence[Any]) -> list[Response]:
        first = batch[0]
        content, first.options = _gather(batch)
        # Rows wait for memory before they are converted. Files are counted only once they have been read.
        is_rows = isinstance(content, np.ndarray)
        cases = content if is_rows else first.convert(content)
        numbers = len(cases) * first.reply_width()
        first.limits.check("max_array_values", numbers, "The count of numbers in the reply")
        reserve(first.loaded.memory_for(len(cases), numbers))
        self._observe_batch(len(cases))
        arrays = first.compute(first.convert(cases) if is_rows else cases)
        if len(batch) == 1:
            return [first.write(arrays)]
        if first.content is None:
            return list(map(JSONReply, to_json_for_each_row(first.fields(arrays))))
        replies: list[Response] = []
        end = 0
        for call in batch:
            own = slice(end, end := end + len(call.content))
            replies.append(call.write({name: array[own] for name, array in arrays.items()}))
        return replies

    def _take_turn(self) -> None:
        batches, spent = defaultdict(list), 0.0
        while self._queue and spent < TURN_COST:
            call = self._queue.popleft()
            if call.future.cancelled():
                continue
            try:
                key, cost = call.plan()
            except Exception as error:
                call.future.set_exception(error)
                continue
            finally:
                spent += JSON_BYTE_COST * call.text_size
            if cost > TURN_COST:
                call.future.set_result(None)
            else:
                batches[type(call), call.loaded, key].append(call)
                spent += max(cost, LEAST_CALL_COST)
        if self._queue:
            self._loop.call_soon(self._take_turn, context=self._context)
        for batch in batches.values():
            self._settle(batch)

    def _settle(self, batch: list[Call[Any]]) -> None:
        try:
            replies = self.answer(batch)
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(error)
            else:  # halving finds the bad requests, which get their own messages and harm no other
                self._settle(batch[: len(batch) // 2])
                self._settle(batch[len(batch) // 2 :])
        else:
            for call, reply in zip(batch, replies, strict=True):
                call.future.set_result(reply)


def _gather(batch: Sequence[Any]) -> tuple[Content, Any]:
    """What the whole batch holds, and its options."""
    first = batch[0]
    if len(batch) == 1:
        return first.read(first.body) if first.content is None else (first.content, first.options)
    if first.content is not None:
        return np.concatenate([call.content for call in batch]), first.options
    # Lone images are parsed as one body. No row holds a bracket, so none can pass for two.
    data = b'{"images":[[%b]]}' % b"],[".join([call.row for call in batch])
    content, options = first.read(first.body._replace(data=data))
    if len(content) != len(batch):
        raise InvalidInputError("A row is not a whole image.")
    return content, options
