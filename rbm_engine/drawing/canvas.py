"""What every drawing shares: its size limit, its lettering and its encoding."""

import io
import unicodedata

from PIL import Image, ImageFont

from rbm_engine.errors import EngineError

MAX_PIXELS = 16_000_000
_LONGEST_CAPTION = 24


def check_size(width: int, height: int, scale: int) -> None:
    """Refuse a drawing of `width` × `height` that `scale` would take past MAX_PIXELS."""
    if scale < 1:
        raise EngineError(f"The scale is {scale}; give one of 1 or more.")
    if width * height * scale**2 > MAX_PIXELS:
        largest = int((MAX_PIXELS / (width * height)) ** 0.5)
        remedy = f"use a scale of at most {largest}" if largest else "draw fewer or smaller images"
        raise EngineError(f"The picture would pass the limit of {MAX_PIXELS:,} pixels; {remedy}.")


def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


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
