import io

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from rbm_engine.drawing.grid import MAX_ROWS, image_grid, labelled_grid
from rbm_engine.errors import EngineError


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)))


def test_ink_is_dark_and_images_are_in_reading_order():
    picture = pixels(image_grid(np.eye(3, 6), (2, 3), scale=1))
    assert picture.shape == (10, 12)
    assert np.argwhere(picture == 0).tolist() == [[2, 2], [2, 8], [6, 4]]


def test_real_values_span_white_to_black():
    picture = pixels(image_grid(np.array([[-1e308, 0, 1e308]]), (1, 3), scale=1))
    assert picture[2, 2:5].tolist() == [255, 128, 0]


def test_rows_may_be_uneven_and_each_has_its_caption():
    rows = {"one": np.ones((1, 256)), "": np.ones((0, 256)), 3: np.ones((3, 256))}
    picture = pixels(labelled_grid(rows, (16, 16), scale=1))
    captions, sheet = picture[:, :-56], picture[:, -56:]
    assert (sheet[10::18, 10::18] == 0).sum(axis=1).tolist() == [1, 0, 3]
    assert [captions[top : top + 16].min() < 200 for top in (2, 20, 38)] == [True, False, True]


@given(st.text(), st.sampled_from([(2, 3), None]))
@example("W" * 100_000, None)
@example("a\nb\0\ud800七", (2, 3))
def test_any_label_fits_a_bounded_margin(label, shape):
    assert pixels(labelled_grid({label: np.ones((1, 6))}, shape)).shape[1] < 1000


def test_only_the_first_rows_of_many_are_drawn():
    rows = {label: np.ones((1, 4)) for label in range(1000)}
    assert len(pixels(labelled_grid(rows, (2, 2), scale=1))) == MAX_ROWS * 4 + 2


@pytest.mark.parametrize("rows", [{}, {"a": np.zeros((0, 4))}, {"a": np.full((1, 4), np.nan)}])
def test_nothing_to_draw_is_refused(rows):
    with pytest.raises(EngineError, match="nothing"):
        labelled_grid(rows, (2, 2))


def test_each_column_of_a_table_has_its_own_scale():
    table = np.array([[1.0, 2.0, 0.0], [4.0, 1.0, 0.0]])
    assert image_grid(table * [1024, 1, 1], None) == image_grid(table, None)
