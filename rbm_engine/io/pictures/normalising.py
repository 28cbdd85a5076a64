"""The normaliser's steps, in order: decode, separate ink from paper, find the digit, frame it."""

import os
from pathlib import Path

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.io.limits import Limits
from rbm_engine.io.pictures.background import crop_to_sheet, darkness_of
from rbm_engine.io.pictures.decoding import decode
from rbm_engine.io.pictures.framing import already_framed, frame
from rbm_engine.io.pictures.segmentation import isolate_digit


def read_picture(
    source: bytes | str | os.PathLike[str], shape: tuple[int, int] = (16, 16), limits: Limits | None = None
) -> Floats:
    """The digit in a picture file, as a float32 array of `shape` with 0 for paper and 1 for ink."""
    data = Path(source).read_bytes() if isinstance(source, str | os.PathLike) else source
    return normalise(decode(data, limits or Limits()), shape)


def normalise(pixels: Floats, shape: tuple[int, int]) -> Floats:
    """As `read_picture`, for height × width or channels × height × width brightnesses in 0..1."""
    channels = pixels.reshape(-1, *pixels.shape[-2:]).astype(np.float32, copy=False)
    if (ink := already_framed(channels, shape)) is not None:
        return ink
    digit = isolate_digit(darkness_of(crop_to_sheet(channels)))
    if digit is None:
        raise InvalidInputError(
            "No digit was found in the picture. Send one digit that stands out from its background."
        )
    return frame(digit, shape)
