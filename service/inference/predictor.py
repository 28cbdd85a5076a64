"""Classifies small requests together and large ones on a thread.

Requests that arrive in the same turn of the event loop share one pass through the weights. None waits
for a batch to fill, so a lone caller pays almost nothing for this.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from starlette.concurrency import run_in_threadpool

from rbm_engine.arrays import Floats
from rbm_engine.model import Prediction
from service.inference.brevity import brief_batch
from service.registry.cache import LoadedModel


class _Waiting(NamedTuple):
    inputs: Floats
    future: asyncio.Future[Prediction]


class Predictor:
    def __init__(self, observe_batch: Callable[[float], None]) -> None:
        self._observe_batch = observe_batch
        self._waiting: dict[str, list[_Waiting]] = {}

    async def predict(self, loaded: LoadedModel, inputs: Floats) -> Prediction:
        if len(inputs) > brief_batch(loaded):
            return await run_in_threadpool(self._classify, loaded, inputs)
        loop = asyncio.get_running_loop()
        batch = self._waiting.setdefault(loaded.id, [])
        if not batch:
            loop.call_soon(self._flush, loaded)
        future: asyncio.Future[Prediction] = loop.create_future()
        batch.append(_Waiting(inputs, future))
        return await future

    def _flush(self, loaded: LoadedModel) -> None:
        self._answer(loaded, [each for each in self._waiting.pop(loaded.id) if not each.future.cancelled()])

    def _answer(self, loaded: LoadedModel, batch: list[_Waiting]) -> None:
        if len(batch) == 1:
            try:
                batch[0].future.set_result(self._classify(loaded, batch[0].inputs))
            except Exception as error:
                batch[0].future.set_exception(error)
            return
        try:
            together = self._classify(loaded, np.concatenate([each.inputs for each in batch]))
        except Exception:
            # One caller's bad input must not fail the others.
            for each in batch:
                self._answer(loaded, [each])
            return
        start = 0
        for inputs, future in batch:
            rows = slice(start, start := start + len(inputs))
            future.set_result(Prediction._make([array[rows] for array in together]))

    def _classify(self, loaded: LoadedModel, inputs: Floats) -> Prediction:
        self._observe_batch(len(inputs))
        return loaded.model.predict(inputs)
