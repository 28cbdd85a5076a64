"""Made-up lines: a number or something like one, in one hand or font, as a camera sees it on paper."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.synthetic.glyphs import (
    DIGITS,
    MARKS,
    OTHER,
    Hands,
    along,
    one_of,
    scribble,
    straight,
    struck_out,
)
from rbm_engine.synthetic.paper import FAR, ROWS, cropped, page_rules, photographed, ruling, stamp
from rbm_engine.synthetic.pen import TEMPLATES

FINE = 3


class Line(NamedTuple):
    grey: Floats
    """ROWS × width brightnesses, with NaN beyond the picture's edges."""
    text: str
    centres: Floats
    """The column of each character's middle."""
    owners: Integers
    """For each pixel, the place in `text` of the character that is written there, or -1."""


def made_up_line(hands: Hands, rng: Generator) -> Line:
    if rng.random() < 0.13:
        return _bare_page(hands, rng)
    if rng.random() < 0.02:
        return _blot(rng)
    if rng.random() < 0.15:
        return _neat(hands, rng)
    text = _any_text(rng)
    is_boxed = rng.random() < (0.38 if len(text) == 1 else 0.6 / max(len(text), 4))
    is_printed = rng.random() < ((0.5 if is_boxed else 0.22) if len(text) == 1 else 0.12)
    height = rng.normal(22, 2.2) if rng.random() < 0.8 - 0.3 * is_boxed else rng.uniform(11, 28)
    pitch = rng.uniform(1.05, 1.9) if is_boxed else None
    glyphs = _print(text, hands, rng) if is_printed else _handwrite(text, hands, rng)
    discs = _set_in_line(text, glyphs, pitch, is_printed, rng)
    if rng.random() < 0.025:  # a view of part of some larger writing, which is not for this line to read
        text, height = "", rng.uniform(48, 80)
        discs = discs[discs[:, 0] < 2] + (0, rng.uniform(-0.3, 0.3), 0, 0)
    discs[:, :3] *= height
    margins = rng.uniform(0.3, 0.85, 2) * min(height, 22) + is_boxed * 0.3 * height
    shift = np.array([margins[0] - discs[:, 0].min(), rng.normal((ROWS - height) / 2, 1.2)])
    discs[:, :2] += shift
    shape = ROWS, int(discs[:, 0].max() + margins[1])
    cells = shift[0] + pitch * height * np.arange(len(glyphs) + 1) if pitch else None
    low, high = (discs[:, :2] - discs[:, 2:3]).min(axis=0), (discs[:, :2] + discs[:, 2:3]).max(axis=0)
    lines, low, high = ruling(shape, low, high, cells, rng)
    if rng.random() < (0.25 if is_boxed else 0.04):
        text, discs = "", discs[:0]
    pressure = 1 - (not is_printed) * rng.uniform(0, 0.3) * (1 + np.sin(_waves(len(discs), rng)))
    ink, owners = stamp(shape, discs, pressure)
    owners[lines > 2 * ink + 0.1] = -1  # a rule that crosses a stroke is not writing
    if rng.random() < 0.15:
        ink = np.maximum(ink, _strays(shape, low, high, height, hands, rng))
    grey = photographed(ink, lines, min(height, 24) * (0.115 if is_printed else 0.055), rng)
    if text.isdigit() and not lines.any() and rng.random() < 0.25:  # so tight that it shaves the digits
        spare = rng.uniform((-0.5, -2), 1, (2, 2)) + (rng.random() < 0.4) * rng.uniform(2, 12) * np.array(
            [1, 0]
        )
        grey = cropped(grey, low - spare[0], high + spare[1])
    elif text and not lines.any() and rng.random() < 0.08:
        grey = _beside_a_sliver(grey, low, high, height, hands, rng)
    elif rng.random() < 0.7 or (is_boxed and not text):  # one side of a cell, alone on a page, is a 1
        spare = rng.exponential(rng.choice([0.5, 3, 6]), (2, 2)) + (rng.random() < 0.3) * np.array([6, 0])
        grey = cropped(grey, low - spare[0] + 0.5, high + spare[1] - 0.5)
    return Line(grey, text, _centres(discs, text), owners if text else np.full(shape, -1))


def _beside_a_sliver(
    grey: Floats, low: Floats, high: Floats, height: float, hands: Hands, rng: Generator
) -> Floats:
    """Cropped through the next field's character, of which a little is left at one edge."""
    choices, side = hands.pens[0][rng.choice(list("02345689"))], rng.choice([-1, 1])
    points = one_of(choices, rng)[:, :2] * height
    near = (high if side > 0 else low)[0] + side * rng.uniform(2, 8)
    points += near - side * (side * points[:, 0]).min(), rng.normal(low[1], 3)
    edge = near + side * rng.uniform(0.1, 0.3) * np.ptp(points[:, 0])
    shaded = grey - np.ptp(grey) * _pen_marks(grey.shape, points, rng.uniform(0.5, 1.2))
    corners = np.array([[-FAR, -FAR], [FAR, FAR]])
    corners[int(side > 0), 0] = edge
    return cropped(shaded, *corners)


