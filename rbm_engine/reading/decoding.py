"""A picture file's bytes → upright, opaque pixels of a workable size."""

import math
from io import BytesIO
from typing import NamedTuple, Self

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.failures import damage_reported
from rbm_engine.files.limits import Limits
from rbm_engine.reading.geometry import is_solid

FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")
VIEW_SIDE = 80
"""The least that a view's shorter side is reduced to. A view of a large picture has up to twice as much."""
VIEW_PIXELS = 100_000
KEPT_PIXELS = 4_000_000
BYTES_A_PIXEL = 12
"""Pillow holds four, and may copy them to convert the mode and to apply transparency."""
MAX_ASPECT = 100
PALE = 0.7


class Box(NamedTuple):
    """A rectangle of the upright picture, in its own pixels."""

    left: float
    top: float
    right: float
    bottom: float

    def part(self, rows: slice, columns: slice, shape: tuple[int, ...]) -> Self:
        """What some rows and columns cover, of an array of `shape` that covers this box."""
        down, across = (self.bottom - self.top) / shape[-2], (self.right - self.left) / shape[-1]
        left, right = self.left + across * columns.start, self.left + across * columns.stop
        return type(self)(left, self.top + down * rows.start, right, self.top + down * rows.stop)


class View(NamedTuple):
    pixels: Floats
    box: Box


class Picture:
    """A picture file, which is decoded no more finely than the views taken of it need."""

    def __init__(self, data: bytes, limits: Limits) -> None:
        self._data, self._limits = data, limits
        self._load(VIEW_PIXELS)

    def view(self, box: Box | None = None) -> View:
        """Brightnesses in 0..1, as channels × height × width."""
        left, top, right, bottom = box = box or Box(0, 0, self.width, self.height)
        shorter = min(right - left, bottom - top)
        side = np.clip(shorter / 6, VIEW_SIDE, 2 * VIEW_SIDE)
        if self._is_draft and shorter * self._image.width / self.width < side:
            self._load(self.width * self.height * (side / shorter) ** 2)
        scale = np.tile(np.divide(self._image.size, (self.width, self.height)), 2)
        left, top, right, bottom = crop = tuple(map(int, np.rint(box * scale).clip(0, self._image.size * 2)))
        least = math.ceil(math.sqrt((right - left) * (bottom - top) / VIEW_PIXELS))
        pixels = _brightness(
            self._image.reduce(max(int(shorter * scale[0] / side), least), (left, top, right, bottom))
        )
        return View(pixels, Box(*(crop / scale).tolist()))

    def _load(self, pixels_wanted: float) -> None:
        with damage_reported("picture"), _open(self._data, self._limits) as file:
            _check_size(file, self._limits)
            sides = sorted(file.size)
            factor = math.sqrt(math.prod(sides) / min(pixels_wanted, KEPT_PIXELS))
            file.draft(None, (math.ceil(file.width / factor), math.ceil(file.height / factor)))
            self._limits.reserve(BYTES_A_PIXEL * math.prod(file.size))
            self._is_draft = sorted(file.size) != sides  # only JPEG can skip the fine detail
            self._image = _upright(_converted(file), file)
        self.width, self.height = sides if self._image.width < self._image.height else sides[::-1]


def _open(data: bytes, limits: Limits) -> Image.Image:
    if Image.MAX_IMAGE_PIXELS:  # Pillow's own guard serves the whole program, so it is raised only if need be
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.max_picture_pixels)
    is_heif = data[4:8] == b"ftyp"  # as AVIF also is, which Pillow reads by itself
    if is_heif:
        import pi_heif  # its libraries take megabytes

        pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    try:
        return Image.open(BytesIO(data), formats=[*FORMATS, "HEIF"] if is_heif else FORMATS)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise LimitError(
            f"The picture's pixel count is over the limit of {limits.max_picture_pixels:,}. "
            "Send a smaller one, or raise RBM_MAX_PICTURE_PIXELS."
        ) from error
    except UnidentifiedImageError as error:
        raise InvalidInputError(
            f"The file is not a picture that can be read. Save it as one of {', '.join(FORMATS)} or HEIC."
        ) from error


def _check_size(picture: Image.Image, limits: Limits) -> None:
    width, height = picture.size
    limits.check("max_picture_pixels", width * height, f"The pixel count of a {width} × {height} picture")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise InvalidInputError(
            f"A picture of {width} × {height} is too narrow to hold a digit. Send a squarer one."
        )


def _converted(picture: Image.Image) -> Image.Image:
    """Load the picture in mode L, RGB, RGBA or F, with no more than about KEPT_PIXELS."""
    if picture.mode.startswith(("I", "F")):
        mode = "F"  # converting deep greys to L would clip them
    elif picture.has_transparency_data:
        mode = "RGBA"
    else:
        mode = "L" if picture.mode in ("1", "L") else "RGB"
    converted = picture if picture.mode == mode else picture.convert(mode)
    return converted.reduce(math.ceil(math.sqrt(math.prod(picture.size) / KEPT_PIXELS)))


def _upright(loaded: Image.Image, file: Image.Image) -> Image.Image:
    # Only the orientation is passed on, since exif_transpose rewrites the other tags and fails on odd
    # ones. It is asked after loading, because Pillow has by then turned a TIFF and dropped the tag.
    loaded.info = {}
    loaded.getexif()[ExifTags.Base.Orientation] = file.getexif().get(ExifTags.Base.Orientation, 1)
    ImageOps.exif_transpose(loaded, in_place=True)
    return loaded


def _brightness(picture: Image.Image) -> Floats:
    channels = np.stack([np.asarray(band) for band in picture.split()]).astype(np.float32)
    if picture.mode == "F":
        return _to_unit_range(channels)
    channels /= 255
    colours = channels[:1] if (channels[1:3] == channels[0]).all() else channels[:3]
    return _flatten(colours, channels[3]) if picture.mode == "RGBA" else colours


def _to_unit_range(grey: Floats) -> Floats:
    """Deep files seldom use their type's whole range, so the brightest pixel counts as white."""
    if not np.isfinite(grey).all():
        raise InvalidInputError("The picture has pixels that are NaN or infinite. Replace them with paper.")
    black, white = min(float(grey.min()), 0.0), float(grey.max())
    return ((grey.astype(np.float64) - black) / (white - black or 1.0)).astype(np.float32)


def _flatten(colours: Floats, alpha: Floats) -> Floats:
    """Lay the picture on a ground against which its ink shows."""
    visible = alpha >= alpha.max() / 2
    if alpha.min() > 0.5:
        return colours
    if is_solid(visible):  # a cut-out piece of paper: carry its colour outwards
        ground = np.median(colours[:, visible], axis=1)[:, None, None]
    else:
        ground = np.full(1, colours[:, visible].min(axis=0).mean() < PALE, np.float32)
    flattened: Floats = ground + alpha * (colours - ground)
    return flattened
