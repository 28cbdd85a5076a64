"""Putting real-valued inputs on the scale of Gaussian units."""

from dataclasses import dataclass

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.core.units import Units

OUTLIER_SPREADS = 5
"""A table's value further than this from its column's mean is taken at this distance, except in `score`."""
WILD_SPREADS = 20
"""Further than even a long tail goes, so the row is unfamiliar."""
TAIL = 0.02


@dataclass(frozen=True)
class Standardisation:
    """Each visible unit's input reaches the first RBM as (input − mean) / scale."""

    mean: Floats
    scale: Floats
    """The unit's standard deviation given the hidden units, if that was learnt, and otherwise the data's."""
    spread: Floats | None = None
    """A table's standard deviations, with outliers set aside."""

    @classmethod
    def of_pictures(cls, pixels: Floats) -> "Standardisation":
        """Pixels share their units, so a corner that is almost always blank is not magnified."""
        scale = _spread(pixels)
        scale = np.maximum(scale, scale.mean() / 2)
        return cls(pixels.mean(axis=0, dtype=np.float64), np.where(scale > 0, scale, 1))

    @classmethod
    def of_table(cls, visible: Floats, units: Units) -> "Standardisation":
        """Gaps are passed over, and discrete units stay as they are."""
        mean, spread = np.zeros(units.size), np.ones(units.size)
        for unit in np.flatnonzero(~units.discrete):
            values: Floats = visible[:, unit].astype(np.float64)
            if len(values := values[~np.isnan(values)]):
                values = _winsorised(values)
                mean[unit], spread[unit] = values.mean(), _spread(values) or 1
        return cls(mean, spread, spread)

    @property
    def in_spreads(self) -> Floats:
        """One step of each visible unit, in its column's standard deviations."""
        return np.ones_like(self.scale) if self.spread is None else self.scale / self.spread

    def apply(self, inputs: Floats) -> Floats:
        return (inputs - self.mean) / self.scale

    def undo(self, visible: Floats) -> Floats:
        return visible * self.scale + self.mean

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


def _spread(values: Floats) -> Floats:
    """The standard deviation down each column, which rounding does not lift from zero."""
    return np.where(values.min(axis=0) == values.max(axis=0), 0, values.std(axis=0, dtype=np.float64))


def _winsorised(values: Floats) -> Floats:
    """Values far outside the range of the bulk are moved in, to that range's width beyond it."""
    low, high = np.quantile(values, TAIL, method="higher"), np.quantile(values, 1 - TAIL, method="lower")
    return values.clip(2 * low - high, 2 * high - low) if low < high else values
