"""Framing: the strokes of a character → a small grey image that is upright, evenly inked and centred."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rbm_engine.core.arrays import Booleans, Floats, Integers

MAX_SLANT = 0.7
MAX_STROKE = 0.3
BLUR = 0.36
"""The resampling kernel's standard deviation, in pixels of the frame."""
FADE = 0.1
"""Shades this near to paper or to ink become paper or ink, which undoes the kernel's tails."""
CASES_MEASURED = 1000
FRAMED_AT_ONCE = 16


@dataclass(frozen=True)
class Framing:
    """How a character sits in its image. The defaults are those of the USPS digits."""

    fill: float = 1.0
    """The share of the frame that the character spans."""
    stroke: float = 0.1
    """Thinner strokes are widened to this share of the character's size."""
    centre_of_mass: tuple[float, float] | None = None
    """Where the ink balances, as shares of the height and width. None centres the bounding box."""


def measure_framing(images: Floats) -> Framing:
    """The framing that cases × height × width images have in common."""
    masks = enlarged(images[:: 1 + len(images) // CASES_MEASURED]) > 0.5
    masks = masks[masks.any(axis=(1, 2))]
    if not len(masks):
        return Framing()
    sides = np.array(masks.shape[1:])
    starts, stops = _boxes(masks)
    fills = ((stops - starts) / sides).max(axis=1)
    widths = stroke_widths(masks) / (stops - starts).max(axis=1)
    middles, centres = (starts + stops) / 2 / sides, _centres_of_mass(masks) / sides
    row, column = centres.mean(axis=0).round(3).tolist()
    return Framing(
        fill=max(round(float(np.median(fills)), 3), 0.1),
        stroke=min(round(float(np.quantile(widths, 0.2)), 3), MAX_STROKE),
        centre_of_mass=(row, column) if centres.std(axis=0).sum() < middles.std(axis=0).sum() else None,
    )


def with_margin(images: Floats, framing: Framing) -> Floats:
    """Cases × height × width images, framed again if they fill their frame and `framing` has a margin."""
    if framing.fill > 0.85 or not len(images) or measure_framing(images).fill < 0.95:
        return images
    framed = images.copy()
    for start in range(0, len(images), CASES_MEASURED):
        inked = start + np.flatnonzero(images[start : start + CASES_MEASURED].max(axis=(1, 2)) > 0.5)
        framed[inked] = frame(list(enlarged(images[inked])), images.shape[1:], framing)
    return framed


def enlarged(images: Floats, side: int = 48) -> Floats:
    """Cases × height × width images, interpolated until their edges can be traced."""
    factor = -(-side // max(images.shape[1:]))
    down, across = (_interpolation(length, factor) for length in images.shape[1:])
    return down @ images.astype(np.float32, copy=False) @ across.T


def stroke_widths(masks: Booleans) -> Floats:
    """Twice the area over the perimeter, which is the width of a long stroke of any shape."""
    area = _count(masks)
    joins = _count(masks[..., 1:, :] & masks[..., :-1, :]) + _count(masks[..., 1:] & masks[..., :-1])
    # Over all directions, a staircase of pixels is 4/π times as long as the line that it follows.
    perimeter = np.pi / 4 * (4 * area - 2 * joins)
    widths: Floats = 2 * area / perimeter
    return widths


def frame(characters: Sequence[Floats | Booleans], shape: tuple[int, int], framing: Framing) -> Floats:
    """Ink in 0..1, of any sizes and none blank → float32 cases × height × width, with 1 for ink."""
    images = np.empty((len(characters), *shape), np.float32)
    by_width = np.argsort([ink.shape[1] for ink in characters], kind="stable")
    for start in range(0, len(characters), FRAMED_AT_ONCE):
        chosen = by_width[start : start + FRAMED_AT_ONCE]
        images[chosen] = _resample(_deslant(_stacked([characters[i] for i in chosen])), shape, framing)
    return images


def _stacked(characters: Sequence[Floats | Booleans]) -> Floats:
    stack = np.zeros((len(characters), *np.max([ink.shape for ink in characters], axis=0)), np.float32)
    for place, ink in zip(stack, characters, strict=True):
        place[: ink.shape[0], : ink.shape[1]] = ink
    return stack


def _deslant(ink: Floats) -> Floats:
    """Undo each slant, the regression of the ink's column on its row, widening the images to fit."""
    count, height, width = ink.shape
    rows, columns = np.arange(height, dtype=np.float32), np.arange(width, dtype=np.float32)
    strokes = np.minimum(ink, 0.5)  # so that the pen's pressure hardly counts
    counts, column_sums = strokes @ np.ones_like(columns), strokes @ columns
    area = counts.sum(axis=1)
    offsets = rows - (counts @ rows / area)[:, None]
    slants = np.vecdot(offsets, column_sums) / (np.vecdot(offsets**2, counts) + area)
    shifts = np.rint(slants.clip(-MAX_SLANT, MAX_SLANT)[:, None] * np.arange(height)).astype(np.intp)
    shifts -= shifts.min(axis=1, keepdims=True)
    margin = int(shifts.max())
    padded = np.zeros((count, height, width + 2 * margin), ink.dtype)
    padded[:, :, margin : margin + width] = ink
    windows = sliding_window_view(padded, width + margin, axis=2)
    upright: Floats = windows[np.arange(count)[:, None], np.arange(height), shifts]
    return upright


def _resample(ink: Floats, shape: tuple[int, int], framing: Framing) -> Floats:
    """Scale and centre through one Gaussian kernel, which also spreads a thin stroke to its wanted width."""
    masks = ink > 0.3 * ink.max(axis=(1, 2), keepdims=True)
    starts, stops = _boxes(masks)
    sizes, pens = stops - starts, stroke_widths(masks) * ink.sum(axis=(1, 2)) / _count(masks)
    growth = np.maximum(framing.stroke * sizes.max(axis=1) - pens, 0) / (1 - framing.stroke)
    steps = ((sizes + growth[:, None] / 2) / shape).max(axis=1) / framing.fill
    spreads = np.sqrt((BLUR * steps) ** 2 + ((pens + growth) ** 2 - pens**2) / 16 + 0.1)
    if framing.centre_of_mass:
        anchors, places = _centres_of_mass(masks), framing.centre_of_mass
    else:
        anchors, places = (starts + stops) / 2, (0.5, 0.5)
    down, across = (
        _kernels(anchor[:, None] + steps[:, None] * (np.arange(side) + 0.5 - place * side), spreads, length)
        for anchor, place, side, length in zip(anchors.T, places, shape, masks.shape[1:], strict=True)
    )
    images = down @ ink @ across.mT
    gains = np.maximum(1 + growth / pens, 1 / images.max(axis=(1, 2)))
    framed: Floats = ((images * gains[:, None, None] - FADE) / (1 - 2 * FADE)).clip(0, 1)
    return framed


def _kernels(centres: Floats, spreads: Floats, length: int) -> Floats:
    """Cases × centres × `length` Gaussian weights."""
    scales = (1 / spreads).astype(np.float32)[:, None, None]
    distances = (np.arange(0.5, length, dtype=np.float32) - centres.astype(np.float32)[..., None]) * scales
    # The far tails are cut off, since denormal numbers are very slow.
    weights: Floats = np.exp(-0.5 * np.minimum(distances**2, 50)) * (scales / (2 * np.pi) ** 0.5)
    return weights


def _interpolation(length: int, factor: int) -> Floats:
    """The matrix that enlarges one axis linearly."""
    places = ((np.arange(length * factor) + 0.5) / factor - 0.5).clip(0, length - 1)
    weights: Floats = np.maximum(1 - np.abs(places[:, None] - np.arange(length)), 0).astype(np.float32)
    return weights


def _boxes(masks: Booleans) -> tuple[Integers, Integers]:
    """Each mask's top left, and the row and column past its bottom right."""
    profiles = masks.any(axis=2), masks.any(axis=1)
    starts = np.column_stack([profile.argmax(axis=1) for profile in profiles])
    return starts, masks.shape[1:] - np.column_stack(
        [np.flip(profile, 1).argmax(axis=1) for profile in profiles]
    )


def _centres_of_mass(masks: Booleans) -> Floats:
    profiles = masks.sum(axis=2), masks.sum(axis=1)
    return np.column_stack([p @ np.arange(0.5, p.shape[1]) / p.sum(axis=1) for p in profiles])


def _count(masks: Booleans) -> Integers:
    return np.array([np.count_nonzero(mask) for mask in masks])  # with an axis, it is many times slower
