"""The app needs no particular server."""

import asyncio
import sys
import threading

import httpx
import psutil
import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

from service.app import create_app
from service.settings import Settings
from tests.support.calls import ENDLESS, QUICK, digits, ok, refused, start, train
from tests.support.processes import free_port

IMAGES, LABELS = digits(2)
PREDICT = "/v1/models/default/predict"


def workers():
    return {child.pid for child in psutil.Process().children() if "service.worker.process" in child.cmdline()}


@pytest.fixture
def app(tmp_path):
    app = create_app(Settings(data_dir=tmp_path, workers=0))
    yield app
    app.close()


def test_it_starts_on_first_use_under_a_client_that_runs_no_lifespan(app):
    async def predict():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
            return await client.post(PREDICT, json={"images": IMAGES.tolist()})

    # Each of these runs an event loop of its own.
    for reply in (asyncio.run(predict()), TestClient(app).post(PREDICT, json={"images": IMAGES.tolist()})):
        assert ok(reply)["labels"] == LABELS.tolist()


def test_with_no_settings_it_reads_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("RBM_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("RBM_WORKERS", "0")
    with TestClient(create_app()) as client:
        assert ok(client.get("/health"))["workers"] == 0
    assert (tmp_path / "rbm.sqlite").exists()


@pytest.mark.parametrize(
    ("caller", "status"),
    [("127.0.0.2", 200), ("::1", 200), ("::ffff:127.0.0.1", 200), ("192.0.2.7", 403), ("unknown", 403)],
)
def test_with_no_key_only_this_machine_may_call(api, caller, status):
    assert TestClient(api.app, client=(caller, 5000)).get("/v1/models").status_code == status


@pytest.mark.parametrize("settings", [{"allow_unauthenticated": True}, {"api_key": "sesame"}])
def test_a_setting_admits_other_machines(embed, settings):
    api = embed(workers=0, **settings)
    ok(TestClient(api.app, client=("192.0.2.7", 5000), headers=api.headers).get("/v1/models"))


def test_it_can_be_mounted_in_another_app(api):
    host = FastAPI()
    host.mount("/tools/rbm", api.app)
    with TestClient(host, base_url="http://testserver/tools/rbm") as client:
        assert ok(client.post(PREDICT, json={"images": IMAGES.tolist()}))["labels"] == LABELS.tolist()
        assert ok(client.get("/openapi.json"))["servers"] == [{"url": "/tools/rbm"}]
        assert client.get("/static/js/main.js").is_success
        refused(client.get("/v1/nothing"), 404, "/v1/nothing")
        refused(client.post(PREDICT, files=[("file", b"x")] * 1001), 413, "RBM_MAX_BATCH_PICTURES")
        queued = client.post("/v1/jobs", json=QUICK)
        assert queued.headers["location"] == f"/tools/rbm/v1/jobs/{queued.json()['id']}"
        assert ok(client.get(f"/v1/jobs/{queued.json()['id']}", headers={"Prefer": "wait=120"}))["result"]


@pytest.mark.slow
def test_closing_it_leaves_nothing_running_and_its_job_resumes(tmp_path):
    before, threads = workers(), threading.active_count()
    with create_app(Settings(data_dir=tmp_path)) as app:
        job_id = start(TestClient(app), ENDLESS)
        train_later = start(TestClient(app), QUICK)
        assert len(workers() - before) == 1
    assert workers() == before
    assert threading.active_count() <= threads + 1, "only an idle thread of the pool may stay"
    with TestClient(app) as again:
        ok(again.post(f"/v1/jobs/{job_id}/cancel"))
        assert ok(again.get(f"/v1/jobs/{train_later}", headers={"Prefer": "wait=120"}))["result"]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["h11", "httptools"])
def test_stock_uvicorn_runs_it(launch, protocol):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "--factory", "service.app:create_app"]
    service = launch(command=[*command, f"--port={port}", f"--http={protocol}"], port=port)
    model, family = train(service.api)["model"], service.family()
    assert ok(service.api.post(f"/v1/models/{model}/predict", json={"images": IMAGES.tolist()}))["labels"]
    refused(service.api.get("/v1/models", headers={"X-Forwarded-For": "192.0.2.7"}), 403, "RBM_API_KEY")
    refused(service.api.get("/v1/models", headers={"Host": "testserver"}), 403, "RBM_ALLOWED_HOSTS")
    service.stop()
    assert not psutil.wait_procs(family, timeout=30)[1]
