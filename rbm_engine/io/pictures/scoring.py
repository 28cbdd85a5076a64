"""What a line's geometry says of each run of pieces, beside what the classifier says."""

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.io.pictures.lattice import Lattice
from rbm_engine.io.pictures.segmentation import HEIGHT, Pieces

K = {
    "cut": 1.0,
    "short": 12.0,
    "wide": 3.0,
    "gap": 8.0,
    "low": 15.0,
    "unknown": 4.0,
    "skip": 9.0,
    "part": 1.0,
    "area": 3.0,
    "bonus": 0.0,
    "s0": 0.6,
}


def weigh(pieces: Pieces, runs: list[tuple[int, int, float]], log_probabilities: Floats) -> Lattice:
    spans = [(start, stop) for start, stop, _ in runs]
    boxes = np.array([[(side.start, side.stop) for side in pieces.box(*span)] for span in spans]) / HEIGHT
    (tops, bottoms), (lefts, rights) = boxes.transpose(1, 2, 0)
    heights = bottoms - tops
    middles = _centre_line(pieces, (lefts + rights) / 2)
    cuts = _cuts(pieces)
    starts, stops = np.array(spans).T
    costs = (
        K["cut"] * (cuts[starts] + cuts[stops]) / 2
        + K["short"] * (K["s0"] - heights).clip(0)
        + K["wide"] * ((rights - lefts) / np.maximum(heights, 0.8) - 1.1).clip(0)
        + K["gap"] * np.array([gap for *_, gap in runs])
        + K["low"] * np.maximum(tops - middles + 0.1, middles + 0.05 - bottoms).clip(0)
        - K["bonus"]
    )
    weights = log_probabilities - costs[:, None]
    weights[:, -1] -= K["unknown"]
    top, left, bottom, right = pieces.edges.T / HEIGHT
    middle = _centre_line(pieces, (left + right) / 2)
    is_part = np.bincount(pieces.marks)[pieces.marks] > 1
    reach = (bottom - top) - 1.5 * (top - middle + 0.15).clip(0)
    usual = pieces.areas.sum() / max(1, np.ptp(pieces.edges[:, 1::2]) / HEIGHT / 0.8)
    skips = (
        K["skip"] * (reach - 0.25).clip(0)
        + K["part"] * is_part
        + K["area"] * np.minimum(pieces.areas / usual, 0.5)
    )
    return Lattice(spans, weights, -skips)


def _centre_line(pieces: Pieces, places: Floats) -> Floats:
    """The height of the writing's middle at each place: a local mean, in which tall pieces count most."""
    top, left, bottom, right = pieces.edges.T / HEIGHT
    weights = (bottom - top) ** 3 / (1 + (places[:, None] - (left + right) / 2) ** 2) ** 2
    middles: Floats = weights @ ((top + bottom) / 2) / weights.sum(axis=1)
    return middles


def _cuts(pieces: Pieces) -> Floats:
    """Before each piece and after the last: whether a mark has pieces on both sides."""
    last = np.zeros(pieces.marks.max() + 1, np.intp)
    last[pieces.marks] = np.arange(len(pieces))
    return np.append(0.0, np.maximum.accumulate(last[pieces.marks]) > np.arange(len(pieces)))
