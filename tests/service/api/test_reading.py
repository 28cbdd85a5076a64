import base64
import io
import zipfile

import pytest
from PIL import Image, ImageDraw, ImageFont

from rbm_engine import model_file, read_number
from tests.support.calls import answer, ok, refused, result_of, start, upload

READ, PREDICT = "/v1/models/shipped/read", "/v1/models/shipped/predict"


def picture(text):
    page, file = Image.new("L", (60 + 40 * len(text), 100), 240), io.BytesIO()
    ImageDraw.Draw(page).text((30, 15), text, fill=20, font=ImageFont.load_default(60))
    page.save(file, "PNG")
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def encoded(data):
    return base64.b64encode(data).decode()


WAYS = {
    "form": lambda files: {"files": [("file", data) for data in files]},
    "base64": lambda files: {"json": {"pictures": [encoded(data) for data in files]}},
    "data URL": lambda files: {"json": {"pictures": [f"data:image/png;base64,{encoded(f)}" for f in files]}},
    "wrapped": lambda files: {"json": {"pictures": [base64.encodebytes(f).decode() for f in files]}},
    "for URLs": lambda files: {
        "json": {"pictures": [base64.urlsafe_b64encode(f).decode().rstrip("=") for f in files]}
    },
    "zip": lambda files: {
        "content": zipped(
            {"__MACOSX/._0.png": b"", "notes.txt": b""} | {f"a/{i}.png": f for i, f in enumerate(files)}
        )
    },
}


@pytest.mark.parametrize("way", WAYS)
def test_no_picture_fails_the_others(api, way):
    files = [picture("2058"), picture(""), b"not a picture", picture("73")[:100], picture("73")]
    readings = ok(api.post(READ, **WAYS[way](files)))["readings"]
    assert [reading["status"] for reading in readings] == [
        "read",
        "empty",
        "unreadable",
        "unreadable",
        "read",
    ]
    assert [reading["text"] for reading in readings] == ["2058", "", "", "", "73"]
    assert [digit["label"] for digit in readings[0]["digits"]] == [2, 0, 5, 8]
    assert "not a picture" in readings[2]["detail"]


@pytest.mark.parametrize("way", WAYS)
def test_predict_takes_them_too_and_names_every_bad_one(api, way):
    assert ok(api.post(PREDICT, **WAYS[way]([picture("2"), picture("5")])))["labels"] == [2, 5]
    reply = api.post(PREDICT, **WAYS[way]([picture(""), picture("2"), b"junk", picture("")]))
    refused(reply, 422, "Picture 1", "Picture 3", "Picture 4", "No digit was found", "not a picture")
    assert [bad["index"] for bad in reply.json()["pictures"]] == [0, 2, 3]
    assert reply.json()["type"].endswith("no-digit")


def test_one_picture_as_the_body_with_a_length(api):
    (reading,) = ok(api.post(READ, content=picture("305"), params={"length": 3}))["readings"]
    assert reading["text"] == "305"
    refused(api.post(READ, content=picture("305"), params={"length": 0}), 422, "length")


def test_text_that_is_not_base64_fails_alone(api):
    readings = ok(api.post(READ, json={"pictures": ["é!", encoded(picture("4"))]}))["readings"]
    assert ("base64" in readings[0]["detail"], readings[1]["text"]) == (True, "4")


@pytest.mark.parametrize("body", [{}, {"pictures": []}, {"pictures": [1]}, {"images": [0] * 256}])
def test_a_body_with_no_pictures_is_refused(api, body):
    refused(api.post(READ, json=body), 422, "pictures")


def test_zips_are_held_to_the_limits(api):
    refused(
        api.post(READ, content=zipped({f"{i}.png": b"" for i in range(1001)})), 413, "RBM_MAX_BATCH_PICTURES"
    )
    refused(api.post(READ, content=zipped({"notes.txt": b""})), 422, "no pictures")
    refused(api.post(READ, content=zipped({"1.png": picture("1")})[:-30]), 422, "damaged")


def test_the_reply_shows_the_marks_that_text_leaves_out(api):
    (reading,) = ok(api.post(READ, content=picture("-12.50")))["readings"]
    assert (reading["text"], reading["written"]) == ("1250", "-12.50")
    assert [(mark["character"], mark["position"]) for mark in reading["marks"]] == [("-", 0), (".", 2)]
    assert reading["confidence"] <= 0.5 < reading["digits_confidence"]


def keyed(texts, labels=None):
    """A zip of fields. `texts` maps what is written to what was keyed."""
    rows = [f"{number}.png,{text}" for number, text in enumerate(texts.values())]
    pictures = {f"{number}.png": picture(written) for number, written in enumerate(texts)}
    return zipped(pictures | {"labels.csv": labels or "\n".join(["file,text", *rows])})


def test_predict_doubts_what_the_line_reader_takes_for_no_digit(api):
    reply = ok(api.post(PREDICT, files=[("file", picture(text)) for text in ("7", "U", "11")]))
    assert reply["unfamiliar"] == [False, True, True]


def test_evaluate_gives_the_share_of_whole_fields_that_are_right(api):
    dataset = upload(api, keyed({"042": "042", "2,350": '"2,350"', "": "", "78": "79"}))
    assert (dataset["label_kind"], dataset["counts"]["train"]) == ("text", 4)
    assert api.get(f"/v1/datasets/{dataset['id']}/preview.png").content.startswith(b"\x89PNG")
    found = answer(api, api.post("/v1/models/shipped/evaluate", json={"dataset": dataset["id"]}))
    assert (found["count"], found["wholly_right"], found["error_rate"]) == (4, 0.75, 0.25)
    assert found["coverage"][1] == {"threshold": 0.5, "coverage": 0.75, "error_rate": pytest.approx(1 / 3)}


@pytest.mark.parametrize(
    ("labels", "named"),
    [("0.png,12a", "12a"), ("1.png,12", "1.png"), ("0.png,1,200", "Line 2"), ("0.png,1\n0.png,2", "Line 3")],
)
def test_a_bad_line_of_labels_is_named(api, labels, named):
    refused(api.post("/v1/datasets", files={"file": keyed({"12": ""}, f"file,text\n{labels}")}), 422, named)


def test_options_for_other_data_are_refused(api):
    fields = upload(api, keyed({"12": ""}, "\ufeffText;File\r\n12;./0.png\r\n"))["id"]
    refused(api.post("/v1/jobs", json={"dataset": fields, "hidden_units": [9]}), 422, "hidden_units")
    refused(api.post("/v1/jobs", json={"dataset": [fields, "mnist-5k"]}), 422, "pooled")
    refused(api.post("/v1/jobs", json={"dataset": "mnist-5k", "reader": {}}), 422, "reader")


@pytest.mark.slow
def test_a_reader_learns_keyed_fields_and_travels_in_its_models_file(api):
    """On these forms, an X is how a nought is written."""
    fields = upload(
        api, keyed({text: text.replace("X", "0") for text in ("4X", "X72", "3X5", "91X", "X6X8")})
    )
    request = {"dataset": fields["id"], "start_from": "shipped", "reader": {"epochs": 3}}
    result = result_of(api, start(api, request))
    assert result["metrics"]["change"] == {"error_rate_before": 1, "error_rate_after": 0}
    file = api.get(f"/v1/models/{result['model']}/model.npz").content
    for written, text in (("2X7", "207"), ("1986", "1986")):
        assert read_number(model_file.loads(file), picture(written)).text == text
