import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rbm_engine import model_file, read_number
from rbm_engine.synthetic.pen import TEMPLATES, pen_paths
from scripts.shipped_model.__main__ import read_mnist
from service.store.built_in.drawn import draw

pytestmark = pytest.mark.slow
MODELS = Path(__file__).parents[3] / "models"


@pytest.fixture(scope="module")
def shipped():
    return model_file.load(MODELS / "default.npz")


def assert_reads(model, images, labels, error):
    prediction = model.predict(np.reshape(images, (len(labels), -1)))
    assert np.mean(prediction.indices != labels) <= error
    assert prediction.unfamiliar.mean() <= 0.02


def test_it_is_small_and_was_made_by_its_request(shipped):
    assert sum(path.stat().st_size for path in MODELS.iterdir()) < 8_000_000
    for name, asked in json.loads((MODELS / "request.json").read_text()).items():
        made = shipped.request[name]
        assert asked.items() <= made.items() if isinstance(asked, dict) else asked == made


def test_it_reads_the_photographs(shipped, studio, shared_data):
    photos = sorted((shared_data / "photos").glob("*.png"))
    images = [studio.read(path.read_bytes()) for path in photos]
    assert_reads(shipped, images, [int(path.name[0]) for path in photos], error=0.035)


def test_it_reads_the_held_out_mnist_digits(shipped, studio, shared_data):
    digits = read_mnist(shared_data / "mnist").select(slice(-300, None))
    images = [studio.read(image.reshape(28, 28)) for image in digits.inputs]
    assert_reads(shipped, images, digits.labels, error=0.025)


def test_it_reads_most_cheque_amounts_and_knows_which(shipped, shared_data):
    with zipfile.ZipFile(shared_data / "pictures" / "amounts.zip") as archive:
        names = [name for name in archive.namelist() if name.endswith(".jpg")]
        readings = [read_number(shipped, archive.read(name)) for name in names]
    right = np.array([name.startswith(f"{each.text}_") for name, each in zip(names, readings, strict=True)])
    assert right.mean() >= 0.77
    assert right[[reading.confidence >= 0.9 for reading in readings]].mean() >= 0.96


def test_it_reads_drawings_on_a_transparent_canvas(shipped, studio):
    rng = np.random.default_rng(1)
    labels = np.arange(100) % 10
    images = []
    for digit in labels:
        canvas = Image.new("RGBA", (140, 140))
        canvas.putalpha(
            draw(pen_paths(TEMPLATES["usual"][str(digit)], rng), 140, pen_width=rng.uniform(0.02, 0.12))
        )
        images.append(studio.read(canvas))
    assert_reads(shipped, images, labels, error=0.03)
