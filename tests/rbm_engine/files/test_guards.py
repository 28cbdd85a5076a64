"""Files that ask for too much, or for something outside themselves."""

import bz2
import gzip
import pickle
import struct
import subprocess
import sys
import tracemalloc
import zipfile
import zlib
from functools import partial

import h5py
import numpy as np
import pytest
import scipy.sparse
import sklearn.datasets  # noqa: F401  (or the LIBSVM reader would import it while memory is counted)

from rbm_engine import read_dataset
from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.limits import MEBIBYTE
from service.limits import Limits
from service.reader_process import in_subprocess

ZEROS = bytes(40 * MEBIBYTE)
HUGE = 1_000_000


def reshaped(mat, old, new):
    """A .mat file in which one array declares another shape."""
    tag = struct.pack("<II", 5, 8)
    assert tag + struct.pack("<ii", *old) in mat
    return mat.replace(tag + struct.pack("<ii", *old), tag + struct.pack("<ii", *new), 1)


def compressed(mat, padding=b""):
    packed = zlib.compress(mat[128:] + padding)
    return mat[:128] + struct.pack("<II", 15, len(packed)) + packed


BOMBS = {
    "npy header": lambda save: save.npy_header((HUGE, HUGE)),
    "npy header in an npz": lambda save: save.zip({"x.npy": save.npy_header((HUGE, HUGE))}),
    "npy of long strings": lambda save: save.npy_header((100,), "<U100000000"),
    "idx header": lambda save: bytes([0, 0, 8, 2]) + struct.pack(">II", HUGE, HUGE),
    "gzip": lambda save: gzip.compress(ZEROS),
    "bzip2": lambda save: bz2.compress(ZEROS[: 4 * MEBIBYTE]) * 1000,
    "zip": lambda save: save.zip({"0/a.png": ZEROS}),
    "mat shape": lambda save: reshaped(save.mat(x=np.ones((2, 3))), (2, 3), (HUGE, HUGE)),
    "mat struct array": lambda save: reshaped(save.mat(a={"b": np.ones((2, 3))}), (1, 1), (HUGE, 1000)),
    "mat cell array": lambda save: reshaped(save.mat(a=np.ones((2, 3), object)), (2, 3), (HUGE, 1000)),
    "mat sparse": lambda save: save.mat(x=scipy.sparse.csc_array((HUGE * 100, 100))),
    "hdf5 shape": lambda save: save.hdf5(
        lambda root: root.create_dataset("x", (HUGE, HUGE), "f4", chunks=True)
    ),
    "hdf5 fill values": lambda save: save.hdf5(lambda root: root.create_dataset("x", (HUGE, 100), "f4")),
    "hdf5 chunk": lambda save: save.hdf5(
        lambda root: root.create_dataset("x", (2, 2), "u1", chunks=(30_000, 30_000), maxshape=(None, None))
    ),
    "libsvm index": lambda save: "1 1:1 1999999999:1\n",
    "libsvm rows": lambda save: "1 1000000:1\n" * 1000,
    "json depth": lambda save: "[" * 5000 + "]" * 5000,
    "endless line": lambda save: "1," * 3 * MEBIBYTE,
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_bomb_is_refused_without_being_allocated(read, saved, bomb):
    file = BOMBS[bomb](saved)
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match=r"limit of|RBM_MAX"):
            read(file)
        assert tracemalloc.get_traced_memory()[1] < 20 * MEBIBYTE
    finally:
        tracemalloc.stop()


UNDER_A_CAP = """
import resource, sys
from pathlib import Path
from rbm_engine.errors import LimitError
from rbm_engine.files.limits import Limits
from rbm_engine.datasets import DatasetFiles, ReadOptions, read_dataset

resource.setrlimit(resource.RLIMIT_DATA, (300 * 2**20, 300 * 2**20))
for path in sys.argv[1:]:
    try:
        read_dataset(DatasetFiles(Path(path)), ReadOptions(), Limits())
    except LimitError as error:
        print("memory" if "memory" in str(error) else "limit")
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_bombs_are_refused_under_a_memory_cap(saved, on_disk, monkeypatch):
    """This also sees what C libraries allocate, which tracemalloc does not."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    paths = [on_disk(make(saved)) for make in BOMBS.values()]
    ran = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True, text=True, check=True
    )
    assert ran.stdout.split() == ["limit"] * len(BOMBS)


