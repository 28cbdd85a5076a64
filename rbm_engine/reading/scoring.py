"""What a line's geometry says of each run of pieces, beside what the classifier says.

Costs are in nats and lengths in digits' heights. They were fitted to the made-up lines of
scripts/shipped_model, written with digits that the shipped model was not trained on.
"""

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.reading.lattice import Lattice
from rbm_engine.reading.punctuation import Signs
from rbm_engine.reading.segmentation import HEIGHT, Pieces, Run

DIGIT_BONUS = 0.8
UNKNOWN_CHARACTER = 2.5
WRONG_CUT = 5.0
"""What it costs to call whole marks, or a run that is cut from a mark, no digit."""


def weigh(pieces: Pieces, signs: Signs, runs: list[Run], log_probabilities: Floats) -> Lattice:
    """`log_probabilities` is runs × labels, and its last label is "none of them"."""
    weights = log_probabilities - _reading_costs(pieces, signs, runs)[:, None] + DIGIT_BONUS
    cuts = _cuts(pieces)
    weights[:, -1] -= [WRONG_CUT if cuts[run.start] or cuts[run.stop] else UNKNOWN_CHARACTER for run in runs]
    return Lattice([(run.start, run.stop) for run in runs], weights, -_skipping_costs(pieces, signs))


def _reading_costs(pieces: Pieces, signs: Signs, runs: list[Run]) -> Floats:
    """A digit is seldom cut from another, short, wide, in parts far apart, or off the line as a comma is."""
    starts, stops, gaps, tops, lefts, bottoms, rights = map(np.array, zip(*runs, strict=True))
    heights, middles, cuts = bottoms - tops, _centre_line(pieces, (lefts + rights) / 2), _cuts(pieces)
    # Any letter can be cut into bare strokes, each of which looks like a 1.
    travelled = np.append(0, pieces.lengths.cumsum())
    is_bare = travelled[stops] - travelled[starts] < 1.5 * heights
    brackets = signs.brackets.tolist()
    costs: Floats = (
        (0.85 + 1.6 * is_bare) * (cuts[starts] + cuts[stops])
        + 12 * (0.6 - heights).clip(0)
        + 3 * ((rights - lefts) / np.maximum(heights, 0.8) - 1.1).clip(0)
        + 12 * gaps
        + (stops == starts + 1) * signs.slashes[starts].clip(0)
        + np.array([max(0, *brackets[run.start : run.stop]) for run in runs])
        + 15 * np.maximum(tops - middles + 0.1, middles + 0.05 - bottoms).clip(0)
    )
    return costs


def _skipping_costs(pieces: Pieces, signs: Signs) -> Floats:
    """Dots, dashes and commas are cheap to leave out. What is tall, heavy or part of a mark is not."""
    tops, lefts, bottoms, rights = pieces.edges.T / HEIGHT
    sunk = (tops - _centre_line(pieces, (lefts + rights) / 2) + 0.15).clip(0)
    digit_length = pieces.lengths.sum() / max(1, (rights.max() - lefts.min()) / 0.8)
    costs: Floats = (
        12 * (bottoms - tops - 1.5 * sunk - 0.25).clip(0)
        + 3 * np.minimum(pieces.lengths / digit_length, 0.5)
        + 1.8 * pieces.is_part
    )
    return costs.clip(max=(1 - 2 * np.maximum(signs.slashes, signs.brackets)).clip(0.3))


def _centre_line(pieces: Pieces, places: Floats) -> Floats:
    """The height of the writing's middle at each place: a local mean, in which tall pieces count most."""
    tops, lefts, bottoms, rights = pieces.edges.T / HEIGHT
    weights = (bottoms - tops) ** 3 / (1 + (places[:, None] - (lefts + rights) / 2) ** 2) ** 2
    middles: Floats = weights @ ((tops + bottoms) / 2) / weights.sum(axis=1)
    return middles


def _cuts(pieces: Pieces) -> Floats:
    """Before each piece and after the last: whether a mark has pieces on both sides."""
    last = np.zeros(pieces.marks.max() + 1, np.intp)
    last[pieces.marks] = np.arange(len(pieces))
    return np.append(0.0, np.maximum.accumulate(last[pieces.marks]) > np.arange(len(pieces)))
