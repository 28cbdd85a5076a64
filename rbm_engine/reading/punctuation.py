"""The marks among a number's digits: which pieces look like one, what to call them, and what they change."""

import math
import re
from typing import NamedTuple

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats, Integers
from rbm_engine.reading.segmentation import HEIGHT, Pieces, Run

DOT = 0.3
"""The largest dot. Lengths here are in digits' heights."""
WHOLE_NUMBER = re.compile(r"(\d+|[1-9]\d{0,2}([.,])\d{3}(\2\d{3})*)\D*")
"""Digits, perhaps grouped in thousands, and any closing marks."""


class Shape(NamedTuple):
    """A connected mark, with all its pieces."""

    mask: Booleans
    top: float
    left: float
    height: float
    width: float


class Signs(NamedTuple):
    """For each piece, the evidence in nats that it is a mark which the classifier would take for a digit."""

    slashes: Floats
    opening: Floats
    closing: Floats
    dotted: Booleans
    """Whether it looks like a question or exclamation mark, which the classifier takes for a 7 or a 1."""

    @property
    def brackets(self) -> Floats:
        return np.maximum(self.opening, self.closing)


def signs_of(pieces: Pieces) -> Signs:
    owners = pieces.marks.tolist()
    order = list(dict.fromkeys(owners))
    marks = [_shape(pieces, np.flatnonzero(pieces.marks == owner)) for owner in order]
    places = [order.index(owner) for owner in owners]
    opening, closing = _brackets(marks)
    return Signs(_slashes(pieces), opening[places], closing[places], _dotted(marks)[places])


def _shape(pieces: Pieces, parts: Integers) -> Shape:
    edges = pieces.edges[parts].tolist()
    tops, lefts, bottoms, rights = zip(*edges, strict=True)
    labels = pieces.labels[min(tops) : max(bottoms), min(lefts) : max(rights)]
    mask = (labels == parts[:, None, None] + 1).any(axis=0)
    return Shape(mask, min(tops) / HEIGHT, min(lefts) / HEIGHT, len(mask) / HEIGHT, mask.shape[1] / HEIGHT)


def is_whole_number(written: str) -> bool:
    """Whether leaving out the marks keeps the value, as it does not for a sign or a decimal point."""
    return WHOLE_NUMBER.fullmatch(written.replace("'", "")) is not None


def passed_over(pieces: Pieces, signs: Signs, digits: list[Run]) -> list[tuple[int, str, Run]]:
    """Each mark that is in no digit: how many digits come before it, its character, and its pieces."""
    digits = [_trimmed(pieces, run, place == 0) for place, run in enumerate(digits)]
    found, stops = [], [0, *(run.stop for run in digits)]
    for place, (first, last) in enumerate(
        zip(stops, [*(run.start for run in digits), len(pieces)], strict=True)
    ):
        beside = digits[max(place - 1, 0) : place + 1]
        top, bottom = np.mean([(run.top, run.bottom) for run in beside], axis=0) if first < last else (0, 1)
        for run in _stacks(pieces, first, last):
            character = _character(pieces, signs, run, ((run.top + run.bottom) / 2 - top) / (bottom - top))
            # What is cut from a digit is its tail or a link, but a minus may touch the first.
            is_apart = not np.isin(
                pieces.marks[run.start : run.stop], np.delete(pieces.marks, np.s_[first:last])
            ).any()
            if is_apart or (place == 0 and character == "-"):
                found.append((place, character, run))
    return found


def _trimmed(pieces: Pieces, digit: Run, is_first: bool) -> Run:
    """A digit's run, less a point or a minus beside it, which the classifier has overlooked."""

    def is_mark(piece: int, rest: slice) -> bool:
        if rest.start >= rest.stop or pieces.is_part[piece]:
            return False
        top, left, bottom, right = pieces.edges[piece].tolist()
        body = pieces.edges[rest]
        height, foot = body[:, 2].max() - body[:, 0].min(), body[:, 2].max()
        level = 1 - (foot - (top + bottom) / 2) / height
        is_minus = (
            is_first and piece < rest.start and 0.35 < level < 0.8 and right - left > 1.3 * (bottom - top)
        )
        is_point = level > 0.8 and bottom - top < 0.5 * height and right - left < DOT * height
        beside = pieces.labels[max(top - 2, 0) : bottom]
        columns = np.nonzero((beside > rest.start) & (beside <= rest.stop))[1]
        is_outside = not columns.size or not columns.min() < (left + right) / 2 < columns.max()
        return bool((is_minus or is_point) and is_outside)

    start = digit.start + is_mark(digit.start, slice(digit.start + 1, digit.stop))
    return digit._replace(
        start=start, stop=digit.stop - is_mark(digit.stop - 1, slice(start, digit.stop - 1))
    )


def _stacks(pieces: Pieces, first: int, last: int) -> list[Run]:
    """Some pieces in a row, joined where they are of one mark or lie above one another."""
    stacks: list[Run] = []
    for piece in range(first, last):
        top, left, bottom, right = (pieces.edges[piece] / HEIGHT).tolist()
        start = piece
        if stacks and (left < stacks[-1].right or pieces.marks[piece] == pieces.marks[piece - 1]):
            start, _, _, *box = stacks.pop()
            top, left, bottom, right = (
                min(top, box[0]),
                min(left, box[1]),
                max(bottom, box[2]),
                max(right, box[3]),
            )
        stacks.append(Run(start, piece + 1, 0, top, left, bottom, right))
    return stacks


