"""The kinds of unit, each a class, and layers made of blocks of them.

Given its total input x, a block of units takes the state s with probability ∝ exp(sᵀx − energy(s)). Arrays
are cases × units. Wherever there is an `out`, it may be the input.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.core.randomness import Randomness
from rbm_engine.errors import EngineError, UnsupportedError

_FACTORS_AT_ONCE = 100  # each is at most 2, so their product fits a float32
_BELOW_ONE = 1 - 1e-9  # so that rounding cannot take a draw to the end of its range


class Units(ABC):
    """Units that are independent of one another, but for those in one softmax group, given their input."""

    size: int
    is_discrete = False
    """Whether states can be counted, and activities lie in 0..1."""

    @abstractmethod
    def mean(self, total_input: Floats) -> Floats:
        """Overwrite `total_input` with the mean activities, and return it."""

    @abstractmethod
    def sample(self, means: Floats, randomness: Randomness, out: Floats | None = None) -> Floats:
        """States drawn about their mean activities."""

    @abstractmethod
    def log_sum(self, total_input: Floats, where: Booleans | None = None) -> Floats:
        """log Σₛ exp(sᵀx − energy(s)), for each case, over all units or those `where` it is true."""

    @abstractmethod
    def bias_for(self, means: Floats, margin: float) -> Floats:
        """The total input that gives these means, once probabilities are `margin` or more from the ends."""

    def energy(self, states: Floats) -> Floats | float:
        """The units' own term in each case's energy."""
        return 0.0

    def move(self, total_input: Floats, states: Floats, randomness: Randomness) -> Floats:
        """A reversible step from `states` that keeps the distribution. It may overwrite `total_input`."""
        return self.draw(total_input, randomness)

    def draw(self, total_input: Floats, randomness: Randomness) -> Floats:
        """Overwrite `total_input` with sampled states."""
        return self.sample(self.mean(total_input), randomness, out=total_input)

    def log_sum_of_pairs(self, first: Floats, second: Floats) -> Floats:
        """`log_sum` of each row of `first` plus each row of `second`."""
        return np.stack([self.log_sum(row + second) for row in first])

    @property
    def variables(self) -> tuple[tuple[int, int], ...]:
        """For each discrete variable, its number of states and of units. Real-valued units have none."""
        return ()

    @cached_property
    def discrete(self) -> Booleans:
        """`is_discrete`, unit by unit."""
        return np.repeat([block.is_discrete for block in self.blocks], [block.size for block in self.blocks])

    @property
    def blocks(self) -> tuple["Units", ...]:
        return (self,)

    @cached_property
    def real_span(self) -> tuple["Units", slice]:
        """The block of real-valued units, which may be empty, and its place. A layer has one at most."""
        return next((each for each in self.spans() if not each[0].is_discrete), (Gaussian(0), slice(0)))

    def spans(self) -> Iterator[tuple["Units", slice]]:
        """Each block, with its place in the layer."""
        for block, end in zip(self.blocks, accumulate(block.size for block in self.blocks), strict=True):
            yield block, slice(end - block.size, end)


@dataclass(frozen=True)
class Elementwise(Units):
    """Units that each act alone. A subclass is a kind that options and model files can ask for by `name`."""

    size: int
    name: ClassVar[str]

    @abstractmethod
    def backpropagate(self, activity: Floats, slope: Floats) -> Floats:
        """Turn a slope with respect to activity into one with respect to total input, in place."""


class Binary(Elementwise):
    name = "binary"
    is_discrete = True

    def mean(self, total_input: Floats) -> Floats:
        return sigmoid(total_input)

    def sample(self, means: Floats, randomness: Randomness, out: Floats | None = None) -> Floats:
        return randomness.bernoulli(means, out)

    def log_sum(self, total_input: Floats, where: Booleans | None = None) -> Floats:
        """Σ max(x, 0) + log Π (1 + exp(−|x|)), which takes one logarithm for many units."""
        total_input = total_input if where is None else np.where(where, total_input, -np.inf)
        rises = np.maximum(total_input, np.zeros(total_input.shape[1], total_input.dtype))
        factors = total_input - rises
        factors -= rises
        np.exp(factors, out=factors)
        factors += 1
        products = np.multiply.reduceat(factors, np.arange(0, factors.shape[1], _FACTORS_AT_ONCE), axis=1)
        return _sum_units(rises) + _sum_units(np.log(products))

    def bias_for(self, means: Floats, margin: float) -> Floats:
        means = means.clip(margin, 1 - margin)
        return np.log(means / (1 - means))

    def move(self, total_input: Floats, states: Floats, randomness: Randomness) -> Floats:
        """A Metropolis flip of every unit, which changes state more often than a Gibbs draw."""
        odds: Floats = 1 - 2 * states.astype(total_input.dtype, copy=False)
        odds *= total_input
        np.exp(odds.clip(-30, 0, out=odds), out=odds)  # exp is slow where it underflows
        flips = randomness.bernoulli(odds, out=odds)
        np.not_equal(flips, states, out=flips)
        return flips

    def backpropagate(self, activity: Floats, slope: Floats) -> Floats:
        slope *= activity
        slope *= 1 - activity
        return slope

    @property
    def variables(self) -> tuple[tuple[int, int], ...]:
        return ((2, 1),) * self.size


class Gaussian(Elementwise):
    """Linear units with noise of variance 1. An input's own variance is in the model's standardisation."""

    name = "gaussian"

    def mean(self, total_input: Floats) -> Floats:
        return total_input

    def sample(self, means: Floats, randomness: Randomness, out: Floats | None = None) -> Floats:
        return np.add(means, randomness.normal(means.shape, means.dtype), out=out)

    def log_sum(self, total_input: Floats, where: Booleans | None = None) -> Floats:
        return _sum_units(np.square(total_input) + math.log(2 * math.pi), where) / 2

    def bias_for(self, means: Floats, margin: float) -> Floats:
        return means

    def energy(self, states: Floats) -> Floats:
        return _sum_units(np.square(states)) / 2

    def log_sum_of_pairs(self, first: Floats, second: Floats) -> Floats:
        # (u + w)² / 2 = u² / 2 + uw + w² / 2
        return self.log_sum(first)[:, None] + first @ second.T + self.energy(second)

    def backpropagate(self, activity: Floats, slope: Floats) -> Floats:
        return slope


class Correlated(Gaussian):
    """Linear units that share their noise. That of `states @ whitening` is independent, with variance 1.

    Columns that move together, such as a length and a weight, leave thin directions in the data. Binary
    hidden units alone are too coarse to model those.
    """

    def __init__(self, whitening: Floats) -> None:
        super().__init__(len(whitening))
        self.whitening, self.colouring = whitening, np.linalg.inv(whitening)
        self.precision = whitening @ whitening.T
        self._log_determinant = float(np.linalg.slogdet(whitening)[1])

    def mean(self, total_input: Floats) -> Floats:
        total_input[:] = total_input @ self.colouring.T @ self.colouring
        return total_input

    def sample(self, means: Floats, randomness: Randomness, out: Floats | None = None) -> Floats:
        return np.add(means, randomness.normal(means.shape, means.dtype) @ self.colouring, out=out)

    def log_sum(self, total_input: Floats, where: Booleans | None = None) -> Floats:
        """Like a softmax group, these are summed out together or not at all."""
        total = super().log_sum(total_input @ self.colouring.T) - self._log_determinant
        return total if where is None else total * where[:, 0]

    def bias_for(self, means: Floats, margin: float) -> Floats:
        return means @ self.precision

    def energy(self, states: Floats) -> Floats:
        return super().energy(states @ self.whitening)

    log_sum_of_pairs = Units.log_sum_of_pairs


class Rectified(Elementwise):
    """Nair and Hinton's (2010) noisy rectified linear units."""

    name = "rectified"

    def mean(self, total_input: Floats) -> Floats:
        # NumPy vectorises this against a row, but not against a scalar.
        zeros = np.zeros(total_input.shape[-1], total_input.dtype)
        return np.maximum(total_input, zeros, out=total_input)

    def sample(self, means: Floats, randomness: Randomness, out: Floats | None = None) -> Floats:
        """An active unit has noise of variance σ(x); a silent one stays silent."""
        noise = randomness.normal(means.shape, means.dtype) * np.sqrt(sigmoid(means.copy())) * (means > 0)
        return self.mean(np.add(means, noise, out=out))

    def log_sum(self, total_input: Floats, where: Booleans | None = None) -> Floats:
        raise UnsupportedError("Rectified units have no free energy or log Z; train with binary ones.")

    def bias_for(self, means: Floats, margin: float) -> Floats:
        return means

    def energy(self, states: Floats) -> Floats:
        return _sum_units(np.square(states)) / 2

    def backpropagate(self, activity: Floats, slope: Floats) -> Floats:
        slope *= activity > 0
        return slope


