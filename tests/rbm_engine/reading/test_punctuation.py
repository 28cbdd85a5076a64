import numpy as np
import pytest

from rbm_engine import load, read_number
from rbm_engine.reading.punctuation import is_whole_number
from rbm_engine.shipped import SHIPPED_MODEL

SHIPPED = load(SHIPPED_MODEL)


def read(studio, text, **style):
    return read_number(SHIPPED, studio.save(1 - studio.number(text, **style)[0]))


@pytest.mark.parametrize("style", [{}, {"gap": 0.5}, {"slant": 0.25}, {"size": 36}], ids=str)
@pytest.mark.parametrize("written", ["-42", "12.40", "3,72", ".7", "(42)", "12:30"])
def test_a_mark_that_changes_the_value_is_shown_and_halves_the_confidence(studio, written, style):
    reading = read(studio, written, **style)
    assert (reading.written, reading.text) == (written, "".join(filter(str.isdigit, written)))
    assert reading.confidence == reading.digits_confidence / 2 > 0.3


@pytest.mark.parametrize("written", ["32,740", "4.200-", "1101"])
def test_thousands_and_closing_marks_cost_no_confidence(studio, written):
    reading = read(studio, written)
    assert reading.written == written
    assert reading.confidence == reading.digits_confidence > 0.7


def test_a_mark_has_its_position_and_box(studio):
    _, spans = studio.number("-2.7")
    minus, point = read(studio, "-2.7").marks
    assert (minus.character, minus.position, point.character, point.position) == ("-", 0, ".", 1)
    middle = np.mean(spans[2])
    np.testing.assert_allclose(minus.box, (spans[0][0], 56, spans[0][1], 60), atol=3)
    np.testing.assert_allclose(point.box, (middle - 2, 81, middle + 2, 85), atol=3)


@pytest.mark.parametrize("mark", "?!")
def test_a_question_or_exclamation_mark_is_no_digit(studio, mark):
    assert read(studio, mark).status == "unreadable"
    assert all(read(studio, text).confidence <= 0.3 for text in (f"42{mark}", f"2{mark}4"))


def test_a_pale_speck_is_no_decimal_point(studio):
    ink = np.maximum(studio.number("12.40")[0] * 0.3, studio.number("12 40")[0])
    assert read_number(SHIPPED, studio.save(1 - ink)).written == "1240"


def test_which_marks_keep_the_value():
    assert all(map(is_whole_number, ["007", "1,250", "1.250.000.-", "1'250", "45/"]))
    assert not any(map(is_whole_number, ["0.125", "1234.567", "1,250.000", "1,250.00", "1/2", "-1", "(1)"]))
