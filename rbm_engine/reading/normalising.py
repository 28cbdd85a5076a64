"""One character, as the small grey image that a model takes."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from rbm_engine.core.arrays import Floats
from rbm_engine.data.framing import Framing, frame
from rbm_engine.errors import NoDigitError
from rbm_engine.files.limits import Limits
from rbm_engine.reading.decoding import Picture, Source, border_brightness, open_picture
from rbm_engine.reading.looking import Look, look_over, vote
from rbm_engine.reading.network import ROWS, weights_of
from rbm_engine.reading.strips import WIDEST_STROKE, bounds, darkness, median, paper_behind, sample
from rbm_engine.reading.tracing import CHARACTER_SIZE, rescale, trace_character

DETAIL = 2
"""The character is cut from a strip this many times as fine as the reader's."""


class Character(NamedTuple):
    image: Floats
    is_digit: bool
    """False if the reader takes it for a letter, a deletion or several digits."""


def read_picture(
    source: Source,
    shape: tuple[int, int] = (16, 16),
    limits: Limits | None = None,
    framing: Framing | None = None,
) -> Floats:
    """The character in a picture file, as a float32 array of `shape` with 0 for paper and 1 for ink.

    Several digits are framed together, which makes an image that a model finds unfamiliar.
    """
    return find_character(source, shape, limits, framing).image


def find_character(
    source: Source, shape: tuple[int, int], limits: Limits | None = None, framing: Framing | None = None
) -> Character:
    """As `read_picture`, with the reader's opinion of it."""
    picture, framing = open_picture(source, limits), framing or Framing()
    if picture.size[::-1] == shape == picture.view.shape:
        # A data set's digit may cover most of its image, but not most of the border.
        ink = 1 - picture.view if border_brightness(picture.view) > 0.5 else picture.view
        if _is_framed(ink, framing):
            return Character(ink, is_digit=True)
    looks = look_over(weights_of(None), picture)
    look, texts = max(looks, key=lambda look: look.weight), vote(looks)
    if texts.get("", 0) > 0.5 or not look.line:
        raise NoDigitError(
            "No digit was found in the picture. Send one digit that stands out from its background."
        )
    ink = written_ink(picture, look)
    image = frame([trace_character(ink, max(CHARACTER_SIZE, *shape))], shape, framing)[0]
    return Character(image, sum(texts.get(str(digit), 0) for digit in range(10)) > 0.5)


def written_ink(picture: Picture, look: Look) -> Floats:
    """The darkness of the pixels that are writing, in a strip DETAIL times as fine as the look's.

    The brightest paper nearby follows a shadow's edge. The mean of the bare paper is not misled by a halo.
    """
    grey = sample(picture.grey, look.band, DETAIL * ROWS)
    writing, inside = rescale(look.writing, DETAIL)[:, : grey.shape[1]], ~np.isnan(grey)
    grey, bare = np.where(inside, grey, median(grey[inside])), inside * (writing < 0.3) + np.float32(1e-4)
    mean = ndimage.uniform_filter(grey * bare, len(grey)) / ndimage.uniform_filter(bare, len(grey))
    ink = darkness(grey, np.minimum(mean, paper_behind(grey, DETAIL * WIDEST_STROKE)))
    # Whether there is writing at all has been settled, so each pixel is judged against the surest.
    shares = ndimage.uniform_filter(writing, 3) / writing.max()
    written: Floats = ink.clip(1e-4) * np.interp(shares, (0.25, 0.55), (1e-3, 1)).astype(np.float32)
    return written


def _is_framed(ink: Floats, framing: Framing) -> bool:
    """Whether a picture is a data set's image already: clean, and filling as much of its frame."""
    if np.quantile(ink, 0.1) >= 0.04 or ink.max() <= 0.75:
        return False
    return bool(0.67 < max(ink[bounds(ink > 0.1)].shape) / (framing.fill * max(ink.shape)) < 1.2)
