import asyncio
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from fastapi import Request

from rbm_engine import model_file
from rbm_engine.errors import InvalidInputError
from rbm_engine.shipped import SHIPPED_MODEL
from service.api.http.batching import Batcher
from service.api.inference import Encode, Predict, Reconstruct
from service.api.open_inference import Infer
from service.limits import Limits
from service.store.cache import LoadedModel
from tests.support.calls import digits, npy

LOADED = LoadedModel("shipped", model_file.load(SHIPPED_MODEL), size=0)
IMAGES, LABELS = digits(8)


def images(rows, **options):
    return json.dumps({"images": rows.tolist(), **options}).encode()


def answer_together(*calls, loaded=LOADED):
    """Each reply or error, and the sizes of the passes in each turn of the event loop."""
    turns = [[]]

    async def ask(kind, body, state):
        async def receive():
            return {"type": "http.request", "body": body, "more_body": False}

        scope = {"type": "http", "headers_by_name": {}, "query_string": b"", "state": state}
        request = Request(scope | {"path_params": {"model": "default"}}, receive)
        return json.loads((await kind.answer(request, loaded)).body)

    async def ask_all():
        batcher = Batcher(lambda size: turns[-1].append(size))
        state = {"store": SimpleNamespace(settings=Limits()), "batcher": batcher, "requests": calls}
        replies = asyncio.gather(*(ask(*call, state) for call in calls), return_exceptions=True)
        while not replies.done():
            turns.append([])
            await asyncio.sleep(0)
        return replies.result()

    return asyncio.run(ask_all()), [sizes for sizes in turns if sizes]


def test_json_and_npy_in_one_turn_share_a_pass():
    (first, second), turns = answer_together((Predict, images(IMAGES[:2])), (Predict, npy(IMAGES[2])))
    assert turns == [[3]]
    assert (first["labels"], second["labels"]) == (LABELS[:2].tolist(), [LABELS[2]])


def test_v2_requests_share_a_pass_and_keep_their_ids():
    tensors = [{"name": "x", "shape": [256], "datatype": "FP32", "data": row.tolist()} for row in IMAGES]
    bodies = [json.dumps({"id": str(at), "inputs": [each]}).encode() for at, each in enumerate(tensors)]
    replies, turns = answer_together(*((Infer, body) for body in bodies))
    assert turns == [[8]]
    assert [(int(r["id"]), *r["outputs"][0]["data"]) for r in replies] == list(enumerate(LABELS))


def test_only_requests_with_the_same_options_are_joined():
    inverted = (Predict, images(1 - IMAGES[0], pixel_range=[1, 0]))
    replies, turns = answer_together(inverted, (Predict, images(IMAGES[0])), inverted)
    assert turns == [[2, 1]]
    assert [reply["labels"] for reply in replies] == [[LABELS[0]]] * 3


def test_a_seed_gives_the_same_states_in_any_company():
    sampled = (Encode, images(IMAGES[0], sample=True, seed=1))
    (alone,), _ = answer_together(sampled)
    assert answer_together(sampled, sampled) == ([alone, alone], [[2]])


@pytest.mark.parametrize(
    ("bad", "phrase"),
    [
        (npy(np.full((1, 256), np.nan)), "images[0][0] is nan"),
        (npy(np.full(256, 7)), "7 to 7"),
        (b"{", "JSON"),
        (images(np.full(256, 7)), "7 to 7"),
        (b'{"images": [0, x]}', "column 16"),
    ],
)
def test_a_bad_request_gets_its_own_message_and_harms_no_other(bad, phrase):
    calls = [(Predict, images(row)) for row in IMAGES]
    replies, _ = answer_together(*calls[:5], (Predict, bad), *calls[5:])
    error = replies.pop(5)
    assert isinstance(error, InvalidInputError)
    assert phrase in str(error)
    assert [reply["labels"] for reply in replies] == LABELS[:, None].tolist()


def test_a_crowd_is_answered_over_several_turns():
    replies, turns = answer_together(*[(Predict, npy(IMAGES))] * 500)
    assert all(reply["labels"] == LABELS.tolist() for reply in replies)
    assert 100 < max(map(sum, turns)) <= 512


def test_lone_images_get_what_they_would_get_alone():
    named = replace(LOADED.model, classes=tuple(f'{digit}%b],["\0' for digit in range(10)))
    for loaded in (LOADED, LoadedModel("named", named, size=0)):
        for kind in (Predict, Encode, Reconstruct):
            calls = [(kind, images(IMAGES[0])), (kind, images(IMAGES[1:2]))]
            replies, turns = answer_together(*calls, loaded=loaded)
            assert turns == [[2]]
            for call, reply in zip(calls, replies, strict=True):
                (alone,), _ = answer_together(call, loaded=loaded)
                assert list(reply) == list(alone)
                for name, value in alone.items():
                    is_real = np.array(value).dtype.kind == "f"
                    assert reply[name] == (pytest.approx(np.array(value), abs=1e-4) if is_real else value)


@pytest.mark.parametrize(
    "rows",
    [[b"0," * 15 + b"0"] * 16, [b'"', b"0," * 255 + b"0", b'"'], [b"0," * 254 + b"0", b"0," * 256 + b"0"]],
)
def test_parts_of_images_do_not_add_up_to_whole_ones(rows):
    replies, _ = answer_together(*((Predict, b'{"images":[%b]}' % row) for row in rows))
    assert [isinstance(reply, dict) for reply in replies] == [row.count(b",") == 255 for row in rows]