def _character(pieces: Pieces, signs: Signs, run: Run, level: float) -> str:
    """`level` is 0 at the digits' top and 1 at their foot."""
    height, width = run.bottom - run.top, run.right - run.left
    parts = np.s_[run.start : run.stop]
    if len(set(pieces.marks[parts])) == 2 and width < DOT < height and pieces.lengths[parts].max() < DOT:
        return ":"
    if height > 0.5 and level < 0.8:
        evidence = [*(each[parts].max() for each in signs[:3]), -3]
        return "/()?"[int(np.argmax(evidence))]
    if level < 0.2:
        return "'"
    if width > max(1.3 * height, 0.15 if level < 0.8 else 1.5 * DOT):
        return "-"
    if level < 0.7:
        return "." if max(height, width) < DOT else "?"
    return "," if height > max(1.4 * width, 0.2) or level > 1.05 else "."


def _slashes(pieces: Pieces) -> Floats:
    """A slash leans more than the digits do, and is taller."""
    heights = (pieces.edges[:, 2] - pieces.edges[:, 0]) / HEIGHT
    evidence: Floats = 14 * (pieces.leans.clip(max=0.45) - 0.2) + 12 * (heights - 1.05).clip(-0.2, 0.2)
    evidence[(pieces.leans < 0.12) | pieces.is_part] = evidence[0] = -np.inf
    return evidence


def _brackets(marks: list[Shape]) -> tuple[Floats, Floats]:
    """A bracket is a bare stroke that is bowed, is taller than the digits, and has a partner facing it."""
    heights = np.array([mark.height for mark in marks])
    bows = np.array([_bow(mark.mask) if mark.height > max(0.7, 1.4 * mark.width) else 0 for mark in marks])
    is_bowed = np.abs(bows) > 0.04
    if not is_bowed.any():
        return np.full(len(marks), -np.inf), np.full(len(marks), -np.inf)
    others = heights[~is_bowed & (heights > 0.5)]
    taller = np.log(heights / np.median(others)).clip(-0.2, 0.25) if others.size else 0
    alone = np.where(is_bowed, 40 * (np.abs(bows).clip(max=0.2) - 0.14) + 14 * (taller - 0.05), -np.inf)
    opening, closing = np.where(bows > 0, alone, -np.inf), np.where(bows < 0, alone, -np.inf)
    # A partner is two or more marks away: two that are side by side are the halves of a 0.
    before = np.maximum.accumulate(np.append([-np.inf] * 2, opening))[:-2]
    after = np.maximum.accumulate(np.append([-np.inf] * 2, closing[::-1]))[:-2][::-1]
    # One without a partner may well be a hasty 1, so it only raises doubt.
    return (
        np.maximum(opening.clip(max=0), opening + (after + 4).clip(max=6)),
        np.maximum(closing.clip(max=0), closing + (before + 4).clip(max=6)),
    )


def _bow(mask: Booleans) -> float:
    """How far right of its middle a stroke's ends lie, over its height; 0 unless both halves bend so."""
    if np.count_nonzero((mask[:, 1:] > mask[:, :-1]).sum(axis=1) + mask[:, 0] > 1) > 2:
        return 0.0  # a loop or a flag
    rows = mask[[1 + (len(mask) - 3) * quarter // 4 for quarter in range(5)]]
    first, upper, middle, lower, last = (
        rows @ np.arange(mask.shape[1]) / rows.sum(axis=1).clip(1) / len(mask)
    ).tolist()
    bow: float = (first + last) / 2 - middle
    way = math.copysign(1, bow)
    least, most = sorted([way * (first + middle - 2 * upper), way * (last + middle - 2 * lower)])
    has_waist = way * (upper + lower - 2 * middle) < -0.03  # as a narrow 3 has
    return bow if least > max(0.15 * most - 0.03, -0.01) and not has_waist else 0.0


def _dotted(marks: list[Shape]) -> Booleans:
    """A question or exclamation mark ends in a stem above a dot, which stands where digits end."""
    dotted = np.zeros(len(marks), bool)
    for dot in marks:
        if max(dot.height, dot.width) > min(1.4 * DOT, 3 * min(dot.height, dot.width)):
            continue
        for index, mark in enumerate(marks):
            gap = dot.top - mark.top - mark.height
            if mark.height < 0.45 or not 0 < gap < 0.6 * mark.height or abs(mark.left - dot.left) > 1:
                continue
            stem = mark.left + np.flatnonzero(mark.mask[-HEIGHT // 8 :].any(axis=0)) / HEIGHT
            is_under = np.ptp(stem) < 1.2 * DOT and abs(stem.mean() - dot.left - dot.width / 2) < 0.15 + gap
            feet = [other.top + other.height for other in marks if other.height > 0.6 and other is not mark]
            dotted[index] |= is_under and (not feet or mark.top + mark.height < np.median(feet) - 0.08)
    return dotted
