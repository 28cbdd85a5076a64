"""Glyphs: the shapes of characters, as chains of discs that can be bent and then drawn with any pen.

A glyph is an array with a row (x, y, radius) for each disc. A digit runs from y = 0 at its top to y = 1.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.synthetic.pen import TEMPLATES, pen_paths

DIGITS = "0123456789"
MARKS = "".join(TEMPLATES["marks"])
OTHER = "?"
"""Stands for whatever is neither a digit nor a mark: a letter, a deletion or a scribble."""
# Those that are written like a digit are left out: B, D, G, I, J, O, Q, S, Z, b, g, l, o, q, s, y and z.
NOT_DIGITS = "ACEFHKLMNPRTUVWXYacdefhkmnprtuvwx#$%&*+<>?"
SPACING = 0.025
"""Between the discs of a pen stroke."""

Choice = TypeVar("Choice")
Hand: TypeAlias = Mapping[str, Sequence[Floats]]
"""The glyphs that there are for each character."""


class Hands(NamedTuple):
    pens: Sequence[Hand]
    """Handwriting. The first has every character, and the others may have the digits alone."""
    fonts: Sequence[Hand]

    def glyph(self, hand: Hand, character: str, rng: Generator) -> Floats:
        """From this hand, or from the first pen if it lacks the character."""
        return one_of(hand.get(character) or self.pens[0][character], rng)


def built_in_hands(rng: Generator, count: int = 150) -> Hands:
    """`count` glyphs of each digit from the templates, and the font that comes with Pillow."""
    forms = {
        digit: [form for kind in ("usual", "rare", "cursive") for form in TEMPLATES[kind].get(digit, ())]
        for digit in DIGITS
    }
    forms[OTHER] = TEMPLATES["others"]["letters"] + TEMPLATES["others"]["more_letters"]
    pen = {
        name: [from_strokes(pen_paths(each, rng), rng) for _ in range(count)] for name, each in forms.items()
    }
    for name, mark in TEMPLATES["marks"].items():
        size, corner = (mark["width"], mark["height"], 0), (0, mark["top"], 0)
        pen[name] = [straight(rng.choice(mark["forms"]), 0.4, rng) * size + corner for _ in range(40)]
    return Hands([pen], [from_font(ImageFont.load_default(64))])


def one_of(choices: Sequence[Choice], rng: Generator) -> Choice:
    return choices[int(rng.integers(len(choices)))]


def from_strokes(strokes: Sequence[Floats], rng: Generator) -> Floats:
    """The glyph of some pen strokes, each of points × (x, y). A hasty writer does not lift the pen."""
    points = np.concatenate(strokes)
    low, size = points.min(axis=0), np.ptp(points, axis=0)
    joined = [points] if rng.random() < 0.08 else strokes
    return np.concatenate([along((stroke - low) / max(size[1], size[0] / 1.5)) for stroke in joined])


def along(points: Floats) -> Floats:
    """Evenly spaced discs along a path. Their radius is 0, which leaves it to the pen."""
    distances = np.append(0, np.hypot(*np.diff(points, axis=0).T).cumsum())
    steps = np.linspace(0, distances[-1], 2 + int(distances[-1] / SPACING))
    return np.column_stack([*(np.interp(steps, distances, axis) for axis in points.T), 0 * steps])


def from_mask(mask: Booleans, top: float, height: float, corners: bool) -> Floats:
    """A shape's medial axis: the ridges of its distance transform, with or without those into corners."""
    depth = ndimage.distance_transform_edt(np.pad(mask, 2))
    slope = np.hypot(*np.gradient(ndimage.gaussian_filter(depth, 0.7)))
    rows, columns = np.nonzero((depth > 0) & (slope < (0.8 if corners else 0.55)))
    discs = np.column_stack([columns - columns.min(), rows - 1.5 - top, depth[rows, columns] - 0.4])
    return np.asarray(discs / height, np.float32)


def from_font(font: ImageFont.FreeTypeFont | ImageFont.ImageFont) -> Hand:
    def mask_of(character: str) -> Booleans:
        canvas = Image.new("L", (128, 128))
        ImageDraw.Draw(canvas).text((20, 90), character, fill=255, font=font, anchor="ls")
        return np.asarray(canvas) > 100

    rows = np.flatnonzero(mask_of("8").any(axis=1))
    hand: dict[str, list[Floats]] = {}
    for character in DIGITS + MARKS + NOT_DIGITS:
        if (mask := mask_of(character)).any():  # some fonts lack some signs
            name = OTHER if character in NOT_DIGITS else character
            hand.setdefault(name, []).append(from_mask(mask, rows[0], int(np.ptp(rows)) + 1, corners=True))
    return hand


def scribble(rng: Generator) -> Floats:
    """Rings, a zigzag, a chain of loops or a tangle."""
    turns = np.linspace(0, 2 * np.pi * rng.uniform(2.4, 8), 200)
    drift = np.sin(turns[:, None] * rng.uniform(0.1, 0.8, 3) + rng.uniform(0, 7, 3)).T
    circle, kind, wildness = np.array([np.cos(turns), np.sin(turns)]), rng.random(), rng.uniform(0.15, 1)
    if kind < 0.55:
        radius = (
            np.linspace(1, 1 - 0.9 * wildness * rng.random(), 200) + 0.3 * wildness * rng.random() * drift[0]
        )
        points = radius * circle + 0.35 * wildness * drift[1:]
    elif kind < 0.8:
        points = circle * rng.uniform((0, 0.2), (0.4, 1))[:, None] + 0.2 * drift[1:]
        points[0] += 2 * turns / turns[-1]
    else:
        points = np.sin(turns * rng.uniform(0.5, 1.4, (2, 1)) + rng.uniform(0, 7, (2, 1))) + 0.7 * drift[1:]
    cos, sin = circle[:, rng.integers(200)]
    return from_strokes([points.T @ [[cos, sin], [-sin, cos]] * (rng.uniform(0.7, 1.3), 1)], rng)


def struck_out(glyph: Floats, rng: Generator) -> Floats:
    """The glyph under a stroke, a cross or a scribble."""
    if rng.random() < 0.25:
        return np.vstack([glyph, scribble(rng)])
    middle, angle = np.array([glyph[:, 0].mean(), 0.5]), rng.normal(-0.8, 0.3)
    for _ in range(rng.choice([1, 1, 1, 2, 2, 3])):
        reach = rng.uniform(0.6, 1.1) * np.array([np.cos(angle), np.sin(angle)])
        glyph = np.vstack([glyph, along(middle + rng.normal(0, 0.05, 2) + [-reach, reach])])
        angle = rng.normal(-angle, 0.2)
    shrunk: Floats = (glyph - (0, 0.5, 0)) / np.ptp(glyph[:, 1]) ** 0.7 + (0, 0.5, 0)
    return shrunk


def straight(template: str, unsteadiness: float, rng: Generator) -> Floats:
    """The glyph of a template whose points are joined by straight lines."""
    strokes = [[list(map(int, point)) for point in stroke.split()] for stroke in template.split("/")]
    return np.concatenate([along(rng.normal(stroke, unsteadiness) / 9) for stroke in strokes])
