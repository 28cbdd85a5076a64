"""What every operation shares: one reader of bodies, and a job whenever the cost calls for one."""

import asyncio
import base64
import io
import json
import threading

import httpx
import numpy as np
import pytest
from PIL import Image

from service.api import operations
from service.api.http import shortcuts
from service.operations import OPERATIONS, inference
from tests.support.calls import ENDLESS, QUICK, answer, digits, npy, npz, ok, refused, train, upload
from tests.support.processes import eventually

IMAGES, LABELS = digits(4)
DEFAULT = "/v1/models/default"
WAIT = {"Prefer": "wait=120"}


def picture(image, kind="PNG"):
    buffer = io.BytesIO()
    Image.fromarray((255 - 255 * image).astype(np.uint8).reshape(16, 16)).resize((64, 64)).save(buffer, kind)
    return buffer.getvalue()


@pytest.fixture
def always_a_job(monkeypatch):
    def switch():
        monkeypatch.setattr(operations, "is_long", lambda cost: True)
        monkeypatch.setattr(shortcuts, "is_small", lambda *_: False)

    return switch


@pytest.fixture(scope="module")
def table_model(api):
    rows = np.random.default_rng(0).normal(size=(60, 3)).round(2)
    lines = ["a,b,c,kind", *(f"{a},{b},{c},{'yes' if a > 0 else 'no'}" for a, b, c in rows)]
    return train(api, dataset=upload(api, "\n".join(lines).encode())["id"])["model"]


BODIES = {
    "predict": {"files": [("file", picture(image)) for image in IMAGES]},
    "read": {"json": {"pictures": [base64.b64encode(picture(IMAGES[0])).decode(), "!"]}},
    "encode": {"content": npy(IMAGES * 255), "params": {"pixel_range": "0,255"}},
    "decode": {"json": {"features": [[0, 1] * 8]}},
    "reconstruct": {"json": {"images": IMAGES.tolist()}},
    "sample": {"json": {"images": IMAGES.tolist(), "seed": 0, "steps": 2}},
    "inpaint": {"content": npy(np.where(np.arange(256) < 128, IMAGES, np.nan))},
    "score": {"content": npy(IMAGES)},
    "evaluate": {"json": {"dataset": "mnist-5k"}},
    "log_z": {},
}


@pytest.mark.parametrize("kind", OPERATIONS)
def test_a_job_gives_what_the_request_would_have(api, small_model, always_a_job, kind):
    path = f"/v1/models/{small_model}/{OPERATIONS[kind].path()}"
    at_once = answer(api, api.post(path, **BODIES[kind]))
    always_a_job()
    assert ok(api.post(path, **BODIES[kind], headers=WAIT)) == at_once
    assert ok(api.get("/v1/jobs?limit=1"))["items"][0]["kind"] == kind


@pytest.mark.parametrize("count", [2, 800])
@pytest.mark.parametrize("accept", ["application/x-npy", "text/csv"])
def test_a_caller_who_waits_gets_the_form_that_it_asked_for(api, always_a_job, count, accept):
    def predict():
        return api.post(
            f"{DEFAULT}/predict", content=npy(digits(count)[0]), headers=WAIT | {"Accept": accept}
        )

    at_once = predict()
    always_a_job()
    waited = predict()
    assert [waited.headers[name] for name in ("content-type", "rbm-model")] == [
        at_once.headers[name] for name in ("content-type", "rbm-model")
    ]
    assert waited.content == at_once.content