def test_each_limit_names_its_setting(read, saved, sample):
    table = saved.table(sample.rows)
    for file, setting in [
        (table, "max_array_values"),
        (str(sample.rows.tolist()), "max_array_values"),
        ("[[], [], []]", "max_json_bytes"),
        (gzip.compress(table.encode()), "max_decompressed_bytes"),
        (saved.zip({"a.csv": table}), "max_decompressed_bytes"),
        (saved.zip({f"{n}.png": "" for n in range(11)}), "max_archive_files"),
        (saved.hdf5(**{f"x{n}": [1] for n in range(11)}), "max_archive_files"),
    ]:
        with pytest.raises(LimitError, match=f"RBM_{setting.upper()}") as caught:
            read(file, limits={setting: 10})
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_zip_member_cannot_outgrow_its_declared_size(read, saved):
    honest = saved.zip({"a.csv": "1,2\n" * 1000})
    with pytest.raises(InvalidInputError, match="damaged"):
        read(honest.replace(struct.pack("<I", 4000), struct.pack("<I", 40)))
    with pytest.raises(InvalidInputError, match="deflate"):
        read(saved.zip({"a.csv": "1,2\n"}, zipfile.ZIP_BZIP2))


def test_nothing_is_unpickled(read, read_weights, saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").mkdir, ()

    array = np.array([Trap()])
    pickles = [pickle.dumps(array), gzip.compress(pickle.dumps(array, 2))]
    for file in [*pickles, saved.npy(array), saved.npz(x=array), saved.zip({"m/data.pkl": pickles[0]})]:
        for reader in (read, read_weights):
            with pytest.raises(InvalidInputError, match="Pickled data is not accepted"):
                reader(file)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_hdf5_may_not_refer_to_other_files(read, saved, on_disk, tmp_path, kind):
    other = str(on_disk(saved.hdf5(x=np.ones((4, 4)))))
    with h5py.File(tmp_path / "upload", "w") as root:
        group = root.create_group("train")
        if kind == "link":
            group["x"] = h5py.ExternalLink(other, "x")
        elif kind == "storage":
            group.create_dataset("x", (4, 4), "u1", external=[(other, 0, 16)])
        else:
            layout = h5py.VirtualLayout((4, 4), "f8")
            layout[:] = h5py.VirtualSource(other, "x", (4, 4))
            group.create_virtual_dataset("x", layout)
    with pytest.raises(InvalidInputError, match="other files, which is not accepted"):
        read((tmp_path / "upload").read_bytes())


def test_an_hdf5_group_may_contain_itself(read, saved, sample):
    sample.check(read(saved.hdf5(lambda root: root.update(loop=root), x=sample.pixels, y=sample.labels))[0])


def test_deep_nesting_is_refused(read, saved):
    nested = np.ones((2, 2))
    for _ in range(20):
        nested = {"a": nested}
    for file in (saved.mat(a=nested), saved.hdf5(**{"a/" * 20 + "x": [1]})):
        with pytest.raises(InvalidInputError, match="nested"):
            read(file)


@pytest.mark.slow
def test_mat_files_that_crash_scipy_or_lie_about_nested_sizes_are_refused_by_the_service(saved, on_disk):
    values = struct.pack("<II", 9, 48)
    sparse = saved.mat(x=scipy.sparse.csc_array(([1.0, 1.0], ([77, 78], [0, 1])), (99, 2)))
    for file in [
        saved.mat(x=np.ones((2, 3))).replace(values, struct.pack("<II", 9999, 48)),
        sparse.replace(struct.pack("<i", 77), struct.pack("<i", 2**30)),
        compressed(saved.mat(x=np.ones((2, 3))), ZEROS),
        compressed(reshaped(saved.mat(a={"b": {"c": np.ones((2, 3))}}), (2, 3), (HUGE, HUGE))),
    ]:
        with pytest.raises(InvalidInputError, match="damaged"):
            in_subprocess(partial(read_dataset, on_disk(file)), Limits())


def test_importing_the_readers_loads_no_heavy_library():
    code = "import sys, rbm_engine.datasets, rbm_engine.weights.reader; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"scipy", "h5py", "sklearn", "numba", "fastapi", "polars", "python_calamine"} & set(
        loaded.split()
    )
