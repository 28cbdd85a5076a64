"""Where random numbers come from: a fast generator, or the course's fixed source."""

import math
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from rbm_engine.core.arrays import Floats

_THRESHOLDS_AT_ONCE = 2**15


class Randomness:
    """A seeded stream. Each `stream` of a seed is independent of the others; no seed means a fresh one."""

    def __init__(self, seed: int | None = None, *stream: int) -> None:
        self.generator = np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=stream)))
        self._unused: Floats = np.empty(0, np.float32)

    def bernoulli(self, probabilities: Floats, out: Floats | None = None) -> Floats:
        """Ones and zeros of the same type as `probabilities`, which `out` may overwrite."""
        out = np.empty_like(probabilities) if out is None else out
        np.greater(probabilities, self._thresholds(probabilities), out=out)
        return out

    def uniform(self, shape: tuple[int, ...]) -> Floats:
        return self.generator.random(shape)

    def normal(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Floats:
        return self.generator.standard_normal(shape, np.float32).astype(dtype, copy=False)

    def initial_weights(self, outputs: int, inputs: int) -> Floats:
        return 0.01 * self.normal((outputs, inputs))

    def draw_ahead(self, count: int) -> None:
        """Make ready for `count` Bernoulli samples, so that another thread can do the drawing.

        Thresholds are uniform on 2¹⁶ midpoints: four from each 64-bit draw, and right to within 2⁻¹⁷.
        """
        bits = self.generator.bit_generator.random_raw(-(-count // 4))
        self._unused = bits.view(np.uint16).astype(np.float32)
        self._unused += 0.5
        self._unused *= 2.0**-16

    def branch(self) -> Self:
        """A new stream, seeded from this one."""
        return type(self)(int(self.generator.integers(2**63)))

    def _thresholds(self, probabilities: Floats) -> Floats:
        count = probabilities.size
        if count > len(self._unused):
            self.draw_ahead(max(count, _THRESHOLDS_AT_ONCE))
        thresholds, self._unused = self._unused[:count], self._unused[count:]
        return thresholds.reshape(probabilities.shape)


class CourseRandomness(Randomness):
    """The source of Hinton's course, where a draw depends only on its arguments.

    Seed 0 is the course's own source, and makes its results exact; any other gives a source of the same kind.
    It is no use for long chains, which soon repeat themselves.
    """

    def __init__(self, seed: int = 0, *stream: int) -> None:
        super().__init__(seed, *stream)
        self._seed = seed

    def initial_weights(self, outputs: int, inputs: int) -> Floats:
        return (2 * course_draw((inputs, outputs), inputs * outputs, self._seed).T - 1) * 0.1

    def branch(self) -> Self:
        return type(self)(self._seed, int(self.generator.integers(2**63)))

    def _thresholds(self, probabilities: Floats) -> Floats:
        return course_draw(probabilities.shape, float(probabilities.sum()), self._seed)


def course_draw(shape: tuple[int, ...], key: float, seed: int = 0) -> Floats:
    """Consecutive values of the fixed source, row by row, from a place that `key` decides."""
    source = _course_source(seed)
    start = math.floor(key + 0.5) % (len(source) // 10) if math.isfinite(key) else 0
    end = start + math.prod(shape)
    return (source if end <= len(source) else np.resize(source, end))[start:end].reshape(shape).copy()


@lru_cache(maxsize=2)
def _course_source(seed: int) -> Floats:
    return np.random.RandomState(divmod(seed, 2**32) if seed else 0).rand(350_381)
