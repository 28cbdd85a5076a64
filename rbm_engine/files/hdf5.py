"""HDF5, and with it MATLAB's -v7.3 files. Nothing outside the file is ever opened."""

from collections.abc import Iterator
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.archives import check_unpacked
from rbm_engine.files.failures import damage_reported, quoted
from rbm_engine.files.limits import Budget, Limits, check_depth
from rbm_engine.files.named_arrays import TEXT, UNREADABLE, Arrays

# deflate, shuffle, fletcher32, szip, nbit, scale-offset and LZF. Any other makes HDF5 search for a plug-in.
_BUILT_IN_FILTERS = {1, 2, 3, 4, 5, 6, 32000}


def read(file: IO[bytes], limits: Limits, *, matlab: bool = False) -> Arrays:
    budget = Budget(limits)
    size = file.seek(0, 2)
    with damage_reported("HDF5"), h5py.File(file, "r") as root:
        found = dict(_walk(root, (), {root.id}, budget))
        datasets = {name: item for name, item in found.items() if isinstance(item, h5py.Dataset)}
        for name, dataset in datasets.items():
            _check_storage(name, dataset, budget)
        check_unpacked(sum(dataset.nbytes for dataset in datasets.values() if dataset.shape), size, limits)
        load = _load_matlab if matlab else _load
        return {
            name: load(item) if name in datasets else UNREADABLE
            for name, item in found.items()
            if not name.startswith("#")  # where MATLAB keeps the contents of cells and objects
        }


def _walk(
    group: h5py.Group, path: tuple[str, ...], seen: set[object], budget: Budget
) -> Iterator[tuple[str, Any]]:
    """Everything that is not a plain group, by path. Only hard links are followed."""
    check_depth(len(path))
    budget.count(len(group))
    for key in group:
        name = "/".join((*path, key))
        link = group.get(key, getlink=True)
        if isinstance(link, h5py.ExternalLink):
            raise _refers_outside(name)
        if not isinstance(link, h5py.HardLink):
            continue
        item = group[key]
        if not isinstance(item, h5py.Group) or "MATLAB_sparse" in item.attrs:
            yield name, item
        elif item.id not in seen:
            seen.add(item.id)
            yield from _walk(item, (*path, key), seen, budget)


def _check_storage(name: str, dataset: h5py.Dataset, budget: Budget) -> None:
    # First, because asking a virtual data set for its shape can open its sources.
    if dataset.is_virtual or dataset.external:
        raise _refers_outside(name)
    storage = dataset.id.get_create_plist()
    if any(storage.get_filter(index)[0] not in _BUILT_IN_FILTERS for index in range(storage.get_nfilters())):
        raise InvalidInputError(
            f"The HDF5 array {quoted(name)} needs a compression plug-in. Save it with gzip compression."
        )
    budget.spend(dataset.shape or (), dataset.dtype.itemsize)
    Budget(budget.limits).spend(dataset.chunks or (), dataset.dtype.itemsize)


def _load(dataset: h5py.Dataset) -> NDArray[Any]:
    if dataset.shape is None:
        return UNREADABLE
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr("utf-8")[()], TEXT)
    return np.asarray(dataset[()]) if dataset.dtype.kind in "biuf" else UNREADABLE


def _load_matlab(dataset: h5py.Dataset) -> NDArray[Any]:
    """MATLAB writes column by column, so HDF5 sees the axes reversed."""
    kind = dataset.attrs.get("MATLAB_class")
    if "MATLAB_empty" in dataset.attrs or "MATLAB_object_decode" in dataset.attrs:
        return UNREADABLE
    if kind == b"char":
        rows = ["".join(map(chr, row)) for row in np.atleast_2d(dataset[()].T)]
        return np.array(rows)
    return _load(dataset).T


def _refers_outside(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"The HDF5 array {quoted(name)} links to other files, which is not accepted. "
        "Save the values in the file itself."
    )
