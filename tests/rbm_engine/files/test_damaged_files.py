"""Whatever is done to a file, the readers give sound arrays or the project's own error."""

import contextlib
import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.limits import Limits
from rbm_engine.files.npy import check_npz, read_npy

X = np.random.default_rng(0).random((4, 3)).round(2)
Y = np.array([0, 1, 1, 2])
SMALL = {"max_array_values": 100_000, "max_archive_files": 1_000}

# HDF5 and .mat are left out: their libraries can crash on a damaged file, so readers run in a child process.
ORIGINALS = {
    "table": lambda save: save.table([["a", "b", "c", "label"], *np.column_stack([X, Y])]).encode(),
    "arff": lambda save: b"@relation r\n@attribute a real\n@attribute k {x,y}\n@data\n1.5,x\n?,y\n",
    "records": lambda save: b'[{"a": 1.5, "label": "x"}, {"a": null, "label": "y"}]',
    "utf-16": lambda save: "a;label\n1,5;é\n2,5;y\n".encode("utf-16"),
    "gzip": lambda save: gzip.compress(save.table(X, ";").encode(), mtime=0),
    "libsvm": lambda save: save.libsvm(X, Y).encode(),
    "json": lambda save: json.dumps({"x": X.tolist(), "y": ["a", "b", "a", "c"]}).encode(),
    "idx": lambda save: save.idx(np.arange(48).reshape(3, 4, 4)),
    "npy": lambda save: save.npy(X),
    "npz": lambda save: save.npz(x=X, y=Y.astype(str)),
}
EDITS = st.lists(
    st.tuples(st.integers(0, 2000), st.integers(0, 4), st.binary(max_size=4)), min_size=1, max_size=3
)
CELLS = st.sampled_from(
    ["", "0", "1", "-1", "0.5", "1,5", "1e99", "nan", "a", "label", "id", "#", '"', "1:2"]
)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "label_column": st.sampled_from(["first", "last", "none", "2", "1-2", "a"]),
        "ignore_columns": st.sampled_from(["1", "last", "1-2"]),
        "header": st.booleans(),
        "orientation": st.just("columns"),
        "image_shape": st.just("1x2"),
    },
)


def assert_sound(dataset):
    for split in dataset.splits.values():
        assert split.inputs.shape == (len(split.labels), dataset.width)
        assert split.inputs.size
        assert not np.isinf(split.inputs).any()
        assert (
            dataset.real_valued
            or not dataset.image_shape
            or 0 <= split.inputs.min() <= split.inputs.max() <= 1
        )
        assert -1 <= split.labels.min() <= split.labels.max() < len(dataset.classes)


def refusals():
    return contextlib.suppress(InvalidInputError, LimitError)


@pytest.mark.parametrize("original", ORIGINALS)
@given(edits=EDITS)
def test_edited_files(read, read_weights, saved, original, edits):
    file = ORIGINALS[original](saved)
    for position, removed, inserted in edits:
        position %= len(file)
        file = file[:position] + inserted + file[position + removed :]
    with refusals():
        assert_sound(read(file, limits=SMALL)[0])
    with refusals():
        assert_sound(read(saved.npy(X), labels=file, limits=SMALL)[0])
    with refusals():
        assert np.isfinite(read_weights(file).weights).all()
    for check in (read_npy, check_npz):
        with refusals():
            check(file, Limits(**SMALL))


@settings(max_examples=200)
@given(st.lists(st.lists(CELLS, max_size=4), max_size=5), st.sampled_from(",; \t"), OPTIONS)
def test_jumbled_tables(read, saved, rows, delimiter, options):
    with refusals():
        assert_sound(read(saved.table(rows, delimiter), test=saved.table(rows[1:], delimiter), **options)[0])


def test_files_that_once_broke_a_reader(read, saved):
    assert len(read("#\n3\n", delimiter="space")[0].train) == 1
    with pytest.raises(InvalidInputError, match="Line 2, column 1"):
        read("0,1.5\n1e99,2.5\n1e99,3.5\n", label_column="none")
    assert len(read("1.5,a\n2.5,b\n\xa0,\n")[0].train) == 2
    with pytest.raises(InvalidInputError, match="length"):
        read("a,,\n5,9\n1,2,3\n4,5,6\n7,8,9\n")
    with pytest.raises(InvalidInputError, match="not a matrix"):
        read(saved.npy(np.float64(1)))


def test_a_truncated_hdf5_file(read, saved):
    whole = saved.hdf5(x=X, y=Y)
    for length in range(8, len(whole), 200):
        with pytest.raises(InvalidInputError, match="damaged or truncated"):
            read(whole[:length])
