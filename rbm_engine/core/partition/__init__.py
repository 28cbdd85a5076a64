"""The log partition function, log Z: summed exactly for a small RBM, estimated for any other."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rbm_engine.core.arrays import as_floats
from rbm_engine.core.partition.ais import annealed_log_z, annealed_seconds
from rbm_engine.core.partition.diagnostics import LogZ, Method
from rbm_engine.core.partition.exact import enumerated_units, exact_log_z, exact_seconds
from rbm_engine.core.partition.threads import Threads
from rbm_engine.core.rbm import RBM
from rbm_engine.core.units import Binary, joined
from rbm_engine.errors import EngineError, UnsupportedError

__all__ = ["LogZ", "Method", "choose_method", "estimated_seconds", "log_partition"]

MAX_COUNTABLE_UNITS = 62  # states are numbered in int64


def log_partition(
    rbm: RBM,
    *,
    method: Method | None = None,
    seed: int = 0,
    effort: float = 1,
    visible_mean: ArrayLike | None = None,
    max_exact_units: int = 30,
    threads: int = 1,
    on_progress: Callable[[float], object] | None = None,
) -> LogZ:
    """log Σ exp(goodness) over every state of the RBM.

    `seed`, `effort` (a multiple of the usual time) and `visible_mean` (the training data's mean for each
    input unit) matter only to an estimate. `threads` never changes the result. `on_progress(fraction)` is
    called on this thread several times a second, and cancels the work by raising.
    """
    method = choose_method(rbm, method, max_exact_units)
    visible_mean = None if visible_mean is None else as_floats(visible_mean, "visible means")
    sizes = (rbm.visible_units, joined(*rbm.visible.blocks[:-1]).size)  # with any label units, or without
    if visible_mean is not None and not (
        visible_mean.ndim == 1 and len(visible_mean) in sizes and np.isfinite(visible_mean).all()
    ):
        raise EngineError(f"visible_mean must be {sizes[0]} finite numbers, one for each visible unit.")
    if not (0 < effort < np.inf and seed >= 0 and threads >= 1):
        raise EngineError("effort must be above 0, seed at least 0 and threads at least 1.")
    rbm, pool = rbm.astype(np.float64), Threads(threads, on_progress)
    with np.errstate(all="ignore"):
        if method == "exact":
            result = exact_log_z(rbm, pool)
        else:
            result = annealed_log_z(rbm, visible_mean, effort, seed, pool)
    if not np.isfinite([result.log_z, *result.interval]).all():
        raise EngineError("The weights are so large that log Z overflows a 64-bit float; scale them down.")
    return result


def choose_method(rbm: RBM, method: Method | None = None, max_exact_units: int = 30) -> Method:
    """The method asked for, if it can be used; by default, exact whenever it is within the limit."""
    _check_rbm(rbm)
    if method not in ("exact", "ais", None):
        raise EngineError(f"There is no method {method!r}; use 'exact' or 'ais'.")
    units, limit = enumerated_units(rbm), min(max_exact_units, MAX_COUNTABLE_UNITS)
    if method == "exact" and units > limit:
        raise EngineError(
            f"Exact log Z is limited to {limit} units in the smaller binary layer (max_exact_units), "
            f"and this RBM has {units}; use the method 'ais'."
        )
    return method or ("exact" if units <= limit else "ais")


def estimated_seconds(rbm: RBM, method: Method, effort: float = 1) -> float:
    """Rough time on one core, once the exact method's kernel has been loaded."""
    choose_method(rbm, method, MAX_COUNTABLE_UNITS)
    with np.errstate(all="ignore"):
        return exact_seconds(rbm) if method == "exact" else annealed_seconds(rbm, effort)


def _check_rbm(rbm: RBM) -> None:
    shape, layers = rbm.weights.shape, (rbm.hidden.size, rbm.visible.size)
    if not (shape == layers == (rbm.hidden_units, rbm.visible_units) and all(shape)):
        raise EngineError(
            f"Weights of shape {shape} do not fit {rbm}, with {rbm.hidden_units} hidden and "
            f"{rbm.visible_units} visible biases; give a hidden × visible matrix that is not empty."
        )
    if not all(np.isfinite(array).all() for array in rbm.arrays):
        raise EngineError("The weights or biases hold NaN or infinity; give finite numbers.")
    for layer in (rbm.visible, rbm.hidden):
        layer.log_sum(np.zeros((1, layer.size)))  # refuses units that have no closed sum
    if not (isinstance(rbm.hidden, Binary) or isinstance(rbm.visible, Binary)):
        raise UnsupportedError(
            "With Gaussian hidden units, log Z needs a binary visible layer that has no categories or label "
            "units; train with binary hidden units."
        )
