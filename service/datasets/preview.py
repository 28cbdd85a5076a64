"""A few cases of each class, to check by eye that a file was read as meant."""

import numpy as np

from rbm_engine.dataset import UNLABELLED, Dataset
from rbm_engine.drawing.grid import labelled_grid

MOST_CLASSES = 40
CASES_A_CLASS = 16


def draw_preview(dataset: Dataset, scale: int) -> bytes:
    train = dataset.train
    names = {**dict(enumerate(dataset.classes[:MOST_CLASSES])), UNLABELLED: "no label"}
    rows = {
        str(name): train.inputs[np.flatnonzero(train.labels == index)[:CASES_A_CLASS]]
        for index, name in names.items()
    }
    return labelled_grid(
        {name: cases for name, cases in rows.items() if len(cases)}, dataset.image_shape, scale
    )
