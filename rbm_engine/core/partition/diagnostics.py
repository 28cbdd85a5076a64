"""A value of log Z with its interval and doubts, and how two trials' evidence gives those."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.units import log_mean_exp

Method: TypeAlias = Literal["exact", "ais"]

STANDARD_ERRORS = 3  # not 2, because skewed weights understate their own variance
SMALLEST_MARGIN = 0.02  # nats; covers float32 and the 16-bit draws
RELATIVE_ROUNDING = 1e-13
MIN_EFFECTIVE_CHAINS = 16
MAX_MISSED_NATS = 0.35
MAX_ERROR = 1.0  # nats


@dataclass(frozen=True)
class LogZ:
    """log Z in nats. `doubts` has a sentence for each check that failed, and is empty when `reliable`."""

    log_z: float
    method: Method
    interval: tuple[float, float]
    reliable: bool = True
    effective_sample_size: float | None = None
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evidence:
    """What one trial found, and what reverse runs say it missed."""

    log_weights: Floats
    lower_bound: float  # from mean field, so certain
    unreached_share: float  # of the other trial's mass
    log_rival_mass: float  # unreached, of what the start that it passed over found

    @property
    def missed_nats(self) -> float:
        """How much higher this trial's log Z would be with the mass that it did not reach."""
        beside_rival = np.logaddexp(0, self.log_rival_mass - log_mean(self.log_weights))
        return float(max(-np.log1p(-self.unreached_share), beside_rival))


def diagnose(first: Evidence, second: Evidence) -> LogZ:
    log_weights = np.concatenate([first.log_weights, second.log_weights])
    estimate, chains = log_mean(log_weights), effective_size(log_weights)
    floor = max(first.lower_bound, second.lower_bound)
    missed = max(first.missed_nats, second.missed_nats)
    noise = SMALLEST_MARGIN + RELATIVE_ROUNDING * abs(estimate)
    margin = noise + STANDARD_ERRORS * standard_error(log_weights)

    log_z = max(estimate, floor)
    lesser, greater = sorted([log_mean(first.log_weights), log_mean(second.log_weights)])
    gap = greater - lesser
    low, high = max(estimate - margin, floor - noise), max(log_z + margin + missed, greater + noise)
    chance_gap = STANDARD_ERRORS * math.hypot(*(standard_error(run.log_weights) for run in (first, second)))
    doubts = []
    if not chains >= MIN_EFFECTIVE_CHAINS:
        doubts.append(f"Only {chains:.1f} chains count, and {MIN_EFFECTIVE_CHAINS} are needed.")
    if not gap <= min(chance_gap + 5 * noise, MAX_ERROR):
        doubts.append(f"Two independent runs disagree by {gap:.3g} nats.")
    if not missed <= MAX_MISSED_NATS:
        doubts.append(f"Reverse runs found states that no forward run reaches, worth {missed:.3g} nats.")
    if not estimate + margin >= floor:
        doubts.append(f"Annealing fell {floor - estimate:.3g} nats short of the certain lower bound given.")
    if not high - log_z <= MAX_ERROR:
        doubts.append(f"The interval reaches {high - log_z:.3g} nats above the estimate.")
    return LogZ(log_z, "ais", (low, high), not doubts, chains, tuple(doubts))


def normalise(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    shares: Floats = weights / weights.sum()
    return shares


def log_mean(log_weights: Floats) -> float:
    return float(log_mean_exp(log_weights, axis=0))


def effective_size(log_weights: Floats) -> float:
    """How many equally weighted chains would be as informative."""
    return float(1 / np.square(normalise(log_weights)).sum())


def standard_error(log_weights: Floats) -> float:
    """Of `log_mean`, to first order."""
    return float(normalise(log_weights).std(ddof=1) * np.sqrt(len(log_weights)))
