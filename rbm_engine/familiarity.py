"""Telling inputs like the training data from the rest."""

from dataclasses import dataclass

import numpy as np

from rbm_engine.arrays import Booleans, Floats
from rbm_engine.rbm import RBM


@dataclass(frozen=True)
class Familiarity:
    directions: Floats
    offsets: Floats
    tests: Floats
    limits: Floats

    def unfamiliar(self, visible: Floats) -> Booleans:
        """cases × width → cases."""
        squares = np.square(visible @ self.directions.T + self.offsets)
        return np.asarray((squares @ self.tests.T > self.limits).any(axis=1))


def calibrate(rbm: RBM, train: Floats, held_out: Floats | None = None) -> Familiarity:
    """Inputs are cases × width, as `rbm` sees them."""
    directions = rbm.weights[:32, : rbm.input_units]
    offsets = -directions @ train[:1000].mean(axis=0)
    cases = train if held_out is None else held_out
    distance = np.square(cases[:1000] @ directions.T + offsets).sum(axis=1)
    tests = np.ones((1, len(directions)), directions.dtype)
    return Familiarity(directions, offsets, tests, distance.max(keepdims=True))
