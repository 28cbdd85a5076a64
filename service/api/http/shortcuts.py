"""Quicker ways to the answer of a small request: on the event loop, together with others like it.

Each gives None where it does not apply or anything goes wrong. The request then takes the ordinary path,
on a thread, and that path alone words any refusal.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
from fastapi import Request, Response
from numpy.typing import NDArray

from rbm_engine.errors import EngineError
from service.api.http.batching import LEAST_COST, TURN_COST
from service.api.http.bodies import SMALL_JSON_BYTES, Body
from service.api.http.cases import read_numbers
from service.api.http.replies import JSONReply, cost_with_reply
from service.api.http.state import State, state_of
from service.memory import current_claim
from service.operations.cases import Cases
from service.operations.operation import Arrays, Fields, RowByRow, Work
from service.serialising import to_json, to_json_for_each_row
from service.store.cache import LoadedModel

Question: TypeAlias = tuple[RowByRow, Work, Callable[[Fields], Response]]
"""A request once it has been read, and what writes its reply."""

SMALL_BODY_BYTES = 1024 * 1024

_AROUND_ONE_IMAGE = {
    (b'{"images":' + space + opening, closing + b"}" + ending)
    for opening, closing in ((b"", b""), (b"[", b"]"))
    for space in (b"", b" ")
    for ending in (b"", b"\n")
}
"""What JSON libraries write before and after the list of a lone image's pixels."""


def is_small(body: Body, json_size: int) -> bool:
    return json_size <= SMALL_JSON_BYTES and len(body.data) <= SMALL_BODY_BYTES and not body.files


async def answer_with_others(
    request: Request, read: Callable[[], Question], as_json: bool
) -> Response | None:
    """One pass through the weights serves all the requests that have the same model and options."""
    state, token = state_of(request), current_claim.set(None)  # waiting for memory would stop the loop
    try:
        operation, work, write = read()
        cost = max(cost_with_reply(operation, work, as_json), len(work.cases) * LEAST_COST)
        if cost > TURN_COST or work.cases.pictures:
            return None
        shared = state, work.loaded, operation
        arrays = await state.batcher.join(_compute_each, shared, work.cases.values, cost, _is_alone(request))
        return write(operation.finish(work.loaded, arrays)) if arrays else None
    except EngineError:
        return None
    finally:
        current_claim.reset(token)


async def answer_lone_image(
    request: Request, kind: type[RowByRow], loaded: LoadedModel, body: Body
) -> Response | None:
    """The commonest request, one image with no options, is also parsed and written with the others."""
    data = body.data
    start, end = data.rfind(b"["), data.find(b"]")
    if not 0 < start < 16 or (data[:start], data[end + 1 :]) not in _AROUND_ONE_IMAGE or body.fields:
        return None
    if body.is_array or not loaded.model.image_shape or loaded.model.cost > TURN_COST:
        return None
    state = state_of(request)
    text = await state.batcher.join(
        _answer_each, (state, loaded, kind), data[start + 1 : end], loaded.model.cost, _is_alone(request)
    )
    return JSONReply(text) if text else None


def _is_alone(request: Request) -> bool:
    """Only our own protocol knows of the requests that have been read and have not begun."""
    return len(request.scope.get("state", {}).get("requests", ())) == 1


def _compute(state: State, loaded: LoadedModel, operation: RowByRow, cases: Cases) -> Arrays:
    arrays = operation.compute(loaded, operation.inputs(Work(state.store, loaded, cases)))
    state.metrics.batches.append(len(cases))
    return arrays


def _compute_each(
    state: State, loaded: LoadedModel, operation: RowByRow, parts: list[NDArray[Any]]
) -> list[Arrays]:
    if len(parts) == 1:
        return [_compute(state, loaded, operation, Cases(parts[0]))]
    arrays = _compute(state, loaded, operation, Cases(np.concatenate(parts)))
    spans = pairwise(accumulate(map(len, parts), initial=0))
    return [{name: array[start:end] for name, array in arrays.items()} for start, end in spans]


def _answer_each(state: State, loaded: LoadedModel, kind: type[RowByRow], images: list[bytes]) -> list[bytes]:
    # The lists of pixels hold no brackets, so joining them cannot add an image.
    body = Body(b'{"images":[[%b]]}' % b"],[".join(images), b"", (), {})
    operation, cases = read_numbers(body, kind, loaded.model, state.store.settings)
    if len(cases) != len(images):
        raise EngineError("A row is not a whole image.")
    fields = operation.finish(loaded, _compute(state, loaded, operation, cases))
    return to_json_for_each_row(fields) if len(images) > 1 else [to_json(fields)]
