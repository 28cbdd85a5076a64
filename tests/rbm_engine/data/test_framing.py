import numpy as np
import pytest
from PIL import Image, ImageDraw

from rbm_engine.data.framing import Framing, frame, measure_framing, stroke_widths


def pen(points, width, side=80):
    canvas = Image.new("1", (side, side))
    ImageDraw.Draw(canvas).line(points, fill=1, width=width, joint="curve")
    return np.asarray(canvas)


def sevens(count):
    rng = np.random.default_rng(0)
    return [pen([(rng.integers(10, 35), 10), (60, 10), (rng.integers(25, 60), 70)], 8) for _ in range(count)]


@pytest.mark.parametrize("width", [4, 10])
def test_a_rings_stroke_width(width):
    radii = np.hypot(*(np.indices((100, 100)) - 50))
    assert stroke_widths(((radii >= 30) & (radii < 30 + width))[None]) == pytest.approx(width, rel=0.05)


@pytest.mark.parametrize("framing", [Framing(), Framing(fill=0.7, centre_of_mass=(0.52, 0.52))])
def test_a_framing_is_recovered_from_the_images_that_it_made(framing):
    found = measure_framing(frame(sevens(50), (28, 28), framing))
    assert found.fill == pytest.approx(framing.fill, abs=0.03)
    assert found.centre_of_mass == pytest.approx(framing.centre_of_mass, abs=0.01)


def test_blank_images_have_the_usual_framing():
    assert measure_framing(np.zeros((5, 8, 8))) == Framing()


def test_an_image_does_not_depend_on_those_framed_with_it():
    characters = [*sevens(20), pen([(5, 5), (150, 30)], 3, side=160)]
    alone = [frame([character], (16, 16), Framing())[0] for character in characters]
    np.testing.assert_allclose(frame(characters, (16, 16), Framing()), alone, atol=0.02)
