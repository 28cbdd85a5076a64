import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import ExifTags, Image

from rbm_engine import Dataset, TrainingOptions, load, read_number, train
from rbm_engine.errors import UnsupportedError
from rbm_engine.reading import find_character
from rbm_engine.reading.strips import bounds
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
    image, is_digit = find_character(studio.save(1 - studio.number(text, gap)[0]), (16, 16))
    assert SHIPPED.predict(image).unfamiliar.all()
    assert not is_digit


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


@given(text=st.sampled_from(["1", "13", "71", "1024", "4071"]), margins=st.tuples(*[st.integers(0, 250)] * 4))
def test_the_same_ink_reads_the_same_however_it_is_cropped(studio, text, margins):
    ink, _ = studio.number(text, slant=0.1)
    assert read(studio, np.pad(ink[bounds(ink > 0)], np.reshape(margins, (2, 2)))).text == text


def test_a_scanners_black_margin_is_no_digit(studio):
    page = np.pad(0.7 * studio.number("27", size=30)[0], [(120, 200), (110, 10)])
    page[:, :90] = 0.95
    assert read(studio, page).text == "27"


@pytest.mark.parametrize("written", ["-24", "3.70", "10:42", "(20)47"])
def test_marks_that_change_the_value_are_shown_and_halve_the_confidence(studio, written):
    reading = read(studio, studio.number(written)[0])
    assert reading.written == written
    assert reading.confidence == reading.digits_confidence / 2
    assert [mark.character for mark in reading.marks] == [each for each in written if not each.isdigit()]


def test_a_wide_gap_is_shown_and_lowers_the_confidence(studio):
    reading = read(studio, studio.number("402    73")[0])
    assert (reading.text, reading.written) == ("40273", "402 73")
    assert reading.confidence <= 0.5


def test_two_lines_are_never_read_as_one_with_confidence(studio):
    assert read(studio, np.vstack([studio.number(text)[0] for text in ("204", "732")])).confidence < 0.7


def test_rings_scribbled_over_each_other_are_no_nought(studio):
    turns = np.linspace(0, 9 * np.pi, 200)
    rings = 0.5 + np.linspace(0.5, 0.2, 200)[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])
    assert not find_character(studio.save(1 - studio.ink(strokes=[rings], pen=0.05)), (16, 16)).is_digit


def test_a_long_zigzag_takes_little_memory(studio):
    zigzag = studio.ink((3100, 31), 20, (0, 5), 0.05, [[(step / 10, step % 2) for step in range(1550)]])
    tracemalloc.start()
    reading = read(studio, zigzag)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert reading.status != "read"
    assert peak < 100e6


@pytest.mark.slow
def test_a_correction_of_a_single_digit_changes_what_is_read(studio):
    """This writer's 1 is what the shipped model surely takes for a 7."""
    inks = [studio.number("7", slant=slant)[0] for slant in (0, 0.1, 0.2)]
    corrections = Dataset.from_arrays([studio.read(1 - ink) for ink in inks], [1] * 3)
    corrected = train(corrections, start_from=SHIPPED)
    number = studio.number("2740")[0]
    assert (read(studio, number).text, read(studio, number, corrected).text) == ("2740", "2140")


def test_a_known_length_is_kept_to(studio):
    ink, _ = studio.number("2074")
    assert read(studio, ink, length=4).text == "2074"
    assert [read(studio, ink, length=length).status for length in (2, 40)] == ["unreadable"] * 2


@pytest.mark.slow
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
