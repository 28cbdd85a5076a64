"""Reading a whole number: the line reader finds and names its characters, and the model checks the digits."""

import math
import re
from bisect import bisect
from dataclasses import dataclass
from functools import cache
from typing import Literal, cast

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.data.framing import frame
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.files.limits import Limits
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Network
from rbm_engine.model_file import load
from rbm_engine.reading.ctc import Spelling
from rbm_engine.reading.decoding import Picture, Source, open_picture
from rbm_engine.reading.looking import WITHOUT_MARKS, Look, look_over, vote
from rbm_engine.reading.network import FRAME, weights_of
from rbm_engine.reading.normalising import DETAIL, written_ink
from rbm_engine.reading.strips import bounds
from rbm_engine.reading.tracing import trace_character
from rbm_engine.shipped import SHIPPED_MODEL

DIGITS = "0123456789"
MOST_DIGITS = 60
UNREADABLE = 0.05
"""A reading with less confidence than this is withheld."""
OTHER_LENGTHS = 0.02
"""A text that has not the given length has its probability multiplied by this."""
MODELS_SAY = 1.5
"""The power to which a classifier's probabilities are raised, before they multiply the reader's."""
LEAST_CHANCE = 0.01
"""The reader leaves each digit this much, so that a classifier which has been corrected can overrule it."""
WIDE_GAP = 2
"""In digits' heights."""
WHOLE_NUMBER = re.compile(r"(\d+|[1-9]\d{0,2}([., '])\d{3}(\2\d{3})*)\D*")
"""Digits, perhaps grouped in thousands, and any closing marks."""
MARKED = 0.5
"""What is left of the confidence when marks or a gap make the number something other than its digits."""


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
    _, classes = digit_model(model)
    if length is not None and length < 1:
        raise EngineError(f"length is {length}; give 1 or more, or leave it out.")
    picture = open_picture(source, limits)
    looks = look_over(weights_of(model.reader), picture)
    texts = vote(looks)
    if texts.get("", 0) > 0.5:
        return Reading("empty")
    numbers = _numbers(texts, length, classes)
    text = max(numbers, key=numbers.__getitem__, default="")
    if numbers.get(text, 0) < UNREADABLE:
        return Reading(
            "unreadable", detail=f"The writing is not like a line of {f'{length} ' * bool(length)}digits."
        )
    look = max(looks, key=lambda look: look.weight * look.texts().get(text, 0))
    spellings = [each for each in look.spellings if each.text.translate(WITHOUT_MARKS) == text]
    spelling = max(spellings, key=lambda each: each.probability)
    regions = _regions(look, spelling)
    boxes = [_box(picture, look, region) for region in regions]
    places = [place for place, character in enumerate(spelling.text) if character in DIGITS]
    chances, labels = _alternatives(numbers, text), list(map(int, text))
    as_read = chances[range(len(text)), labels].prod()
    if not _has_shipped_classifier(model):
        ink = written_ink(picture, look)
        masks = regions[places].repeat(DETAIL, axis=1).repeat(DETAIL, axis=2)[..., : ink.shape[1]]
        chances = _with_second_opinion(model, ink * masks, chances)
        labels = chances.argmax(axis=1).tolist()
    characters, digits = list(spelling.text), []
    for place, label, row in zip(places, labels, chances, strict=True):
        characters[place] = str(label)
        digits.append(Digit(model.classes[classes[label]], float(row[label]), boxes[place]))
    marks = tuple(
        Mark(character, bisect(places, place), boxes[place])
        for place, character in enumerate(characters)
        if character not in DIGITS
    )
    confidence = min(float(numbers[text] / as_read * math.prod(digit.confidence for digit in digits)), 1.0)
    written = _with_gaps(characters, boxes)
    share = 1 if WHOLE_NUMBER.fullmatch(written) else MARKED
    return Reading(
        "read", "".join(map(str, labels)), share * confidence, written, confidence, tuple(digits), marks
    )


