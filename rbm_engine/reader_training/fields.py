"""Keyed fields: pictures of whole numbers, each with the digits that a person typed for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import ImageOps

from rbm_engine.data.dataset import Dataset
from rbm_engine.files.limits import Limits
from rbm_engine.files.npy import pack_arrays, unpack_arrays
from rbm_engine.model import Model
from rbm_engine.model.evaluation import Coverage, coverage_curve
from rbm_engine.reading.decoding import open_picture
from rbm_engine.reading.reading import read_number

PREVIEWED = 12
PREVIEW_SIZE = (128, 32)


class KeyedField(NamedTuple):
    file: bytes
    text: str
    """The digits alone. It is empty for a field that was left blank."""


Fields: TypeAlias = Mapping[str, Sequence[KeyedField]]
"""By split: `train`, and perhaps `validation` and `test`."""


@dataclass(frozen=True)
class FieldEvaluation:
    wholly_right: float
    error_rate: float
    coverage: list[Coverage]


def evaluate_fields(
    model: Model,
    fields: Sequence[KeyedField],
    limits: Limits | None = None,
    on_field: Callable[[float], None] = lambda done: None,
) -> FieldEvaluation:
    """How `read_number` does. A blank field is right if it is `empty`, which has no confidence to accept."""
    right, confidence = np.zeros(len(fields), bool), np.zeros(len(fields))
    for place, (file, text) in enumerate(fields):
        on_field(place / len(fields))
        reading = read_number(model, file, limits=limits)
        right[place] = reading.text == text and reading.status != "unreadable"
        confidence[place] = reading.confidence
    return FieldEvaluation(float(right.mean()), float(np.mean(~right)), coverage_curve(~right, confidence))


def preview(fields: Fields, limits: Limits | None = None) -> Dataset:
    """The first few training fields as small pictures, each labelled with its text."""
    files, texts = zip(*fields["train"][:PREVIEWED], strict=True)
    greys = (open_picture(file, limits).grey.point(lambda grey: 255 * grey).convert("L") for file in files)
    pictures = [ImageOps.pad(grey, PREVIEW_SIZE, color=255, centering=(0, 0)) for grey in greys]
    return Dataset.from_arrays(1 - np.array(pictures) / 255, [text or "blank" for text in texts])


def dumps(fields: Fields) -> bytes:
    """An .npz with, for each split, its files end to end, where each ends, and their texts."""
    arrays = {"format_version": np.array(3)}
    for name, split in fields.items():
        files, texts = zip(*split, strict=True)
        arrays[f"{name}_files"] = np.frombuffer(b"".join(files), np.uint8)
        arrays[f"{name}_ends"], arrays[f"{name}_texts"] = np.cumsum(list(map(len, files))), np.array(texts)
    return pack_arrays(arrays)


def loads(data: bytes) -> Fields:
    arrays, fields = unpack_arrays(data), {}
    for name in (key.removesuffix("_texts") for key in arrays if key.endswith("_texts")):
        files = np.split(arrays[f"{name}_files"], arrays[f"{name}_ends"][:-1])
        fields[name] = list(map(KeyedField, map(bytes, files), arrays[f"{name}_texts"].tolist()))
    return fields
