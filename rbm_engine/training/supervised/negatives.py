"""Pictures of no class, made out of the training pictures, from which a classifier learns to reject.

The idea is that of the cheque reader of LeCun, Bottou, Bengio and Haffner (1998).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from rbm_engine.core.arrays import Booleans, Floats, Integers
from rbm_engine.data.framing import Framing, enlarged, frame

SIDE = 40
SOURCES = 4000
NOISE_SHARE = 0.08
TRANSPOSED_SHARE = 0.25
LOOKALIKE = 0.25
"""A negative is dropped if it is nearer to a real case than this share of that class are to theirs."""

Pick: TypeAlias = Callable[[], Booleans]


def make_negatives(images: Floats, labels: Integers, framing: Framing, count: int, rng: Generator) -> Floats:
    """Up to `count` pictures like the cases × height × width `images`, but of none of their classes."""
    chosen = rng.permutation(len(images))[:SOURCES]
    images, labels = images[chosen].astype(np.float32), labels[chosen]
    noises = round(NOISE_SHARE * count)
    negatives = [_noise(images[rng.integers(len(images), size=noises)], rng)]
    if images.shape[1] == images.shape[2]:
        # As a program sends them if it stores pixels column by column.
        negatives.append(images[: round(TRANSPOSED_SHARE * count)].transpose(0, 2, 1))
    if traced := [mask for mask in _traced(images, rng) if mask.size]:
        makers = rng.choice(
            np.array(list(_MAKERS)), count - sum(map(len, negatives)), p=list(_MAKERS.values())
        )
        masks = [_cropped(make(lambda: traced[rng.integers(len(traced))], rng)) for make in makers]
        negatives.append(frame([mask for mask in masks if mask.size], images.shape[1:], framing))
    return without_lookalikes(np.concatenate(negatives), images, labels)


def reframed(images: Floats, framing: Framing, rng: Generator) -> Floats:
    """The images, traced and framed as negatives are, so that the framing's look gives nothing away."""
    masks = _traced(images, rng)
    inked = [index for index, mask in enumerate(masks) if mask.size]
    copies = images.copy()
    copies[inked] = frame([masks[index] for index in inked], images.shape[1:], framing)
    return copies


def without_lookalikes(negatives: Floats, images: Floats, labels: Integers) -> Floats:
    """A mirrored 0 is still a 0, and the stem of a 4 is a 1."""
    real = images.reshape(len(images), -1)
    _, usual = _nearest(real, real, rank=min(1, len(real) - 1))
    limits = np.zeros(labels.max() + 1)
    for label in np.unique(labels):
        limits[label] = np.quantile(usual[labels == label], 1 - LOOKALIKE)
    neighbours, distances = _nearest(negatives.reshape(-1, real.shape[1]), real)
    return negatives[distances > limits[labels[neighbours]]]


def _nearest(cases: Floats, others: Floats, rank: int = 0) -> tuple[Integers, Floats]:
    """For each case, its nearest of the `others`, or its next nearest, and their squared distance."""
    neighbours, lengths = np.zeros(len(cases), np.intp), np.vecdot(others, others)
    for start in range(0, len(cases), 512):
        distances = lengths - 2 * cases[start : start + 512] @ others.T
        if rank:
            distances[np.arange(len(distances)), distances.argmin(axis=1)] = np.inf
        neighbours[start : start + 512] = distances.argmin(axis=1)
    return neighbours, np.square(cases - others[neighbours]).sum(axis=1)


def _traced(images: Floats, rng: Generator) -> list[Booleans]:
    """Each image's strokes, at a random weight."""
    levels = rng.uniform(0.45, 0.85, (len(images), 1, 1)) * images.max(axis=(1, 2), keepdims=True)
    return [_cropped(mask) for mask in enlarged(images, SIDE) > levels.astype(np.float32)]


def _cropped(mask: Booleans) -> Booleans:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if rows.size else mask[:0]


