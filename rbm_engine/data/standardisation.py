"""Putting real-valued inputs on the scale of Gaussian units."""

from dataclasses import dataclass, field

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.units import Units
from rbm_engine.data.normal_scores import Quantiles

OUTLIER_SPREADS = 5
"""A table's value further than this from its column's mean is taken at this distance, except in `score`."""
WILD_SPREADS = 20
"""Further than even a long tail goes, so the row is unfamiliar."""
TAIL = 0.02


@dataclass(frozen=True)
class Standardisation:
    """Each unit's input x becomes (x − mean) / scale. If it has `quantiles`, it becomes its score / scale."""

    mean: Floats
    scale: Floats
    """The unit's standard deviation given the hidden units, if that was learnt, and otherwise the data's."""
    spread: Floats | None = None
    """A table's standard deviations, with outliers set aside."""
    quantiles: dict[int, Quantiles] = field(default_factory=dict)

    @classmethod
    def of_pictures(cls, pixels: Floats) -> "Standardisation":
        """Pixels share their units, so a corner that is almost always blank is not magnified."""
        scale = _spread(pixels)
        scale = np.maximum(scale, scale.mean() / 2)
        return cls(pixels.mean(axis=0, dtype=np.float64), np.where(scale > 0, scale, 1))

    @classmethod
    def linear(cls, inputs: Floats, units: Units) -> "Standardisation":
        """For a table. Gaps are passed over, and discrete units stay as they are."""
        mean, spread = np.zeros(units.size), np.ones(units.size)
        for unit in np.flatnonzero(~units.discrete):
            mean[unit], spread[unit] = _moments(_known(inputs[:, unit]))
        return cls(mean, spread, spread)

    @classmethod
    def of_table(cls, inputs: Floats, units: Units, keep_shapes: bool) -> "Standardisation":
        """Normal scores or, to keep the peaks and distances that tell classes apart, standard scores."""
        quantiles = {int(unit): quantiles_of(inputs[:, unit]) for unit in np.flatnonzero(~units.discrete)}
        for unit in quantiles if keep_shapes else ():
            quantiles[unit] = quantiles[unit].straightened(*_moments(_known(inputs[:, unit])))
        return cls(np.zeros(units.size), np.ones(units.size), np.ones(units.size), quantiles)

    @property
    def in_spreads(self) -> Floats:
        """One step of each visible unit, in its column's standard deviations."""
        return np.ones_like(self.scale) if self.spread is None else self.scale / self.spread

    def apply(self, inputs: Floats) -> Floats:
        visible: Floats = (inputs - self.mean) / self.scale
        for unit, quantiles in self.quantiles.items():
            visible[:, unit] = quantiles.to_scores(inputs[:, unit]) / self.scale[unit]
        return visible

    def undo(self, visible: Floats) -> Floats:
        inputs: Floats = visible * self.scale + self.mean
        for unit in self.quantiles:
            inputs[:, unit] = self.undo_unit(unit, visible[:, unit])
        return inputs

    def undo_unit(self, unit: int, visible: Floats) -> Floats:
        inputs: Floats = visible * self.scale[unit] + self.mean[unit]
        return self.quantiles[unit].from_scores(inputs) if self.quantiles else inputs

    def completed(self, inputs: Floats, states: Floats, source: "Standardisation") -> Floats:
        """Completions of the inputs (cases × copies × units), moved from `source` to this linear scale."""
        with np.errstate(over="ignore"):
            known = self.limit(self.apply(inputs))
        unknown = np.isnan(known)
        states = np.where(unknown[:, None], states, known.astype(states.dtype)[:, None])
        limits = OUTLIER_SPREADS / self.in_spreads
        for unit in source.quantiles.keys() & np.flatnonzero(unknown.any(axis=0)).tolist():
            numbers = source.undo_unit(unit, states[rows := unknown[:, unit], :, unit])
            states[rows, :, unit] = ((numbers - self.mean[unit]) / self.scale[unit]).clip(
                -limits[unit], limits[unit]
            )
        return states

    def nearest_possible(self, inputs: Floats) -> Floats:
        """Overwrite each number with the nearest that its column could hold."""
        for unit, quantiles in self.quantiles.items():
            inputs[:, unit] = quantiles.nearest_possible(inputs[:, unit])
        return inputs

    def spread_ties(self, visible: Floats, randomness: Randomness) -> Floats:
        spread = visible.copy() if self.quantiles else visible
        for unit, quantiles in self.quantiles.items():
            scale = self.scale[unit]
            spread[:, unit] = quantiles.spread_ties(visible[:, unit] * scale, randomness) / scale
        return spread

    def log_jacobian(self, inputs: Floats) -> Floats:
        """What turns each case's log-density on the RBM's scale into one on the user's. Gaps add nothing."""
        logs = np.tile(-np.log(self.scale), (len(inputs), 1))
        for unit, quantiles in self.quantiles.items():
            logs[:, unit] += quantiles.log_slopes(inputs[:, unit].astype(np.float64))
        total: Floats = logs.sum(axis=1, where=~np.isnan(inputs))
        return total

    def limit(self, visible: Floats) -> Floats:
        """Standardised inputs with their outliers drawn in, so that one cell cannot outweigh the rest."""
        if self.spread is None:
            return visible
        limits = (OUTLIER_SPREADS / self.in_spreads).astype(visible.dtype)
        return visible.clip(-limits, limits)

    def is_wild(self, visible: Floats) -> Booleans:
        """Whether each row of a table has a value that `limit` should not hide."""
        return np.asarray((np.abs(visible) * self.in_spreads > WILD_SPREADS).any(axis=1)) & (
            self.spread is not None
        )


def quantiles_of(column: Floats) -> Quantiles:
    """A wild value that occurs only once is taken for a slip, and left out of the column's range."""
    numbers = _known(column)
    mean, spread = _moments(numbers)
    values, counts = np.unique(numbers, return_counts=True)
    is_kept = (counts > 1) | (np.abs(values - mean) <= WILD_SPREADS * spread)
    return Quantiles.of(values.repeat(counts * is_kept), spread)


def _known(column: Floats) -> Floats:
    """A column's numbers without its gaps, or one zero if it has no others."""
    numbers: Floats = column[~np.isnan(column)]
    return numbers if len(numbers) else np.zeros(1)


def _spread(values: Floats) -> Floats:
    """The standard deviation down each column, which rounding does not lift from zero."""
    return np.where(values.min(axis=0) == values.max(axis=0), 0, values.std(axis=0, dtype=np.float64))


def _moments(numbers: Floats) -> tuple[float, float]:
    """The mean and standard deviation, once values far outside the bulk's range have been moved in."""
    values = numbers.astype(np.float64)
    low, high = np.quantile(values, TAIL, method="higher"), np.quantile(values, 1 - TAIL, method="lower")
    values = values.clip(2 * low - high, 2 * high - low) if low < high else values
    return float(values.mean()), float(_spread(values)) or 1.0
