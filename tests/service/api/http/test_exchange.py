import asyncio
import gzip
import json
import zlib
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from service.api.http.exchange import Exchange
from service.errors import BusyError
from service.memory import Budget
from tests.support.calls import digits, npy, npz, ok, refused

PREDICT = "/v1/models/default/predict"
GZIP = {"Content-Encoding": "gzip"}
IMAGES, LABELS = digits(600)


@pytest.mark.parametrize("count", [1, 600])
def test_a_compressed_body_gives_the_same_answer(api, count):
    for body in (npy(IMAGES[:count]), json.dumps({"images": IMAGES[:count].tolist()}).encode()):
        packed, labels = gzip.compress(body, 1), ok(api.post(PREDICT, content=body))["labels"]
        in_two_members = gzip.compress(body[:100], 1) + gzip.compress(body[100:], 1)
        in_pieces = iter([packed[:5], packed[5:-3], packed[-3:]])
        for content in (packed, in_two_members, in_pieces):
            assert ok(api.post(PREDICT, content=content, headers=GZIP))["labels"] == labels
        deflated = api.post(PREDICT, content=zlib.compress(body, 1), headers={"Content-Encoding": "deflate"})
        assert ok(deflated)["labels"] == labels


def test_any_route_takes_a_compressed_body(api):
    sampled = api.post("/v1/models/default/sample", content=gzip.compress(b'{"count": 2}'), headers=GZIP)
    assert len(ok(sampled)["images"]) == 2
    form = httpx.Request("POST", "/", files={"file": npz(x=IMAGES, y=LABELS)})
    headers = GZIP | {"Content-Type": form.headers["content-type"]}
    uploaded = ok(api.post("/v1/datasets", content=gzip.compress(form.read(), 1), headers=headers), 201)
    assert uploaded["counts"]["train"] == 600


@pytest.mark.parametrize("path", [PREDICT, "/v1/jobs"])
def test_bad_compression_is_named(api, path):
    refused(api.post(path, content=b'{"images": []}', headers=GZIP), 400, "not compressed")
    refused(api.post(path, content=gzip.compress(npy(np.zeros(256)))[:-4], headers=GZIP), 400, "cut short")
    refused(api.post(path, content=b"{}", headers={"Content-Encoding": "br"}), 415, "gzip")


def test_a_reply_made_on_the_event_loop_needs_room_unless_it_is_small():
    async def exchange():
        return Exchange({"method": "POST"}, None, None, store, b"id", "")

    store = SimpleNamespace(budget=Budget(10**6), settings=None)
    first, second = asyncio.run(exchange()), asyncio.run(exchange())
    first.claim_reply(500_000)
    assert store.budget.held == 500_000
    second.claim_reply(1000)
    with pytest.raises(BusyError):
        second.claim_reply(500_000)
    first.close()
    assert store.budget.held == 0