def _side_by_side(masks: list[Booleans], gaps: Floats, rng: Generator) -> Booleans:
    """Gaps are shares of the height, and negative ones overlap."""
    height = max(len(mask) for mask in masks)
    steps = [max(0, mask.shape[1] + round(gap * height)) for mask, gap in zip(masks, gaps, strict=True)]
    row = np.zeros((height + height // 4, sum(steps) + max(mask.shape[1] for mask in masks)), bool)
    for mask, left in zip(masks, np.cumsum([0, *steps[:-1]]), strict=True):
        top = rng.integers(len(row) - len(mask) + 1)
        row[top : top + len(mask), left : left + mask.shape[1]] |= mask
    return row


def _several(pick: Pick, rng: Generator) -> Booleans:
    count = rng.choice([2, 2, 2, 2, 2, 3, 3, 4, 6])
    return _side_by_side([pick() for _ in range(count)], rng.exponential(0.22, count) - 0.08, rng)


def _straddling(pick: Pick, rng: Generator) -> Booleans:
    """The end of one character and the start of the next, as a wrong cut leaves them."""
    left, right = pick(), pick()
    cut, kept = rng.permutation([rng.uniform(0.4, 0.7), min(rng.uniform(0.4, 1.4), 1)])
    parts = [left[:, int((1 - cut) * left.shape[1]) :], right[:, : 1 + int(kept * right.shape[1])]]
    return _side_by_side(parts, rng.uniform(-0.05, 0.2, 2), rng)


def _fragment(pick: Pick, rng: Generator) -> Booleans:
    mask = pick()
    across, share = rng.random() < 0.6, rng.uniform(0.3, 0.55)
    length = 1 + int(share * mask.shape[across])
    part = slice(length) if rng.random() < 0.5 else slice(-length, None)
    return mask[:, part] if across else mask[part]


def _turned(pick: Pick, rng: Generator) -> Booleans:
    mask = pick()
    return [mask.T, mask.T[::-1], mask.T[:, ::-1], mask[::-1], mask[:, ::-1], mask[::-1, ::-1]][
        rng.integers(6)
    ]


def _crossed_out(pick: Pick, rng: Generator) -> Booleans:
    """One stroke right through, a cross, or a scrawl to and fro."""
    mask = pick()
    size = max(mask.shape)
    canvas = Image.new("1", (2 * size, 2 * size))
    canvas.paste(Image.fromarray(mask), (size - mask.shape[1] // 2, size - len(mask) // 2))
    angle, strokes = rng.uniform(0, np.pi), rng.choice([1, 2, 2, 3, 5])
    for _ in range(strokes):
        middle = size * (1 + rng.normal(0, 0.05 * strokes**0.7, 2))
        reach = size * rng.uniform(0.55, 0.8) * np.array([np.cos(angle), np.sin(angle)])
        _draw(canvas, np.array([middle - reach, middle + reach]), size, rng)
        angle += rng.normal(np.pi / 2 if strokes == 2 else 0, 0.25)
    return np.asarray(canvas)


def _scribble(_: Pick, rng: Generator) -> Booleans:
    """A few straight or curved strokes, which often meet the sides of their box as a letter's do."""
    canvas = Image.new("1", (SIDE + 8, SIDE + 8))
    box = SIDE * np.array([rng.uniform(0.6, 1), 1])
    for strokes_left in range(rng.integers(1, 4), 0, -1):
        count = rng.integers(2, 5) + (strokes_left == 1)
        points = rng.integers(0, 3, (count, 2)) / 2 + rng.normal(0, 0.06, (count, 2))
        for _round in range(3 * (rng.random() < 0.4)):  # Chaikin's corner cutting
            cuts = np.stack([3 * points[:-1] + points[1:], points[:-1] + 3 * points[1:]], axis=1) / 4
            points = np.vstack([points[0], *cuts, points[-1]])
        _draw(canvas, 4 + points * box, SIDE, rng)
    return np.asarray(canvas)


def _draw(canvas: Image.Image, points: Floats, size: int, rng: Generator) -> None:
    ImageDraw.Draw(canvas).line(points.tolist(), fill=1, width=1 + round(size * rng.uniform(0.03, 0.13)))


def _noise(images: Floats, rng: Generator) -> Floats:
    """In turn: inverted, shuffled, blank, of one grey, and of random greys."""
    noise = images.reshape(-1, images.shape[1] * images.shape[2])
    noise[0::5] = 1 - noise[0::5]
    noise[1::5] = rng.permuted(noise[1::5], axis=1)
    noise[2::5] = 0
    noise[3::5] = rng.random((len(noise[3::5]), 1))
    noise[4::5] = rng.random(noise[4::5].shape) * rng.random((len(noise[4::5]), 1))
    return noise.reshape(images.shape)


_MAKERS: dict[Callable[[Pick, Generator], Booleans], float] = {
    _several: 0.24,
    _straddling: 0.14,
    _fragment: 0.12,
    _turned: 0.14,
    _crossed_out: 0.12,
    _scribble: 0.24,
}
