"""Classifies small requests together and large ones on a thread.

Requests that arrive in the same turn of the event loop share one pass through the weights. None waits
for a batch to fill.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.model import Prediction
from service.api.http.offload import inline_batch, offload
from service.store.cache import LoadedModel

PROBE_INTERVAL = 8
"""After this many unbatched requests in a row, only one in this many yields to let a batch form."""


class _Waiting(NamedTuple):
    inputs: Floats
    future: asyncio.Future[Prediction]


class Predictor:
    def __init__(self, observe_batch: Callable[[float], None]) -> None:
        self._observe_batch = observe_batch
        self._waiting: dict[str, list[_Waiting]] = {}
        self._unbatched = 0

    async def predict(self, loaded: LoadedModel, inputs: Floats) -> Prediction:
        if len(inputs) > inline_batch(loaded):
            return await offload(partial(self._classify, loaded, inputs))
        if self._unbatched > PROBE_INTERVAL and self._unbatched % PROBE_INTERVAL:
            self._unbatched += 1
            return self._classify(loaded, inputs)
        batch = self._waiting.setdefault(loaded.id, [])
        future: asyncio.Future[Prediction] = asyncio.Future()
        batch.append(_Waiting(inputs, future))
        if len(batch) == 1:
            # The first to arrive lets the rest of this turn's requests join, and then answers them all.
            try:
                await asyncio.sleep(0)
            finally:
                del self._waiting[loaded.id]
                self._unbatched = self._unbatched + 1 if len(batch) == 1 else 0
                self._answer(loaded, [each for each in batch if not each.future.cancelled()])
        return await future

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
        indices, confidence, probabilities, unfamiliar = together
        start = 0
        for inputs, future in batch:
            rows = slice(start, start := start + len(inputs))
            future.set_result(
                Prediction(indices[rows], confidence[rows], probabilities[rows], unfamiliar[rows])
            )

    def _classify(self, loaded: LoadedModel, inputs: Floats) -> Prediction:
        self._observe_batch(len(inputs))
        return loaded.model.predict(inputs)
