"""Single characters for the shipped model: printed ones, and letters and signs that it must reject."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy import ndimage

from rbm_engine.core.arrays import Floats
from rbm_engine.reading.tracing import rescale, trace_character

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

MORE_FONTS = {
    "fonts-ecolier-court": "*/ecolier-court/*.ttf",
    "fonts-havana": "*/havana/*.otf",
    "fonts-kaushanscript": "*/kaushanscript/*.otf",
    "fonts-kiloji": "*/kiloji/kiloji.ttf",
    "fonts-klee": "*/klee/*-Regular.ttf",
    "fonts-kristi": "*/kristi/*.ttf",
    "fonts-seto": "*/seto/setofont.ttf",
}
"""Like handwriting. Only the line reader learns from these."""


@cache
def families(fonts: tuple[tuple[str, str], ...] = tuple(FONTS.items())) -> list[list[ImageFont.FreeTypeFont]]:
    files = {package: sorted(FONT_FOLDER.glob(pattern)) for package, pattern in fonts}
    if missing := [package for package, paths in files.items() if not paths]:
        raise SystemExit(f"Some fonts are missing. Run: apt-get install {' '.join(missing)}")
    return [[ImageFont.truetype(path, 64) for path in paths] for paths in files.values()]


def any_font(rng: Generator) -> ImageFont.FreeTypeFont:
    family = families()[rng.integers(len(FONTS))]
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
