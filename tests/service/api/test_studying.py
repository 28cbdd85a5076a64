"""Sweeps, densities, a stack's bound, and chains that start from given cases."""

import numpy as np
import pytest

from tests.support.calls import answer, digits, npy, npz, ok, refused, result_of, start, train, upload

IMAGES, _ = digits(4)


def test_a_sweep_resolves_each_run_from_its_own_settings(api):
    request = {
        "dataset": "mnist-5k",
        "hidden_units": [8],
        "pretrain": {"epochs": 1},
        "classifier": {"epochs": 1},
    }
    grid = {"classifier.method": ["frozen", "wake_sleep"]}
    result = result_of(api, start(api, request | {"sweep": grid}))
    best, other = result["metrics"]["sweep"]
    assert best["validation_loss"] == result["metrics"]["validation"]["loss"] < other["validation_loss"]
    used = ok(api.get(f"/v1/models/{result['model']}"))["request"]["classifier"]
    assert (used["method"], used["rectify"]) == (best["settings"]["classifier.method"], False)
    refused(api.post("/v1/jobs", json=request | {"sweep": {"name": ["a"]}}), 422, "cannot be swept")
    refused(api.post("/v1/jobs", json=request | {"sweep": {"seed": [0, "x"]}}), 422, "seed to x")
    long = {"pretrain.epochs": [100_000] * 60, "hidden_units": [[500]]}
    refused(api.post("/v1/jobs", json=request | {"sweep": long}), 413, "RBM_MAX_JOB_COST")


def test_a_density_model_scores_at_once_even_when_imported(api):
    cases = np.random.default_rng(0).integers(2, size=(200, 40))
    dataset = upload(api, npz(x=cases))["id"]
    request = {"preset": "density", "hidden_units": [40], "pretrain": {"epochs": 3, "search": []}}
    result = result_of(api, start(api, request | {"dataset": dataset}))
    file = api.get(f"/v1/models/{result['model']}/model.npz").content
    for model in (result["model"], ok(api.post("/v1/models", files={"file": file}), 201)["id"]):
        scores = ok(api.post(f"/v1/models/{model}/score", json={"images": cases[:2].tolist()}))
        assert scores["log_z"] == result["metrics"]["log_z"]
        assert scores["log_likelihood"] == pytest.approx([-40 * np.log(2)] * 2, abs=3)


def test_a_stack_gets_its_bound_beside_the_first_rbms_likelihood(api):
    single, stack = (f"/v1/models/{train(api, hidden_units=sizes)['model']}" for sizes in ([12], [12, 30]))
    body = {"images": IMAGES.tolist()}
    alone, both = (answer(api, api.post(f"{model}/score", json=body)) for model in (single, stack))
    assert "stack_bound" not in alone
    assert both["log_likelihood"] == alone["log_likelihood"] != both["stack_bound"]
    assert both["stack_bound"] == pytest.approx(both["log_likelihood"], abs=15)
    assert both["top_log_z"] == ok(api.post(f"{stack}/log-z", json={"layer": 2})) != both["log_z"]
    assert ok(api.post(f"{stack}/score", json=body | {"stack": False})).keys() == alone.keys()
    found = answer(api, api.post(f"{stack}/evaluate", json={"dataset": "mnist-5k"}))
    assert found["stack_bound"] == pytest.approx(found["log_likelihood"], abs=10)


def test_chains_start_from_given_images(api):
    path, options = "/v1/models/default/sample", {"count": 2, "steps": 1, "seed": 0}
    drawn = np.array(ok(api.post(path, json=options | {"images": IMAGES.tolist()}))["images"])
    nearest = np.square(drawn[:, None] - IMAGES).sum(axis=2).argmin(axis=1)
    assert nearest.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert ok(api.post(path, params=options, content=npy(IMAGES)))["images"] == pytest.approx(drawn, abs=1e-4)
    refused(api.post(path, json={"images": [[0.0] * 255]}), 422, "255")
    refused(api.post(path, json={"images": IMAGES.tolist(), "count": 10**5}), 413, "count × the starts")