def test_waiting_ends_with_the_job_or_with_the_time(api):
    assert ok(api.post("/v1/jobs", json=QUICK, headers={"Prefer": "respond-async, WAIT = 120"}))["result"]
    job = ok(api.post("/v1/jobs", json=ENDLESS, headers={"Prefer": "wait=1"}), 202)
    assert ok(api.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=soon"}))["result"] is None
    ok(api.post(f"/v1/jobs/{job['id']}/cancel"))


def test_a_job_that_fails_while_its_caller_waits_is_a_refusal(api, always_a_job):
    always_a_job()
    reply = api.post(f"{DEFAULT}/predict", files={"file": ("torn.png", b"\x89PNG")}, headers=WAIT)
    refused(reply, 422, "torn.png")
    assert reply.json()["type"] == "urn:rbm:job-failed"
    assert ok(api.get(f"/v1/jobs/{reply.json()['job']}"))["status"] == "failed"


def test_any_large_body_becomes_a_job(api):
    rows = np.random.default_rng(0).normal(size=(199_000, 8))
    dataset = upload(api, npz(x=rows[:60], y=np.arange(60) % 2))
    table_model = train(api, dataset=dataset["id"])["model"]
    rows[:, 0] = np.nan
    for path, body in [
        (f"/v1/models/{table_model}/inpaint", {"content": npy(rows)}),
        (f"{DEFAULT}/predict", {"content": npy(np.zeros((100_000, 256), np.uint8))}),
        (f"{DEFAULT}/read", {"files": [("file", picture(IMAGES[0]))] * 900}),
    ]:
        ok(api.post(f"/v1/jobs/{ok(api.post(path, **body), 202)['id']}/cancel"))


@pytest.mark.parametrize("cell", [1, None, "1.5", "x", [1]])
def test_an_option_of_null_changes_nothing(api, table_model, cell):
    path, body = f"/v1/models/{table_model}/reconstruct", {"images": [[0.5, cell, 2]]}
    plain, with_null = (api.post(path, json=body | more) for more in ({}, {"pixel_range": None}))
    assert plain.json() == with_null.json()
    assert plain.status_code == (422 if cell in ("x", [1]) else 200)


def test_work_stops_when_its_caller_leaves(api, monkeypatch):
    began, chunks, classify = threading.Event(), [], inference.predict

    def slowly(loaded, inputs):
        began.set()
        chunks.append(threading.Event().wait(0.05))
        return classify(loaded, inputs)

    async def ask_and_leave():
        async def receive():
            if messages:
                return messages.pop()
            await asyncio.to_thread(began.wait)
            return {"type": "http.disconnect"}

        messages = [{"type": "http.request", "body": npy(np.zeros((40 * 512, 256), np.uint8))}]
        scope = {
            "type": "http",
            "method": "POST",
            "path": f"{DEFAULT}/predict",
            "query_string": b"",
            "headers": [],
        }
        await api.app(scope, receive, pytest.fail)

    monkeypatch.setattr(inference, "predict", slowly)
    asyncio.run(ask_and_leave())
    assert 1 <= len(chunks) < 40


def test_a_job_stops_when_the_caller_who_waits_for_it_leaves(service):
    with pytest.raises(httpx.ReadTimeout):
        service.api.post(f"{DEFAULT}/sample", json={"steps": 10**6}, headers=WAIT, timeout=2)
    eventually(
        lambda: [job["status"] for job in ok(service.api.get("/v1/jobs?limit=1"))["items"]] == ["cancelled"]
    )


def test_pixels_may_run_down_the_columns(api):
    transposed = IMAGES.reshape(-1, 16, 16).mT.reshape(-1, 256)
    order = {"pixel_order": "column_major"}
    for sent in (
        {"json": {"images": transposed.tolist(), **order}},
        {"content": npy(transposed), "params": order},
    ):
        assert ok(api.post(f"{DEFAULT}/predict", **sent))["labels"] == LABELS.tolist()
    gaps = np.where(np.arange(256) % 3, transposed, np.nan)
    filled = np.array(ok(api.post(f"{DEFAULT}/inpaint", content=npy(gaps), params=order))["images"])
    np.testing.assert_array_equal(filled[~np.isnan(gaps)], gaps[~np.isnan(gaps)])


@pytest.mark.parametrize("kind", ["PPM", "BMP", "TIFF", "WEBP"])
def test_any_picture_may_be_the_body(api, kind):
    assert ok(api.post(f"{DEFAULT}/predict", content=picture(IMAGES[0], kind)))["labels"] == [LABELS[0]]


def test_an_array_may_be_the_body_or_a_file_on_every_route(api):
    weights = np.arange(6.0).reshape(2, 3) / 10
    expected = ok(api.post("/v1/log-z", content=json.dumps({"weights": weights.tolist()})))["log_z"]
    for how in (lambda array: {"content": npy(array)}, lambda array: {"files": {"file": npy(array)}}):
        assert ok(api.post("/v1/log-z", **how(weights)))["log_z"] == expected
        assert ok(api.post(f"{DEFAULT}/predict", **how(IMAGES)))["labels"] == LABELS.tolist()


def test_a_tables_small_job_gives_the_array_that_the_request_would_have(api, table_model, always_a_job):
    def reconstruct():
        headers = WAIT | {"Accept": "application/x-npy"}
        return api.post(f"/v1/models/{table_model}/reconstruct", content=b"a,b,c\n1,0,2\n", headers=headers)

    at_once = reconstruct()
    always_a_job()
    waited = reconstruct()
    assert (waited.status_code, waited.content) == (200, at_once.content)
    assert waited.headers.get("rbm-notes") == at_once.headers.get("rbm-notes")


@pytest.mark.parametrize(
    "path", [f"{DEFAULT}/predict?images=1", f"{DEFAULT}/sample?images=1", "/v1/log-z?weights=1"]
)
def test_an_array_cannot_come_in_the_query(api, path):
    refused(api.post(path, json={}), 422)


def test_a_code_for_a_gap_is_filled_in_any_form(api):
    lines = ["a,b", *(f"{n / 7},{-999 if n < 6 else n / 3}" for n in range(60))]
    model = train(
        api, dataset=upload(api, "\n".join(lines).encode(), label_column="none")["id"], classifier=None
    )
    forms = (
        {"json": {"images": [[1, None]]}},
        {"json": {"images": [[1, -999]]}},
        {"content": npy([[1, -999]])},
    )
    first, *others = (
        ok(api.post(f"/v1/models/{model['model']}/inpaint", **form))["images"] for form in forms
    )
    assert others == [first, first]


def test_csv_is_never_written_on_the_event_loop(api, monkeypatch):
    monkeypatch.delattr(shortcuts, "answer_with_others")
    reply = api.post(f"{DEFAULT}/reconstruct", content=npy(IMAGES), headers={"Accept": "text/csv"})
    assert len(reply.text.splitlines()) == len(IMAGES) + 1


def test_a_lone_image_that_claims_to_be_an_array_is_refused(api):
    body = json.dumps({"images": IMAGES[0].tolist()})
    refused(api.post(f"{DEFAULT}/predict", content=body, headers={"Content-Type": "application/x-npy"}), 422)
