"""Data sets as people save them. docs/inputs.md gives the rules."""

from rbm_engine.datasets.options import DatasetFiles, Reading, ReadOptions
from rbm_engine.datasets.reader import read_dataset

__all__ = ["DatasetFiles", "ReadOptions", "Reading", "read_dataset"]
