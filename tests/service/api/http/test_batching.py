import asyncio
import json
from dataclasses import replace

import httpx
import numpy as np
import pytest

from rbm_engine import model_file
from rbm_engine.shipped import SHIPPED_MODEL
from service.api.http import shortcuts
from tests.support.calls import digits, npy, ok, refused

Predict, Encode, Reconstruct = (f"/v1/models/{{}}/{name}" for name in ("predict", "encode", "reconstruct"))
Infer = "/v2/models/{}/infer"
IMAGES, LABELS = digits(8)


def images(rows, **options):
    return json.dumps({"images": rows.tolist(), **options}).encode()


@pytest.fixture
def answer_together(api, monkeypatch):
    """Gives each reply, and the sizes of the passes in each turn of the event loop."""
    turns, compute = [[]], shortcuts._compute

    def noting(state, loaded, operation, cases):
        arrays = compute(state, loaded, operation, cases)
        turns[-1].append(len(cases))
        return arrays

    async def ask_all(calls, model):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(api.app), base_url="http://rbm") as client:
            await client.get(f"/v2/models/{model}/ready")
            replies = asyncio.gather(*(client.post(path.format(model), content=body) for path, body in calls))
            while not replies.done():
                turns.append([])
                await asyncio.sleep(0)
            return [reply.json() if reply.is_success else reply for reply in replies.result()]

    def answer(*calls, model="default"):
        turns[:] = [[]]
        return asyncio.run(ask_all(calls, model)), [sizes for sizes in turns if sizes]

    monkeypatch.setattr(shortcuts, "_compute", noting)
    return answer


def test_json_and_npy_in_one_turn_share_a_pass(answer_together):
    (first, second), turns = answer_together((Predict, images(IMAGES[:2])), (Predict, npy(IMAGES[2])))
    assert turns == [[3]]
    assert (first["labels"], second["labels"]) == (LABELS[:2].tolist(), [LABELS[2]])


def test_v2_requests_share_a_pass_and_keep_their_ids(answer_together):
    tensors = [{"name": "x", "shape": [256], "datatype": "FP32", "data": row.tolist()} for row in IMAGES]
    bodies = [json.dumps({"id": str(at), "inputs": [each]}).encode() for at, each in enumerate(tensors)]
    replies, turns = answer_together(*((Infer, body) for body in bodies))
    assert turns == [[8]]
    assert [(int(r["id"]), *r["outputs"][0]["data"]) for r in replies] == list(enumerate(LABELS))


def test_only_requests_with_the_same_options_are_joined(answer_together):
    inverted = (Predict, images(1 - IMAGES[0], pixel_range=[1, 0]))
    replies, turns = answer_together(inverted, (Predict, images(IMAGES[0])), inverted)
    assert turns == [[2, 1]]
    assert [reply["labels"] for reply in replies] == [[LABELS[0]]] * 3


def test_a_seed_gives_the_same_states_in_any_company(answer_together):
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
def test_a_bad_request_gets_its_own_message_and_harms_no_other(answer_together, bad, phrase):
    calls = [(Predict, images(row)) for row in IMAGES]
    replies, _ = answer_together(*calls[:5], (Predict, bad), *calls[5:])
    refused(replies.pop(5), 422, phrase)
    assert [reply["labels"] for reply in replies] == LABELS[:, None].tolist()


def test_a_crowd_is_answered_over_several_turns(answer_together):
    replies, turns = answer_together(*[(Predict, npy(IMAGES))] * 150)
    assert all(reply["labels"] == LABELS.tolist() for reply in replies)
    assert 100 < max(map(sum, turns)) <= 512


def test_lone_images_get_what_they_would_get_alone(answer_together, api):
    named = replace(model_file.load(SHIPPED_MODEL), classes=tuple(f'{digit}%b],["\0' for digit in range(10)))
    for model in ("default", ok(api.post("/v1/models", files={"file": model_file.dumps(named)}), 201)["id"]):
        for kind in (Predict, Encode, Reconstruct):
            calls = [(kind, images(IMAGES[0])), (kind, images(IMAGES[1:2]))]
            replies, turns = answer_together(*calls, model=model)
            assert turns == [[2]]
            for call, reply in zip(calls, replies, strict=True):
                (alone,), _ = answer_together((call[0] + "?pixel_range=0,1", call[1]), model=model)
                assert list(reply) == list(alone)
                for name, value in alone.items():
                    is_real = np.array(value).dtype.kind == "f"
                    assert reply[name] == (pytest.approx(np.array(value), abs=1e-4) if is_real else value)


@pytest.mark.parametrize(
    "rows",
    [[b"0," * 15 + b"0"] * 16, [b'"', b"0," * 255 + b"0", b'"'], [b"0," * 254 + b"0", b"0," * 256 + b"0"]],
)
def test_parts_of_images_do_not_add_up_to_whole_ones(answer_together, rows):
    replies, _ = answer_together(*((Predict, b'{"images":[%b]}' % row) for row in rows))
    assert [isinstance(reply, dict) for reply in replies] == [row.count(b",") == 255 for row in rows]
