"""MATLAB's .mat files, of versions 5 to 7.3.

SciPy allocates whatever a nested array declares, and can crash on a damaged file. The service therefore
reads files in a process whose memory it watches.
"""

import warnings
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import damage_reported
from rbm_engine.files.limits import Budget, Limits, check_depth
from rbm_engine.files.named_arrays import TEXT, UNREADABLE, Arrays


def read(file: IO[bytes], limits: Limits) -> Arrays:
    """Arrays have the shapes that MATLAB shows. A struct's field is named "struct/field"."""
    if file.read(128)[124:] in (b"\x00\x02IM", b"\x02\x00MI"):
        from rbm_engine.files import hdf5  # h5py is slow to import

        return hdf5.read(file, limits, matlab=True)
    from scipy.io import loadmat, whosmat

    source: Any = file  # the stubs omit files
    with damage_reported(".mat"), warnings.catch_warnings(action="ignore"):
        try:
            shapes = [shape for _, shape, _ in whosmat(source)]
        except TypeError as error:  # an object has no shape
            raise _holds_object() from error
        declared, budget = Budget(limits), Budget(limits)
        for shape in shapes:
            declared.spend(shape, 1)
        variables = {n: v for n, v in loadmat(source, spmatrix=False).items() if not n.startswith("__")}
        return {
            path: array for name, value in variables.items() for path, array in _flatten(name, value, budget)
        }


def _holds_object() -> InvalidInputError:
    return InvalidInputError(
        "The .mat file holds a MATLAB object, such as a table or a categorical. "
        "Save only real matrices, text and structs."
    )


def _flatten(name: str, value: Any, budget: Budget) -> Iterator[tuple[str, NDArray[Any]]]:
    check_depth(name.count("/"))
    budget.count(1)
    budget.spend(value.shape, value.dtype.itemsize)
    if type(value).__name__ == "MatlabOpaque":
        raise _holds_object()
    if not isinstance(value, np.ndarray):
        value.check_format(full_check=True)  # toarray trusts a sparse matrix's indices
        yield name, value.toarray()
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _flatten(f"{name}/{field}", value.flat[0][field], budget)
    elif value.dtype.kind == "O":
        yield name, value if _is_cell_of_pictures(value) else _cell_texts(value)
    else:
        yield name, UNREADABLE if value.dtype.names else value


def _is_cell_of_pictures(cells: NDArray[Any]) -> bool:
    shapes = {c.shape if isinstance(c, np.ndarray) and c.dtype.kind in "biuf" else () for c in cells.flat}
    return len(shapes) == 1 and all(len(shape) == 2 and min(shape) > 1 for shape in shapes)


def _cell_texts(cells: NDArray[Any]) -> NDArray[Any]:
    """A cell array of strings is how MATLAB holds class names."""
    if not all(isinstance(c, np.ndarray) and c.dtype.kind == "U" and c.size <= 1 for c in cells.flat):
        return UNREADABLE
    return np.array(["".join(cell.flat) for cell in cells.flat], TEXT).reshape(cells.shape)
