import numpy as np
import pytest
from scipy import ndimage

from rbm_engine import load, read_number
from rbm_engine.errors import NoDigitError
from rbm_engine.shipped import SHIPPED_MODEL

SHIPPED = load(SHIPPED_MODEL)

LINES = {"top": np.s_[8:12], "bottom": np.s_[-14:-10], "left": np.s_[:, 3:7], "right": np.s_[:, -20:-16]}
CROPS = [("left",), ("bottom",), ("top", "right"), ("left", "right"), ("left", "top", "bottom"), tuple(LINES)]


def cell(sides, tilt=0):
    lines = np.zeros((200, 200))
    for side in sides:
        lines[LINES[side]] = 1
    return ndimage.rotate(lines, tilt, reshape=False, order=1, mode="nearest")


def box(top, left, bottom, right):
    lines = np.zeros((200, 200))
    lines[top:bottom, left:right] = 1
    lines[top + 3 : bottom - 3, left + 3 : right - 3] = 0
    return lines


@pytest.mark.parametrize("sides", CROPS, ids="-".join)
@pytest.mark.parametrize(("tilt", "pen"), [(0, 0.9), (2, 0.4)])
def test_a_cells_lines_are_not_ink(studio, sides, tilt, pen):
    paper = 0.8 * (1 - 0.9 * cell(sides, tilt))
    assert studio.likeness(paper * (1 - pen * studio.ink())) > 0.9
    with pytest.raises(NoDigitError):
        studio.read(paper)


@pytest.mark.parametrize("edges", [(20, 25, 180, 175), (0, 0, 200, 200), (30, 40, 145, 160)])
def test_a_box_is_not_ink_even_where_the_digit_crosses_it(studio, edges):
    assert studio.likeness(1 - np.maximum(box(*edges), studio.ink())) > 0.85
    with pytest.raises(NoDigitError):
        studio.read(1 - box(*edges))


def test_a_red_digit_as_bright_as_its_paper_between_darker_lines(studio):
    paper = 0.6 * (1 - 0.7 * cell(("left", "top")))[..., None]
    assert studio.likeness(paper + studio.ink()[..., None] * [0.1, -0.25, -0.25]) > 0.9


def test_a_small_square_seven_at_the_border_is_not_a_cells_corner(studio):
    seven = np.zeros((28, 28))
    seven[8:11, :20] = seven[8:, 17:20] = 1
    assert studio.likeness(seven, np.pad(seven, 20)) > 0.9


def paper_with(ink, rows, columns=(), darkness=0.35, width=1):
    lines = np.zeros_like(ink)
    for step in range(width):
        lines[np.array(rows, int) + step] = lines[:, np.array(columns, int) + step] = darkness
    return 1 - np.maximum(ink, lines)


@pytest.mark.parametrize("shift", [0, 9, 13, 21])  # at 13 a line runs under the first 1
@pytest.mark.parametrize(("text", "slant"), [("1", 0), ("11", 0), ("17", 0), ("71", 0), ("10", 0.12)])
def test_a_one_on_squared_paper_is_not_ruling(studio, text, slant, shift):
    ink, _ = studio.number(text, slant=slant)
    page = paper_with(ink, [25, 55, 85], range(shift, ink.shape[1], 30))
    assert read_number(SHIPPED, studio.save(page)).text == text


@pytest.mark.parametrize("text", ["1", "7", "11", "31"])
def test_a_bold_stroke_from_rule_to_rule_is_written(studio, text):
    page = paper_with(studio.number(text)[0], [22, 84], darkness=0.5, width=2)
    for picture in (page, 1 - page):
        reading = read_number(SHIPPED, studio.save(picture))
        assert (reading.text, reading.confidence > 0.8) == (text, True)


@pytest.mark.parametrize("text", ["1", "31"])
def test_an_upright_in_the_rules_own_ink_leaves_doubt(studio, text):
    page = paper_with(studio.number(text, gap=0.5)[0], [22, 84], darkness=1, width=4)
    reading = read_number(SHIPPED, studio.save(page))
    assert reading.status == "read"
    assert reading.confidence < 0.9


@pytest.mark.parametrize("is_cut", [False, True], ids=["whole", "cut from a longer one"])
@pytest.mark.parametrize("tooth", [10, 25, 40])
@pytest.mark.parametrize("text", ["4", "7", "1", "74", "20"])
def test_a_short_comb_is_not_ink(studio, text, tooth, is_cut):
    ink, spans = studio.number(text, gap=0.5, margin=35)
    comb, edges = np.zeros_like(ink), [int(left) - 15 for left, _ in spans] + [int(spans[-1][1]) + 15]
    comb[106:108, slice(None) if is_cut else slice(edges[0], edges[-1] + 2)] = 1
    for edge in edges:
        comb[106 - tooth : 106, edge : edge + 2] = 1
    page = 1 - np.maximum(ink, comb)
    assert read_number(SHIPPED, studio.save(page)).text == text
    assert studio.likeness(page, 1 - ink) > 0.9
    assert read_number(SHIPPED, studio.save(1 - comb)).confidence < 0.5
