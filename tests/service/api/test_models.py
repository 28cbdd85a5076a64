import io
import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from tests.support.calls import ENDLESS, digits, npz, ok, refused, start
from tests.support.processes import eventually

BLANK = {"images": [0] * 256}


@pytest.fixture
def exported(api, small_model):
    return api.get(f"/v1/models/{small_model}/model.npz").content


def add(api, content, **fields):
    return ok(api.post("/v1/models", files={"file": content}, data=fields), 201)["id"]


def answering(api, reference):
    return api.post(f"/v1/models/{reference}/predict", json=BLANK).json().get("model")


def test_an_exported_model_imports_whole(api, small_model, exported):
    copy = add(api, exported, name="copy")
    original, imported = (ok(api.get(f"/v1/models/{reference}")) for reference in (small_model, "copy"))
    assert imported == original | {"id": copy, "names": ["copy"], "created_at": imported["created_at"]}
    assert api.get("/v1/models/copy/model.npz").content == exported
    assert ok(api.get("/v1/models?limit=1"))["items"] == [imported]


def test_weights_beside_an_array_whose_name_ends_in_meta_are_imported(api):
    model = add(api, npz(weights=np.ones((3, 5)), run_meta=np.array("first try")))
    assert api.post(f"/v1/models/{model}/encode", json={"images": [[0] * 5]}).status_code == 200


def test_onnx_runtime_gives_the_services_answers(api, small_model):
    images, _ = digits(20)
    session = onnxruntime.InferenceSession(api.get(f"/v1/models/{small_model}/model.onnx").content)
    for route, output in [("predict", "probabilities"), ("encode", "features")]:
        served = ok(api.post(f"/v1/models/{small_model}/{route}", json={"images": images.tolist()}))[output]
        np.testing.assert_allclose(session.run([output], {"images": images})[0], served, atol=1e-5)


def test_a_bad_model_file_is_named_and_not_stored(data_dir, api, exported):
    with np.load(io.BytesIO(exported)) as archive:
        arrays = dict(archive)
    newer = json.dumps(json.loads(arrays["meta"].item()) | {"format_version": 99})
    before = set((data_dir / "models").iterdir())
    for content, phrase in [
        (exported[:5000], "truncated"),
        (npz(**arrays | {"meta": newer}), "newer"),
        (npz(**arrays | {"meta": np.array([{}])}), "Pickle"),
        (npz(x=np.zeros(3)), "model"),
        (b"", "model"),
    ]:
        refused(api.post("/v1/models", files={"file": ("m.npz", content)}), 422, phrase)
    assert set((data_dir / "models").iterdir()) == before


def test_an_alias_promotes_and_rolls_back_at_once(api, small_model):
    for target in ("default", small_model, "default"):
        alias = ok(api.put("/v1/aliases/production", json={"model": target}))
        assert answering(api, "production") == alias["model"] == answering(api, target)
    ok(api.delete("/v1/aliases/production"), 204)
    assert answering(api, "production") is None
    refused(api.delete("/v1/aliases/production"), 404)
    refused(api.put("/v1/aliases/production", json={"model": "nothing"}), 404)
    refused(api.put(f"/v1/aliases/{small_model}", json={"model": "default"}), 422, "id")


def test_deleting_a_model_in_use_is_refused(data_dir, api, exported):
    model = add(api, exported, name="doomed")
    assert answering(api, model) == model
    refused(api.delete(f"/v1/models/{model}"), 409, "doomed")
    refused(api.delete("/v1/models/default"), 409, "default")
    refused(api.delete("/v1/aliases/default"), 409, "default")
    job_id = start(api, ENDLESS | {"start_from": "doomed"})
    refused(api.delete("/v1/models/doomed"), 409, "job")
    assert answering(api, "doomed") == model
    ok(api.post(f"/v1/jobs/{job_id}/cancel"))
    ok(api.delete("/v1/models/doomed"), 204)
    assert answering(api, model) is answering(api, "doomed") is None
    assert not (data_dir / "models" / f"{model}.npz").exists()


@pytest.mark.parametrize("picture", ["weights.png", "curves.png", "samples.png"])
def test_pictures_have_an_etag_that_follows_the_model_and_the_query(api, small_model, picture):
    path = f"/v1/models/{small_model}/{picture}"
    small, large = (api.get(path, params={"scale": scale}) for scale in (1, 2))
    assert Image.open(io.BytesIO(large.content)).width == 2 * Image.open(io.BytesIO(small.content)).width
    held = {"If-None-Match": small.headers["etag"]}
    assert api.get(f"{path}?scale=1", headers=held).status_code == 304
    assert api.get(f"{path}?scale=2", headers=held).status_code == 200
    assert api.get(f"/v1/models/default/{picture}?scale=1", headers=held).status_code == 200


def test_weights_of_a_missing_layer_are_refused(api, small_model):
    assert api.get("/v1/models/default/weights.png?layer=2").status_code == 200
    refused(api.get(f"/v1/models/{small_model}/weights.png?layer=2"), 422, "no layer 2")


def test_other_processes_notice_changes_and_a_damaged_file_is_named(launch, exported):
    first, second = launch(workers=0), launch(workers=0, cached_models=1)
    one, two, three = (add(first.api, exported) for _ in range(3))
    for model in (one, two):
        ok(first.api.put("/v1/aliases/live", json={"model": model}))
        eventually(lambda model=model: answering(second.api, "live") == model)
    ok(first.api.delete("/v1/models/live"), 204)
    eventually(lambda: answering(second.api, "live") is None)

    assert answering(second.api, one) == one
    for model in (one, three):
        (first.data_dir / "models" / f"{model}.npz").write_bytes(exported[:100])
    assert answering(second.api, one) == one, "a loaded model keeps predicting"
    refused(second.api.post(f"/v1/models/{three}/predict", json=BLANK), 503, three, "damaged")
    (first.data_dir / "models" / f"{three}.npz").write_bytes(exported)
    assert answering(second.api, three) == three
    assert answering(second.api, one) is None, "the cache holds only one"
