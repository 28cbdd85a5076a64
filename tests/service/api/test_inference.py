import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from rbm_engine import model_file
from rbm_engine.shipped import SHIPPED_MODEL
from tests.support.calls import NPY, digits, npy, ok, refused, train

PREDICT = "/v1/models/default/predict"
IMAGES, LABELS = digits(300)
BLANK = [0] * 256


def png(image, size=160):
    buffer = io.BytesIO()
    page = Image.new("L", (2 * size, 2 * size), 255)
    digit = Image.fromarray((255 - 255 * image.reshape(16, 16)).astype(np.uint8))
    page.paste(digit.resize((size, size), Image.Resampling.BICUBIC), (size // 3, size // 2))
    page.save(buffer, "PNG")
    return buffer.getvalue()


def test_default_predicts_at_the_first_start_just_as_the_engine_does(api):
    reply = ok(api.post(PREDICT, json={"images": IMAGES.tolist()}))
    expected = model_file.load(SHIPPED_MODEL).predict(IMAGES)
    assert list(reply) == ["model", "classes", "labels", "confidence", "probabilities", "unfamiliar"]
    assert reply["classes"] == list(range(10))
    assert np.mean(reply["labels"] == LABELS) > 0.95
    np.testing.assert_allclose(reply["probabilities"], expected.probabilities, atol=1e-5)
    np.testing.assert_allclose(reply["confidence"], expected.confidence, atol=1e-5)
    assert np.mean(reply["unfamiliar"]) < 0.05


def test_a_blank_image_is_unfamiliar(api):
    assert ok(api.post(PREDICT, json={"images": BLANK}))["unfamiliar"] == [True]


@pytest.mark.parametrize("shape", [(256,), (16, 16), (1, 256), (1, 16, 16), (1, 16, 16, 1), (1, 1, 16, 16)])
def test_one_image_in_any_usual_shape_gives_one_prediction(api, shape):
    image = IMAGES[0].reshape(shape)
    assert ok(api.post(PREDICT, json={"images": image.tolist()}))["labels"] == [LABELS[0]]
    assert ok(api.post(PREDICT, content=npy(image), headers=NPY))["labels"] == [LABELS[0]]


@pytest.mark.parametrize(("paper", "ink"), [(0, 255), (-1, 1), (255, 0)])
def test_pixel_range_declares_another_scale(api, paper, ink):
    plain = ok(api.post(PREDICT, json={"images": IMAGES[:5].tolist()}))["probabilities"]
    scaled = paper + IMAGES[:5] * (ink - paper)
    in_body = api.post(PREDICT, json={"images": scaled.tolist(), "pixel_range": [paper, ink]})
    in_query = api.post(PREDICT, content=npy(scaled), headers=NPY, params={"pixel_range": f"{paper},{ink}"})
    for reply in (in_body, in_query):
        np.testing.assert_allclose(ok(reply)["probabilities"], plain, atol=1e-4)


def test_unsigned_pixels_do_not_wrap_round_when_inverted(api):
    inverted = np.rint(255 - 255 * IMAGES[:5]).astype(np.uint8)
    reply = api.post(PREDICT, content=npy(inverted), headers=NPY, params={"pixel_range": "255,0"})
    assert ok(reply)["labels"] == LABELS[:5].tolist()


@pytest.mark.parametrize(
    "stored", [np.asfortranarray(IMAGES[:4]), IMAGES[:4].astype(">f8"), IMAGES[:4].astype("f2")]
)
def test_npy_layout_and_type_do_not_matter(api, stored):
    reply = ok(api.post(PREDICT + "?return_images=true", content=npy(stored), headers=NPY))
    np.testing.assert_allclose(reply["images"], IMAGES[:4], atol=1e-3)


@pytest.mark.parametrize(
    ("accept", "given"),
    [
        ("application/json, text/csv;q=0.1", "application/json"),
        ("application/json, text/csv", "application/json"),
        ("application/x-npy; q=0, */*", "application/json"),
        ("application/json;q=0.5, Text/CSV", "text/csv"),
        ("application/json, application/x-npy", "application/x-npy"),
    ],
)
def test_the_preferred_form_of_reply_is_given(api, accept, given):
    reply = api.post(PREDICT, json={"images": BLANK}, headers={"Accept": accept})
    assert reply.headers["content-type"].startswith(given)


def test_replies_come_as_npy_on_request(api):
    reply = api.post(PREDICT, content=npy(IMAGES), headers=NPY | {"Accept": "application/x-npy"})
    probabilities = np.load(io.BytesIO(reply.content))
    assert probabilities.shape == (300, 10)
    assert reply.headers["rbm-model"] == ok(api.get("/v1/models/default"))["id"]


@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded", "text/plain", ""])
def test_json_needs_no_content_type_and_may_have_a_bom(api, content_type):
    body = b"\xef\xbb\xbf" + json.dumps({"images": IMAGES[0].tolist()}, indent=1).encode()
    assert ok(api.post(PREDICT, content=body, headers={"Content-Type": content_type}))["labels"] == [
        LABELS[0]
    ]


def test_callers_who_share_a_batch_each_get_their_own_answer(api):
    expected = np.array(ok(api.post(PREDICT, json={"images": IMAGES.tolist()}))["probabilities"])
    parts = [slice(start, start + 1 + start % 3) for start in range(0, 290, 2)]
    with ThreadPoolExecutor(16) as callers:
        replies = callers.map(lambda rows: ok(api.post(PREDICT, content=npy(IMAGES[rows]))), parts)
    for rows, reply in zip(parts, replies, strict=True):
        np.testing.assert_allclose(reply["probabilities"], expected[rows], atol=1e-5)


@pytest.mark.parametrize(
    ("body", "phrases"),
    [
        ({"images": [[255] * 255 + [3]]}, ["3 to 255", "pixel_range"]),
        ({"images": [[0] * 255]}, ["images[0]", "255", "256"]),
        ({"images": [0] * 257}, ["257", "256"]),
        ({"images": [BLANK, [0] * 255, [0] * 257]}, ["images[1]", "255"]),
        ({"images": [BLANK, 0]}, ["images[1]", "a number"]),
        ({"images": []}, ["empty"]),
        ({"images": [[]]}, ["empty"]),
        ({"images": [BLANK, [*BLANK[1:], "1"]]}, ["images[1][255]", "a string"]),
        ({"images": [[True, *BLANK[1:]]]}, ["images[0][0]", "a boolean"]),
        ({"images": [[None, *BLANK[1:]]]}, ["images[0][0]", "null"]),
        ({"images": [[{}, *BLANK[1:]]]}, ["images[0][0]", "an object"]),
        ({"images": "seven"}, ["list of numbers"]),
        ({"images": BLANK, "pixel_range": [1, 1]}, ["pixel_range", "differ"]),
        ({"images": BLANK, "colour": 1}, ["colour", "no such field"]),
        ({}, ["images"]),
        ([BLANK], ["object"]),
        (b'{"images": [0, NaN]}', ["column 16"]),
        (b'{"images": [0,\n1e999]}', ["line 2"]),
        (b'{"images": ["\\ud800"]}', ["surrogate", "column"]),
        (b'{"images": [123456789012345678901234567890]}', ["64 bits"]),
        (b'{"\xff": 1}', ["not valid JSON"]),
        (b"", ["images"]),
        (npy(np.full((2, 256), np.nan)), ["images[0][0]", "nan"]),
        (npy(np.float32(0)), ["256"]),
        (npy(np.array([{}]), allow_pickle=True), ["Pickle"]),
    ],
)
def test_bad_images_are_refused_with_the_cause(api, body, phrases):
    content = body if isinstance(body, bytes) else json.dumps(body)
    refused(api.post(PREDICT, content=content), 422, *phrases)


@pytest.mark.parametrize("depth", [40, 100_000])
@pytest.mark.parametrize("field", ["images", "pixel_range"])
def test_deep_json_is_refused(api, field, depth):
    refused(
        api.post(PREDICT, content=f'{{"{field}": {"[" * depth}{"]" * depth}}}'), 413, "RBM_MAX_JSON_DEPTH"
    )


def test_pictures_come_as_parts_or_as_the_body(api):
    files = [("file", ("same-name.png", png(image))) for image in IMAGES[:3]]
    reply = ok(api.post(PREDICT, files=files, data={"return_images": "true"}))
    assert reply["labels"] == LABELS[:3].tolist()
    assert np.shape(reply["images"]) == (3, 256)
    alone = api.post(PREDICT, content=png(IMAGES[0]), headers={"Content-Type": "image/png"})
    assert api.post(PREDICT, content=png(IMAGES[0])).content == alone.content
    assert ok(alone)["labels"] == [LABELS[0]]


@pytest.mark.parametrize("route", ["encode", "reconstruct", "score"])
def test_other_routes_take_pictures(api, small_model, route):
    assert (
        ok(api.post(f"/v1/models/{small_model}/{route}", files={"file": png(IMAGES[0])}))["model"]
        == small_model
    )


def test_a_bad_picture_is_named(api):
    files = [("file", ("good.png", png(IMAGES[0]))), ("file", ("blank.png", png(np.zeros(256))))]
    refused(api.post(PREDICT, files=files), 422, "Picture 2", "blank.png", "digit was found")
    refused(api.post(PREDICT, files={"photo": png(IMAGES[0])}), 422, "`file`")
    refused(api.post(PREDICT.replace("predict", "decode"), content=png(IMAGES[0])), 415, "not a picture")


def test_encode_decode_and_reconstruct_agree_with_the_engine(api):
    model, images = model_file.load(SHIPPED_MODEL), IMAGES[:40]
    for layer in (1, None):
        asked = {"images": images.tolist(), "layer": layer}
        features = ok(api.post("/v1/models/default/encode", json=asked))["features"]
        np.testing.assert_allclose(features, model.encode(images, layer), atol=1e-4)
        decoded = ok(api.post("/v1/models/default/decode", json={"features": features, "layer": layer}))
        rebuilt = ok(api.post("/v1/models/default/reconstruct", json=asked))
        np.testing.assert_allclose(decoded["images"], rebuilt["images"], atol=1e-4)
        np.testing.assert_allclose(rebuilt["error"], np.square(decoded["images"] - images).mean(1), atol=1e-5)


def test_sampled_features_are_binary_and_follow_the_seed(api):
    def encode(seed):
        asked = {"images": IMAGES[0].tolist(), "sample": True, "seed": seed}
        return ok(api.post("/v1/models/default/encode", json=asked))["features"]

    assert encode(1) == encode(1) != encode(2)
    assert set(np.ravel(encode(1))) == {0, 1}


def test_what_a_model_lacks_is_named(api):
    model = train(api, classifier=None)["model"]
    refused(api.post(f"/v1/models/{model}/predict", json={"images": BLANK}), 422, "no classifier")
    refused(api.post(f"/v1/models/{model}/encode", json={"images": BLANK, "layer": 2}), 422, "no layer 2")
    refused(api.post(f"/v1/models/{model}/decode", json={"features": [0] * 15}), 422, "15", "16")
    refused(api.post("/v1/models/nothing/predict", json={"images": BLANK}), 404, "nothing")
    refused(api.get(PREDICT), 405, "GET", "POST")


def test_a_large_reply_is_whole_and_a_vast_one_points_to_npy(api):
    encode = "/v1/models/default/encode"
    as_npy = api.post(encode, content=npy(IMAGES), headers={"Accept": "application/x-npy"})
    as_json = np.array(ok(api.post(encode, content=npy(IMAGES)))["features"], np.float32)
    np.testing.assert_array_equal(as_json, np.load(io.BytesIO(as_npy.content)))
    refused(api.post(f"{encode}?layer=1", content=npy(np.zeros((60_000, 256), np.uint8))), 413, "x-npy")


@pytest.mark.parametrize("content_type", ["multipart/form-data", "multipart/form-data; boundary=x"])
@pytest.mark.parametrize("path", [PREDICT, "/v1/log-z", "/v1/datasets"])
def test_a_broken_form_is_refused(api, path, content_type):
    refused(api.post(path, content=b"not a form", headers={"Content-Type": content_type}), 400)


@pytest.mark.parametrize(
    "sent", [{"files": {"file": b"a;b\n1;2\n"}}, {"content": b"a,b\n1,2\n"}, {"json": {"rows": [{"a": 1}]}}]
)
def test_a_model_of_pictures_says_that_it_was_sent_a_table(api, sent):
    refused(api.post("/v1/models/default/predict", **sent), 422, "a table", "takes pictures")


def test_an_option_given_twice_in_a_form_is_refused(api):
    reply = api.post("/v1/models/default/encode", files={"file": png(IMAGES[0])}, data={"layer": ["1", "2"]})
    refused(reply, 422, "layer")
