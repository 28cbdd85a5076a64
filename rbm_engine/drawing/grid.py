"""Images side by side, dark ink on white. Cases with no `image_shape` are drawn as bar charts."""

import math
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rbm_engine.core.arrays import Floats
from rbm_engine.drawing import canvas
from rbm_engine.drawing.canvas import ImageShape, Tiles

MAX_ROWS = 50

_GAP = 2
_BACKGROUND = 232
_INK = 40


def image_grid(images: Floats, image_shape: ImageShape, scale: int = 3) -> bytes:
    """`images` is cases × width. The grid is about square."""
    return canvas.wrapped_sheet(_draw(images, image_shape), _GAP, _BACKGROUND, scale)


def labelled_grid(rows: Mapping[Any, Floats], image_shape: ImageShape, scale: int = 3) -> bytes:
    """A row for each of the first MAX_ROWS labels, with its cases × width images. Rows may be uneven."""
    rows = dict(islice(rows.items(), MAX_ROWS))
    lengths = [len(images) for images in rows.values()]
    tiles = _draw(np.concatenate(list(rows.values())) if rows else np.empty((0, 0)), image_shape)
    sheet = canvas.sheet(np.split(tiles, np.cumsum(lengths)[:-1]), max(lengths), _GAP, _BACKGROUND, scale)
    return canvas.png(_with_captions(sheet, list(map(canvas.caption, rows)), (tiles.shape[1] + _GAP) * scale))


def _draw(images: Floats, image_shape: ImageShape) -> Tiles:
    canvas.check_finite(images)
    height, width = canvas.tile_shape(images.shape[1], image_shape)
    canvas.check_size(len(images) * width, height, scale=1)
    if image_shape is None:
        # Columns of a table have units of their own, and the largest would flatten the rest.
        largest = np.abs(images).max(axis=0)
        return canvas.bar_charts(images / np.where(largest > 0, largest, 1))
    # Halving first keeps the span of real-valued pictures finite.
    paper, ink = min(images.min(), 0) / 2, max(images.max(), 1) / 2
    return canvas.shade((ink - images / 2) / (ink - paper), image_shape)


def _with_captions(sheet: Image.Image, captions: list[str], row_height: int) -> Image.Image:
    size = min(max(row_height * 2 // 5, 9), 32)
    lettering = ImageFont.load_default(size)
    margin = math.ceil(max(map(lettering.getlength, captions))) + size
    canvas.check_size(margin + sheet.width, sheet.height, scale=1)
    picture = Image.new("L", (margin + sheet.width, sheet.height), _BACKGROUND)
    picture.paste(sheet, (margin, 0))
    pen = ImageDraw.Draw(picture)
    for row, text in enumerate(captions):
        middle = sheet.height / 2 + (row - (len(captions) - 1) / 2) * row_height
        pen.text((margin - size / 3, middle), text, _INK, lettering, anchor="rm")
    return picture