def _neat(hands: Hands, rng: Generator) -> Line:
    """Digits of one height, often cropped to their ink. Their straight strokes are most like ruling."""
    text = "".join(rng.choice(list("1111117774444444" + DIGITS), rng.choice([1, 1, 1, 2, 3, 4, 5])))
    if len(text) > 2 and rng.random() < 0.4:
        text = text[:-2] + "/" + text[-2:]
    pen, breadth, glyphs = rng.uniform(0.06, 0.32) ** 2, rng.uniform(0.5, 0.9), []
    for digit in text:
        glyph = hands.glyph(one_of(hands.pens, rng), digit, rng)
        if (forms := TEMPLATES["straight"].get(digit)) and rng.random() < 0.7:
            glyph = straight(rng.choice(forms), rng.choice([0, 0.2]), rng) * (breadth, 1, 0)
        glyphs.append(np.column_stack([glyph[:, :2], np.full(len(glyph), pen)]))
    discs, height = _set_in_line(text, glyphs, rng.choice([0, 0.9]), True, rng), rng.uniform(19, 31)
    discs[:, 0] -= rng.choice([0, rng.normal(0.1, 0.1)]) * discs[:, 1]
    discs[:, :3] *= height
    discs[:, :2] += 18 - discs[:, 0].min(), (ROWS - height) / 2
    shape, radius = (ROWS, int(discs[:, 0].max() + 18)), pen * height
    _, owners = stamp(shape, discs, np.ones(len(discs)))
    # Drawn large and shrunk, as a real picture is, so that hairlines are darker where they cross.
    fine, _ = stamp((FINE * ROWS, FINE * shape[1]), discs * (FINE, FINE, FINE, 1), np.ones(len(discs)))
    ink = fine.reshape(ROWS, FINE, -1, FINE).mean(axis=(1, 3))
    spare = np.column_stack(
        [
            rng.exponential(rng.choice([0.3, 4])) * rng.uniform(0.7, 1.3, 2) + radius,
            rng.uniform(0, radius + 0.5, 2),
        ]
    )
    grey = photographed(ink / ink.max(), np.zeros_like(ink), 0.8, rng)
    spare += (rng.random((2, 2)) < rng.choice([0, 0.5, 0.9])) * rng.uniform(0, 30, (2, 2))
    grey = cropped(grey, discs[:, :2].min(axis=0) - spare[0], discs[:, :2].max(axis=0) + spare[1])
    return Line(grey, text, _centres(discs, text), owners)


def _centres(discs: Floats, text: str) -> Floats:
    return np.array([discs[discs[:, 3] == place, 0].mean() for place in range(len(text))])


def _blot(rng: Generator) -> Line:
    """A dot, a blot or a dash by itself, seen from near or far."""
    radius, length = rng.uniform(1, 11), rng.choice([0, rng.uniform(0, 5), rng.uniform(0, 60)])
    radius /= 1 + length / 20
    shape = ROWS, int(length + 2 * radius + rng.uniform(16, 50))
    reach = np.array([length, rng.normal(0, 1 + 0.06 * length)]) / 2
    points = np.linspace(-reach, reach, 100) + np.array(shape[::-1]) / 2
    grey = photographed(_pen_marks(shape, points, radius), np.zeros(shape, np.float32), 2, rng)
    spare = radius + rng.uniform(2, 20, 2)
    grey = cropped(grey, points.min(axis=0) - spare, points.max(axis=0) + spare)
    return Line(grey, "", np.zeros(0), np.full(shape, -1))


def _bare_page(hands: Hands, rng: Generator) -> Line:
    """A whole picture with rules from edge to edge, and at most some writing that is too small to read."""
    size = np.array([rng.triangular(7, 13, 42), rng.uniform(18, 31)])
    shape = ROWS, int(size[0] + 16)
    low = np.array([8, (ROWS - size[1]) / 2 + rng.normal(0, 1)])
    discs = _set_in_line("28", _handwrite("28", hands, rng), None, False, rng)
    discs[:, :3] *= rng.uniform(1.5, 5)
    discs[:, :2] += low + size * rng.uniform(0.1, 0.8, 2)
    ink, _ = stamp(shape, discs, np.full(len(discs), rng.choice([0, rng.random()])))
    grey = photographed(ink, page_rules(shape, low, low + size, rng), 1.3, rng)
    return Line(cropped(grey, low, low + size), "", np.zeros(0), np.full(shape, -1))


