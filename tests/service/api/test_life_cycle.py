"""Where a model came from, what it is called, and what survives an upgrade or a power cut."""

import sqlite3
from contextlib import closing

import pytest

from rbm_engine.shipped import SHIPPED_MODEL
from tests.support.calls import QUICK, digits, npz, ok, refused, result_of, start, train, upload, weights_of


def imported(api, **fields):
    return ok(api.post("/v1/models", files={"file": SHIPPED_MODEL.read_bytes()}, data=fields), 201)["id"]


def test_a_model_records_ids_so_its_request_outlasts_the_names(api):
    images, labels = digits(200)
    data = upload(api, npz(x=images[:100], y=labels[:100]), name="reused")["id"]
    parent = train(api, name="parent")["model"]
    child = train(api, dataset="reused", start_from="parent")["model"]
    upload(api, npz(x=images[100:], y=labels[100:]), name="reused")
    train(api, name="parent", seed=5)
    record = ok(api.get(f"/v1/models/{child}"))
    assert (record["datasets"], record["parent"]) == ([data], parent)
    assert weights_of(api, result_of(api, start(api, record["request"]))["model"]) == weights_of(api, child)


def test_an_alias_has_a_history_and_rolls_back_a_step_at_a_time(api, small_model):
    first, second = imported(api, name="live"), imported(api)
    for model in (second, second, small_model):
        ok(api.put("/v1/aliases/live", json={"model": model}))
    for expected in (second, first):
        assert ok(api.post("/v1/aliases/live/rollback"))["model"] == expected
        assert ok(api.post("/v1/models/live/predict", json={"images": [0] * 256}))["model"] == expected
    refused(api.post("/v1/aliases/live/rollback"), 409, "no earlier model")
    history = [(move["model"], move["cause"]) for move in ok(api.get("/v1/aliases/live"))["history"]]
    assert history == [
        (first, "rollback"),
        (second, "rollback"),
        (small_model, "request"),
        (second, "request"),
        (first, "import"),
    ]
    for model in (second, small_model):
        ok(api.put("/v1/aliases/live", json={"model": model}))
    ok(api.delete(f"/v1/models/{second}"), 204)
    assert ok(api.post("/v1/aliases/live/rollback"))["model"] == first
    refused(api.post("/v1/aliases/live/rollback"), 409, "no earlier model")
    ok(api.delete("/v1/aliases/live"), 204)
    refused(api.get("/v1/aliases/live"), 404)


def test_a_model_can_take_all_its_names_along(api):
    model = imported(api, name="one")
    ok(api.put("/v1/aliases/two", json={"model": model}))
    ok(api.delete(f"/v1/models/{model}?names=true"), 204)
    refused(api.get("/v1/aliases/two"), 404)


def test_shipped_cannot_be_moved_or_removed(api, small_model):
    shipped = ok(api.get("/v1/aliases/shipped"))["model"]
    for reply in (
        api.put("/v1/aliases/shipped", json={"model": small_model}),
        api.post("/v1/jobs", json=QUICK | {"name": "shipped"}),
        api.post("/v1/models", files={"file": SHIPPED_MODEL.read_bytes()}, data={"name": "shipped"}),
        api.delete("/v1/aliases/shipped"),
        api.delete("/v1/models/shipped"),
        api.delete(f"/v1/models/{shipped}"),
        api.delete(f"/v1/models/{shipped}?names=true"),
    ):
        refused(reply, 409)
    assert ok(api.get("/v1/models/shipped"))["id"] == shipped


def test_default_refuses_a_model_that_cannot_predict(api):
    model = train(api, classifier=None)["model"]
    file = api.get(f"/v1/models/{model}/model.npz").content
    for reply in (
        api.put("/v1/aliases/default", json={"model": model}),
        api.post("/v1/jobs", json=QUICK | {"name": "default", "classifier": None}),
        api.post("/v1/models", files={"file": file}, data={"name": "default"}),
    ):
        refused(reply, 422, "must predict")


def test_a_service_whose_default_cannot_predict_is_not_ready(launch):
    """The first release allowed such a `default`."""
    service = launch()
    model = train(service.api, classifier=None)["model"]
    with closing(sqlite3.connect(service.data_dir / "rbm.sqlite")) as database, database:
        database.execute("UPDATE aliases SET model_id = ? WHERE name = 'default'", [model])
    train(service.api)
    refused(service.api.get("/health/ready"), 503, "cannot predict")
    ok(service.api.put("/v1/aliases/default", json={"model": "shipped"}))
    ok(service.api.get("/health/ready"))


def test_models_are_found_by_description_and_tags(api):
    def found(query):
        return [model["id"] for model in ok(api.get(f"/v1/models?{query}"))["items"]]

    trained = train(api, description="Reads 100% of forms", tags=["forms", "v=1"])["model"]
    other = imported(api, description="Reads 100 forms", tags=["forms"])
    assert found("tag=forms") == found("description=READS 100") == [other, trained]
    assert found("tag=forms&tag=v%3D1") == found("description=100%25") == [trained]
    changed = ok(api.patch(f"/v1/models/{trained}", json={"tags": ["old", "old"]}))
    assert (changed["description"], changed["tags"]) == ("Reads 100% of forms", ["old"])
    changed = ok(api.patch(f"/v1/models/{trained}", json={"description": None}))
    assert (changed["description"], changed["tags"]) == (None, ["old"])
    assert "Reads" not in str(changed)
    ok(api.delete(f"/v1/models/{other}"), 204)
    assert found("tag=forms") == []


@pytest.mark.parametrize("notes", [{"tags": ["a\0"]}, {"tags": [""]}, {"description": "a" * 2001}])
def test_notes_that_cannot_be_stored_are_refused(api, notes):
    refused(api.patch("/v1/models/default", json=notes), 422, *notes)


def test_after_a_power_cut_built_in_files_repair_themselves_and_others_are_named(launch):
    service = launch()
    model = train(service.api)["model"]
    service.kill()
    for file in service.data_dir.glob("*/*.npz"):
        file.write_bytes(b"")
    api = service.restart().api
    assert api.get("/v1/models/default/model.npz").content == SHIPPED_MODEL.read_bytes()
    refused(api.get(f"/v1/models/{model}/model.npz"), 503, model, "damaged")
    refused(api.put("/v1/aliases/default", json={"model": model}), 503, "damaged")
    train(api)
