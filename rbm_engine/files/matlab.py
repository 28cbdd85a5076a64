"""MATLAB's .mat files, of versions 5 to 7.3.

SciPy allocates whatever a nested array declares, and can crash on an unknown element type. So the variables
are first inflated here, within the limits, and their tags are walked in the order that SciPy reads them.
"""

import io
import math
import struct
import tempfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.errors import InvalidInputError
from rbm_engine.files import hdf5
from rbm_engine.files.archives import unpack
from rbm_engine.files.failures import damage_reported, damaged
from rbm_engine.files.limits import MEBIBYTE, Budget, Limits, check_depth
from rbm_engine.files.named_arrays import UNREADABLE, Arrays


def read(file: IO[bytes], limits: Limits) -> Arrays:
    """Arrays have the shapes that MATLAB shows. A struct's field is named "struct/field"."""
    if file.read(128)[124:] in (b"\x00\x02IM", b"\x02\x00MI"):
        return hdf5.read(file, limits, matlab=True)
    budget = Budget(limits)
    with damage_reported(".mat"), tempfile.TemporaryFile() as checked:
        _copy_checked(file, checked, budget)
        from scipy.io import loadmat

        variables = loadmat(checked, spmatrix=False)  # type: ignore[arg-type]  # the stubs omit files
        return {
            path: array
            for name, value in variables.items()
            if not name.startswith("__")
            for path, array in _flatten(name, value, budget)
        }


def _flatten(name: str, value: Any, budget: Budget) -> Iterator[tuple[str, NDArray[Any]]]:
    if not isinstance(value, np.ndarray):
        value.check_format(full_check=True)  # toarray trusts a sparse matrix's indices
        yield name, value.toarray()
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _flatten(f"{name}/{field}", value.flat[0][field], budget)
    elif value.dtype.kind == "O":
        yield name, value if _is_cell_of_pictures(value) else _cell_texts(value, budget)
    else:
        yield name, UNREADABLE if value.dtype.names else value


def _is_cell_of_pictures(cells: NDArray[Any]) -> bool:
    shapes = {c.shape if isinstance(c, np.ndarray) and c.dtype.kind in "biuf" else () for c in cells.flat}
    return len(shapes) == 1 and all(len(shape) == 2 and min(shape) > 1 for shape in shapes)


def _cell_texts(cells: NDArray[Any], budget: Budget) -> NDArray[Any]:
    """A cell array of strings is how MATLAB holds class names."""
    if not all(isinstance(c, np.ndarray) and c.dtype.kind == "U" and c.size <= 1 for c in cells.flat):
        return UNREADABLE
    texts = ["".join(cell.flat) for cell in cells.flat]
    budget.spend(cells.shape, 4 * max(map(len, texts), default=0))
    return np.array(texts, str).reshape(cells.shape)


_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_VALUE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _CHAR, _SPARSE = 1, 2, 4, 5
_ITEM_SIZES = {_CHAR: 4, _SPARSE: 8, 6: 8, 7: 4, 8: 1, 9: 1, 10: 2, 11: 2, 12: 4, 13: 4, 14: 8, 15: 8}
_COMPLEX_FLAG = 0x800


def _copy_checked(source: IO[bytes], target: IO[bytes], budget: Budget) -> None:
    """Write an uncompressed copy of `source` that is safe to load."""
    size = source.seek(0, io.SEEK_END)
    source.seek(0)
    header = source.read(_HEADER_BYTES)
    target.write(header)
    order = "<" if header[126:] == b"IM" else ">"
    while (start := source.tell()) < size:
        kind, length = struct.unpack(f"{order}II", source.read(8))
        if start + 8 + length > size:
            raise damaged(".mat", "it ends inside a variable")
        if kind == _COMPRESSED:
            content = _inflate(_read(source, length))
        else:
            source.seek(start)
            content = _read(source, 8 + length)
        variable = target.tell()
        unpack(content, source, target, budget.limits)
        budget.count(1)
        _Walker(target, order, budget).check_variable(variable)
    target.seek(0)


def _read(file: IO[bytes], length: int) -> Iterator[bytes]:
    step = 2**14  # short, so that the file's position gives the compression ratio so far
    for done in range(0, length, step):
        yield file.read(min(step, length - done))


def _inflate(packed: Iterator[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    for piece in packed:
        while piece and not inflater.eof:
            yield inflater.decompress(piece, MEBIBYTE)
            piece = inflater.unconsumed_tail
    yield inflater.flush()


class _Walker:
    """Checks the variable that has just been written, and leaves the file at its end."""

    def __init__(self, file: IO[bytes], order: str, budget: Budget) -> None:
        self._file, self._order, self._budget = file, order, budget
        self._end = file.tell()

    def check_variable(self, start: int) -> None:
        self._file.seek(start)
        length = self._check_matrix(depth=0)
        # SciPy finds the next variable by this length. Octave overstates it for short strings.
        if start + 8 + length != self._end:
            self._file.seek(start + 4)
            self._file.write(struct.pack(f"{self._order}I", self._end - start - 8))
        self._file.seek(self._end)

    def _check_matrix(self, depth: int) -> int:
        check_depth(depth)
        kind, length = self._unpack("II")
        if kind != _MATRIX or not (length or depth):
            raise damaged(".mat", "an array is missing")
        if length:
            self._check_contents(depth)
        return length

    def _check_contents(self, depth: int) -> None:
        _, _, flags, _ = self._unpack("IIII")
        array_class = flags & 0xFF
        if flags & _COMPLEX_FLAG or array_class not in (_CELL, _STRUCT, *_ITEM_SIZES):
            raise InvalidInputError(
                "The .mat file holds complex numbers or a MATLAB object, such as a table or a categorical. "
                "Save only real matrices, text and structs."
            )
        shape = self._integers()
        self._skip_element()  # the name
        if array_class in _ITEM_SIZES:
            self._budget.spend(shape, _ITEM_SIZES[array_class])
            for _ in range(3 if array_class == _SPARSE else 1):
                self._skip_element()
            return
        fields = 1
        if array_class == _STRUCT:
            (name_length,) = self._integers()
            fields = self._skip_element()[1] // name_length
        self._budget.count(min(max(math.prod(shape), 1) * max(fields, 1), 2**63))
        for _ in range(math.prod(shape) * fields):
            self._check_matrix(depth + 1)

    def _integers(self) -> tuple[int, ...]:
        start, length = self._skip_element()
        following = self._file.tell()
        self._file.seek(start)
        numbers = self._unpack(f"{length // 4}i") if length <= 128 else ()
        if not numbers or min(numbers) < 0:
            raise damaged(".mat", "an array's shape is impossible")
        self._file.seek(following)
        return numbers

    def _skip_element(self) -> tuple[int, int]:
        """Step over one run of values, and give its position and length in bytes."""
        tag = self._file.tell()
        kind, length = self._unpack("II")
        start, room = tag + 8, self._end - tag - 8
        if kind >> 16:  # up to four bytes are packed into the tag itself
            kind, length, start, room = kind & 0xFFFF, kind >> 16, tag + 4, 4
        else:
            self._file.seek(length + -length % 8, io.SEEK_CUR)
        if kind not in _VALUE_TYPES or length > room:
            raise damaged(".mat", "an array's values are missing")
        return start, length

    def _unpack(self, layout: str) -> tuple[int, ...]:
        layout = self._order + layout
        return struct.unpack(layout, self._file.read(struct.calcsize(layout)))
