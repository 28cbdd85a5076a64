import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from service.client import Client, ClientError
from tests.support.calls import ENDLESS, QUICK, digits, npy
from tests.support.processes import free_port

IMAGES, LABELS = digits(3)
SEVEN = Path(__file__).parents[2] / "docs" / "images" / "seven.png"


@pytest.fixture
def client(api):
    return Client(api)


def test_the_six_calls(client):
    job = client.start_training(**QUICK)
    *_, ended = client.follow(job)
    model = ended["result"]["model"]
    assert np.shape(client.encode(IMAGES, model)["features"]) == (3, 16)
    assert np.shape(client.predict(IMAGES, model)["probabilities"]) == (3, 10)
    assert client.weights_png(model).startswith(b"\x89PNG")
    assert client.log_z(np.zeros((2, 3)))["log_z"] == pytest.approx(5 * math.log(2))


def test_cases_come_in_any_form(client, tmp_path):
    (array := tmp_path / "images.npy").write_bytes(npy(IMAGES))
    (listed := tmp_path / "images.json").write_text(str(IMAGES.tolist()))
    for cases in (IMAGES, IMAGES.tolist(), list(IMAGES), IMAGES.reshape(3, 16, 16), array, str(listed)):
        assert client.predict(cases)["labels"] == LABELS.tolist()
    assert client.predict(IMAGES * 255, pixel_range=(0, 255))["labels"] == LABELS.tolist()
    assert client.predict(SEVEN)["labels"] == [7]
    assert client.predict([SEVEN, SEVEN.read_bytes()])["labels"] == [7, 7]
    assert [each["text"] for each in client.read([str(SEVEN)])["readings"]] == ["7"]


@pytest.mark.slow
def test_a_table_comes_as_rows_or_a_frame(client):
    lines = "height,bark,kind\n" + "".join(
        f"2{n % 9}.5,rough,oak\n4{n % 7}.5,smooth,elm\n" for n in range(30)
    )
    model = client.train(client.upload_dataset(lines.encode(), label_column="kind")["id"])["model"]
    rows = [{"height": 22.0, "bark": "rough"}, {"height": 44.0, "bark": None}]
    json_lines = "\n".join(map(json.dumps, rows)).encode()
    for cases in (rows, pl.DataFrame(rows), json_lines, [list(row.values()) for row in rows]):
        assert client.predict(cases, model)["labels"] == ["oak", "elm"]


def test_it_waits_for_a_job(client, small_model):
    assert len(client.sample(small_model, steps=30_000)["images"]) == 1


def test_a_job_can_be_waited_for_by_its_id(client):
    job = client.start_training(**QUICK)
    assert client.wait(job["id"]) == client.wait(job)
    assert [each["status"] for each in client.follow(job["id"])] == ["succeeded"]


@pytest.mark.parametrize(
    ("call", "code", "status"),
    [
        (lambda client: client.predict(IMAGES, "nothing"), "not-found", 404),
        (lambda client: client.predict([0, 1]), "invalid-input", 422),
        (lambda client: client.train(**QUICK | {"pretrain": {"learning_rate": 1e6}}), "job-failed", None),
        (
            lambda client: client.wait(client.cancel(client.start_training(**ENDLESS)["id"])),
            "job-cancelled",
            None,
        ),
        (lambda _: Client(f"http://127.0.0.1:{free_port()}").predict(IMAGES), "unreachable", None),
    ],
)
def test_every_failure_is_one_error_with_a_code(client, call, code, status):
    with pytest.raises(ClientError) as caught:
        call(client)
    assert (caught.value.code, caught.value.status) == (code, status)


def test_the_key_is_sent_through_a_given_client(embed):
    api = embed(workers=0, inference_key="front-end")
    assert Client(api, key="front-end").predict(IMAGES)["labels"] == LABELS.tolist()
