"""Time and peak memory of each data set reader, on small and large generated files.

Run with `python -m benchmarks.readers`. Each file is read once in a fresh process, with its format's library
already imported. Memory is how far that process's peak resident size rose.
"""

import bz2
import gzip
import importlib
import io
import multiprocessing
import resource
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.datasets import ReadOptions, read_dataset
from rbm_engine.files.limits import MEBIBYTE, Limits
from rbm_engine.files.npy import read_npy

ROWS = (1_000, 100_000)
BLOCK = 1_000  # text files repeat this many rows, which is quicker than formatting them all

Rows = NDArray[np.uint8]  # a label, then 256 pixels
Writer = Callable[[IO[bytes], Rows], object]


def generate(count: int) -> Rows:
    random = np.random.default_rng(0)
    blots = random.integers(256, size=(count, 8, 8), dtype=np.uint8)
    blots[random.integers(10, size=blots.shape, dtype=np.uint8) > 2] = 0
    rows = np.empty((count, 257), np.uint8)
    rows[:, 1:] = blots.repeat(2, axis=1).repeat(2, axis=2).reshape(count, -1)
    rows[:, 0] = np.arange(count) % 10
    return rows


def text(spell: Callable[[list[int]], str], pack: Callable[[bytes], bytes] = bytes) -> Writer:
    def write(file: IO[bytes], rows: Rows) -> None:
        block = pack("".join(spell(row) + "\n" for row in rows[:BLOCK].tolist()).encode())
        file.writelines([block] * (len(rows) // BLOCK))

    return write


def integers(row: list[int]) -> str:
    return ",".join(map(str, row))


def decimals(row: list[int]) -> str:
    return " ".join([str(row[0]), *(f"{value / 127.5 - 1:.4f}" for value in row[1:])])


def mixed(row: list[int]) -> str:
    words = (("", "low", "middle", "high")[value % 4] for value in row[1:86])
    return ",".join([str(row[0]), *words, *map(str, row[86:])])


def write_parquet(file: IO[bytes], rows: Rows) -> None:
    import polars as pl

    pl.DataFrame(rows).write_parquet(file)


def pairs(row: list[int]) -> str:
    return " ".join([str(row[0]), *(f"{index}:{value}" for index, value in enumerate(row[1:], 1) if value)])


def write_mat(file: Any, rows: Rows) -> None:
    from scipy.io import savemat

    savemat(file, {"X": rows[:, 1:].T, "y": rows[:, 0]}, do_compression=True)


def write_hdf5(file: IO[bytes], rows: Rows) -> None:
    import h5py

    with h5py.File(file, "w") as root:
        root.update(data=rows[:, 1:] / np.float32(255), target=rows[:, 0])


def write_idx(file: IO[bytes], rows: Rows) -> None:
    file.write(np.array([0x803, len(rows), 16, 16], ">u4").tobytes() + rows[:, 1:].tobytes())


# Each file's writer, and the library that reads it.
FORMATS: dict[str, tuple[Writer, str]] = {
    "CSV, 0..255": (text(integers), "polars"),
    "Spaces, −1..1": (text(decimals), "polars"),
    "Semicolons, decimal commas": (
        text(lambda row: decimals(row).replace(" ", ";").replace(".", ",")),
        "polars",
    ),
    "CSV, gzip": (text(integers, gzip.compress), "polars"),
    "CSV, bzip2": (text(integers, bz2.compress), "polars"),
    "CSV, a third of it words and gaps": (text(mixed), "polars"),
    "Parquet": (write_parquet, "polars"),
    "LIBSVM": (text(pairs), "sklearn.datasets"),
    ".npy": (np.save, "numpy"),
    ".npz": (lambda file, rows: np.savez(file, x=rows[:, 1:], y=rows[:, 0]), "numpy"),
    ".mat, compressed": (write_mat, "scipy.io"),
    "HDF5": (write_hdf5, "h5py"),
    "IDX": (write_idx, "numpy"),
}


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(path: Path, library: str, label: str | None) -> tuple[float, int, int]:
    """CPU seconds, the rise in peak memory, and the size of the array that was read."""
    importlib.import_module(library)
    before, start = peak_bytes(), time.process_time()
    dataset, _ = read_dataset(path, ReadOptions(label_column=label))
    return time.process_time() - start, peak_bytes() - before, dataset.train.inputs.nbytes


def microseconds_for_a_body() -> tuple[float, float]:
    """One image as an .npy request body: read_npy, then numpy.load."""
    file, limits = io.BytesIO(), Limits()
    np.save(file, np.zeros((1, 256), np.float32))
    body = file.getvalue()
    ours = min(timeit.repeat(lambda: read_npy(body, limits), number=1_000))
    theirs = min(timeit.repeat(lambda: np.load(io.BytesIO(body)), number=1_000))
    return ours * 1e3, theirs * 1e3


def main() -> None:
    print("| File | Rows | File, MiB | CPU seconds | Peak memory, MiB | Peak ÷ array |")
    print("|---|--:|--:|--:|--:|--:|")
    # A spawned process would inherit this one's peak; one forked from a server does not.
    context = multiprocessing.get_context("forkserver")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "upload")
        for count in ROWS:
            rows = generate(count)
            for name, (write, library) in FORMATS.items():
                with path.open("w+b") as file:
                    write(file, rows)
                label = "first" if "words" in name else None
                with ProcessPoolExecutor(1, context) as process:
                    seconds, peak, array = process.submit(measure, path, library, label).result()
                print(
                    f"| {name} | {count:,} | {path.stat().st_size / MEBIBYTE:.1f} | {seconds:.3f} "
                    f"| {peak / MEBIBYTE:.0f} | {peak / array:.1f} |"
                )
    ours, theirs = microseconds_for_a_body()
    print(f"\nOne image as an .npy body: {ours:.1f} µs, against {theirs:.1f} µs for numpy.load.")


if __name__ == "__main__":
    main()