def _any_text(rng: Generator) -> str:
    count = rng.choice(8, p=[0.27, 0.16, 0.1, 0.16, 0.17, 0.1, 0.03, 0.01]) + 1
    text = [DIGITS[digit] for digit in rng.integers(10, size=count)]
    if rng.random() < 0.15:  # a 1 at either end is what is most like ruling
        text[rng.choice([0, 0, -1])] = "1"
    kind = rng.random()
    if kind < 0.085:
        places = range(count) if rng.random() < 0.3 else [rng.integers(count)]
        return "".join(OTHER if place in places else digit for place, digit in enumerate(text))
    if kind < 0.22 and count == 1:
        return OTHER
    if count > 2 and rng.random() < 0.3:  # round amounts
        start = rng.integers(1, count)
        text[start:] = "0" * (count - start)
    if count > 3 and kind > 0.55:
        text.insert(-3, rng.choice(list("..........,,,,'")))
    elif count > 1 and kind < 0.25:
        mark = rng.choice(list("..,,--//:"))
        for place in sorted(set(rng.integers(1, count, 2)), reverse=True):
            text.insert(place, mark)
    elif kind < 0.262:
        text = ["(", *text[:3], ")", *text[3:]]
    if rng.random() < 0.06:
        text.insert(0, "-")
    endings = [".", ".", ".", "-", ".-", ".-", "=", ",", ".="]
    return "".join(text) + (rng.choice(endings) if rng.random() < 0.25 else "")


def _print(text: str, hands: Hands, rng: Generator) -> list[Floats]:
    font, breadth = one_of(hands.fonts, rng), rng.uniform(0.8, 1.2)
    weight = rng.uniform(-0.01, 0.025)
    glyphs = [hands.glyph(font, character, rng) * (breadth, 1, 1) for character in text]
    return [np.column_stack([glyph[:, :2], np.maximum(glyph[:, 2] + weight, 0.02)]) for glyph in glyphs]


def _handwrite(text: str, hands: Hands, rng: Generator) -> list[Floats]:
    """Each character in a form of its own, with the pen, breadth and habits of one writer."""
    pen, breadth = np.exp(rng.normal((-3.15, -0.05), (0.36, 0.24)))
    noughts, keeps_width = min(rng.uniform(0.4, 1.4), 1), rng.random() < (0.35 if len(text) < 3 else 0.12)
    nib, wobble = rng.uniform(0, 0.5) * (rng.random() < 0.3), rng.choice([0, 1], p=[0.15, 0.85])
    glyphs = []
    for place, character in enumerate(text):
        hand = one_of(hands.pens, rng)
        if rng.random() < (0.35 if character == OTHER else 0.04):
            hand = one_of(hands.fonts, rng)
        glyph = hands.glyph(hand, character, rng)
        if character == OTHER and (kind := rng.random()) < 0.6:
            # A stroke through a 0, a 1 or a 7 may leave a digit.
            digits = one_of(hands.pens, rng)[rng.choice(list("22345689"))]
            glyph = scribble(rng) if kind < 0.3 else struck_out(one_of(digits, rng), rng)
        elif character == "1" and rng.random() < 0.18:
            glyph = straight(TEMPLATES["straight"]["1"][0], 0, rng)
        x, y, radius = glyph.T
        if character in MARKS:
            stretch = rng.lognormal(-0.2, 0.6) if character == "-" else rng.lognormal(0, 0.15)
            is_closing = not text[place:].strip(MARKS)
            drop = rng.uniform(-0.15, 0.45) if is_closing and character in "-=" else rng.normal(0, 0.06)
            x, y, radius = x * stretch, y + drop, np.full(len(x), pen * (1.25 if character in ".:" else 1))
        else:
            size = rng.normal(1, 0.09) * (noughts if character == "0" and place else 1)
            lean, *bends = rng.normal(0, (0.09 * wobble, 0.035 * wobble, 0.035 * wobble, 3.5, 3.5, 3, 3))
            x, y = (
                x + lean * y + bends[0] * np.sin(bends[2] * y + bends[4]),
                y + bends[1] * np.sin(bends[3] * x + bends[5]) + rng.normal(0, 0.2) * y * (1 - y),
            )
            x = (
                x
                * breadth
                * rng.normal(1, 0.1)
                * size ** rng.uniform(0, 0.7)
                / max(1, np.ptp(x) / 0.8) ** 0.6
            )
            y = y * size + (1 - size) * rng.uniform(0.3, 1) + rng.normal(0, 0.04)
            radius = np.where(radius * keeps_width > 0, radius, 0.07 if keeps_width else min(pen, 0.1))
            radius = radius * (1 + nib * np.sin(4 * (x + y) + bends[4]))
        glyphs.append(np.column_stack([x, y, radius]))
    return glyphs


