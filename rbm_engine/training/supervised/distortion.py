"""Random distortions of pictures: affine and elastic (Simard, Steinkraus and Platt 2003), and stroke weight.

Where each pixel is read from is linear in a few random amounts, so one matrix product places them all.
"""

from functools import lru_cache

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.compiling import compiled
from rbm_engine.core.randomness import Randomness
from rbm_engine.training.recipe.options import DistortionOptions

BUMPS_A_SIDE = 4


def distort(
    shape: tuple[int, int], options: DistortionOptions, images: Floats, randomness: Randomness
) -> Floats:
    """A different distortion of each image: cases × pixels, in 0..1."""
    count, (height, width) = len(images), shape
    side = np.array(shape, np.float32)
    shift = options.shift * side * randomness.normal((count, 2)) + (side - 1) / 2
    bumps = options.elastic * side[:, None] * randomness.normal((count, 2, BUMPS_A_SIDE**2))
    amounts = np.concatenate([_linear_maps(count, options, randomness), shift[..., None], bumps], axis=2)
    sources = (amounts.reshape(2 * count, -1) @ _basis(shape)).reshape(count, 2, -1)
    ink_gains = np.exp(options.stroke * randomness.normal((count,)))
    distorted = np.empty_like(images, order="C")
    _resample(np.ascontiguousarray(images).reshape(count, height, width), sources, ink_gains, distorted)
    return distorted


def _linear_maps(count: int, options: DistortionOptions, randomness: Randomness) -> Floats:
    """count × 2 × 2 matrices on (row, column): a stretch and a slant, then a turn."""
    angle, tall, wide, slant = randomness.normal((4, count))
    angle *= np.radians(options.rotation)
    tall, wide, slant = np.exp(options.scale * tall), np.exp(options.scale * wide), options.shear * slant
    cos, sin = np.cos(angle), np.sin(angle)
    entries = [cos * tall - sin * slant, -sin * wide, sin * tall + cos * slant, cos * wide]
    return np.stack(entries, axis=1).reshape(count, 2, 2)


@lru_cache(maxsize=8)
def _basis(shape: tuple[int, int]) -> Floats:
    """For each pixel: its row and column from the centre, 1, and its share of each smooth bump."""
    rows, columns = (np.indices(shape).reshape(2, -1).T - (np.array(shape) - 1) / 2).T
    bumps = np.kron(_bumps(shape[0]), _bumps(shape[1]))
    return np.vstack([rows, columns, np.ones_like(rows), bumps]).astype(np.float32)


def _bumps(length: int) -> Floats:
    """Gaussian bumps along one axis, scaled so that a random mixture has unit variance everywhere."""
    distance = np.linspace(0, BUMPS_A_SIDE - 1, length) - np.arange(BUMPS_A_SIDE)[:, None]
    bumps: Floats = np.exp(-np.square(distance))
    bumps /= np.linalg.norm(bumps, axis=0)
    return bumps


@compiled(error_model="numpy")
def _resample(images: Floats, sources: Floats, ink_gains: Floats, out: Floats) -> None:
    """Bilinear reads, with paper all round. A gain multiplies the odds of ink, which moves strokes' edges."""
    count, height, width = images.shape
    zero, one = np.float32(0), np.float32(1)
    padded = np.zeros((height + 3, width + 3), images.dtype)
    for case in range(count):
        for row in range(height):
            for column in range(width):
                padded[row + 1, column + 1] = images[case, row, column]
        gain = ink_gains[case]
        for pixel in range(height * width):
            y = min(max(sources[case, 0, pixel] + one, zero), np.float32(height + 1))
            x = min(max(sources[case, 1, pixel] + one, zero), np.float32(width + 1))
            top, left = np.uint32(y), np.uint32(x)
            bottom, right = top + np.uint32(1), left + np.uint32(1)
            down, across = y - np.float32(top), x - np.float32(left)
            upper = padded[top, left] + across * (padded[top, right] - padded[top, left])
            lower = padded[bottom, left] + across * (padded[bottom, right] - padded[bottom, left])
            ink = upper + down * (lower - upper)
            out[case, pixel] = gain * ink / (gain * ink + (one - ink))
