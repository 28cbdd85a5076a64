import numpy as np
import pytest
from scipy import ndimage

from rbm_engine.errors import NoDigitError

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
