"""The line reader: a convolutional network that looks at a strip of paper, rulings and all.

For every second column it gives the probability of each character, or of none, to be decoded as in
connectionist temporal classification (Graves et al. 2006). For every pixel it gives the probability that it
is writing, and how far away the middle of its character is. Arrays are lines × rows × columns × channels.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import ModelFileError
from rbm_engine.shipped import SHIPPED_READER

ALPHABET = "_0123456789?.,'-=:/()"
"""The outputs: no character, the digits, any other character, and the marks."""
FIRST_MARK = ALPHABET.index(".")
ROWS = 32
STRIDE = 4
"""A strip's width must be a multiple of this."""
FRAME = 2
"""How many columns share one set of the characters' probabilities."""
OFFSET_UNIT = 8


class Layer(NamedTuple):
    """A rectified convolution. One that keeps the shape of its input is added to it."""

    kernel: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]
    channels: int


LAYERS = (
    Layer((6, 6), (2, 2), (2, 2), 24),
    Layer((4, 4), (2, 2), (1, 1), 48),
    Layer((3, 3), (1, 1), (1, 1), 48),
    Layer((4, 3), (2, 1), (1, 1), 80),
    Layer((3, 3), (1, 1), (1, 1), 80),
    Layer((4, 1), (4, 1), (0, 0), 176),
    Layer((1, 5), (1, 1), (0, 2), 176),
    Layer((1, 5), (1, 1), (0, 2), 176),
)
PIXEL_HEADS = {2: 8, 4: 4, 7: 1}
"""The layers that have a say on each pixel, and their rows. Low ones see detail, and the top one context."""


class Outputs(NamedTuple):
    characters: Floats
    """Lines × frames × ALPHABET logits."""
    pixels: Floats
    """Lines × rows × columns × (logit of writing, offset to the character's middle in OFFSET_UNITs)."""


class Tape(NamedTuple):
    """What the backward pass needs of one layer."""

    patches: Floats
    rectified: Floats
    output: Floats


