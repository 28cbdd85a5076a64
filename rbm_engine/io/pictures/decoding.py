"""A picture file's bytes → upright, opaque pixels of a workable size."""

import math
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from rbm_engine.arrays import Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.io.failures import damage_reported
from rbm_engine.io.limits import Limits
from rbm_engine.io.pictures.geometry import is_solid

FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")
WORKING_SIDE = 1024
MAX_ASPECT = 100
PALE = 0.7

# `max_picture_pixels` takes the place of Pillow's own limit, which would warn first and cap the setting.
Image.MAX_IMAGE_PIXELS = None


def decode(data: bytes, limits: Limits) -> Floats:
    """Brightnesses in 0..1: channels × height × width, with one channel or three."""
    with damage_reported("picture"), _open(data) as picture:
        _check_size(picture, limits)
        small = _shrink(picture)
        # Only the orientation is passed on, since exif_transpose rewrites the other tags and fails on odd
        # ones. It is asked after loading, because Pillow has by then turned a TIFF and dropped the tag.
        small.info = {}
        small.getexif()[ExifTags.Base.Orientation] = picture.getexif().get(ExifTags.Base.Orientation, 1)
        ImageOps.exif_transpose(small, in_place=True)
    return _brightness(small)


def _open(data: bytes) -> Image.Image:
    try:
        return Image.open(BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError as error:
        raise InvalidInputError(
            f"The file is not a picture that can be read. Save it as one of {', '.join(FORMATS)}."
        ) from error


def _check_size(picture: Image.Image, limits: Limits) -> None:
    width, height = picture.size
    limits.check("max_picture_pixels", width * height, f"The pixel count of a {width} × {height} picture")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise InvalidInputError(
            f"A picture of {width} × {height} is too narrow to hold a digit. Send a squarer one."
        )


def _shrink(picture: Image.Image) -> Image.Image:
    """Load the picture in mode L, RGB, RGBA or F, no larger than WORKING_SIDE."""
    factor = math.ceil(max(picture.size) / WORKING_SIDE)
    picture.draft(None, (picture.width // factor, picture.height // factor))  # JPEG skips the fine detail
    if picture.mode.startswith(("I", "F")):
        mode = "F"  # converting deep greys to L would clip them
    elif picture.has_transparency_data:
        mode = "RGBA"
    else:
        mode = "L" if picture.mode in ("1", "L") else "RGB"
    converted = picture if picture.mode == mode else picture.convert(mode)
    return converted.reduce(math.ceil(max(picture.size) / WORKING_SIDE))


def _brightness(picture: Image.Image) -> Floats:
    channels = np.stack([np.asarray(band) for band in picture.split()]).astype(np.float32)
    if picture.mode == "F":
        return _to_unit_range(channels)
    channels /= 255
    return _flatten(channels[:3], channels[3]) if picture.mode == "RGBA" else channels


def _to_unit_range(grey: Floats) -> Floats:
    """Deep files seldom use their type's whole range, so the brightest pixel counts as white."""
    if not np.isfinite(grey).all():
        raise InvalidInputError("The picture has pixels that are NaN or infinite. Replace them with paper.")
    black, white = min(float(grey.min()), 0.0), float(grey.max())
    return (grey.astype(np.float64) - black) / (white - black or 1.0)


def _flatten(colours: Floats, alpha: Floats) -> Floats:
    """Lay the picture on a ground against which its ink shows."""
    visible = alpha >= alpha.max() / 2
    if alpha.min() > 0.5:
        return colours
    if is_solid(visible):  # a cut-out piece of paper: carry its colour outwards
        ground = np.median(colours[:, visible], axis=1)[:, None, None]
    else:
        ground = np.ones(1) if colours[:, visible].min(axis=0).mean() < PALE else np.zeros(1)
    flattened: Floats = ground + alpha * (colours - ground)
    return flattened
