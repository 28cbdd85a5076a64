"""Erase the lines of ruled and squared paper, and keep the strokes that cross them."""

import numpy as np
from scipy import ndimage

from rbm_engine.arrays import Booleans, Floats

MAX_SLOPE = 0.2
MIN_COVERAGE = 0.93
SHORTEST_RULE = 20
VOTING_COLUMNS = 128
MAX_THICKNESS = 0.15
VISIBLE = 0.05
"""Lines fainter than this share of the darkest ink do no harm."""


def erase_rules(darkness: Floats) -> Floats:
    """Erase straight lines that run right across or right down the picture."""
    visible = VISIBLE * float(darkness.max())
    return _erase_across(_erase_across(darkness, visible).T, visible).T


def _erase_across(darkness: Floats, visible: float) -> Floats:
    marked = darkness > visible
    if darkness.shape[1] < SHORTEST_RULE or not (marked[:, :2].any() and marked[:, -2:].any()):
        return darkness
    band = _lines_across(marked)
    if not band.any():
        return darkness
    thickness = int(np.median(_run_lengths(band & marked)))
    if thickness > MAX_THICKNESS * darkness.shape[1]:
        return darkness
    crossing = ndimage.grey_opening(darkness, size=(thickness + 2, 1), mode="constant")
    line_darkness = np.median(ndimage.maximum_filter1d(darkness, 2 * thickness + 3, axis=0)[band])
    darker_than_line = np.where(darkness > 1.4 * line_darkness, darkness - line_darkness / 2, 0)
    return np.where(band, np.maximum(crossing, darker_than_line), darkness)


def _lines_across(marked: Booleans) -> Booleans:
    """A Hough transform: the pixels on or beside any shallow line that is marked nearly all the way."""
    height, width = marked.shape
    stride = 1 + width // VOTING_COLUMNS
    voters = ndimage.maximum_filter1d(marked[:, ::stride], 3, axis=0)
    rows, columns = np.nonzero(voters)
    reach = round(MAX_SLOPE * width)
    along = np.arange(width)
    band = np.zeros((height + 2 * reach, width), dtype=bool)
    for rise in range(-reach, reach + 1, 1 + width // 400):
        drop = np.rint(rise * along / width).astype(np.intp)
        votes = np.bincount(rows + reach - drop[stride * columns], minlength=len(band))
        starts = np.flatnonzero(votes >= MIN_COVERAGE * voters.shape[1])
        band[starts[:, None] + drop, along] = True
    return ndimage.maximum_filter1d(band[reach : reach + height], 3, axis=0)


def _run_lengths(mask: Booleans) -> Floats:
    """The length of every unbroken run down a column."""
    changes = np.flatnonzero(np.diff(mask.T, axis=1, prepend=False, append=False))
    return (changes[1::2] - changes[::2]).astype(np.float32)
