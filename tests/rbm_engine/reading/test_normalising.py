from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageFilter

from rbm_engine import Dataset, TrainingOptions, evaluate, train
from rbm_engine.data.framing import Framing, stroke_widths
from rbm_engine.errors import InvalidInputError
from rbm_engine.reading import read_picture
from rbm_engine.reading.strips import bounds
from scripts.shipped_model.__main__ import read_mnist

ROWS, COLUMNS = np.indices((200, 200))
NOISE = np.random.default_rng(0).normal(size=(200, 200))
ONE = [[(0.5, 0), (0.5, 1)]]
SEVEN = [[(0, 0), (0.8, 0), (0.3, 1)]]


def disc(row, column, radius):
    return np.hypot(ROWS - row, COLUMNS - column) < radius


def ruling(across, spacing, slope=0.0):
    return (across + slope * (ROWS + COLUMNS - across)) % spacing < 2


PAPERS = {
    "white": np.ones((200, 200)),
    "grey and noisy": 0.6 + 0.03 * NOISE,
    "dim": 0.2 + 0.005 * NOISE,
    "lit from one side": 0.3 + 0.7 * COLUMNS / 200,
    "vignetted": 1 - np.hypot(ROWS - 100, COLUMNS - 100) ** 2 / 30_000,
    "half in shadow": np.where(ROWS + 0.3 * COLUMNS > 120, 0.45, 0.9),
    "ruled": 1 - 0.4 * ruling(ROWS, 45),
    "ruled darkly and askew": 1 - 0.8 * ruling(ROWS, 45, 0.06),
    "squared": 1 - 0.4 * (ruling(ROWS, 32) | ruling(COLUMNS, 32)),
    "specked": 1.0 - (disc(20, 30, 3) | disc(180, 170, 3) | disc(170, 60, 2)),
    "on a desk": np.where((abs(ROWS - 100 + COLUMNS / 20) < 80) & (abs(COLUMNS - 100) < 75), 0.9, 0.2),
    "beside a desk's edge": np.where(COLUMNS < 15, 0.2, 0.9),
}


@pytest.mark.parametrize("other", "01237")
def test_other_digits_are_unlike_the_usual_one(studio, other):
    assert studio.likeness(studio.number(other)[0]) < 0.6


@pytest.mark.parametrize("paper", PAPERS)
def test_the_digit_is_found_on_any_paper(studio, paper):
    assert studio.likeness(studio.save(PAPERS[paper] * (1 - 0.8 * studio.ink()), "JPEG", quality=60)) > 0.9


@pytest.mark.parametrize("paper", [name for name in PAPERS if name != "beside a desk's edge"])
def test_bare_paper_has_no_digit(studio, paper):
    with pytest.raises(InvalidInputError, match="No digit was found"):
        studio.read(PAPERS[paper])


@pytest.mark.parametrize("size", [(1, 1), (16, 16), (300, 200)])
@pytest.mark.parametrize("colour", [(0, 0, 0, 0), (0, 0, 0, 255), (255, 255, 255, 255), (90, 120, 30, 100)])
def test_a_blank_canvas_has_no_digit(studio, size, colour):
    with pytest.raises(InvalidInputError, match="No digit was found"):
        studio.read(Image.new("RGBA", size, colour))


@pytest.mark.parametrize("radius", [1, 8, 40])
def test_a_dot_is_no_digit(studio, radius):
    with pytest.raises(InvalidInputError, match="No digit was found"):
        studio.read(1.0 - disc(100, 100, radius))


@pytest.mark.parametrize(
    ("paper", "pen"),
    [
        ((0, 0, 0), (1, 1, 1)),
        ((0, 0, 0), (0, 0, 1)),
        ((0.1, 0.4, 0.2), (0.9, 0.9, 0.8)),
        ((0.6, 0.6, 0.6), (1, 1, 1)),
        ((1, 1, 1), (1, 1, 0)),
        ((1, 1, 0.4), (0.1, 0.1, 0.7)),
        ((0.8, 0.8, 0.8), (0.7, 0.7, 0.7)),
    ],
)
def test_any_pen_on_any_ground(studio, paper, pen):
    assert studio.likeness(paper + np.subtract(pen, paper) * studio.ink()[..., None]) > 0.97


@given(height=st.integers(40, 200), pen=st.floats(0.01, 0.1), margins=st.tuples(*[st.integers(0, 150)] * 4))
@example(height=69, pen=0.01, margins=(146, 0, 0, 0))  # the bar and the stem span the picture, as rules do
@example(height=141, pen=0.094, margins=(0, 123, 0, 0))  # a band that fits the diagonal cuts the stem off
def test_size_margins_and_pen_width_do_not_matter(studio, height, pen, margins):
    ink = studio.ink((300, 300), height, pen=pen)
    assert studio.likeness(1 - np.pad(ink[bounds(ink > 0)], np.reshape(margins, (2, 2)))) > 0.85


@pytest.mark.parametrize("pen", [0.03, 0.08, 0.2])
@pytest.mark.parametrize(("strokes", "side_margin"), [(ONE, 20), (SEVEN, 0)])
def test_straight_strokes_in_a_tight_crop_are_not_ruled_lines(studio, strokes, side_margin, pen):
    ink = studio.ink(strokes=strokes, pen=pen)
    assert studio.likeness(1 - np.pad(ink[bounds(ink > 0)], [(0, 0), (side_margin,) * 2]), ink) > 0.9