def _numbers(texts: dict[str, float], length: int | None, classes: dict[int, int]) -> dict[str, float]:
    """The probability of each text that could be the answer."""
    known = set(map(str, classes))
    lengths = [length] if length else range(1, MOST_DIGITS + 1)
    misfits = sum(chance for text, chance in texts.items() if length and len(text) != length)
    total = 1 - (1 - OTHER_LENGTHS) * misfits
    return {
        text: chance / total
        for text, chance in texts.items()
        if known.issuperset(text) and len(text) in lengths
    }


def _alternatives(numbers: dict[str, float], text: str) -> Floats:
    """Places × digits: the probability of each digit in each place, given the rest of the text."""
    chances = np.array(
        [
            [numbers.get(text[:place] + digit + text[place + 1 :], 0) for digit in DIGITS]
            for place in range(len(text))
        ]
    )
    shares: Floats = chances / chances.sum(axis=1, keepdims=True)
    return shares


def _regions(look: Look, spelling: Spelling) -> Booleans:
    """Each character's pixels in the strip. A pixel belongs to the character nearest to where it points."""
    columns = FRAME * (np.array(spelling.frames) + 0.5)
    owners = np.searchsorted((columns[1:] + columns[:-1]) / 2, look.middles)
    places = np.arange(len(columns))
    owners[len(owners) // 2, columns.astype(int)] = places  # so that none is left with no pixel
    regions: Booleans = owners == places[:, None, None]
    return regions


def _box(picture: Picture, look: Look, region: Booleans) -> tuple[int, ...]:
    ink = (look.strip.clip(0) * look.writing + 1e-6) * region
    box = np.array(look.band.part(*bounds(ink >= 0.3 * ink.max()))) * picture.size[0] / picture.grey.width
    return tuple(np.rint(box.clip(0, picture.size * 2)).astype(int).tolist())


def _with_gaps(text: list[str], boxes: list[tuple[int, ...]]) -> str:
    lefts, tops, rights, bottoms = np.transpose(boxes)
    is_far = lefts[1:] - rights[:-1] > WIDE_GAP * (bottoms - tops).max()
    return text[0] + "".join(
        " " * far + character for far, character in zip(is_far.tolist(), text[1:], strict=True)
    )


def digit_model(model: Model) -> tuple[tuple[int, int], dict[int, int]]:
    """The model's picture shape, and for each digit that it knows, the position of its class."""
    classes = {int(name): index for index, name in enumerate(map(str, model.classes)) if name in set(DIGITS)}
    if model.image_shape is None or model.real_valued or model.classifier is None or not classes:
        raise UnsupportedError(
            "Reading needs a classifier of pictures whose classes are digits; use one such as shipped."
        )
    return model.image_shape, classes


def _with_second_opinion(model: Model, inks: Floats, chances: Floats) -> Floats:
    """The reader's chances of each digit, times the classifier's. It abstains on what it finds unfamiliar."""
    shape, classes = digit_model(model)
    images = frame([trace_character(ink) for ink in inks], shape, model.framing)
    prediction = model.predict(images.reshape(len(inks), -1))
    opinions = np.zeros_like(chances)
    opinions[:, list(classes)] = prediction.probabilities[:, list(classes.values())] + 1e-6
    products: Floats = (chances + LEAST_CHANCE) * opinions**MODELS_SAY
    products /= products.sum(axis=1, keepdims=True)
    return np.where(prediction.unfamiliar[:, None], chances, products)


def _has_shipped_classifier(model: Model) -> bool:
    """That one has nothing to add, since the reader learnt from the same writing."""
    network = model.classifier
    return isinstance(network, Network) and np.array_equal(network.layers[-1].bias, _shipped_bias())


@cache
def _shipped_bias() -> Floats:
    return cast(Network, load(SHIPPED_MODEL).classifier).layers[-1].bias
