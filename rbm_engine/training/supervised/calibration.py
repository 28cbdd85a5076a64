"""Making a network's confidence match its accuracy on held-out cases, by rescaling its last layer."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.data.dataset import Split
from rbm_engine.model.classifiers import Classifier, Network
from rbm_engine.model.outputs import INTERVAL_SHARE, INTERVAL_SPREADS, ClassOutput, NumberOutput, Output

NEWTON_STEPS = 6
LEAST, MOST = 0.1, 4.0
SPREAD_FACTORS = np.linspace(0, 1, 11)


class Calibration(NamedTuple):
    """The last layer's totals become factor × totals + shift. Each is one number, or one for each total."""

    factor: Floats | float = 1.0
    shift: Floats | float = 0.0

    def of_totals(self, totals: Floats) -> Floats:
        return self.factor * totals + self.shift

    def of_network(self, network: Classifier) -> Classifier:
        """A belief net's probabilities are exact under its own weights, and stay as they are."""
        if not isinstance(network, Network):
            return network
        *hidden, last = network.layers
        weights = (self.factor * last.weights.T).T.astype(last.weights.dtype)
        bias = self.of_totals(last.bias).astype(last.bias.dtype)
        return replace(network, layers=(*hidden, replace(last, weights=weights, bias=bias)))


def calibrate(output: Output, totals: Floats, held_out: Split) -> Calibration:
    """A reconstruction is used only for its means, which need no calibration."""
    if isinstance(output, NumberOutput):
        return _conformal_spreads(output, totals, held_out)
    return _temperature(totals, held_out) if isinstance(output, ClassOutput) else Calibration()


def _temperature(totals: Floats, held_out: Split) -> Calibration:
    """The factor on the logits that gives the lowest loss (Guo et al. 2017).

    As in Platt's (1999) scaling, one case's worth of each target is spread over the classes, so that a few
    cases with no error among them do not call for certainty.
    """
    logits = np.ascontiguousarray(totals.T, np.float64)
    doubt = 1 / (len(held_out) + 2)
    wanted = doubt * logits.mean() + (1 - doubt) * logits[held_out.labels, np.arange(len(held_out))].mean()
    factor = 1.0
    for _ in range(NEWTON_STEPS):
        probabilities = np.exp(factor * (logits - logits.max(axis=0)))
        probabilities /= probabilities.sum(axis=0)
        means = (probabilities * logits).sum(axis=0)
        curvature = (probabilities * np.square(logits - means)).sum(axis=0).mean()
        step = (wanted - means.mean()) / (curvature + 1e-12)
        factor = float(np.clip(factor + np.clip(step, -factor / 2, factor), LEAST, MOST))
    return Calibration(factor)


def _conformal_spreads(output: NumberOutput, totals: Floats, held_out: Split) -> Calibration:
    """Spreads at which the intervals hold their share of the held-out labels (Lei et al. 2018).

    A network that has learnt its cases' noise varies its spreads too much. The log spreads are therefore
    shrunk by the factor with the best interval score, which charges for width and for misses (Gneiting and
    Raftery 2007).
    """
    needed = np.abs(output.residuals(totals, held_out)) / INTERVAL_SPREADS
    shrunk = SPREAD_FACTORS[:, None] * totals[:, 1]
    rank = min(math.ceil(INTERVAL_SHARE * (len(held_out) + 1)), len(held_out))
    shifts = np.sort(np.log(needed + 1e-12) - shrunk)[:, rank - 1]
    spreads = np.exp(shrunk + shifts[:, None])
    best = (spreads + np.maximum(needed - spreads, 0) / (1 - INTERVAL_SHARE)).mean(axis=1).argmin()
    return Calibration(np.array([1, SPREAD_FACTORS[best]]), np.array([0, shifts[best]]))
