"""What the drawings share: the size limit, captions, and vectors laid out as grey tiles."""

import io
import math
import unicodedata
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import EngineError

ImageShape: TypeAlias = tuple[int, int] | None
Tiles: TypeAlias = NDArray[np.uint8]

MAX_PIXELS = 16_000_000
_LONGEST_CAPTION = 24
_CHART_HEIGHT = 17  # odd, to leave a row for the axis
_CHART_WIDTH = 24


def check_size(width: int, height: int, scale: int) -> None:
    """Refuse a drawing of `width` × `height` that `scale` would take past MAX_PIXELS."""
    if scale < 1:
        raise EngineError(f"The scale is {scale}; give one of 1 or more.")
    if width * height * scale**2 > MAX_PIXELS:
        largest = int((MAX_PIXELS / (width * height)) ** 0.5)
        remedy = f"use a scale of at most {largest}" if largest else "draw fewer or smaller images"
        raise EngineError(f"The picture would pass the limit of {MAX_PIXELS:,} pixels; {remedy}.")


def caption(label: object) -> str:
    """Anyone's text as one short line. The font is ASCII, so accents go and the rest is escaped."""
    letters = unicodedata.normalize("NFKD", str(label)[: 2 * _LONGEST_CAPTION])
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    text = plain.encode("unicode_escape").decode()
    return text if len(text) <= _LONGEST_CAPTION else text[: _LONGEST_CAPTION - 3] + "..."


def png(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def tile_shape(width: int, image_shape: ImageShape) -> tuple[int, int]:
    if image_shape is None:
        return _CHART_HEIGHT, width * max(1, _CHART_WIDTH // width)
    if math.prod(image_shape) != width:
        raise EngineError(f"Images of shape {image_shape} do not hold {width} values; correct image_shape.")
    return image_shape


def check_finite(vectors: Floats) -> None:
    if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
        raise EngineError("There is nothing that can be drawn; give one or more rows of finite numbers.")


def symmetric(vectors: Floats) -> Floats:
    """Scaled to −1..1, with zero kept at zero."""
    return vectors / (np.abs(vectors).max() or 1)


def shade(brightness: Floats, image_shape: tuple[int, int]) -> Tiles:
    """Pictures, from black at 0 to white at 1."""
    tiles: Tiles = np.rint(255 * brightness.clip(0, 1)).astype(np.uint8)
    return tiles.reshape(-1, *image_shape)


def bar_charts(vectors: Floats) -> Tiles:
    """Vectors that are not pictures, as bars above and below an axis, all on one scale."""
    reach = _CHART_HEIGHT // 2
    bar_width = tile_shape(vectors.shape[1], None)[1] // vectors.shape[1]
    heights = np.rint(reach * symmetric(vectors)).repeat(bar_width, axis=1)[:, None, :]
    levels = np.arange(reach, -reach - 1, -1)[:, None]
    inked = (np.minimum(heights, 0) <= levels) & (levels <= np.maximum(heights, 0))
    return np.where(inked, np.uint8(40), np.uint8(255))


def sheet(rows: Sequence[Tiles], columns: int, gap: int, background: int, scale: int) -> Image.Image:
    """Rows of up to `columns` tiles, `gap` pixels apart, with every pixel then enlarged `scale` times."""
    _, height, width = rows[0].shape
    size = columns * (width + gap) + gap, len(rows) * (height + gap) + gap
    check_size(*size, scale)
    pixels = np.full(size[::-1], background, np.uint8)
    for row, tiles in enumerate(rows):
        for column, tile in enumerate(tiles):
            top, left = gap + row * (height + gap), gap + column * (width + gap)
            pixels[top : top + height, left : left + width] = tile
    return Image.fromarray(pixels).resize((size[0] * scale, size[1] * scale), Image.Resampling.NEAREST)


def wrapped_sheet(tiles: Tiles, gap: int, background: int, scale: int) -> bytes:
    """The tiles in reading order, on a sheet that is about square."""
    count, height, width = tiles.shape
    columns = min(count, math.ceil(math.sqrt(count * height / width)))
    return png(sheet(np.split(tiles, range(columns, count, columns)), columns, gap, background, scale))
