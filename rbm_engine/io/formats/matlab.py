"""MATLAB's .mat files, of versions 5 to 7.3."""

import tempfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.io.failures import damage_reported
from rbm_engine.io.formats import hdf5, matlab_checks
from rbm_engine.io.formats.budget import UNREADABLE, Arrays, Budget
from rbm_engine.io.limits import Limits


def read(file: IO[bytes], limits: Limits) -> Arrays:
    """Arrays have the shapes that MATLAB shows. A struct's field is named "struct/field"."""
    if file.read(128)[124:] in (b"\x00\x02IM", b"\x02\x00MI"):
        return hdf5.read(file, limits, matlab=True)
    budget = Budget(limits)
    with damage_reported(".mat"), tempfile.TemporaryFile() as checked:
        matlab_checks.copy_checked(file, checked, budget)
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
        yield name, _cell_texts(value, budget)
    else:
        yield name, UNREADABLE if value.dtype.names else value


def _cell_texts(cells: NDArray[Any], budget: Budget) -> NDArray[Any]:
    """A cell array of strings is how MATLAB holds class names."""
    if not all(isinstance(c, np.ndarray) and c.dtype.kind == "U" and c.size <= 1 for c in cells.flat):
        return UNREADABLE
    texts = ["".join(cell.flat) for cell in cells.flat]
    budget.spend(cells.shape, 4 * max(map(len, texts), default=0))
    return np.array(texts, str).reshape(cells.shape)
