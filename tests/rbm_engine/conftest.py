import io
import itertools
import zipfile
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import scipy.io
import xlsxwriter

from rbm_engine.datasets import DatasetFiles, ReadOptions, read_dataset
from rbm_engine.files.limits import Limits
from rbm_engine.weights.arrays import WeightOptions
from rbm_engine.weights.reader import read_rbm


class Saved:
    """The bytes of a file, as each format's usual writer saves it."""

    @staticmethod
    def _by(write):
        buffer = io.BytesIO()
        write(buffer)
        return buffer.getvalue()

    def npy(self, array):
        return self._by(lambda file: np.save(file, array))

    def npy_header(self, shape, descr="<f8"):
        header = {"descr": descr, "fortran_order": False, "shape": shape}
        return self._by(lambda file: np.lib.format.write_array_header_1_0(file, header))

    def npz(self, **arrays):
        return self._by(lambda file: np.savez(file, **arrays))

    def mat(self, compress=False, **arrays):
        return self._by(lambda file: scipy.io.savemat(file, arrays, do_compression=compress))

    def hdf5(self, fill=None, userblock_size=None, **arrays):
        def write(file):
            with h5py.File(file, "w", userblock_size=userblock_size) as root:
                root.update(arrays)
                if fill:
                    fill(root)

        return self._by(write)

    def mat73(self, **arrays):
        header = b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM"
        return header + self.hdf5(userblock_size=512, **{name: a.T for name, a in arrays.items()})[128:]

    def idx(self, array):
        lengths = np.array(array.shape, ">u4").tobytes()
        return bytes([0, 0, 8, array.ndim]) + lengths + array.astype(np.uint8).tobytes()

    def zip(self, members, method=zipfile.ZIP_DEFLATED):
        def write(file):
            with zipfile.ZipFile(file, "w", method) as archive:
                for name, content in members.items():
                    archive.writestr(name, content)

        return self._by(write)

    def xlsx(self, **sheets):
        def write(file):
            with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy"}) as workbook:
                for name, rows in sheets.items():
                    sheet = workbook.add_worksheet(name)
                    for row, cells in enumerate(rows):
                        for column, cell in enumerate(cells):
                            is_error = str(cell).startswith("#")
                            sheet.write(row, column, *(("=1/0", None, cell) if is_error else (cell,)))

        return self._by(write)

    def table(self, rows, delimiter=","):
        return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)

    def libsvm(self, inputs, labels, first_index=1):
        pairs = ([f"{i}:{value}" for i, value in enumerate(row, first_index) if value] for row in inputs)
        return self.table(([label, *row] for label, row in zip(labels, pairs, strict=True)), " ")


@pytest.fixture(scope="session")
def saved():
    return Saved()


@pytest.fixture(scope="session")
def on_disk(tmp_path_factory):
    """Writes bytes or text to a file whose name says nothing of its format."""
    folder, numbers = tmp_path_factory.mktemp("uploads"), itertools.count()

    def write(content):
        path = folder / str(next(numbers))
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def read(on_disk):
    def read(file, test=None, labels=None, test_labels=None, limits=None, **options):
        paths = [None if part is None else on_disk(part) for part in (file, test, labels, test_labels)]
        return read_dataset(DatasetFiles(*paths), ReadOptions(**options), Limits(**limits or {}))

    return read


@pytest.fixture(scope="session")
def read_weights(on_disk):
    return lambda file, **options: read_rbm(on_disk(file), WeightOptions(**options))[0]


@pytest.fixture(scope="session")
def sample():
    """Thirty sparse 16 × 16 pictures in 0..255, three of each digit, and a check that a split holds them."""
    random = np.random.default_rng(0)
    pixels = random.integers(1, 256, (30, 256)) * (random.random((30, 256)) < 0.3)
    pixels[0, 100] = 255
    labels = np.arange(30) * 7 % 10

    def check(dataset, split="train"):
        found = dataset.splits[split]
        np.testing.assert_allclose(found.inputs, pixels / 255, atol=1e-6)
        assert [dataset.classes[index] for index in found.labels] == labels.tolist()
        assert dataset.image_shape == (16, 16)
        assert not dataset.real_valued

    return SimpleNamespace(
        pixels=pixels,
        pictures=pixels.reshape(30, 16, 16).astype(np.uint8),
        labels=labels,
        rows=np.column_stack([labels, pixels]),
        one_hot=np.eye(10, dtype=int)[labels],
        names=[f"p{index}" for index in range(256)],
        check=check,
    )
