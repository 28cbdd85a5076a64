"""The stored form of a data set: an .npz of `<split>_inputs`, `<split>_labels` and `meta`."""

import io
import json

import numpy as np

from rbm_engine.dataset import Dataset, Split

FORMAT_VERSION = 1


def dumps(dataset: Dataset) -> bytes:
    meta = {
        "format_version": FORMAT_VERSION,
        "splits": list(dataset.splits),
        "classes": dataset.classes,
        "image_shape": dataset.image_shape,
        "real_valued": dataset.real_valued,
    }
    arrays = {"meta": np.array(json.dumps(meta))}
    for name, split in dataset.splits.items():
        arrays |= {f"{name}_inputs": split.inputs, f"{name}_labels": split.labels}
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def loads(data: bytes) -> Dataset:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        arrays = dict(archive)
    meta = json.loads(arrays["meta"].item())
    return Dataset(
        **{name: Split(arrays[f"{name}_inputs"], arrays[f"{name}_labels"]) for name in meta["splits"]},
        classes=tuple(meta["classes"]),
        image_shape=meta["image_shape"] and tuple(meta["image_shape"]),
        real_valued=meta["real_valued"],
    )
