import io

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from rbm_engine.drawing.curves import HEIGHT, WIDTH, training_curves
from rbm_engine.errors import EngineError


def draw(scale=1, stage="classifier", **series):
    history = [
        {"stage": stage, "epoch": epoch, name: value}
        for name, values in series.items()
        for epoch, value in enumerate(values, 1)
    ]
    return Image.open(io.BytesIO(training_curves(history, scale)))


def test_a_falling_loss_is_drawn_falling():
    plot = np.asarray(draw(train_loss=[1, 0.1, 0.01]), int)
    plot[:60, 250:] = 0  # the legend
    rows, columns = np.nonzero(plot[..., 2] - plot[..., 0] > 100)
    assert np.corrcoef(rows, columns)[0, 1] > 0.99


def test_only_recorded_quantities_get_a_chart():
    assert draw().size == (WIDTH, HEIGHT)
    assert draw(2, train_loss=[1], update_ratio=[1], free_energy_gap=[None]).size == (4 * WIDTH, 2 * HEIGHT)


@given(st.lists(st.floats() | st.none(), max_size=4), st.sampled_from(["train_loss", "free_energy_gap"]))
@example([5e-324, 1e-323], "train_loss")
@example([5e-324, 1e29], "train_loss")
@example([1e29], "train_loss")
def test_any_values_can_be_drawn(values, name):
    assert draw(**{name: values}).size == (WIDTH, HEIGHT)


def test_the_size_is_bounded():
    with pytest.raises(EngineError, match="scale of at most"):
        draw(100)


@pytest.mark.parametrize(
    "stage", ["$\\frac{$", "_hidden", "七\0\ud800" * 1000], ids=["formula", "underscore", "long"]
)
def test_a_stages_name_stays_text(stage):
    assert draw(stage=stage, update_ratio=[1, 2]) != draw(stage="", update_ratio=[1, 2])
