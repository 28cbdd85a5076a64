"""Telling inputs that are like the training data from those that are not.

Free energy is no guide: a blank image has a lower one than most digits, and it costs a third of a
prediction. Instead an input is projected on the few directions that the first RBM responds to most, and is
unfamiliar if it fails any of three tests:

    distance    it is improbable under a Gaussian fitted along those directions (inverted images)
    residual    too large a share of its contrast lies outside them (noise, shuffled pixels)
    contrast    it has almost none (blank images, of any grey)

Each test is linear in the squared projections and the input's squared length, so one product does all three.
"""

from dataclasses import dataclass

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.core.rbm import RBM

_RBM_DIRECTIONS = 29  # with the mean, and the flat image twice, 32 in all
_CASES_FOR_A_DIRECTION = 4
_CASES_TO_FIT = 600
_CASES_FOR_LIMITS = 1000
_TAIL = 0.005
_FAINTEST_INK = 0.2
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Familiarity:
    directions: Floats
    """directions × width, each of length one."""
    projection_weights: Floats
    """tests × directions."""
    length_weights: Floats
    limits: Floats

    def unfamiliar(self, visible: Floats) -> Booleans:
        """Whether each row of cases × width is over the limit of any test."""
        projections = np.dot(visible, self.directions.T)
        projections *= projections
        scores = np.dot(projections, self.projection_weights.T)
        scores += np.vecdot(visible, visible)[:, None] * self.length_weights
        failed: Booleans = np.logical_or.reduce(scores > self.limits, axis=1)
        return failed


def contrast(pictures: Floats) -> Floats:
    """Each picture's sum of squared differences from its own mean grey."""
    differences = pictures - np.add.reduce(pictures, axis=1, keepdims=True) / pictures.shape[1]
    squares: Floats = np.vecdot(differences, differences)
    return squares


def least_contrast(mean_pictures: Floats) -> float:
    """Below this a picture is blank or too faint to read, unless one of the classes is as faint.

    Averaging only blurs, so a class's pictures have more contrast than their mean. Every model stores its
    means, so this needs no calibration.
    """
    return _FAINTEST_INK**2 * float(contrast(mean_pictures).min())


def calibrate(rbm: RBM, train: Floats, held_out: Floats | None = None, is_table: bool = False) -> Familiarity:
    """Fit the tests to some training cases, and set their limits on other cases.

    Both sets are cases × width, as `rbm` sees them. The time taken does not grow with their size.
    """
    fitting, checking = _share_out(train, held_out)
    directions, variances = _principal_axes(_span(rbm, fitting), fitting)
    flat = np.full((1, train.shape[1]), train.shape[1] ** -0.5)
    directions = np.vstack([directions, flat])
    tests, limits = _tests(
        _squares(fitting, directions), _squares(checking, directions), variances, flat.size
    )
    if is_table:  # a row whose standardised values are all alike is an ordinary one
        tests, limits = tests[:-1], limits[:-1]
    arrays = (directions, tests[:, :-1], tests[:, -1], limits)
    return Familiarity(*(array.astype(rbm.weights.dtype, order="F") for array in arrays))


def _share_out(train: Floats, held_out: Floats | None) -> tuple[Floats, Floats]:
    generator = np.random.default_rng(0)

    def some(cases: Floats, count: int) -> Floats:
        return cases[generator.choice(len(cases), min(count, len(cases)), replace=False)].astype(np.float64)

    chosen = some(train, _CASES_TO_FIT + _CASES_FOR_LIMITS)
    split = min(_CASES_TO_FIT, (len(chosen) + 1) // 2)
    checking = chosen[split:] if len(chosen) > 1 else chosen
    if held_out is not None:
        checking = np.vstack([checking, some(held_out, _CASES_FOR_LIMITS)])
    return chosen[:split], checking


def _span(rbm: RBM, cases: Floats) -> Floats:
    """Orthonormal columns that span the flat image, the mean case and the RBM's strongest directions."""
    width = cases.shape[1]
    weights = rbm.weights[:, :width].astype(np.float64)
    count = min(_RBM_DIRECTIONS, len(cases) // _CASES_FOR_A_DIRECTION)
    span = np.random.default_rng(0).standard_normal((width, count))
    # A step of subspace iteration on the weights. Another on the data makes up for a small or young RBM.
    span = weights.T @ (weights @ span) + _ROUNDING * span
    span = cases.T @ (cases @ np.linalg.qr(span).Q)
    return np.linalg.qr(np.column_stack([np.ones(width), cases.mean(axis=0), span])).Q


def _principal_axes(span: Floats, cases: Floats) -> tuple[Floats, Floats]:
    """The axes within `span` along which the cases are uncorrelated, and their mean squares along each."""
    projections = cases @ span
    variances, rotation = np.linalg.eigh(projections.T @ projections / len(cases))
    return (span @ rotation).T, variances


def _squares(cases: Floats, directions: Floats) -> Floats:
    """Each case's squared projections, and then its squared length."""
    return np.column_stack([np.square(cases @ directions.T), np.vecdot(cases, cases)])


def _tests(fitting: Floats, checking: Floats, variances: Floats, width: int) -> tuple[Floats, Floats]:
    """A row of weights on `_squares`, and a limit, for each test."""
    axes = len(variances)
    residual = np.r_[np.full(axes, -1.0), 0, 1]
    contrast = np.r_[np.zeros(axes), -1, 1]
    rounding = _ROUNDING * width

    least_variance = 1e-3 * fitting[:, -1].mean() / width + _ROUNDING
    spread_outside = (checking @ residual).mean() / max(width - axes, 1) + least_variance
    distance = np.r_[1 / (variances + spread_outside), 0, 0]
    if axes < width:
        distance += residual / spread_outside * min(1, axes / (width - axes))

    contrasts = checking @ contrast
    largest_share = _upper_limit(checking @ residual / (contrasts + rounding))
    least_contrast = np.quantile(contrasts, _TAIL) / 4
    tests = np.array([distance, residual - largest_share * contrast, -contrast])
    return tests, np.array([_upper_limit(checking @ distance) + 1, rounding, rounding - least_contrast])


def _upper_limit(values: Floats) -> float:
    """Beyond nearly all the values, by a margin for harder data that widens when they are few."""
    median, high = np.quantile(values, [0.5, 1 - _TAIL])
    return float(median + (high - median) * (1.2 + 5 / np.sqrt(len(values))))