def _set_in_line(
    text: str, glyphs: list[Floats], pitch: float | None, is_printed: bool, rng: Generator
) -> Floats:
    """Discs as (x, y, radius, place in the text): in cells of `pitch`, or else apart, touching or linked."""
    spacing = rng.uniform(0.06, 0.3) if is_printed else rng.uniform(-0.04, 0.32)
    spacing += rng.uniform(0, 1) * (rng.random() < 0.08)
    is_linked = not (is_printed or pitch) and rng.random() < 0.3
    parts: list[Floats] = []
    right, last = 0.0, glyphs[0]
    for place, glyph in enumerate(glyphs):
        start, stop = (glyph[:, 0] - glyph[:, 2]).min(), (glyph[:, 0] + glyph[:, 2]).max()
        if pitch:
            glyph = glyph * (squeeze := min(1, 0.85 * pitch / (stop - start)), 1, 1)
            left = (place + rng.normal(0.5, 0.05)) * pitch - squeeze * (start + stop) / 2
        else:
            gap = max(rng.normal(spacing, 0.01 if is_printed else 0.09), -0.15)
            pair = text[max(place - 1, 0) : place + 1]
            if (
                pair.strip(DIGITS + OTHER) or "1" in pair
            ):  # thin characters would vanish into their neighbours
                gap = max(gap, 0.04)
            left = right - start + gap + (place == len(text) - 3 and rng.random() < 0.15) * 0.4
        glyph = np.column_stack([glyph[:, 0] + left, glyph[:, 1:], np.full(len(glyph), place)])
        if is_linked and place and pair.isdigit() and rng.random() < (0.85 if pair in ("00", "50") else 0.3):
            parts.append(_link(last, glyph, pair, rng))
        parts.append(glyph)
        right, last = left + stop, glyph
    discs = np.concatenate(parts)
    slant = (
        rng.normal(0, 0.04)
        if is_printed
        else rng.normal(0.12, 0.25) * rng.choice([0.3, 0.6 if pitch else 1, 1])
    )
    discs[:, 0] -= slant * (discs[:, 1] - 0.5)
    discs[:, 1] += rng.normal(0, 0.12 / (1.5 + right)) * (discs[:, 0] - right / 2)
    return discs


def _link(first: Floats, second: Floats, pair: str, rng: Generator) -> Floats:
    """The pen's trail between two digits: along the top after a 0, 5 or 8, or else from where it ends."""
    start = first[(first[:, 1] - 0.5 * first[:, 0]).argmin() if pair[0] in "058" else -1]
    end = second[(second[:, 1] + 0.2 * second[:, 0]).argmin() if pair[1] == "0" else 0]
    shares = np.linspace(0, 1, 8)[:, None]
    sag = shares * (1 - shares) * (0, rng.normal(0.15, 0.25))
    trail = along(start[:2] + shares * (end - start)[:2] + sag)
    return np.column_stack(
        [trail[:, :2], np.tile((start[2] * rng.uniform(0.5, 1), start[3]), (len(trail), 1))]
    )


def _strays(
    shape: tuple[int, int], low: Floats, high: Floats, height: float, hands: Hands, rng: Generator
) -> Floats:
    """Ink that is no part of the number: an underline, specks, or the ends of the writing above or below."""
    kind, radius = rng.random(), rng.uniform(0.5, 1.2)
    if kind < 0.45:
        columns = np.linspace(rng.normal(low[0], 5), rng.normal(high[0], 5), 200)
        bend = np.polyval(rng.normal(0, 1.2, 3), np.linspace(-1, 1, 200))
        points = np.column_stack([columns, min(high[1], (ROWS + height) / 2) + rng.uniform(1, 5) + bend])
    elif kind < 0.7:
        points = rng.uniform((0, -10), (shape[1], 14), (rng.integers(1, 6), 2)) % (shape[1], ROWS + 8)
    else:
        choices = hands.pens[0][rng.choice(list(DIGITS + OTHER))]
        top = rng.choice([low[1] - height - rng.uniform(0, 3), high[1] + rng.uniform(0, 3)])
        points = one_of(choices, rng)[:, :2] * height + (rng.uniform(-10, shape[1]), top)
    return _pen_marks(shape, points, radius)


def _pen_marks(shape: tuple[int, ...], points: Floats, radius: float) -> Floats:
    discs = np.column_stack([points, np.tile((radius, 0), (len(points), 1))])
    return stamp(shape, discs, np.ones(len(points)))[0]


def _waves(count: int, rng: Generator) -> Floats:
    return np.arange(count) * rng.uniform(0.02, 0.15) + rng.uniform(0, 7)
