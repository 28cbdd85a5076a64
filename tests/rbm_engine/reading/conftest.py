from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from rbm_engine.files.limits import Limits
from rbm_engine.reading import read_picture

FOUR = [[(0.3, 0), (0.1, 0.6), (0.9, 0.6)], [(0.7, 0.1), (0.7, 1)]]
TURNS = np.linspace(0, 2 * np.pi, 40)
PEN_PATHS = {
    "0": [np.column_stack([1 + np.sin(TURNS), 1 - np.cos(TURNS)]) / 2],
    "1": [[(0.5, 0), (0.5, 1)]],
    "2": [[(0.05, 0.2), (0.3, 0), (0.7, 0), (0.9, 0.25), (0, 1), (1, 1)]],
    "3": [[(0.1, 0.05), (0.6, 0), (0.9, 0.2), (0.4, 0.47), (1, 0.7), (0.7, 0.97), (0, 0.95)]],
    "4": [[(0.3, 0), (0, 0.6), (1, 0.6)], [(0.75, 0.1), (0.75, 1)]],
    "7": [[(0, 0), (1, 0), (0.35, 1)]],
    ",": [[(0.55, 0.92), (0.4, 1.15)]],
    "/": [[(0.9, -0.1), (0.1, 1.1)]],
    "-": [[(0, 0.55), (1, 0.55)]],
    " ": [],
    ".": [[(0.5, 0.93), (0.5, 1)]],
    ":": [[(0.5, 0.28), (0.5, 0.35)], [(0.5, 0.85), (0.5, 0.92)]],
    "(": [np.column_stack([0.7 - 0.35 * np.sin(TURNS / 2), TURNS / 5 - 0.13])],
    ")": [np.column_stack([0.3 + 0.35 * np.sin(TURNS / 2), TURNS / 5 - 0.13])],
    "!": [[(0.5, 0), (0.5, 0.7)], [(0.5, 0.93), (0.5, 1)]],
    "?": [[(0.1, 0.15), (0.4, 0), (0.8, 0.05), (0.9, 0.25), (0.5, 0.5), (0.5, 0.7)], [(0.5, 0.93), (0.5, 1)]],
    "W": [[(-0.2, 0), (0.1, 1), (0.5, 0.3), (0.9, 1), (1.2, 0)]],
}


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

    def number(self, text, gap=0.25, slant=0.0, size=60, margin=25):
        """The ink of a line of digits, and each one's left and right."""
        lefts = margin + size * (0.6 + gap) * np.arange(len(text) + 1)
        shape = (int(lefts[-1] + margin + slant * size), size + 2 * margin)
        strokes = [
            [((left - margin) / size + 0.6 * x + slant * (1 - y), y) for x, y in stroke]
            for left, character in zip(lefts, text, strict=False)
            for stroke in PEN_PATHS[character]
        ]
        return self.ink(shape, size, (margin, margin), 0.06, strokes), [
            (x, x + 0.6 * size) for x in lefts[:-1]
        ]

    def likeness(self, picture, original=None):
        """The correlation of what is read with what a clean copy gives. Other digits score under 0.6."""
        clean = self.read(self.ink() if original is None else original)
        # Strokes are under two pixels wide, so without a blur half a pixel's shift would count for much.
        images = ndimage.gaussian_filter(np.stack([self.read(picture), clean]), (0, 0.6, 0.6))
        return np.corrcoef(images.reshape(2, -1))[0, 1]


@pytest.fixture(scope="session")
def studio():
    return Studio()
