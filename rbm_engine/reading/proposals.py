"""Proposals: a few boxes in which a line of writing may be. The reader judges what each one holds."""

import numpy as np
from scipy import ndimage

from rbm_engine.core.arrays import Floats
from rbm_engine.reading.decoding import Picture
from rbm_engine.reading.strips import FAINTEST_INK, Box, darkness, median, paper_behind

MOST_PROPOSALS = 5
LEAST_SHARE = 0.04
"""A line is proposed if its largest mark has this share of the ink of the largest of all."""
LEAST_HEIGHT = 7
"""In pixels. No digit can be made out in fewer."""


def propose(picture: Picture) -> list[Box]:
    """Long lines are taken out, as they join marks. They may be strokes, so one proposal keeps them."""
    view, scale = picture.view, picture.grey.height / len(picture.view)
    ink = darkness(view, paper_behind(view, min(view.shape) // 2 + 3))
    unruled = ink - np.sort(ink[::4], axis=0)[len(ink) // 12]
    unruled -= np.sort(unruled[:, ::4], axis=1)[:, ink.shape[1] // 12, None]
    return _lines(unruled, scale) + _lines(ink - median(ink), scale)[:1]


def _lines(view: Floats, scale: float) -> list[Box]:
    """The lines that grow from the largest marks."""
    edges, ink = _marks(view)
    tops, bottoms = edges[:, 1], edges[:, 3]
    heights = bottoms - tops
    boxes: list[Box] = []
    unused = (heights * scale >= LEAST_HEIGHT) & (ink >= LEAST_SHARE * ink.max(initial=0))
    while unused.any() and len(boxes) < MOST_PROPOSALS:
        seed = (ink * unused).argmax()
        shared = np.minimum(bottoms, bottoms[seed]) - np.maximum(tops, tops[seed])
        beside = (shared > 0.4 * np.minimum(heights, heights[seed])) & (heights < 1.6 * heights[seed])
        tall = beside & (heights > 0.5 * heights[seed])
        top, bottom = np.average(edges[tall, 1::2], axis=0, weights=ink[tall])
        boxes.append(Box(*scale * np.array([edges[beside, 0].min(), top, edges[beside, 2].max(), bottom])))
        unused &= ~tall
    return boxes


def _marks(ink: Floats) -> tuple[Floats, Floats]:
    """The left, top, right and bottom of each connected patch of ink, and how much ink it has."""
    noise = 5 * median(np.abs(ink[::2, ::2]))
    labels, count = ndimage.label(
        ink > max(min(0.3 * ink.max(), 0.15), noise, FAINTEST_INK / 2), np.ones((3, 3))
    )
    edges = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(labels)]
    return np.reshape(edges, (count, 4)), np.bincount(labels.ravel(), ink.ravel())[1:].astype(float)
