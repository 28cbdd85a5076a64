"""What is known of a data set without loading it: its summary, and statistics with a few of its cases.

The process that reads uploads runs this, so it imports neither the API nor the store.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from rbm_engine.data.dataset import Dataset
from rbm_engine.datasets import DatasetFiles, Reading, ReadOptions, dataset_file, read_dataset
from rbm_engine.datasets.field_zips import read_fields
from rbm_engine.files.limits import Limits
from rbm_engine.files.npy import pack_arrays, unpack_arrays
from rbm_engine.training.recipe.statistics import Statistics, strata
from service.schema import Columns, Gaps, ImageShape, Labelled, table_columns

PREVIEW_CLASSES = 40
PREVIEW_CASES_PER_CLASS = 16
PREVIEW_VALUES = 4_000_000


class Counts(BaseModel):
    train: int
    validation: int = 0
    test: int = 0


class DatasetSummary(Labelled):
    counts: Counts
    width: int = Field(description="Numbers in one case")
    image_shape: ImageShape | None
    columns: Columns = None
    gaps: Gaps = Field(default_factory=dict)
    reading: Reading | None = Field(None, description="How an uploaded file was read")
    credit: str | None = Field(None, description="Who made a built-in data set")

    @classmethod
    def of(cls, dataset: Dataset, reading: Reading) -> "DatasetSummary":
        return cls(
            counts=Counts(**{name: len(split) for name, split in dataset.splits.items()}),
            classes=dataset.classes,
            label_kind=dataset.label_kind,
            width=dataset.width,
            image_shape=dataset.image_shape,
            columns=table_columns(dataset.description),
            gaps=dataset.count_gaps(),
            reading=reading,
        )


def dump_statistics(dataset: Dataset) -> bytes:
    statistics, labels = Statistics.of(dataset), strata(dataset.train.labels)
    shown = [*np.unique(labels[labels > 0])[:PREVIEW_CLASSES], 0]
    each = np.clip(PREVIEW_VALUES // (dataset.width * len(shown)), 1, PREVIEW_CASES_PER_CLASS)
    cases = np.concatenate([np.flatnonzero(labels == label)[:each] for label in shown])
    sample = dataset_file.dumps(replace(statistics.sample, train=dataset.train.select(cases)))
    arrays = {"sample": np.frombuffer(sample, np.uint8), "bits_per_case": np.array(statistics.bits_per_case)}
    return pack_arrays(arrays | statistics.class_sizes)


def load_statistics(data: bytes) -> Statistics:
    arrays = unpack_arrays(data)
    sample, bits = arrays.pop("sample").tobytes(), arrays.pop("bits_per_case").item()
    return Statistics(dataset_file.loads(sample), arrays, bits)


def read_upload(
    files: DatasetFiles, options: ReadOptions, limits: Limits
) -> tuple[Path, bytes, DatasetSummary]:
    """The stored form is left beside the upload, so that the cases never enter the API's memory."""
    stored = Path(files.file).with_name("stored")
    if keyed := read_fields(files, limits):
        from rbm_engine.reader_training.fields import dumps, preview  # SciPy is slow to import

        fields, reading = keyed
        stored.write_bytes(dumps(fields))
        counts = Counts(**{name: len(split) for name, split in fields.items()})
        summary = DatasetSummary(
            counts=counts, classes=[], label_kind="text", width=0, image_shape=None, reading=reading
        )
        return stored, dump_statistics(preview(fields, limits)), summary
    dataset, reading = read_dataset(files, options, limits)
    stored.write_bytes(dataset_file.dumps(dataset))
    return stored, dump_statistics(dataset), DatasetSummary.of(dataset, reading)
