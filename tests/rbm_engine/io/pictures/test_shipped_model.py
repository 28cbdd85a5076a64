import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rbm_engine import model_file
from service.store.built_in.drawn import draw, pen_paths
from service.store.built_in.drawn_templates import TEMPLATES

MODELS = Path(__file__).parents[4] / "models"


@pytest.fixture(scope="module")
def shipped():
    return model_file.load(MODELS / "default.npz")


def assert_reads(model, images, labels, error):
    prediction = model.predict(np.reshape(images, (len(labels), -1)))
    assert np.mean(prediction.indices != labels) <= error
    assert prediction.unfamiliar.mean() <= 0.03


def test_it_is_small_and_was_made_by_its_request(shipped):
    assert (MODELS / "default.npz").stat().st_size < 5_000_000
    for name, asked in json.loads((MODELS / "request.json").read_text()).items():
        made = shipped.request[name]
        assert asked.items() <= made.items() if isinstance(asked, dict) else asked == made


def test_it_reads_the_photographs(shipped, studio, shared_data):
    photos = sorted((shared_data / "photos").glob("*.png"))
    images = [studio.read(path.read_bytes()) for path in photos]
    assert_reads(shipped, images, [int(path.name[0]) for path in photos], error=0.08)


def test_it_reads_the_held_out_mnist_digits(shipped):
    with np.load(MODELS.parent / "service" / "store" / "built_in" / "mnist-5k.npz") as mnist:
        assert_reads(shipped, mnist["images"][4000:] / 255, mnist["labels"][4000:], error=0.025)


def test_it_reads_drawings_on_a_transparent_canvas(shipped, studio):
    rng = np.random.default_rng(1)
    labels = np.arange(100) % 10
    images = []
    for digit in labels:
        canvas = Image.new("RGBA", (140, 140))
        canvas.putalpha(draw(pen_paths(TEMPLATES[digit], rng), 140, pen_width=rng.uniform(0.02, 0.12)))
        images.append(studio.read(canvas))
    assert_reads(shipped, images, labels, error=0.03)
