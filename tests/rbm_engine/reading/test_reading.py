from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import ExifTags, Image

from rbm_engine import TrainingOptions, load, read_number, train
from rbm_engine.errors import UnsupportedError
from rbm_engine.shipped import SHIPPED_MODEL
from service.store.built_in import BUILT_INS

SHIPPED = load(SHIPPED_MODEL)


def read(studio, ink, model=SHIPPED, **options):
    return read_number(model, studio.save(1 - ink), **options)


@pytest.mark.parametrize(("gap", "slant"), [(0.25, 0), (1.5, 0), (0.2, 0.5)])
@pytest.mark.parametrize("text", ["7", "2004", "3072", "4231"])
def test_digits_near_apart_or_slanted(studio, text, gap, slant):
    assert read(studio, studio.number(text, gap, slant)[0]).text == text


def test_touching_digits_are_mostly_read_and_never_surely_misread(studio):
    texts = ["2004", "3072", "4231", "7420", "2337", "400"]
    readings = {text: read(studio, studio.number(text, gap=0.03)[0]) for text in texts}
    wrong = [reading for text, reading in readings.items() if reading.text != text]
    assert len(wrong) <= 2
    assert all(reading.confidence < 0.9 for reading in wrong)


def test_separators_and_closing_marks_are_passed_over(studio):
    assert read(studio, studio.number("32,740-")[0]).text == "32740"
    assert read(studio, studio.number("21/10/24")[0]).text == "211024"


@pytest.mark.parametrize("text", ["W", "27W40"])
def test_a_letter_leaves_no_confidence_in_the_number(studio, text):
    assert read(studio, studio.number(text, gap=0.5)[0]).confidence < 0.2


@pytest.mark.parametrize(("text", "gap"), [("74", 0.2), ("11", 0.1), ("20", 3), ("30724", 0.3), ("W", 0)])
def test_predict_discards_no_second_digit_and_accepts_no_letter(studio, text, gap):
    assert SHIPPED.predict(studio.read(1 - studio.number(text, gap)[0])).unfamiliar.all()


@pytest.mark.parametrize("enlargement", [1, 8])
def test_boxes_are_in_the_upright_pictures_pixels(studio, enlargement):
    ink, spans = studio.number("2740")
    page = Image.fromarray(np.uint8(255 - 255 * np.kron(np.pad(ink, (0, 200)), np.ones((enlargement,) * 2))))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    reading = read_number(SHIPPED, studio.save(page.rotate(90, expand=True), "JPEG", exif=exif))
    assert [digit.label for digit in reading.digits] == [2, 7, 4, 0]
    boxes = np.array([digit.box for digit in reading.digits]) / enlargement
    np.testing.assert_allclose(boxes, [(left, 25, right, 85) for left, right in spans], atol=6)


@pytest.mark.parametrize("kind", ["boxes", "separate boxes", "open comb", "underline"])
def test_a_forms_lines_are_not_digits(studio, kind):
    ink, spans = studio.number("11470", gap=0.6)
    lines, edges = np.zeros_like(ink), [int(left) - 18 for left, _ in spans] + [int(spans[-1][1]) + 18]
    lines[[95, 96, *([10, 11] * ("boxes" in kind))], edges[0] : edges[-1] + 2] = 1
    for edge in edges * (kind != "underline"):
        lines[10 if "boxes" in kind else 45 : 97, edge : edge + 2] = 1
    for edge in edges[1:-1] * (kind == "separate boxes"):
        lines[10:97, edge - 6 : edge + 8] = 1
        lines[:, edge - 4 : edge + 6] = 0
    assert read(studio, np.maximum(ink, lines)).text == "11470"
    assert read(studio, lines).status == "empty"


def test_a_bar_that_spans_its_box_is_still_ink(studio):
    ink, _ = studio.number("1274", gap=0.12)
    ink[[2, 3, -4, -3], 20:196] = 1
    for edge in (20, 63, 106, 149, 194):
        ink[2:-2, edge : edge + 2] = 1
    assert read(studio, ink).text == "1274"


def test_ones_in_a_tight_crop_are_not_lines(studio):
    ink, _ = studio.number("1071")
    assert read(studio, ink[25:85, 38:-48]).text == "1071"


def test_a_known_length_is_kept_to(studio):
    ink, _ = studio.number("2074")
    assert read(studio, ink, length=4).text == "2074"
    assert [read(studio, ink, length=length).status for length in (2, 40)] == ["unreadable"] * 2


def test_a_model_that_cannot_reject_reads_too(studio):
    options = TrainingOptions(
        hidden_units=[150], negatives=0, pretrain={"epochs": 2}, classifier={"epochs": 15}
    )
    model = train(BUILT_INS["mnist-5k"].make(None), options)
    assert read(studio, studio.number("3072")[0], model).text == "3072"


def test_a_model_of_other_things_is_refused(studio):
    with pytest.raises(UnsupportedError, match="digits"):
        read(studio, studio.ink(), replace(SHIPPED, classes=tuple("abcdefghij")))


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=60)), st.integers(1, 6))
def test_any_pixels_give_a_reading(studio, pixels, enlargement):
    reading = read(studio, np.kron(pixels / 255, np.ones((enlargement, enlargement))))
    assert bool(reading.text) == (reading.status == "read") == (0 < reading.confidence <= 1)
