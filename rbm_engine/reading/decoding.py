"""A picture file's bytes → one upright grey image, with ink darker than paper."""

import math
import os
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from scipy import ndimage

from rbm_engine.core.arrays import Floats
from rbm_engine.data.framing import stroke_widths
from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.failures import damage_reported
from rbm_engine.files.limits import Limits

Source: TypeAlias = bytes | str | os.PathLike[str]

FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")
KEPT_PIXELS = 1_000_000
VIEW_PIXELS = 100_000
BYTES_A_PIXEL = 12
"""Pillow holds four, and may copy them to convert the mode and to apply transparency."""
MAX_ASPECT = 100
SOLID = 0.4
"""Stroke width over extent. It is 0.5 for a disc or a square, and under 0.3 for the boldest digits."""
PALE = 0.7


class Picture(NamedTuple):
    grey: Image.Image
    """Brightnesses in 0..1, with at most about KEPT_PIXELS."""
    view: Floats
    """The same with at most about VIEW_PIXELS, in which to look for the writing."""
    size: tuple[int, int]
    """The upright file's own width and height."""


def open_picture(source: Source, limits: Limits | None = None) -> Picture:
    data = Path(source).read_bytes() if isinstance(source, str | os.PathLike) else source
    limits = limits or Limits()
    with damage_reported("picture"), _open(data, limits) as file:
        _check(file, limits)
        sides, factor = sorted(file.size), math.sqrt(4 * math.prod(file.size) / KEPT_PIXELS)
        file.draft(None, (math.ceil(file.width / factor), math.ceil(file.height / factor)))  # only JPEG can
        limits.reserve(BYTES_A_PIXEL * math.prod(file.size))
        upright = _upright(_converted(file), file)
        channels = _brightness(upright)
    width, height = sides if upright.width < upright.height else sides[::-1]
    picture = _in_grey(channels, (width, height))
    return _in_grey(1 - channels, picture.size) if _has_light_ink(picture.view[::2, ::2]) else picture


def _in_grey(channels: Floats, size: tuple[int, int]) -> Picture:
    """Coloured ink is darkest in one channel, while the mean keeps the contrast on coloured paper."""
    grey = (channels.min(axis=0) + channels.sum(axis=0) / len(channels)) / 2
    image = Image.fromarray(grey)
    return Picture(image, np.asarray(_reduced(image, VIEW_PIXELS)) if grey.size > VIEW_PIXELS else grey, size)


def _open(data: bytes, limits: Limits) -> Image.Image:
    if Image.MAX_IMAGE_PIXELS:  # Pillow's own guard serves the whole program, so it is raised only if need be
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.max_picture_pixels)
    is_heic = data[4:8] == b"ftyp" and b"avif" not in data[8:32] and data[8:12] != b"avis"
    try:
        if is_heic:
            import pillow_heif

            pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
        return Image.open(BytesIO(data), formats=["HEIF"] if is_heic else FORMATS)
    except ImportError as error:
        raise InvalidInputError(
            "The picture is HEIC, and no decoder for that is installed. Save it as JPEG, or install "
            "the decoder with: pip install pillow-heif"
        ) from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise LimitError(
            f"The picture's pixel count is over the limit of {limits.max_picture_pixels:,}. "
            "Send a smaller one, or raise RBM_MAX_PICTURE_PIXELS."
        ) from error
    except UnidentifiedImageError as error:
        raise InvalidInputError(
            f"The file is not a picture that can be read. Save it as one of {', '.join(FORMATS)}."
        ) from error


def _check(picture: Image.Image, limits: Limits) -> None:
    width, height = picture.size
    limits.check("max_picture_pixels", width * height, f"The pixel count of a {width} × {height} picture")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise InvalidInputError(
            f"A picture of {width} × {height} is too narrow to hold a digit. Send a squarer one."
        )
    # The further images in a camera's JPEG, which Pillow calls MPO, are previews or maps of the first.
    if picture.format != "MPO" and (pages := getattr(picture, "n_frames", 1)) > 1:
        raise InvalidInputError(f"The file has {pages} pages or frames. Send each as a picture of its own.")


def _converted(picture: Image.Image) -> Image.Image:
    """Load the picture in mode L, RGB, RGBA or F."""
    if picture.mode.startswith(("I", "F")):
        mode = "F"  # converting deep greys to L would clip them
    elif picture.has_transparency_data:
        mode = "RGBA"
    else:
        mode = "L" if picture.mode in ("1", "L") else "RGB"
    return _reduced(picture if picture.mode == mode else picture.convert(mode), KEPT_PIXELS)


def _reduced(picture: Image.Image, pixels: int) -> Image.Image:
    return picture.reduce(math.ceil(math.sqrt(math.prod(picture.size) / pixels)))


def _upright(loaded: Image.Image, file: Image.Image) -> Image.Image:
    # Only the orientation is passed on, since exif_transpose rewrites the other tags and fails on odd
    # ones. It is asked after loading, because Pillow has by then turned a TIFF and dropped the tag.
    loaded.info = {}
    loaded.getexif()[ExifTags.Base.Orientation] = file.getexif().get(ExifTags.Base.Orientation, 1)
    ImageOps.exif_transpose(loaded, in_place=True)
    return loaded


def _brightness(picture: Image.Image) -> Floats:
    """Channels × height × width, in 0..1."""
    channels = np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1).astype(np.float32, order="C")
    if picture.mode == "F":
        return _to_unit_range(channels)
    channels /= 255
    return _flatten(channels[:3], channels[3]) if picture.mode == "RGBA" else channels


def _to_unit_range(grey: Floats) -> Floats:
    """Deep files seldom use their type's whole range, so the brightest pixel counts as white."""
    if not np.isfinite(grey).all():
        raise InvalidInputError("The picture has pixels that are NaN or infinite. Replace them with paper.")
    black, white = min(float(grey.min()), 0.0), float(grey.max())
    return ((grey.astype(np.float64) - black) / (white - black or 1.0)).astype(np.float32)


def _flatten(colours: Floats, alpha: Floats) -> Floats:
    """Lay the picture on a ground against which its ink shows."""
    if alpha.min() > 0.5:
        return colours
    visible = alpha >= alpha.max() / 2
    extent = max(visible.any(axis=0).sum(), visible.any(axis=1).sum())
    if (
        stroke_widths(visible[None])[0] > SOLID * extent
    ):  # a cut-out piece of paper: carry its colour outwards
        ground = np.median(colours[:, visible], axis=1)[:, None, None]
    else:
        ground = np.full(1, colours[:, visible].min(axis=0).mean() < PALE, np.float32)
    flattened: Floats = ground + alpha * (colours - ground)
    return flattened


def _has_light_ink(grey: Floats) -> bool:
    """Strokes skew the detail of a picture their own way, and edges do not. A border is usually paper."""
    detail = grey - ndimage.uniform_filter(grey, max(grey.shape) // 4 + 2)
    squares = detail * detail
    skewness = (squares * detail).mean() / (squares.mean() ** 1.5 + 1e-12)
    return bool(skewness > 3 * (border_brightness(grey) - 0.3))


def border_brightness(grey: Floats) -> float:
    return float(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]).mean())
