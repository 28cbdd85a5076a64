"""Single characters for the shipped model: printed ones, and letters and signs that it must reject."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy import ndimage

from rbm_engine.core.arrays import Floats
from rbm_engine.reading.geometry import rescale
from rbm_engine.reading.tracing import trace_character

FONT_FOLDER = Path("/usr/share/fonts")
# Each Debian package, with the files taken from it.
FONTS = {
    "fonts-breip": "*/breip/Breip.ttf",
    "fonts-bwht": "*/bwht/*.otf",
    "fonts-comic-neue": "*/comic-neue/*.otf",
    "fonts-crosextra-caladea": "*/crosextra/Caladea*.ttf",
    "fonts-crosextra-carlito": "*/crosextra/Carlito*.ttf",
    "fonts-dancingscript": "*/dancingscript/*.otf",
    "fonts-dejavu-core": "*/dejavu/DejaVuS*[sfod].ttf",
    "fonts-dkg-handwriting": "*/fifthhorseman/*.ttf",
    "fonts-freefont-ttf": "*/freefont/*.ttf",
    "fonts-humor-sans": "*/humor-sans/*.ttf",
    "fonts-lato": "*/lato/*.ttf",
    "fonts-liberation": "*/liberation/*.ttf",
    "fonts-ocr-b": "*/ocr-b/OCRB.otf",
    "fonts-open-sans": "*/open-sans/*.ttf",
    "fonts-roboto-unhinted": "*/roboto/unhinted/RobotoTTF/*.ttf",
    "fonts-rufscript": "*/rufscript/*.ttf",
    "fonts-sjfonts": "*/sjfonts/*.ttf",
    "fonts-urw-base35": "*/urw-base35/[CNPU]*.otf",
}

# Those that are written like a digit are left out: B, D, G, I, J, O, Q, S, Z, b, g, l, o, q, s, y and z.
NOT_DIGITS = "ACEFHKLMNPRTUVWXYacdefhkmnprtuvwx#$%&*+<=>?"

# In the notation of the digits' templates.
LETTER_TEMPLATES = (
    *("09 50, 99 / 26 76", "09 13 40 73 89 / 05 95", "19 10, 80, 89 / 15 85", "09 40, 89, 15, 95"),  # A
    *("81 50 12 06 39 88", "82 70 31 05 29 68 97", "90 30 03 17 49 99"),  # C
    *(
        "90 10, 19, 99 / 15 75",
        "10 19, 99 / 10 90 / 14 74",
        "81 40 12 54, 16 29 88",
        "80 21 16 39 98 / 25 75",
    ),
    *("90 10, 19 / 14 74", "20 29 / 10 90 / 15 75", "19 11 40 90 / 05 75"),  # F
    *("10 19 / 80 89 / 15 85", "10 19 / 80 89 / 05 94", "10 19, 15, 85, 80, 89"),  # H
    *("10 19 / 80 15, 99", "10 19 / 80 16 / 34 89", "20 19 / 91 54 25, 57 99"),  # K
    *("10 19, 99", "20 18 49 98"),  # L
    *("09 10, 56, 90, 99", "09 20, 59, 70, 99", "09 02 20 42 47, 52 70 92 99", "00 09 / 00 44, 90, 99"),  # M
    *("19 10, 89, 80", "09 20, 69, 90", "10 19 / 10 68 87 90", "12 19, 14 41 73 79"),  # N
    *("19 10, 60 82 64 15", "20 29 / 11 50 92 64 25", "10 19 / 00 60 93 65 16", "29 21, 50 82 55 14"),  # P
    *("19 10, 60 82 54 15, 99", "10 19 / 01 50 72 25, 57 99", "09 11 40 72 34, 66 89"),  # R
    *("00 90 / 50 59", "01 90 / 40 49"),  # T
    *("10 16 39 69 86 80", "00 07 49 87 90", "10 17 39 76 80, 89", "10 18 59 88 80"),  # U
    *(
        "30 05 29 68 90",
        "10 06 28 57 80, 77 99",
        "00 18 49 78 80",
        "19 13 40 82 64 25",
        "19 20, 71 73 26",
    ),  # U P
    *("00 59, 90", "10 39, 54 90", "01 25 49, 80"),  # V
    *("00 29, 53, 79, 90", "00 07 29 47 44, 57 79 97 90", "00 19, 45, 89, 90"),  # W
    *("00 99 / 90 09", "10 89 / 80 19", "10 45 99 / 80 55 09"),  # X
    *("00 55, 90 / 55 59", "10 44 / 90 29"),  # Y
    *("72 41 04 18 57 72, 78 99", "15 74 61 21 05 39 88", "10 19, 15 53 85 89", "05 95 / 50 59"),  # a e h +
    *("05 39, 90", "03 93 / 06 96", "30 29 / 70 69 / 03 93 / 06 96"),  # a tick, = and #
)

# Looped, curled and hasty forms, for the second stage of training.
RARE_TEMPLATES = {
    1: ("24 32 50, 55 49", "33 22 41 50, 59", "25 43 60 51 54 49", "13 31 50, 58 69"),
    2: (
        "44 23 21 50 72 55 19, 48 89",
        "54 33 31 60 81 65 29 08 27 58 99",
        "33 12 30 61 54 27 09, 38 79",
        "43 22 40 71 64 38 19 07 37 69 98",
        "34 13 21 50 72 56 39, 28 58 99",
    ),
    7: ("20 40, 45 49 / 05 94", "11 30 40, 39 / 05 95", "21 50, 49 / 24 94"),
    9: ("61 40 12 24 52, 61, 49", "52 30 11 13 33 51, 55 59", "70 31 13 34 62, 39"),
}
CLOSING_MARKS = (
    "08 19 / 35 65 94",
    "08 19 / 34 63 92",
    "03 53 92 / 16 56 95",
    "17 09 / 35 95",
    "09 32 52 91",
)


@cache
def _families() -> list[list[ImageFont.FreeTypeFont]]:
    files = {package: sorted(FONT_FOLDER.glob(pattern)) for package, pattern in FONTS.items()}
    if missing := [package for package, paths in files.items() if not paths]:
        raise SystemExit(f"Some fonts are missing. Run: apt-get install {' '.join(missing)}")
    return [[ImageFont.truetype(path, 64) for path in paths] for paths in files.values()]


def any_font(rng: Generator) -> ImageFont.FreeTypeFont:
    family = _families()[rng.integers(len(FONTS))]
    return family[rng.integers(len(family))]


@cache
def glyph(character: str, font: ImageFont.FreeTypeFont) -> Floats:
    canvas = Image.new("L", (128, 128))
    ImageDraw.Draw(canvas).text((64, 64), character, fill=255, font=font, anchor="mm")
    return np.asarray(canvas.crop(canvas.getbbox()), np.float32) / 255


def printed(character: str, rng: Generator) -> Floats:
    """The strokes of a character in any font, from sharp to badly out of focus."""
    while not (ink := glyph(character, any_font(rng))).any():
        pass  # some fonts lack some signs
    size = max(ink.shape)
    page = Image.fromarray(np.pad(255 * ink, size // 4).astype(np.uint8))
    blur = rng.uniform(0, 0.05) if rng.random() < 0.5 else rng.uniform(0.05, 0.12)
    spread = (
        page.filter(ImageFilter.BoxBlur(1)).point([min(3 * v, 255) for v in range(256)])
        if rng.random() < 0.3
        else page
    )
    blurred = np.asarray(spread.filter(ImageFilter.GaussianBlur(size * blur)), np.float32)
    small = rescale(blurred / max(blurred.max(), 1), rng.uniform(15, 36) / size)
    grain = ndimage.gaussian_filter(rng.normal(0, rng.uniform(0.02, 0.16), small.shape), 1)
    darkness = (small + grain - rng.uniform(0.06, 0.25)).clip(min=0)
    marks, _ = ndimage.label(darkness > 0.09 * darkness.max())
    return trace_character(darkness * np.isin(marks, marks[darkness > 0.3 * darkness.max()]))


def struck_through(digit: Floats, rng: Generator) -> Floats:
    """A traced digit with one straight stroke right through it."""
    size = max(digit.shape)
    page = Image.fromarray(np.pad(255 * digit, size // 2).astype(np.uint8))
    angle, middle = rng.normal(-0.6, 0.6), np.array(page.size) / 2 + rng.normal(0, 0.05 * size, 2)
    reach = size * rng.uniform(0.55, 0.8) * np.array([np.cos(angle), np.sin(angle)])
    ends = np.array([middle - reach, middle + reach]).tolist()
    ImageDraw.Draw(page).line(ends, fill=255, width=round(size * rng.uniform(0.05, 0.17)))
    return trace_character(np.asarray(page) / np.float32(255))