def shapes() -> list[tuple[int, int]]:
    """Of the weights: the layers', the pixel heads' and the character head's. Each last row is the bias."""
    inputs = [1, *(layer.channels for layer in LAYERS)]
    sizes = [
        (n * layer.kernel[0] * layer.kernel[1], layer.channels)
        for n, layer in zip(inputs, LAYERS, strict=False)
    ]
    sizes += [(LAYERS[index].channels, ROWS // rows * STRIDE * 2) for index, rows in PIXEL_HEADS.items()]
    sizes.append((inputs[-1], STRIDE // FRAME * len(ALPHABET)))
    return [(rows + 1, columns) for rows, columns in sizes]


def weights_of(vector: Floats | None) -> list[Floats]:
    """The matrices that a model's `reader` holds end to end; for None, the shipped reader's."""
    if vector is None:
        return _shipped()
    ends = np.cumsum([rows * columns for rows, columns in shapes()])
    if len(vector) != ends[-1]:
        raise ModelFileError(
            f"The model's reader has {len(vector):,} weights, and not {ends[-1]:,}. Train it again."
        )
    parts = np.split(vector.astype(np.float32, copy=False), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes(), strict=True)]


@cache
def _shipped() -> list[Floats]:
    return weights_of(np.load(SHIPPED_READER))


def forward(weights: Sequence[Floats], strips: Floats) -> tuple[Outputs, list[Tape]]:
    """`strips` are lines × ROWS × columns."""
    lines, _, columns = strips.shape
    activity, tapes = strips[..., None], []
    for layer, matrix in zip(LAYERS, weights, strict=False):
        windows = _windows(_padded(activity, layer), layer)
        patches = windows.reshape(-1, len(matrix) - 1)
        rectified = _affine(patches, matrix).reshape(*windows.shape[:3], -1)
        np.maximum(rectified, 0, out=rectified)
        activity = rectified + activity if rectified.shape == activity.shape else rectified
        tapes.append(Tape(patches, rectified, activity))
    pixels = np.zeros((lines, ROWS, columns, 2), activity.dtype)
    for (index, rows), matrix in zip(PIXEL_HEADS.items(), weights[len(LAYERS) :], strict=False):
        blocks = _blocks(pixels, rows)
        blocks += _affine(tapes[index].output, matrix).reshape(blocks.shape)
    return Outputs(_affine(activity, weights[-1]).reshape(lines, -1, len(ALPHABET)), pixels), tapes


def backward(weights: Sequence[Floats], tapes: list[Tape], slopes: Outputs) -> list[Floats]:
    """The gradient of each of the weights, from that of the outputs."""
    gradients: dict[int, Floats] = {}

    def through(place: int, inputs: Floats, slope: Floats) -> Floats:
        slope, inputs = slope.reshape(-1, weights[place].shape[1]), inputs.reshape(-1, inputs.shape[-1])
        gradients[place] = np.vstack([inputs.T @ slope, np.ones(len(slope), slope.dtype) @ slope])
        return slope @ weights[place][:-1].T if place else slope

    slope = through(len(weights) - 1, tapes[-1].output, slopes.characters).reshape(tapes[-1].output.shape)
    for index, (layer, tape) in reversed(list(enumerate(zip(LAYERS, tapes, strict=True)))):
        if index in PIXEL_HEADS:
            place = len(LAYERS) + list(PIXEL_HEADS).index(index)
            slope += through(place, tape.output, _blocks(slopes.pixels, PIXEL_HEADS[index])).reshape(
                slope.shape
            )
        patches = through(index, tape.patches, slope * (tape.rectified > 0))
        if index:
            below = _gathered(patches, tapes[index - 1].output, layer)
            slope = below + slope if below.shape == slope.shape else below
    return [gradients[place] for place in range(len(weights))]


def _affine(inputs: Floats, matrix: Floats) -> Floats:
    outputs: Floats = inputs.reshape(-1, inputs.shape[-1]) @ matrix[:-1]
    outputs += matrix[-1]
    return outputs


def _padded(activity: Floats, layer: Layer) -> Floats:
    (lines, rows, columns, channels), (down, across) = activity.shape, layer.padding
    padded = np.zeros((lines, rows + 2 * down, columns + 2 * across, channels), activity.dtype)
    padded[:, down : down + rows, across : across + columns] = activity
    return padded


def _windows(padded: Floats, layer: Layer) -> Floats:
    """A view of lines × rows × columns × kernel rows × kernel columns × channels."""
    line, row, column, channel = padded.strides
    places = (
        (side - kernel) // step + 1
        for side, kernel, step in zip(padded.shape[1:3], layer.kernel, layer.stride, strict=True)
    )
    strides = line, row * layer.stride[0], column * layer.stride[1], row, column, channel
    return np.ndarray(
        (len(padded), *places, *layer.kernel, padded.shape[3]), padded.dtype, padded, 0, strides
    )


def _gathered(patches: Floats, like: Floats, layer: Layer) -> Floats:
    """The transpose of taking patches: each is added back where it came from."""
    (_, rows, columns, _), (down, across) = like.shape, layer.padding
    padded = _padded(np.broadcast_to(like.dtype.type(0), like.shape), layer)
    windows = _windows(padded, layer)
    patches = patches.reshape(windows.shape)
    for row, column in np.ndindex(layer.kernel):
        windows[:, :, :, row, column] += patches[:, :, :, row, column]
    return np.ascontiguousarray(padded[:, down : down + rows, across : across + columns])


def _blocks(pixels: Floats, rows: int) -> Floats:
    """A view of the pixels, with a block of them for each place in a layer of so many rows."""
    return pixels.reshape(len(pixels), rows, ROWS // rows, -1, STRIDE * 2).swapaxes(2, 3)