@pytest.mark.parametrize("hole", [15, 22, 35])
def test_a_bold_nought_is_not_a_sheet_with_a_dot_on_it(studio, hole):
    image = studio.read(1.0 * (disc(100, 100, 65) & ~disc(100, 100, hole)))
    assert image[7:9, 7:9].max() < 0.1 < image[7:9, 1].min()


def test_a_bold_nought_that_fills_its_picture_is_read_in_either_polarity(studio):
    ring = 1.0 * (disc(100, 100, 97) & ~disc(100, 100, 40))
    assert studio.likeness(ring, 1 - ring) > 0.99


def test_a_detached_stroke_is_kept(studio):
    body = [(0.2, 0), (0.15, 0.45), (0.7, 0.5), (0.7, 0.9), (0.1, 1)]
    without_cap = studio.read(studio.ink(strokes=[body]))
    with_cap = studio.read(studio.ink(strokes=[body, [(0.38, 0), (0.9, 0)]]))
    assert with_cap[:2].sum() > 2 * without_cap[:2].sum()


def test_a_sliver_of_a_neighbour_is_dropped(studio):
    assert studio.likeness(studio.ink() + studio.ink(corner=(172, 50))) > 0.97


def test_a_lightly_pressed_stroke_is_kept(studio):
    assert studio.likeness(studio.ink() * np.interp(ROWS, [60, 140], [1, 0.35])) > 0.95


def test_the_halo_of_a_sharpened_photograph_is_not_the_paper(studio):
    soft = Image.fromarray(np.uint8(150 - 120 * studio.ink())).resize((50, 50))
    assert studio.likeness(soft.filter(ImageFilter.UnsharpMask(1.5, 200))) > 0.9


def test_slant_is_taken_out(studio):
    leaning = studio.ink(strokes=[[(0.7, 0), (0.3, 1)]])
    assert studio.likeness(leaning, studio.ink(strokes=ONE)) > 0.9


@pytest.mark.parametrize("shape", [(16, 16), (8, 8), (28, 28), (24, 20), (100, 100)])
def test_the_digit_is_centred_and_touches_the_frame(studio, shape):
    image = studio.read(studio.ink(strokes=SEVEN), shape)
    rows, columns = bounds(image > 0.3)
    assert (image.shape, image.dtype, image.min(), image.max()) == (shape, np.float32, 0, 1)
    assert (rows.start, rows.stop) == pytest.approx((0, shape[0]), abs=0.01 * shape[0])
    assert abs(columns.start - (shape[1] - columns.stop)) <= 1


def test_a_hairline_gets_the_weight_of_a_usps_stroke(studio):
    image = studio.read(studio.ink((2000, 2000), 1500, pen=0.002))
    assert stroke_widths(image[None] > 0.5)[0] == pytest.approx(16 * Framing().stroke, rel=0.2)


@pytest.mark.slow
def test_a_usps_digit_is_taken_as_it_stands_in_either_polarity(studio, shared_data):
    digits = (np.loadtxt(shared_data / "usps" / "zip.test.gz")[:, 1:].reshape(-1, 16, 16) + 1) / 2
    for digit in digits:
        assert np.abs(studio.read(digit) - digit).max() < 1 / 255
        assert np.abs(studio.read(1 - digit) - digit).max() < 1 / 255


def test_a_small_digit_in_a_picture_of_the_right_size_is_still_framed(studio):
    image = studio.read(studio.ink((16, 16), 8, (1, 1)))
    assert bounds(image > 0.3)[0] == slice(0, 16)


def test_threads_do_not_disturb_each_other(studio):
    files = [studio.save(paper * (1 - studio.ink())) for paper in PAPERS.values()]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(studio.read, files)), [studio.read(f) for f in files])


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=80)), st.integers(1, 6))
def test_any_pixels_give_an_image_or_a_refusal(studio, pixels, enlargement):
    with suppress(InvalidInputError):
        image = studio.read(np.kron(pixels / 255, np.ones((enlargement, enlargement))))
        assert image.shape == (16, 16)
        assert 0 <= image.min() <= image.max() <= 1


def test_a_path_is_read_as_its_bytes_are(studio, tmp_path):
    path = tmp_path / "four.png"
    path.write_bytes(studio.save(studio.ink()))
    for source in (path, str(path), path.read_bytes()):
        np.testing.assert_array_equal(read_picture(source), studio.read(studio.ink()))


@pytest.mark.slow
def test_a_model_frames_pictures_as_its_training_data_was_framed(studio, shared_data):
    mnist = read_mnist(shared_data / "mnist")
    dataset = Dataset(mnist.select(slice(3000)), classes=tuple(range(10)), image_shape=(28, 28))
    model = train(
        dataset, TrainingOptions(hidden_units=[100], pretrain={"epochs": 2}, classifier={"epochs": 10})
    )
    digits = mnist.select(slice(-100, None))
    files = [studio.save(1 - np.kron(image.reshape(28, 28), np.ones((5, 5)))) for image in digits.inputs]
    prediction = model.predict([read_picture(file, (28, 28), framing=model.framing) for file in files])
    assert model.framing.fill == pytest.approx(20 / 28, abs=0.02)
    assert prediction.unfamiliar.mean() <= 0.05
    assert np.mean(prediction.indices == digits.labels) >= 0.9
    # A zip of pictures is framed at upload, before any model is known.
    uploaded = Dataset.from_arrays([read_picture(file, (28, 28)) for file in files], digits.labels)
    assert evaluate(model, uploaded).error_rate <= 0.1
