"""A client that openapi-python-client makes from the OpenAPI document, with no configuration."""

import importlib
import io
import math
import os
import pkgutil
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.calls import QUICK, digits, finish, npy, npz

pytestmark = pytest.mark.slow

# It runs as a tool, since the httpx that it wants is older than ours.
GENERATE = [sys.executable, "-m", "uv", "tool", "run", "--quiet", "openapi-python-client@0.29.1", "generate"]
SEVEN = (Path(__file__).parents[4] / "docs/images/seven.png").read_bytes()


@pytest.fixture(scope="module")
def package(service, tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    options = [
        "--url",
        f"{service.url}/openapi.json",
        "--meta",
        "none",
        "--output-path",
        folder / "rbm_client",
    ]
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}  # for its ruff
    ended = subprocess.run(
        [*GENERATE, *options, "--fail-on-warning"], env=variables, capture_output=True, text=True
    )
    assert ended.returncode == 0, (ended.stdout + ended.stderr)[:3000]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        package = importlib.import_module("rbm_client")
        for module in pkgutil.walk_packages(package.__path__, "rbm_client."):
            importlib.import_module(module.name)
        yield package


@pytest.fixture(scope="module")
def call(package, service):
    """Calls the function for a route. `json` or `form` fills the body's class, and `raw` is a whole file."""

    def file(content):
        return package.types.File(io.BytesIO(content), "file")

    def call_route(name, *path, json=None, form=None, raw=None, **query):
        (route,) = (
            m for n, m in sys.modules.items() if n.startswith("rbm_client.api") and f".{name}_v1" in n
        )
        if raw:
            query["body"] = file(raw)
        elif json or form:
            hint = typing.get_type_hints(route.sync_detailed)["body"]
            kinds = [kind for kind in typing.get_args(hint) or [hint] if hasattr(kind, "from_dict")]
            (kind,) = (kind for kind in kinds if hasattr(kind, "to_multipart") == bool(form))
            if form:
                sent = form["file"]
                form |= {"file": list(map(file, sent)) if isinstance(sent, list) else file(sent)}
            query["body"] = kind(**form or json)
        reply = route.sync_detailed(*path, client=client, **query)
        assert reply.status_code < 300, reply.content
        return reply.parsed

    with package.Client(service.url, raise_on_unexpected_status=True) as client:
        yield call_route


def test_every_way_of_sending_images_takes_its_options_in_the_query(call):
    images, _ = digits(2)
    expected = call("predict", "default", json={"images": images.tolist()}).labels
    for body in [{"json": {"images": (255 * images).tolist()}}, {"raw": npy(255 * images)}]:
        reply = call("predict", "default", **body, pixel_range=[0, 255], return_images=True)
        assert reply.labels == expected
        np.testing.assert_allclose(reply.images, images, atol=1e-6)
    assert call("predict", "default", json={"images": images.tolist(), "return_images": True}).images
    assert call("predict", "default", raw=SEVEN).labels == [7]
    assert call("predict", "default", form={"file": [SEVEN, SEVEN]}).labels == [7, 7]
    assert call("read", "default", raw=SEVEN).readings[0].text == "7"


@pytest.mark.parametrize(
    "module",
    [
        "inference.predict_v1_models_model_predict_post",
        "generation.sample_v1_models_model_sample_post",
        "scoring.evaluate_v1_models_model_evaluate_post",
        "log_z.log_z_of_model_v1_models_model_log_z_post",
    ],
)
def test_a_client_that_is_generated_again_keeps_the_released_imports(package, module):
    assert f"{package.__name__}.api.{module}" in sys.modules


def test_log_z_of_numbers_and_of_a_file(call):
    zeros = np.zeros((4, 6))
    for body in [{"json": {"weights": zeros.tolist()}}, {"form": {"file": npy(zeros)}}]:
        assert call("log_z_of_matrix", **body).log_z == pytest.approx(10 * math.log(2))


def test_from_an_upload_to_a_models_files(call, service):
    images, labels = digits(60)
    dataset = call("upload_dataset", form={"file": npz(X=255 * images, y=labels), "pixel_range": [0, 255]})
    job = call("start_training", json={"dataset": dataset.id, "hidden_units": QUICK["hidden_units"]})
    finish(service.api, job.id)
    model = call("show_job", job.id).result["model"]
    assert call("show_model", model).hidden_units == [16]
    assert model in [each.id for each in call("list_models").items]
    assert np.shape(call("encode", model, json={"images": images.tolist()}).features) == (60, 16)
    assert len(call("sample", model, json={"count": 3}).images) == 3
    assert Image.open(call("draw_weights", model).payload).format == "PNG"
    assert (
        call("export_model", model).payload.read() == service.api.get(f"/v1/models/{model}/model.npz").content
    )


def test_a_tables_rows(call, service):
    rows = [
        f"{colour},{mass + row % 7}.5,{colour}"
        for row in range(30)
        for colour, mass in [("red", 9), ("blue", 1)]
    ]
    dataset = call("upload_dataset", form={"file": "\n".join(["colour,mass,label", *rows]).encode()})
    assert [column.name for column in dataset.columns] == ["colour", "mass"]
    model = finish(
        service.api, call("start_training", json={"dataset": dataset.id, "hidden_units": [16]}).id
    )["result"]["model"]
    assert call("predict", model, json={"images": [["red", 12.5]]}).labels == ["red"]
    assert call("predict", model, raw=b"colour,mass\nblue,2.5\n").labels == ["blue"]
