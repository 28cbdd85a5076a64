"""What a network's last layer predicts: a class, a number, or the network's own input.

That layer is linear. Its activities, the `totals`, are the parameters of a distribution over the thing
predicted, and every network learns by lowering the log-loss of that distribution.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.units import Units, log_mean_exp, log_softmax
from rbm_engine.data.dataset import Split

INTERVAL_SHARE = 0.9
INTERVAL_SPREADS = NormalDist().inv_cdf((1 + INTERVAL_SHARE) / 2)
LARGEST_LOG_SPREAD = 10.0
"""Either way from zero. It keeps the slopes finite when a label has no noise."""
LARGEST_SLOPE = 10
"""One case whose spread is far too small would otherwise throw all the weights off."""


class Output(ABC):
    """`totals` has a row for each of the `cases`."""

    error_name: ClassVar[str]
    """What the mean of `errors` is called in a model's history."""

    @abstractmethod
    def losses(self, totals: Floats, cases: Split) -> Floats:
        """−log p(what is predicted), for each case."""

    @abstractmethod
    def slope(self, totals: Floats, cases: Split) -> Floats:
        """The gradient of each case's log-probability with respect to its totals."""

    @abstractmethod
    def errors(self, totals: Floats, cases: Split) -> Floats:
        """How wrong the best guess is for each case."""

    def mixture(self, totals: Floats, weights: Floats) -> Floats:
        """One row of totals for each case, from several (cases × copies × totals) that have these weights."""
        raise NotImplementedError

    def draw(self, totals: Floats, randomness: Randomness) -> Floats:
        """A label for each case."""
        raise NotImplementedError


@dataclass(frozen=True)
class ClassOutput(Output):
    """The totals are the logits of a softmax."""

    error_name = "error_rate"

    def losses(self, totals: Floats, cases: Split) -> Floats:
        losses: Floats = -log_softmax(totals)[np.arange(len(cases)), cases.labels]
        return losses

    def slope(self, totals: Floats, cases: Split) -> Floats:
        slope = -np.exp(log_softmax(totals))
        slope[np.arange(len(cases)), cases.labels] += 1
        return slope

    def errors(self, totals: Floats, cases: Split) -> Floats:
        return np.where(totals.argmax(axis=1) == cases.labels, 0.0, 1.0)

    def mixture(self, totals: Floats, weights: Floats) -> Floats:
        """The `totals` must be log-probabilities."""
        return log_mean_exp(totals + np.log(weights.clip(min=1e-30) * weights.shape[1])[..., None], axis=1)

    def draw(self, totals: Floats, randomness: Randomness) -> Floats:
        drawn: Floats = (totals + randomness.generator.gumbel(size=totals.shape)).argmax(axis=1)
        return drawn


CLASS_OUTPUT = ClassOutput()


@dataclass(frozen=True)
class NumberOutput(Output):
    """The two totals are the mean of a Gaussian and the log of its spread (Nix and Weigend 1994).

    Both are for the standardised label, (label − mean) / scale. The methods answer on the label's own scale.
    """

    mean: float
    scale: float
    signed: bool
    """Whether any training label was negative. If none was, no answer is."""

    error_name = "mean_absolute_error"

    @classmethod
    def of(cls, labels: Floats) -> "NumberOutput":
        return cls(float(labels.mean()), float(labels.std()) or 1.0, bool(labels.min() < 0))

    def losses(self, totals: Floats, cases: Split) -> Floats:
        spreads = _spreads(totals)
        misses = self.residuals(totals, cases) / spreads
        losses: Floats = np.square(misses) / 2 + np.log(spreads) + math.log(math.sqrt(math.tau) * self.scale)
        return losses

    def slope(self, totals: Floats, cases: Split) -> Floats:
        """Each case's is weighted by its spread. Otherwise the network would give up on the hard cases, by
        calling them noisy, and misjudge their means (Seitzer et al. 2022)."""
        spreads = _spreads(totals)
        misses = self.residuals(totals, cases) / spreads
        slope = np.stack([misses, spreads * (np.square(misses) - 1)], axis=1, dtype=totals.dtype)
        return slope.clip(-LARGEST_SLOPE, LARGEST_SLOPE)

    def errors(self, totals: Floats, cases: Split) -> Floats:
        errors: Floats = np.abs(self.values(totals) - cases.labels)
        return errors

    def residuals(self, totals: Floats, cases: Split) -> Floats:
        """Each standardised label, less its predicted mean."""
        residuals: Floats = (cases.labels - self.mean) / self.scale - totals[:, 0]
        return residuals

    def values(self, totals: Floats, spreads: Floats | float = 0) -> Floats:
        """Each case's expected label, or the label that is so many `spreads` above that."""
        values = self.mean + self.scale * (totals[:, 0] + spreads * _spreads(totals)).astype(np.float64)
        return values if self.signed else values.clip(min=0)

    def intervals(self, totals: Floats) -> Floats:
        """cases × 2: the ends of a range that holds the label with probability INTERVAL_SHARE."""
        return np.stack([self.values(totals, end) for end in (-INTERVAL_SPREADS, INTERVAL_SPREADS)], axis=1)

    def draw(self, totals: Floats, randomness: Randomness) -> Floats:
        return self.values(totals, randomness.normal((len(totals),)))

    def mixture(self, totals: Floats, weights: Floats) -> Floats:
        """One Gaussian that has the mixture's mean and variance."""
        mean = np.vecdot(totals[..., 0], weights)
        variance = np.vecdot(np.square(totals[..., 0] - mean[:, None]) + np.square(_spreads(totals)), weights)
        return np.stack([mean, np.log(variance) / 2], axis=-1)


@dataclass(frozen=True)
class InputOutput(Output):
    """The totals are the input to a copy of the visible `units`, whose means are the reconstruction."""

    units: Units

    error_name = "reconstruction_squared"

    def losses(self, totals: Floats, cases: Split) -> Floats:
        fit = np.einsum("ij,ij->i", cases.inputs, totals) - self.units.energy(cases.inputs)
        losses: Floats = self.units.log_sum(totals) - fit
        return losses

    def slope(self, totals: Floats, cases: Split) -> Floats:
        return cases.inputs - self.units.mean(totals.copy())

    def errors(self, totals: Floats, cases: Split) -> Floats:
        errors: Floats = np.square(self.slope(totals, cases)).mean(axis=1)
        return errors


def _spreads(totals: Floats) -> Floats:
    spreads: Floats = np.exp(totals[..., 1].clip(-LARGEST_LOG_SPREAD, LARGEST_LOG_SPREAD))
    return spreads