@dataclass(init=False, unsafe_hash=True)
class Softmax(Units):
    """Groups of units, with exactly one unit on in each: a column's categories, or a case's label."""

    sizes: tuple[int, ...]
    is_discrete = True

    def __init__(self, *sizes: int) -> None:
        self.sizes, self.size = sizes, sum(sizes)
        self._starts = np.cumsum([0, *sizes])[:-1]

    def mean(self, total_input: Floats) -> Floats:
        total_input -= self._to_units(self._reduce(np.maximum, total_input))
        np.exp(total_input, out=total_input)
        total_input /= self._to_units(self._reduce(np.add, total_input))
        return total_input

    def sample(self, means: Floats, randomness: Randomness, out: Floats | None = None) -> Floats:
        """Each unit has a stretch of the running total, and is on if its group's uniform draw falls there."""
        edges = np.zeros((len(means), self.size + 1))
        means.cumsum(axis=1, dtype=np.float64, out=edges[:, 1:])
        low, high = edges[:, self._starts], edges[:, self._starts + self.sizes]
        draws = self._to_units(low + _BELOW_ONE * (high - low) * randomness.uniform(low.shape))
        out = np.empty_like(means) if out is None else out
        np.logical_and(edges[:, :-1] <= draws, draws < edges[:, 1:], out=out)
        return out

    def log_sum(self, total_input: Floats, where: Booleans | None = None) -> Floats:
        peaks = self._reduce(np.maximum, total_input)
        sums = self._reduce(np.add, np.exp(total_input - self._to_units(peaks)))
        return _sum_units(peaks + np.log(sums), None if where is None else where[:, self._starts])

    def bias_for(self, means: Floats, margin: float) -> Floats:
        bias: Floats = np.log(means.clip(min=margin))
        return bias

    @property
    def variables(self) -> tuple[tuple[int, int], ...]:
        return tuple((size, size) for size in self.sizes)

    def _reduce(self, operation: np.ufunc, units: Floats) -> Floats:
        return operation.reduceat(units, self._starts, axis=1)

    def _to_units(self, groups: Floats) -> Floats:
        return groups.repeat(self.sizes, axis=1)


