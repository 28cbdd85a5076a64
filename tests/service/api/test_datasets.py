import io

import pytest
from PIL import Image

from rbm_engine import Dataset, TrainingOptions
from rbm_engine.training.recipe.resolving import resolve
from service.settings import Settings
from service.statistics import DatasetSummary
from service.store import Store
from service.store.built_in import BUILT_INS
from service.store.datasets import DatasetStore, built_in_summary
from tests.support.calls import ENDLESS, digits, finish, npy, npz, ok, refused, start, upload

IMAGES, LABELS = digits(60)


def test_an_upload_is_described_previewed_listed_and_deleted(data_dir, api):
    files = {
        "file": npy(IMAGES[:40]),
        "labels": npy(LABELS[:40]),
        "test": npy(IMAGES[40:]),
        "test_labels": npy(LABELS[40:]),
    }
    reply = api.post("/v1/datasets", files=files, data={"name": "mine"})
    dataset = ok(reply, 201)
    assert dataset["counts"] == {"train": 40, "validation": 0, "test": 20}
    assert (dataset["classes"], dataset["image_shape"]) == (list(range(10)), [16, 16])
    assert dataset["reading"]["format"]
    assert ok(api.get(reply.headers["location"])) == ok(api.get("/v1/datasets"))["items"][0] == dataset
    assert Image.open(io.BytesIO(api.get("/v1/datasets/mine/preview.png").content)).format == "PNG"
    ok(api.delete("/v1/datasets/mine"), 204)
    refused(api.get(f"/v1/datasets/{dataset['id']}"), 404)
    assert not (data_dir / "datasets" / f"{dataset['id']}.npz").exists()


def test_a_name_moves_to_the_newer_upload(api):
    old, new = (upload(api, npz(x=IMAGES, y=LABELS), name="moving")["id"] for _ in range(2))
    assert ok(api.get("/v1/datasets/moving"))["id"] == new
    assert ok(api.get(f"/v1/datasets/{old}"))["name"] is None


def test_unlabelled_data_has_a_preview(api):
    dataset = upload(api, npy(IMAGES))
    assert dataset["classes"] == []
    assert api.get(f"/v1/datasets/{dataset['id']}/preview.png").status_code == 200


def test_an_option_settles_an_ambiguous_file(api):
    content = npz(x=IMAGES, y=LABELS + 1)
    refused(api.post("/v1/datasets", files={"file": content}), 422, "labels_1_to_10")
    assert upload(api, content, labels_1_to_10="subtract_one")["classes"] == list(range(10))
    refused(api.post("/v1/datasets", files={"file": content}, data={"colour": "x"}), 422, "colour")


@pytest.mark.parametrize("content", [b"", b"\x00\x01binary", b"1,2,3\n4,5\n6,7,8\n"])
def test_a_bad_file_stores_nothing(api, content):
    before = ok(api.get("/v1/datasets?limit=1"))
    refused(api.post("/v1/datasets", files={"file": ("bad.csv", content)}), 422)
    assert ok(api.get("/v1/datasets?limit=1")) == before


def test_built_ins_and_data_in_use_are_protected(api):
    refused(api.delete("/v1/datasets/usps"), 409, "built in")
    refused(api.post("/v1/datasets", files={"file": npy(IMAGES)}, data={"name": "usps"}), 409, "built in")
    dataset = upload(api, npz(x=IMAGES, y=LABELS))["id"]
    job_id = start(api, ENDLESS | {"dataset": dataset})
    refused(api.delete(f"/v1/datasets/{dataset}"), 409, "job")
    ok(api.post(f"/v1/jobs/{job_id}/cancel"))
    ok(api.delete(f"/v1/datasets/{dataset}"), 204)


@pytest.mark.parametrize("name", ["mnist-5k", pytest.param("drawn", marks=pytest.mark.slow)])
def test_a_built_in_is_as_listed(name):
    listed = built_in_summary(BUILT_INS[name]).model_copy(update={"credit": None})
    assert DatasetSummary.of(BUILT_INS[name].make(None), None) == listed


def test_a_job_is_queued_and_a_preview_drawn_without_the_data(data_dir, api):
    images, labels = digits(300)
    dataset = upload(api, npz(x=images, y=labels))["id"]
    file, statistics = (data_dir / "datasets" / f"{dataset}{end}.npz" for end in ("", ".outline"))
    statistics.unlink()  # as the first release left it
    preview = api.get(f"/v1/datasets/{dataset}/preview.png").content
    file.unlink()
    assert api.get(f"/v1/datasets/{dataset}/preview.png").content == preview
    job = ok(api.post("/v1/jobs", json={"dataset": dataset, "hidden_units": "auto"}), 202)
    in_full = resolve(
        TrainingOptions(hidden_units="auto"), Dataset.from_arrays(images.reshape(-1, 16, 16), labels)
    )
    assert in_full.model_dump(mode="json").items() <= job["request"].items()
    assert f"{file.name} is missing" in finish(api, job["id"])["error"]
    ok(api.delete(f"/v1/datasets/{dataset}"), 204)
    assert not statistics.exists()


def test_an_uploads_missing_statistics_are_made_in_another_process(data_dir, api, monkeypatch):
    dataset = upload(api, npz(x=IMAGES, y=LABELS))["id"]
    (data_dir / "datasets" / f"{dataset}.outline.npz").unlink()
    monkeypatch.delattr(DatasetStore, "load")
    with Store(Settings(data_dir=data_dir)) as store:
        assert store.datasets.statistics(dataset).sample.classes == tuple(range(10))
