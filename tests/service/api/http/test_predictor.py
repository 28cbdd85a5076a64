import asyncio

import numpy as np

from rbm_engine import model_file
from rbm_engine.errors import EngineError
from rbm_engine.shipped import SHIPPED_MODEL
from service.api.http.predictor import Predictor
from service.store.cache import LoadedModel
from tests.support.calls import digits

LOADED = LoadedModel("shipped", model_file.load(SHIPPED_MODEL))
IMAGES, LABELS = digits(3)


def predict_together(*batches):
    sizes = []

    async def ask():
        predictor = Predictor(sizes.append)
        return await asyncio.gather(*(predictor.predict(LOADED, b) for b in batches), return_exceptions=True)

    return asyncio.run(ask()), sizes


def test_requests_in_one_turn_share_a_pass():
    (first, second), sizes = predict_together(IMAGES[:1], IMAGES[1:])
    assert sizes == [3]
    assert [*first.indices, *second.indices] == LABELS.tolist()


def test_one_bad_request_does_not_fail_its_batch():
    (good, bad), _ = predict_together(IMAGES[:1], np.full((1, 256), 7, np.float32))
    assert good.indices[0] == LABELS[0]
    assert isinstance(bad, EngineError)


def test_batching_resumes_after_a_run_of_lone_requests():
    sizes = []

    async def ask():
        predictor = Predictor(sizes.append)
        for _ in range(20):
            await predictor.predict(LOADED, IMAGES[:1])
        await asyncio.gather(*(predictor.predict(LOADED, IMAGES[:1]) for _ in range(30)))

    asyncio.run(ask())
    assert sum(sizes) == 50
    assert sizes[-1] > 20
