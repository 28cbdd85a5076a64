import numpy as np
import pytest

from rbm_engine.reading.network import ALPHABET, ROWS
from rbm_engine.synthetic.glyphs import DIGITS, MARKS, OTHER, built_in_hands, from_mask
from rbm_engine.synthetic.lines import made_up_line
from rbm_engine.synthetic.paper import cropped, stamp

pytestmark = pytest.mark.slow  # the pen is compiled


@pytest.fixture(scope="module")
def hands():
    return built_in_hands(np.random.default_rng(0), 5)


def test_lines_hold_what_their_labels_say(hands):
    rng = np.random.default_rng(0)
    lines = [made_up_line(hands, rng) for _ in range(400)]
    assert set("".join(line.text for line in lines)) == set(DIGITS + OTHER + MARKS) == set(ALPHABET[1:])
    for grey, text, centres, owners in lines:
        assert grey.shape == owners.shape == (ROWS, grey.shape[1])
        assert np.isfinite(grey).any()
        assert len(centres) == len(text) > owners.max()
    misses = [
        np.nonzero(owners == place)[1].mean() - centres[place]
        for _, text, centres, owners in lines
        for place in np.flatnonzero([character in DIGITS for character in text])
    ]
    assert np.quantile(np.abs(misses), 0.95) < 2


@pytest.mark.parametrize(("low", "high"), [((6, 31.9), (40, 45)), ((3.6, 2), (3.9, 9)), ((-9, -9), (5, -2))])
def test_a_crop_always_leaves_some_of_the_picture(low, high):
    assert np.isfinite(cropped(np.ones((ROWS, 50)), np.array(low), np.array(high))).any()


def test_a_seed_gives_the_same_line(hands):
    first, second = (made_up_line(hands, np.random.default_rng(3)) for _ in range(2))
    np.testing.assert_array_equal(first.grey, second.grey)


def test_a_shapes_medial_axis_draws_it_again():
    radii = np.hypot(*np.mgrid[-20:20, -20:20] + 0.5)
    ring = (radii > 12) & (radii < 18)
    discs = from_mask(ring, top=0, height=1, corners=True)
    discs[:, 0] += 20 - discs[:, 0].mean()
    ink, _ = stamp(ring.shape, np.column_stack([discs, np.zeros(len(discs))]), np.ones(len(discs)))
    assert np.mean((ink > 0.5) != ring) < 0.06
