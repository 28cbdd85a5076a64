import base64
import io
import zipfile

import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.support.calls import ok, refused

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
