"""Looking at a picture: the reader reads each proposal, and the readings vote."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit, softmax

from rbm_engine.core.arrays import Floats
from rbm_engine.reading.ctc import Spelling, likeliest
from rbm_engine.reading.decoding import Picture
from rbm_engine.reading.network import ALPHABET, FIRST_MARK, OFFSET_UNIT, ROWS, forward
from rbm_engine.reading.proposals import LEAST_HEIGHT, propose
from rbm_engine.reading.strips import DIGIT_ROWS, Box, as_strip, band_around, bounds, sample

WITHOUT_MARKS = str.maketrans("", "", ALPHABET[FIRST_MARK:])
TEMPERATURE = 0.8
"""Made-up lines are harder than real ones, which leaves the reader too unsure of these."""
TOP_TO_BOTTOM = 0.85
PERHAPS_RULING = 0.03
"""Writing that spans TOP_TO_BOTTOM of the picture may be a ruled line, so its vote is multiplied by this."""
IN_FOCUS = 0.75
SAME_VIEW = 0.1
MARGIN = 0.14
"""The share of its height that a picture cropped to its writing is expected to have above and below."""
DEPTH_OF_FOCUS = 0.3


class Look(NamedTuple):
    """What the reader makes of one band of a picture."""

    band: Box
    strip: Floats
    spellings: list[Spelling]
    writing: Floats
    """For each pixel of the strip, the probability that it is writing."""
    middles: Floats
    """For each pixel, the column of the middle of its character."""
    line: Box | None
    """Where the writing is, if there is any."""
    focus: float
    """From 0, to 1 if there surely is writing, with the size and place that the reader knows best."""
    weight: float
    """Its vote, which grows with the writing that it sees and with how well that is in focus."""

    def texts(self) -> dict[str, float]:
        """The probability of each text, marks aside."""
        texts: dict[str, float] = defaultdict(float)
        for spelling in self.spellings:
            texts[spelling.text.translate(WITHOUT_MARKS)] += spelling.probability
        return texts


def look_over(weights: Sequence[Floats], picture: Picture) -> list[Look]:
    """A look at the whole picture and, unless that has the writing in focus, at each proposal."""
    width, height = picture.grey.size
    looks = [_look(weights, picture, Box(0, MARGIN * height, width, (1 - MARGIN) * height))]
    if looks[0].focus > IN_FOCUS:
        return looks

    def look_at(line: Box | None) -> None:
        if line and line.height >= LEAST_HEIGHT and not any(_has_seen(look, line) for look in looks):
            looks.append(_look(weights, picture, line))

    look_at(looks[0].line)
    for line in propose(picture):
        look_at(line)
    look_at(max(looks, key=lambda look: look.weight).line)
    return looks


def vote(looks: Sequence[Look]) -> dict[str, float]:
    """The probability of each text, marks aside, over all the looks."""
    total, texts = sum(look.weight for look in looks), defaultdict[str, float](float)
    for look in looks:
        for text, probability in look.texts().items():
            texts[text] += probability * look.weight / total
    return texts


def _has_seen(look: Look, line: Box) -> bool:
    """Whether a line is what a look was aimed at, or lies within the writing that it had in focus."""
    band, middle = look.band, (line.top + line.bottom) / 2
    if line.left < band.left or line.right > band.right or line.top < band.top or line.bottom > band.bottom:
        return False
    if _misfit(line, band) < SAME_VIEW:
        return True
    return bool(look.focus > IN_FOCUS and look.line and look.line.top < middle < look.line.bottom)


def _misfit(line: Box, band: Box) -> float:
    """How far a line is from having the size and place in a band that the reader knows best."""
    height = band.height * DIGIT_ROWS / ROWS
    shift = (line.top + line.bottom - band.top - band.bottom) / 2
    return math.hypot(math.log(line.height / height), shift / height)


def _look(weights: Sequence[Floats], picture: Picture, proposal: Box) -> Look:
    band = band_around(proposal, picture.grey.width)
    strip = as_strip(sample(picture.grey, band))
    ((characters,), (pixels,)), _ = forward(weights, strip[None])
    spellings = likeliest(softmax(characters / TEMPERATURE, axis=1), ALPHABET)
    writing, middles = expit(pixels[..., 0]), np.arange(0.5, strip.shape[1]) + OFFSET_UNIT * pixels[..., 1]
    writing = _without_doubtful_patches(writing, strip.clip(0))
    ink = strip.clip(0) * (writing > 0.5)
    has_text = 1.001 - sum(each.probability for each in spellings if not each.text.translate(WITHOUT_MARKS))
    if not ink.any():
        return Look(band, strip, spellings, writing, middles, None, 0, 1e-9)
    shares = ink.sum(axis=1).cumsum() / ink.sum()
    top, bottom = np.interp([0.015, 0.985], shares, np.arange(1, ROWS + 1)).tolist()
    line = band.part(slice(top - 0.5, bottom + 0.5), bounds(ink > 0.2 * ink.max())[1])
    focus = min(has_text, 1) ** 4 * math.exp(-0.5 * (_misfit(line, band) / DEPTH_OF_FOCUS) ** 2)
    # A word, such as the caption of a field, gets only a small vote.
    letters = max(spellings, key=lambda each: each.probability).text.count("?")
    weight = focus * math.sqrt(ink.sum()) * band.height / max(letters, 1) ** 2 + 1e-9
    if line.height > TOP_TO_BOTTOM * picture.grey.height:
        weight *= PERHAPS_RULING
    return Look(band, strip, spellings, writing, middles, line, focus, weight)


def _without_doubtful_patches(writing: Floats, ink: Floats) -> Floats:
    """A patch that the reader is much less sure of than the rest would only stretch the boxes."""
    patches, _ = ndimage.label(writing > 0.4, np.ones((3, 3)))
    sure, total = (np.bincount(patches.ravel(), each.ravel()) for each in (ink * (writing > 0.9), ink))
    shares = sure / (total + 1e-6)
    kept: Floats = writing * (shares >= shares.max() / 2)[patches]
    return kept
