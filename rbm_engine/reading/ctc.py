"""Connectionist temporal classification (Graves et al. 2006), which needs no boxes round digits.

A path names a character or a blank at each frame. It spells the text that is left when repeats are merged
and blanks dropped, and a text's probability is the sum over the paths that spell it.
"""

from collections import defaultdict
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats, Integers

BEAM = 16
LEAST_SYMBOL = 0.003
LEAST_PATH = 0.001
"""As a share of the likeliest path's probability."""


class Spelling(NamedTuple):
    text: str
    probability: float
    frames: tuple[int, ...]
    """Where each character begins, on one of the text's paths."""


def likeliest(probabilities: Floats, alphabet: str) -> list[Spelling]:
    """The likely texts of frames × symbols, by beam search. The first symbol is the blank."""
    kept = probabilities * (probabilities > LEAST_SYMBOL)
    kept /= kept.sum(axis=1, keepdims=True)
    is_blank = kept[:, 0] == 1
    kept[1:][is_blank[1:] & is_blank[:-1]] = 0  # one certain blank does the work of a run of them
    choices: dict[int, list[tuple[str, float]]] = defaultdict(list)
    for (frame, symbol), chance in zip(np.argwhere(kept).tolist(), kept[kept > 0].tolist(), strict=True):
        choices[frame].append((alphabet[symbol] if symbol else "", chance))
    # Paths are merged when they have spelt the same text and end in the same symbol.
    beam: dict[tuple[str, str], tuple[float, tuple[int, ...]]] = {("", ""): (1.0, ())}
    for frame, choice in choices.items():
        paths, beam = sorted(beam.items(), key=itemgetter(1), reverse=True)[:BEAM], {}
        least = LEAST_PATH * paths[0][1][0]
        for (text, last), (probability, frames) in paths:
            for character, chance in choice:
                if (joint := probability * chance) >= least:
                    is_new = character != last and character != ""
                    state = text + character if is_new else text, character
                    total, starts = beam.get(state) or (0, (*frames, frame) if is_new else frames)
                    beam[state] = total + joint, starts
    return [Spelling(text, *found) for (text, _), found in beam.items()]


def occupancy(emissions: Floats, states: Integers, lengths: Integers) -> tuple[Floats, Floats]:
    """Each line's log-likelihood, and the probability that its path is in each state at each frame.

    `states` are lines × states: a text's characters with a blank before, between and after them, of which
    the first `lengths` count. `emissions` are frames × lines × states: how likely each state's symbol is.
    """
    places = np.arange(states.shape[1])
    skips = states[:, 2:] != states[:, :-2]  # a blank may be skipped between unlike characters
    is_last = (places < lengths[:, None]) & (places >= lengths[:, None] - 2)
    before = _arrivals(emissions, np.broadcast_to(places < 2, states.shape), skips)
    after = _arrivals(emissions[::-1, :, ::-1], is_last[:, ::-1], skips[:, ::-1])[::-1, :, ::-1]
    joint = before * emissions * after
    likelihood = np.maximum(joint[0].sum(axis=1), np.finfo(float).tiny)
    return np.log(likelihood), joint / likelihood[:, None]


def _arrivals(emissions: Floats, starts: Booleans, skips: Booleans) -> Floats:
    """The probability of all the paths that lead to each state at each frame, before its own emission."""
    arrivals = np.empty(emissions.shape)
    arrivals[0] = starts
    for frame in range(1, len(emissions)):
        arrivals[frame] = leaving = arrivals[frame - 1] * emissions[frame - 1]
        arrivals[frame, :, 1:] += leaving[:, :-1]
        arrivals[frame, :, 2:] += leaving[:, :-2] * skips
    return arrivals
