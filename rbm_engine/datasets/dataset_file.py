"""The stored form of a data set: an .npz of `<split>_inputs`, `<split>_labels` and `meta`."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.data.inputs import Table
from rbm_engine.files.npy import pack_arrays, unpack_arrays

FORMAT_VERSION = 3
"""Format 3 added labels that are floats: numbers to predict, and a table's one-hot runs and gap codes."""


def dumps(dataset: Dataset) -> bytes:
    meta: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "splits": list(dataset.splits),
        "classes": dataset.classes,
        "image_shape": dataset.image_shape,
        "real_valued": dataset.real_valued,
    }
    if isinstance(dataset.description, Table):
        meta |= asdict(dataset.description)
    arrays = {"meta": np.array(json.dumps(meta))}
    for name, split in dataset.splits.items():
        arrays |= {f"{name}_inputs": split.inputs, f"{name}_labels": split.labels}
    return pack_arrays(arrays)


def loads(data: bytes) -> Dataset:
    arrays = unpack_arrays(data)
    meta = json.loads(arrays["meta"].item())
    splits: dict[str, Any] = {
        name: Split(arrays[f"{name}_inputs"], arrays[f"{name}_labels"]) for name in meta["splits"]
    }
    return Dataset(
        **splits,
        classes=tuple(meta["classes"]),
        image_shape=meta["image_shape"] and tuple(meta["image_shape"]),
        real_valued=meta["real_valued"],
        description=TypeAdapter(Table).validate_python(meta) if meta.get("columns") else None,
    )
