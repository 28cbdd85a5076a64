"""From labels as they were written to classes and their indices."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Floats, Integers
from rbm_engine.data.dataset import UNLABELLED, Classes, guess_label_kind
from rbm_engine.datasets.options import Cases, Context
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import damage_reported, listed, quoted
from rbm_engine.files.named_arrays import TEXT
from rbm_engine.tables.cells import ERROR, is_gap, spell, tidy, to_number, usual_spellings
from rbm_engine.tables.columns import Column
from rbm_engine.tables.inference import IS_FAR_OFF, far_off, pooled, with_missing
from rbm_engine.tables.options import entries

_DIGIT_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_LONGEST_LABEL = 200


def with_labels(cases: Cases, labels: NDArray[Any], source: str) -> Cases:
    vector = as_vector(labels, len(cases.inputs))
    if len(vector) != len(cases.inputs):
        raise InvalidInputError(
            f"There are {len(cases.inputs):,} cases but {len(vector):,} labels in {source}. "
            "Give each case one label."
        )
    return replace(cases, labels=vector, label_source=source)


def as_vector(array: NDArray[Any], count: int) -> NDArray[Any]:
    """One label a case, from a vector or a one-hot matrix. `count` is the number of cases."""
    if array.dtype.kind not in "biufUST" or not array.size:
        raise InvalidInputError("The labels are not a list of numbers or text. Save them as a plain array.")
    if encoding := {"|S": "utf-8", "<U": "utf-32-le", ">U": "utf-32-be"}.get(array.dtype.str[:2]):
        with damage_reported("labels"):  # NumPy does not check that its text is valid
            array.tobytes().decode(encoding)
            array = array.astype(TEXT)
    if array.ndim == 1 or (array.size == max(array.shape, default=1) and (count != 1 or array.size == 1)):
        return array.ravel()
    if array.ndim == 2 and array.dtype.kind in "biuf" and np.isin(array, (min(array.min(), 0), 1)).all():
        by_length = sorted((array, array.T), key=lambda rows: (len(rows) != count, -len(rows)))
        for rows in by_length:
            ones = (rows == 1).sum(axis=1)
            if ones.max() == 1:
                return np.where(ones == 1, rows.argmax(axis=1), np.nan)
    raise InvalidInputError(
        f"The labels have shape {array.shape} but are not one-hot. "
        "Give each case one label, or a row with a single 1."
    )


def encode(splits: list[Cases], pictures: bool, context: Context) -> tuple[Classes, list[NDArray[Any]]]:
    """The classes of all the splits together and each split's indices into them, or else its numbers."""
    if numbers := _as_numbers(splits, pictures, context):
        return (), numbers
    distinct = [_distinct(cases, context) for cases in splits]
    counts: Counter[str] = Counter()
    for texts, inverse in distinct:
        counts.update(dict(zip(texts, np.bincount(inverse).tolist(), strict=True)))
    usual = usual_spellings(counts)
    meaning = _interpret(set(usual.values()), pictures, context)
    meaning = {text: meaning[spelling] for text, spelling in usual.items() if spelling in meaning}
    classes: Any = tuple(sorted(set(meaning.values())))
    context.limits.check("max_classes", len(classes), "The number of different labels")
    position = {name: index for index, name in enumerate(classes)}
    encoded: list[Integers] = []
    for texts, inverse in distinct:
        indices = [position[meaning[text]] if text in meaning else UNLABELLED for text in texts]
        encoded.append(np.array(indices, np.int64)[inverse])
    return classes, encoded


