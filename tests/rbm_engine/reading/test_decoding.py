import io
import struct
import sys
import zlib
from contextlib import suppress

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.reading.decoding import FORMATS


@pytest.fixture(scope="module")
def page(studio):
    return Image.fromarray((255 - 255 * studio.ink()).astype(np.uint8))


def layered(colour, alpha):
    return np.dstack([np.broadcast_to(colour, (*alpha.shape, 3)), alpha])


@pytest.mark.parametrize(
    ("kind", "mode"),
    [(kind, "RGB") for kind in FORMATS]
    + [("PNG", mode) for mode in ("1", "L", "LA", "P", "RGBA")]
    + [("TIFF", mode) for mode in ("1", "CMYK", "YCbCr", "LAB", "I", "F")]
    + [("JPEG", "CMYK"), ("JPEG", "L"), ("BMP", "P")],
)
def test_every_format_and_mode_gives_the_digit(studio, page, kind, mode):
    assert studio.likeness(studio.save(page.convert("RGB").convert(mode), kind)) > 0.97


@pytest.mark.parametrize(
    ("kind", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("PPM", "<u2")]
)
@pytest.mark.parametrize(("paper", "ink"), [(60000, 9000), (4095, 300), (0, 255)])
def test_sixteen_bit_greys_are_not_clipped(studio, kind, dtype, paper, ink):
    deep = Image.fromarray((paper + (ink - paper) * studio.ink()).astype(dtype))
    assert studio.likeness(studio.save(deep, kind)) > 0.97


@pytest.mark.parametrize(
    "colour", [(0, 0, 0), (1, 1, 1), (0.5, 0.5, 0.5), (1, 1, 0), (0, 0, 1), (1, 0.8, 0.8)]
)
@pytest.mark.parametrize("opacity", [1, 0.3])
def test_ink_of_any_colour_on_a_transparent_ground(studio, colour, opacity):
    assert studio.likeness(layered(colour, opacity * studio.ink())) > 0.97


def test_colours_hidden_under_transparency_are_ignored(studio):
    ink = studio.ink()
    hidden = np.random.default_rng(0).random((*ink.shape, 3)) * (1 - ink[..., None])
    assert studio.likeness(layered(hidden, ink)) > 0.97


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_a_transparent_palette_entry(studio, kind):
    picture = Image.fromarray(studio.ink().astype(np.uint8))
    picture.putpalette([0, 0, 0, 0, 0, 1])
    assert studio.likeness(studio.save(picture, kind, transparency=0)) > 0.97


@pytest.mark.parametrize("paper", [0.9, 0.1])
def test_a_card_cut_out_of_a_transparent_ground(studio, paper):
    card = np.pad(np.ones((160, 160)), 20)
    assert studio.likeness(layered(np.abs(paper - studio.ink())[..., None], card)) > 0.97


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_exif_orientation_is_applied_once(studio, page, kind, orientation):
    stored = page.crop((0, 20, 200, 180))
    stored.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert studio.likeness(studio.save(ImageOps.exif_transpose(stored), kind, exif=exif)) > 0.97


def test_a_rotated_twelve_megapixel_jpeg(studio, page):
    photo = Image.new("L", (3000, 4000), 255)
    photo.paste(page.resize((1400, 1400)), (300, 2000))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert studio.likeness(studio.save(photo.rotate(90, expand=True), "JPEG", exif=exif)) > 0.95


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_phones_heic_is_read_upright(studio, page, orientation):
    stored = page.crop((0, 20, 200, 180)).rotate(90 * (orientation == 6), expand=True).convert("RGB")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    file = io.BytesIO()
    pillow_heif.from_bytes("RGB", stored.size, stored.tobytes()).save(file, exif=exif.tobytes())
    assert studio.likeness(file.getvalue()) > 0.95
    with pytest.raises(InvalidInputError, match=r"damaged|not a picture"):
        studio.read(file.getvalue()[:-200])


def test_a_small_digit_in_a_large_jpeg_is_found(studio, page):
    photo = Image.new("L", (4000, 3000), 255)
    photo.paste(page, (2500, 900))
    assert studio.likeness(studio.save(photo, "JPEG")) > 0.95


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP"])
def test_a_file_of_several_pages_is_refused(studio, page, kind):
    with pytest.raises(InvalidInputError, match="3 pages"):
        studio.read(studio.save(page, kind, save_all=True, append_images=[page.rotate(90), page.rotate(180)]))


def test_a_cameras_jpeg_with_a_preview_is_one_picture(studio, page):
    assert studio.likeness(studio.save(page, "MPO", save_all=True, append_images=[page.reduce(4)])) > 0.97


def test_heic_without_its_decoder_names_what_to_install(studio, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InvalidInputError, match="pillow-heif"):
        studio.read(b"\0\0\0\x18ftypheic" + bytes(40))


@pytest.mark.parametrize("side", [9_000, 12_000, 2_000_000_000])
def test_a_bomb_is_refused_from_its_header(studio, page, side):
    png = studio.save(page)
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(LimitError, match="RBM_MAX_PICTURE_PIXELS"):
        studio.read(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def test_the_pixel_limit_is_a_setting(studio, page):
    assert studio.read(page, max_picture_pixels=40_000).any()
    with pytest.raises(LimitError, match="200 × 200"):
        studio.read(page, max_picture_pixels=39_999)


def test_a_sliver_is_refused(studio):
    with pytest.raises(InvalidInputError, match="too narrow"):
        studio.read(Image.new("1", (1, 100_000)))


@pytest.mark.parametrize("kind", ["EPS", "PCX", "ICO", "JPEG2000"])
def test_formats_off_the_list_are_not_opened(studio, page, kind):
    with pytest.raises(InvalidInputError, match="Save it as one of PNG, JPEG"):
        studio.read(studio.save(page, kind))


@pytest.mark.parametrize("data", [b"", b"0,1,2", b"<svg/>", b"%PDF-1.7"])
def test_other_files_are_refused(studio, data):
    with pytest.raises(InvalidInputError, match="not a picture"):
        studio.read(data)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_file_is_refused(studio, page, kind):
    data = studio.save(page, kind)
    with pytest.raises(InvalidInputError, match=r"damaged|not a picture"):
        studio.read(data[: 2 * len(data) // 3])


def test_pixels_that_are_not_numbers_are_refused(studio):
    with pytest.raises(InvalidInputError, match="NaN"):
        studio.read(studio.save(Image.new("F", (20, 20), float("nan")), "TIFF"))


@pytest.mark.parametrize("kind", FORMATS)
@given(damage=st.dictionaries(st.integers(0, 400), st.integers(0, 255), min_size=1, max_size=4))
def test_damage_gives_an_image_or_a_refusal(studio, page, kind, damage):
    data = bytearray(studio.save(page.reduce(8), kind))
    for position, byte in damage.items():
        data[position % len(data)] = byte
    with suppress(InvalidInputError, LimitError):
        assert np.isfinite(studio.read(bytes(data), max_picture_pixels=100_000)).all()
