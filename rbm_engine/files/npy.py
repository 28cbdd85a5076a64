"""NumPy's .npy and .npz files. Every header is checked before anything is allocated."""

import io
import math
import re
import warnings
import zipfile
from collections.abc import Mapping
from functools import lru_cache
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.archives import open_zip
from rbm_engine.files.failures import check_size, damage_reported, damaged, pickled, quoted
from rbm_engine.files.limits import Budget, Limits
from rbm_engine.files.named_arrays import Arrays

MAGIC = b"\x93NUMPY"
_LONGEST_HEADER = 10_000  # NumPy's own bound


def read_npy(data: bytes, limits: Limits) -> NDArray[Any]:
    """A read-only view of the numbers in a request's body."""
    start = _header_length(data)
    shape, fortran_order, dtype = _parse_header(bytes(data[:start]))
    if dtype.kind not in "biuf":
        raise InvalidInputError(f"The .npy array holds {dtype.name} values. Send an array of real numbers.")
    values = min(math.prod(shape), 2**63)
    limits.check("max_array_values", values, "The number of values in the .npy array")
    check_size(".npy", values * dtype.itemsize, len(data) - start)
    return np.frombuffer(data, dtype, values, start).reshape(shape, order="F" if fortran_order else "C")


def check_npz(data: bytes, limits: Limits) -> None:
    """Refuse an .npz whose members are pickled, or declare more than the limits allow."""
    if not data.startswith(b"PK"):
        raise InvalidInputError("The file is not an .npz archive. Send a model file as it was exported.")
    with damage_reported(".npz"), open_zip(io.BytesIO(data), limits) as archive:
        _check_members(archive, limits)


def is_model_file(data: bytes) -> bool:
    """Whether it is a zip with a member called just meta.npy, even if it was cut short."""
    # In a member's header, the name follows its own length and that of the extra field.
    return data.startswith(b"PK") and re.search(rb"(?s)\x08\x00..meta\.npy", data) is not None


def load_npy(file: IO[bytes], size: int, limits: Limits) -> NDArray[Any]:
    """The array in a file of `size` bytes."""
    with damage_reported(".npy"):
        _check_header(file, size, Budget(limits))
        return _read_array(file)


def load_npz(archive: zipfile.ZipFile, limits: Limits) -> Arrays:
    with damage_reported(".npz"):
        _check_members(archive, limits)
        return {name.removesuffix(".npy"): _read_array(archive.open(name)) for name in archive.namelist()}


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(data: bytes) -> Arrays:
    """For what `pack_arrays` made. A user's file goes through `load_npz`."""
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return dict(archive)


def _read_array(file: IO[bytes]) -> NDArray[Any]:
    file.seek(0)
    with warnings.catch_warnings(action="ignore"):  # of a header that Python 2 wrote
        return np.lib.format.read_array(file, allow_pickle=False)


def _check_members(archive: zipfile.ZipFile, limits: Limits) -> None:
    budget = Budget(limits)
    for member in archive.infolist():
        if not member.filename.endswith(".npy"):
            raise InvalidInputError(
                f"The .npz holds {quoted(member.filename)}, which is not an array. Save it with numpy.savez."
            )
        with archive.open(member) as file:
            _check_header(file, member.file_size, budget)


def _check_header(file: IO[bytes], size: int, budget: Budget) -> None:
    opening = file.read(12)
    start = _header_length(opening)
    shape, _, dtype = _parse_header(opening + file.read(max(start - len(opening), 0)))
    budget.spend(shape, dtype.itemsize)
    check_size(".npy", math.prod(shape) * dtype.itemsize, size - start)


def _header_length(opening: bytes) -> int:
    """Where the values start, from a file's first twelve bytes."""
    if len(opening) < 12 or not opening.startswith(MAGIC):
        raise InvalidInputError("The data is not a .npy array. Write it with numpy.save.")
    fixed = 10 if opening[6] == 1 else 12
    length = int.from_bytes(opening[8:fixed], "little")
    if length > _LONGEST_HEADER:
        raise damaged(".npy", "its header is too long")
    return fixed + length


@lru_cache(maxsize=256)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Cached, because NumPy's parser takes longer than a prediction and clients repeat their shapes."""
    # Python 2 wrote a length as 256L, which NumPy reads only with a warning.
    file = io.BytesIO(header[:10] + re.sub(rb"(?<=\d)L(?=[,)])", b" ", header[10:]))
    with damage_reported(".npy"):
        if np.lib.format.read_magic(file) == (1, 0):
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise pickled()
    # An empty array has no values to count against a limit, so its other lengths are bounded here.
    sizes = [length for length in shape if length]
    hollow = len(sizes) < len(shape) and math.prod(sizes) > 2**31
    if hollow or len(shape) > 32 or any(type(n) is not int or not 0 <= n < 2**63 for n in shape):
        raise damaged(".npy", "its shape is impossible")
    if not dtype.itemsize or dtype.subdtype:
        raise damaged(".npy", "its element type is impossible")
    return shape, fortran_order, dtype
