"""The glyphs that the shipped reader learns from: templates, real pen strokes, MNIST and fonts."""

import gzip
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from rbm_engine import Split
from rbm_engine.core.arrays import Floats
from rbm_engine.synthetic.glyphs import Hand, Hands, built_in_hands, from_font, from_mask, from_strokes
from scripts.shipped_model.characters import FONTS, MORE_FONTS, families

GLYPHS_A_DIGIT = 4000
FONTS_A_FAMILY = 6


def shipped_hands(mnist: Split, pendigits: list[Path], rng: Generator) -> Hands:
    """A source is listed as often as it should be drawn from."""
    (drawn,), default_font = built_in_hands(rng, GLYPHS_A_DIGIT)
    traced, penned = _traced(mnist), _penned(pendigits, rng)
    fonts = []
    for family in families(tuple((FONTS | MORE_FONTS).items())):
        chosen = [from_font(family[place]) for place in rng.permutation(len(family))[:FONTS_A_FAMILY]]
        fonts += (chosen * 3)[: max(len(chosen), 3)]
    return Hands([drawn, drawn, drawn, traced, traced, penned, penned], [*fonts, *default_font])


def _traced(mnist: Split) -> Hand:
    hand: dict[str, list[Floats]] = {}
    for image, label in zip(mnist.inputs.reshape(-1, 28, 28), mnist.labels, strict=True):
        mask = np.asarray(Image.fromarray(image).resize((64, 64), Image.Resampling.BICUBIC)) > 0.45
        box = ndimage.find_objects(mask.astype(np.int8))[0]
        height, width = mask[box].shape
        hand.setdefault(str(label), []).append(
            from_mask(mask[box], 2, max(height, width / 1.3) - 4, corners=False)
        )
    return hand


def _penned(files: list[Path], rng: Generator) -> Hand:
    """UNIPEN text has a segment for each digit, and in it the points of each stroke, with y upward."""
    hand: dict[str, list[Floats]] = {}
    for file in files:
        for segment in gzip.decompress(file.read_bytes()).decode().split(".SEGMENT")[1:]:
            texts = [part.split(".PEN_UP")[0].split() for part in segment.split(".PEN_DOWN")[1:]]
            strokes = [np.array(text, float).reshape(-1, 2) * (1, -1) for text in texts if text]
            smooth = [ndimage.gaussian_filter1d(stroke, 0.7, axis=0, mode="nearest") for stroke in strokes]
            hand.setdefault(segment.split('"')[1], []).append(from_strokes(smooth, rng))
    return hand