def _as_numbers(splits: list[Cases], pictures: bool, context: Context) -> list[Floats]:
    """Each split's labels, if they are a number to predict."""
    options = context.options
    given = [np.full(len(cases.inputs), np.nan) if cases.labels is None else cases.labels for cases in splits]
    texts = [labels for labels in given if labels.dtype.kind not in "biuf"]
    if texts and options.label_kind == "number":
        raise InvalidInputError(
            f"label_kind is number, but the labels are text: {listed(np.unique(texts[0]))}."
        )
    if texts or (options.label_kind or guess_label_kind(np.concatenate(given), pictures)) == "class":
        return []
    far = far_off(pooled(given), declared := entries(options.missing_values))
    context.note(*(f"The label {code:g} {IS_FAR_OFF}" for code in far))
    column = with_missing(
        Column("", "real", missing=(*far, -np.inf, np.inf)), [*declared, *entries(options.unlabelled)]
    )
    return [column.blanked(labels).astype(np.float64) for labels in given]


def _distinct(cases: Cases, context: Context) -> tuple[list[str], Integers]:
    """The different labels as text, and which of them each case has."""
    if cases.labels is None:
        return [""], np.zeros(len(cases.inputs), np.int64)
    labels = cases.labels.astype(np.uint8) if cases.labels.dtype.kind == "b" else cases.labels
    values, inverse = np.unique(labels, return_inverse=True)
    missing = {*entries(context.options.missing_values)} - {"none"}
    texts = ["" if text in missing else text for text in (tidy(spell(value)) for value in values)]
    if len(longest := max(texts, key=len)) > _LONGEST_LABEL:
        raise InvalidInputError(
            f"The label {quoted(longest)} has over {_LONGEST_LABEL} characters. Shorten it."
        )
    return texts, inverse


def _interpret(texts: set[str], pictures: bool, context: Context) -> Mapping[str, int | str]:
    """The class of each text. Those that mean "no label" are left out."""
    marker = context.options.unlabelled
    if marker:
        marked = {marker, _whole_number(marker)} - {"none", None}
        texts = {
            text
            for text in texts
            if text and not ERROR.fullmatch(text) and not {text, _whole_number(text)} & marked
        }
    else:
        texts = {text for text in texts if not is_gap(text)}
    numbers = {text: number for text in texts if (number := _whole_number(text)) is not None}
    if len(numbers) < len(texts):
        return {text: text for text in texts}
    if not marker and _minus_one_is_unlabelled(set(numbers.values())):
        context.note("The label -1 marks a case as unlabelled. Set unlabelled to none if it is a class.")
        numbers = {text: number for text, number in numbers.items() if number != -1}
    return _resolve_ten(numbers, pictures, context)


def _whole_number(text: str) -> int | None:
    if text.lower() in _DIGIT_WORDS:
        return _DIGIT_WORDS.index(text.lower())
    number = to_number(text) if text[-1:].isdigit() else None
    return int(number) if number is not None and number.is_integer() and abs(number) < 2**53 else None


def _minus_one_is_unlabelled(numbers: set[int]) -> bool:
    """That is scikit-learn's convention, but −1 and +1 are also the usual names of two classes."""
    if numbers == {-1, 0, 1}:
        raise InvalidInputError(
            "The labels are -1, 0 and 1, so -1 could be a class or mark unlabelled rows. "
            "Set unlabelled to -1 or to none."
        )
    return min(numbers, default=0) == -1 and numbers != {-1, 1}


def _resolve_ten(numbers: dict[str, int], pictures: bool, context: Context) -> dict[str, int]:
    choice, found = context.options.labels_1_to_10, set(numbers.values())
    within = found <= set(range(1, 11))
    if choice is None and pictures and within and 10 in found:
        raise InvalidInputError(
            "The labels run from 1 to 10, which has two readings: LIBSVM files mean the digit plus one, and "
            "MATLAB users write 10 for the digit 0. Set labels_1_to_10 to subtract_one or ten_is_zero, "
            "or to keep if they are not digits."
        )
    if choice in (None, "keep"):
        return numbers
    if not within:
        raise InvalidInputError(
            f"labels_1_to_10 is set, but the labels run from {min(found)} to {max(found)}. Leave it out."
        )
    subtract = choice == "subtract_one"
    context.note("One was subtracted from each label." if subtract else "The label 10 was read as 0.")
    return {text: number - 1 if subtract else number % 10 for text, number in numbers.items()}
