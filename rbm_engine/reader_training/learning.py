"""How the line reader learns: its loss on a batch of lines, and the update of its weights."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit, softmax

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.reading import ctc
from rbm_engine.reading.network import (
    ALPHABET,
    FIRST_MARK,
    FRAME,
    LAYERS,
    OFFSET_UNIT,
    ROWS,
    Outputs,
    backward,
    forward,
    shapes,
)

REACH = 3.5
"""The network may emit a character at most this many columns from its middle. That places the boxes."""
PIXEL_WEIGHT = 0.01
BATCH = 48
GROUP = 6
"""So many lines go through the network at once, which keeps their activities in the cache."""
MOMENTUM = 0.9
WEIGHT_DECAY = 0.04


class Example(NamedTuple):
    strip: Floats
    text: str
    centres: Floats | None = None
    owners: Integers | None = None
    """These two are as a made-up line has them. A keyed field has neither, and its marks were not keyed."""


def initial_weights(rng: Generator) -> list[Floats]:
    weights = [
        rng.normal(0, (1 / rows) ** 0.5, (rows, columns)).astype(np.float32) for rows, columns in shapes()
    ]
    for place, matrix in enumerate(weights):
        matrix[-1] = 0
        matrix *= 1.2 if place < len(LAYERS) else 0.1
    weights[-1][-1, :: len(ALPHABET)] = 4  # most frames are blank
    return weights


def loss_and_gradients(weights: Sequence[Floats], batch: Sequence[Example]) -> tuple[float, list[Floats]]:
    """Both are sums over the lines."""
    strips = np.zeros((len(batch), ROWS, max(each.strip.shape[1] for each in batch)), weights[0].dtype)
    for strip, example in zip(strips, batch, strict=True):
        strip[:, : example.strip.shape[1]] = example.strip
    outputs, tapes = forward(weights, strips)
    text_loss, text_slopes = _text_loss(outputs.characters, batch)
    pixel_loss, pixel_slopes = _pixel_loss(outputs.pixels, strips, batch)
    return text_loss + pixel_loss, backward(weights, tapes, Outputs(text_slopes, pixel_slopes))


def _text_loss(logits: Floats, batch: Sequence[Example]) -> tuple[float, Floats]:
    probabilities = softmax(logits.astype(float), axis=2) + 1e-12
    lengths = np.array([2 * len(example.text) + 1 for example in batch])
    states = np.zeros((len(batch), max(lengths.max(), 3)), int)
    allowed = np.ones((*logits.shape[:2], states.shape[1]), bool)
    columns = FRAME * (np.arange(logits.shape[1])[:, None] + 0.5)
    for line, example in enumerate(batch):
        states[line, 1 : lengths[line] : 2] = [ALPHABET.index(character) for character in example.text]
        if example.centres is not None:
            allowed[line, :, 1 : lengths[line] : 2] = np.abs(columns - example.centres) < REACH
    symbols = np.eye(len(ALPHABET))[states]  # lines × states × the outputs that count as that state's symbol
    is_keyed = np.array([example.centres is None for example in batch])
    symbols[(states == 0) & is_keyed[:, None], FIRST_MARK:] = 1
    emissions = probabilities @ symbols.mT
    log_likelihoods, occupied = ctc.occupancy((emissions * allowed).swapaxes(0, 1), states, lengths)
    targets = probabilities * ((occupied.swapaxes(0, 1) / emissions) @ symbols)
    # A text that does not fit its line has no path, and so no targets and no gradient.
    totals = targets.sum(axis=2, keepdims=True)
    return -float(log_likelihoods @ totals[:, 0, 0]), (probabilities * totals - targets).astype(logits.dtype)


def _pixel_loss(pixels: Floats, strips: Floats, batch: Sequence[Example]) -> tuple[float, Floats]:
    """Cross-entropy for what is writing, and a Huber loss for its offsets. Dark pixels count most."""
    is_writing, offsets, counts = np.zeros((3, *strips.shape), strips.dtype)
    for line, (_, text, centres, owners) in enumerate(batch):
        if centres is not None and owners is not None:
            counts[line] = PIXEL_WEIGHT * (strips[line].clip(0) + 0.03)
            if text:
                width = owners.shape[1]
                is_writing[line, :, :width] = owners >= 0
                offsets[line, :, :width] = (centres[owners] - np.arange(0.5, width)) / OFFSET_UNIT
    logits, errors = pixels[..., 0], pixels[..., 1] - offsets
    chances, pulls = expit(logits), errors.clip(-0.5, 0.5)
    entropy = np.maximum(logits, 0) - np.log(np.maximum(chances, 1 - chances)) - is_writing * logits
    loss = counts * (entropy + is_writing * pulls * (errors - pulls / 2))
    return float(loss.sum()), np.stack(
        [counts * (chances - is_writing), counts * is_writing * pulls], axis=-1
    )


def update(
    weights: Sequence[Floats], velocities: Sequence[Floats], gradients: Sequence[Floats], rate: float
) -> None:
    """Muon (Jordan et al. 2024): Nesterov momentum, with each matrix's step made nearly orthogonal."""
    for matrix, velocity, gradient in zip(weights, velocities, gradients, strict=True):
        velocity *= MOMENTUM
        velocity += gradient
        matrix *= 1 - rate * WEIGHT_DECAY
        matrix -= rate * _orthogonalised(gradient + MOMENTUM * velocity)


def _orthogonalised(matrix: Floats) -> Floats:
    """Newton–Schulz steps, which take every singular value towards 1."""
    if len(matrix) > matrix.shape[1]:
        return np.transpose(_orthogonalised(matrix.T))
    matrix = matrix / (float(np.linalg.norm(matrix)) + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


def learn(
    weights: Sequence[Floats],
    velocities: Sequence[Floats],
    draw: Callable[[Generator], Example],
    rates: Sequence[float],
    rng: Generator,
) -> Iterator[float]:
    """Make an update at each of the rates, and yield its loss for a line."""
    groups: list[list[Example]] = []
    for rate in rates:
        if not groups:  # lines of like width go together, so that little work is spent on padding
            lines = sorted((draw(rng) for _ in range(8 * BATCH)), key=lambda line: line.strip.shape[1])
            groups = [lines[start : start + GROUP] for start in rng.permutation(range(0, len(lines), GROUP))]
        parts = [loss_and_gradients(weights, groups.pop()) for _ in range(BATCH // GROUP)]
        losses, gradients = zip(*parts, strict=True)
        update(weights, velocities, [reduce(np.add, each) for each in zip(*gradients, strict=True)], rate)
        yield sum(losses) / BATCH
