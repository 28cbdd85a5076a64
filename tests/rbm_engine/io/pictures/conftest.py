from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw

from rbm_engine.io.limits import Limits
from rbm_engine.io.pictures import read_picture

FOUR = [[(0.3, 0), (0.1, 0.6), (0.9, 0.6)], [(0.7, 0.1), (0.7, 1)]]


class Studio:
    """Draws, saves and reads pictures. Its usual digit is a 4, which no turn or flip leaves alone."""

    def ink(self, size=(200, 200), height=100, corner=(50, 50), pen=0.07, strokes=FOUR):
        """How much of each pixel the pen covers."""
        canvas = Image.new("L", size)
        for stroke in strokes:
            points = (np.array(stroke) * height + corner).tolist()
            ImageDraw.Draw(canvas).line(points, fill=255, width=max(1, round(pen * height)), joint="curve")
        return np.asarray(canvas) / 255

    def save(self, picture, kind="PNG", **options):
        if isinstance(picture, np.ndarray):
            picture = Image.fromarray(np.rint(255 * picture.clip(0, 1)).astype(np.uint8))
        file = BytesIO()
        picture.save(file, kind, **options)
        return file.getvalue()

    def read(self, picture, shape=(16, 16), **limits):
        data = picture if isinstance(picture, bytes) else self.save(picture)
        return read_picture(data, shape, Limits(**limits))

    def likeness(self, picture, original=None):
        """The correlation of what is read with what a clean copy gives. Other digits score under 0.6."""
        clean = self.read(self.ink() if original is None else original)
        return np.corrcoef(self.read(picture).ravel(), clean.ravel())[0, 1]


@pytest.fixture(scope="session")
def studio():
    return Studio()