@dataclass(unsafe_hash=True)
class Blocks(Units):
    """Blocks of different kinds, side by side. `joined` makes one."""

    parts: tuple[Units, ...]

    def __post_init__(self) -> None:
        self.size = sum(block.size for block in self.parts)
        self.is_discrete = all(block.is_discrete for block in self.parts)

    @property
    def blocks(self) -> tuple[Units, ...]:
        return self.parts

    def mean(self, total_input: Floats) -> Floats:
        for block, span in self.spans():
            block.mean(total_input[:, span])
        return total_input

    def sample(self, means: Floats, randomness: Randomness, out: Floats | None = None) -> Floats:
        out = np.empty_like(means) if out is None else out
        for block, span in self.spans():
            block.sample(means[:, span], randomness, out[:, span])
        return out

    def log_sum(self, total_input: Floats, where: Booleans | None = None) -> Floats:
        sums = [
            block.log_sum(total_input[:, at], None if where is None else where[:, at])
            for block, at in self.spans()
        ]
        total: Floats = np.sum(sums, axis=0)
        return total

    def bias_for(self, means: Floats, margin: float) -> Floats:
        return np.hstack([block.bias_for(means[..., span], margin) for block, span in self.spans()])

    def energy(self, states: Floats) -> Floats | float:
        return sum(block.energy(states[:, span]) for block, span in self.spans())

    def move(self, total_input: Floats, states: Floats, randomness: Randomness) -> Floats:
        return np.hstack(
            [block.move(total_input[:, s], states[:, s], randomness) for block, s in self.spans()]
        )

    @property
    def variables(self) -> tuple[tuple[int, int], ...]:
        return tuple(variable for block in self.parts for variable in block.variables)


