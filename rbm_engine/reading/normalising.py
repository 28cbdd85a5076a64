"""The normaliser's steps, in order: decode, find the writing, trace its strokes, frame them."""

import os
from pathlib import Path
from typing import TypeAlias

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.data.framing import Framing, frame
from rbm_engine.errors import NoDigitError
from rbm_engine.files.limits import Limits
from rbm_engine.reading.decoding import Picture
from rbm_engine.reading.geometry import border, extent, luminance
from rbm_engine.reading.tracing import CHARACTER_SIZE, trace_character
from rbm_engine.reading.writing import find_writing

Source: TypeAlias = bytes | str | os.PathLike[str]


def read_picture(
    source: Source,
    shape: tuple[int, int] = (16, 16),
    limits: Limits | None = None,
    framing: Framing | None = None,
) -> Floats:
    """The digit in a picture file, as a float32 array of `shape` with 0 for paper and 1 for ink.

    Several digits are framed together, which makes an image that a model finds unfamiliar.
    """
    picture, framing = open_picture(source, limits), framing or Framing()
    whole = picture.view()
    if (picture.height, picture.width) == shape and (ink := _as_it_stands(whole.pixels, framing)) is not None:
        return ink
    if (writing := find_writing(picture, whole)) is None:
        raise NoDigitError(
            "No digit was found in the picture. Send one digit that stands out from its background."
        )
    strokes = trace_character(writing.pixels, max(CHARACTER_SIZE, *shape))
    image: Floats = frame([strokes], shape, framing)[0]
    return image


def open_picture(source: Source, limits: Limits | None) -> Picture:
    data = Path(source).read_bytes() if isinstance(source, str | os.PathLike) else source
    return Picture(data, limits or Limits())


def _as_it_stands(channels: Floats, framing: Framing) -> Floats | None:
    """The ink of a picture that is a data set's image already; None for any other picture."""
    grey = luminance(channels)
    corners = grey[[0, 0, -1, -1], [0, -1, 0, -1]]
    ink = np.clip(1 - grey if border(grey).mean() + corners.mean() > 1 else grey, 0, 1)
    is_clean = np.quantile(ink, 0.1) < 0.04 and ink.max() > 0.75
    return ink if is_clean and 0.67 < extent(ink > 0.1) / (framing.fill * max(ink.shape)) < 1.2 else None
