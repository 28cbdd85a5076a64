"""Data sets as people save them. docs/inputs.md gives the rules."""

from service.readers.datasets.options import DatasetFiles, Reading, ReadOptions
from service.readers.datasets.reader import read_dataset

__all__ = ["DatasetFiles", "ReadOptions", "Reading", "read_dataset"]
