"""Reading a whole number: classify every run of pieces, and take the best path through them.

This is the scheme of the cheque reader of LeCun, Bottou, Bengio and Haffner (1998).
"""

from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.units import log_softmax
from rbm_engine.data.framing import frame
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.files.limits import Limits
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Network, propagate
from rbm_engine.reading.normalising import Source, open_picture
from rbm_engine.reading.punctuation import is_whole_number, passed_over, signs_of
from rbm_engine.reading.scoring import weigh
from rbm_engine.reading.segmentation import Run, cut, trace_line
from rbm_engine.reading.writing import find_writing

DIGITS = frozenset("0123456789")
MOST_DIGITS = 60
MOST_PIECES = 5 * MOST_DIGITS
UNREADABLE = 0.05
"""A reading with less confidence than this is withheld."""
DOTTED = 0.3
"""The chance that a digit with a dot under it is a broken one, and no question or exclamation mark."""
MARKED = 0.5
"""What is left of the confidence when marks make the number something other than its digits."""


@dataclass(frozen=True)
class Digit:
    label: int | str
    confidence: float
    box: tuple[int, ...]
    """Left, top, right and bottom, in the pixels of the upright picture."""


@dataclass(frozen=True)
class Mark:
    character: str
    position: int
    """How many digits come before it."""
    box: tuple[int, ...]


@dataclass(frozen=True)
class Reading:
    status: Literal["read", "empty", "unreadable"]
    text: str = ""
    confidence: float = 0.0
    """The probability that the text is the whole number; 0 if there is none."""
    written: str = ""
    """The digits with the marks among them."""
    digits_confidence: float = 0.0
    """The probability that the digits are right, whatever the marks mean."""
    digits: tuple[Digit, ...] = ()
    marks: tuple[Mark, ...] = ()
    detail: str | None = None
    """Why the picture is unreadable."""


def read_number(
    model: Model, source: Source, length: int | None = None, limits: Limits | None = None
) -> Reading:
    """The line of digits in a picture file. `length` is how many there must be."""
    shape, classes = digit_model(model)
    if length is not None and length < 1:
        raise EngineError(f"length is {length}; give 1 or more, or leave it out.")
    picture = open_picture(source, limits)
    if (writing := find_writing(picture, picture.view(), punctuated=True)) is None:
        return Reading("empty")
    ink = trace_line(writing.pixels)
    pieces = cut(ink)
    if not 0 < len(pieces) <= MOST_PIECES or not (runs := pieces.runs()):
        return Reading("unreadable", detail="The marks are not a line of digits. Crop the picture to one.")
    images = frame([pieces.character(run) for run in runs], shape, model.framing)
    log_probabilities = _digits_or_none(model, images.reshape(len(runs), -1), classes)
    signs = signs_of(pieces)
    lattice = weigh(pieces, signs, runs, log_probabilities)
    path = lattice.best(length)
    confidence = lattice.probability([label for _, label in path], length is not None) if path else 0.0
    confidence *= writing.certainty
    dotted = [any(signs.dotted[runs[run].start : runs[run].stop]) for run, _ in path]
    if confidence < UNREADABLE or all(dotted):
        return Reading(
            "unreadable", detail=f"The writing is not like a line of {f'{length} ' * bool(length)}digits."
        )

    def box_of(run: Run) -> tuple[int, ...]:
        return tuple(map(round, writing.box.part(*pieces.unsheared_box(run), ink.shape)))

    digits = tuple(
        Digit(model.classes[classes[label]], float(np.exp(log_probabilities[run, label])), box_of(runs[run]))
        for run, label in path
    )
    skipped = passed_over(pieces, signs, [runs[run] for run, _ in path])
    marks = tuple(
        Mark(character, position, box_of(run))
        for position, character, run in skipped
        if writing.is_inked(*pieces.unsheared_box(run), ink.shape)
    )
    return _reading_of(digits, marks, confidence * DOTTED ** dotted.count(True))


def _reading_of(digits: tuple[Digit, ...], marks: tuple[Mark, ...], confidence: float) -> Reading:
    characters = [str(digit.label) for digit in digits]
    text = "".join(characters)
    for mark in reversed(marks):
        characters.insert(mark.position, mark.character)
    written = "".join(characters)
    share = 1 if is_whole_number(written) else MARKED
    return Reading("read", text, share * confidence, written, confidence, digits, marks)


def digit_model(model: Model) -> tuple[tuple[int, int], list[int]]:
    """The model's picture shape, and the positions of its classes that are digits."""
    classes = [index for index, name in enumerate(model.classes) if str(name) in DIGITS]
    if model.image_shape is None or model.real_valued or model.classifier is None or not classes:
        raise UnsupportedError(
            "Reading needs a classifier of pictures whose classes are digits; use one such as shipped."
        )
    return model.image_shape, classes


def _digits_or_none(model: Model, images: Floats, classes: list[int]) -> Floats:
    """The log-probabilities of the digits' classes, and then of anything else."""
    if model.rejects:
        outcomes = log_softmax(propagate(cast(Network, model.classifier).layers, model.to_visible(images)))
    else:
        # Such a model names a class for anything, so its doubt has to stand for "none of them".
        _, confidence, probabilities, unfamiliar = model.predict(images)
        none = np.where(unfamiliar, 0.9, 1.02 - confidence**4)[:, None].clip(max=0.98)
        outcomes = np.log(np.hstack([probabilities * (1 - none), none]) + 1e-30)
    others = np.logaddexp.reduce(np.delete(outcomes, classes, axis=1), axis=1)
    return np.column_stack([outcomes[:, classes], others])