def joined(*layers: Units) -> Units:
    """One layer of all these blocks, in order. Empty ones are left out."""
    blocks = tuple(block for layer in layers for block in layer.blocks if block.size)
    return blocks[0] if len(blocks) == 1 else Blocks(blocks)


def with_whitening(layer: Units, whitening: Floats) -> Units:
    """The layer with its real-valued units correlated."""
    return joined(*(block if block.is_discrete else Correlated(whitening) for block in layer.blocks))


KINDS = {kind.name: kind for kind in Elementwise.__subclasses__()}

if TYPE_CHECKING:
    UnitType: TypeAlias = str
else:
    UnitType = Literal[*KINDS]


def units_of(unit_type: UnitType, size: int) -> Elementwise:
    if unit_type not in KINDS:
        raise EngineError(f"There are no {unit_type!r} units; choose one of {', '.join(KINDS)}.")
    return KINDS[unit_type](size)


def unit_type_of(layer: Units) -> UnitType:
    """What options and files call a layer: the kind of its real-valued units, or else `binary`."""
    named = (block.name for block in layer.blocks if isinstance(block, Elementwise) and not block.is_discrete)
    return next(named, Binary.name)


def sigmoid(x: Floats) -> Floats:
    """In place. σ(x) = (1 + tanh(x / 2)) / 2 cannot overflow, and NumPy vectorises tanh."""
    x *= 0.5
    np.tanh(x, out=x)
    x *= 0.5
    x += 0.5
    return x


def softplus(x: Floats) -> Floats:
    """log(1 + eˣ) for any finite x, several times faster than `logaddexp`."""
    # Past 40 it equals x to the last digit. NumPy vectorises the minimum against a row, but not a scalar.
    result: Floats = np.minimum(x, np.full(x.shape[-1:], 40, x.dtype))
    np.log1p(np.exp(result, out=result), out=result)
    return np.maximum(result, x, out=result)


def log_softmax(logits: Floats) -> Floats:
    """Each row of cases × classes, normalised to log-probabilities."""
    shifted: Floats = np.array(logits, order="F")  # NumPy is slow to reduce short rows one at a time
    shifted -= shifted.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return np.ascontiguousarray(shifted)


def log_mean_exp(log_values: Floats, axis: int) -> Floats:
    log_values = np.ascontiguousarray(np.moveaxis(log_values, axis, 0))  # as in `log_softmax`
    peaks = log_values.max(axis=0)
    mean: Floats = peaks + np.log(np.exp(log_values - peaks).mean(axis=0))
    return mean


def _sum_units(values: Floats, where: Booleans | None = None) -> Floats:
    total: Floats = np.einsum("ij->i", values) if where is None else values.sum(axis=1, where=where)
    return total
