"""Check the request, choose a method, and run it."""

from collections.abc import Callable

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.partition.crew import Crew
from rbm_engine.partition.estimate import annealed_log_z, annealed_seconds
from rbm_engine.partition.exact import enumerated_units, exact_seconds
from rbm_engine.partition.layers import with_precision
from rbm_engine.partition.result import LogZ, Method
from rbm_engine.partition.rounding import checked_exact_log_z
from rbm_engine.rbm import RBM

MAX_COUNTABLE_UNITS = 62  # states are numbered in int64


def log_partition(
    rbm: RBM,
    *,
    method: Method | None = None,
    seed: int = 0,
    effort: float = 1,
    visible_mean: Floats | None = None,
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
    _check_arrays(rbm, visible_mean)
    if not (0 < effort < np.inf and seed >= 0 and threads >= 1):
        raise EngineError("effort must be above 0, seed at least 0 and threads at least 1.")
    rbm, crew = with_precision(rbm, np.float64), Crew(threads, on_progress)
    with np.errstate(all="ignore"):
        if method == "exact":
            result = checked_exact_log_z(rbm, crew)
        else:
            result = annealed_log_z(rbm, visible_mean, effort, seed, crew)
    if not np.isfinite([result.log_z, *result.interval]).all():
        raise EngineError("The weights are so large that log Z overflows a 64-bit float; scale them down.")
    return result


def choose_method(rbm: RBM, method: Method | None = None, max_exact_units: int = 30) -> Method:
    """The method asked for, if it can be used; by default, exact whenever it is within the limit."""
    _check_unit_types(rbm)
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
    _check_arrays(rbm, None)
    with np.errstate(all="ignore"):
        return exact_seconds(rbm) if method == "exact" else annealed_seconds(rbm, effort)


def _check_unit_types(rbm: RBM) -> None:
    types = {rbm.visible_type, rbm.hidden_type}
    if "rectified" in types:
        raise UnsupportedError("Rectified units have no log Z; train with binary hidden units.")
    if rbm.hidden_type == "gaussian" and (rbm.visible_type == "gaussian" or rbm.label_units):
        raise UnsupportedError(
            "With Gaussian hidden units, log Z needs a binary visible layer that has no label units; "
            "train with binary hidden units."
        )


def _check_arrays(rbm: RBM, visible_mean: Floats | None) -> None:
    if rbm.weights.shape != (rbm.hidden_units, rbm.visible_units) or not rbm.weights.size:
        raise EngineError(
            f"The weights have shape {rbm.weights.shape}, with {rbm.hidden_units} hidden and "
            f"{rbm.visible_units} visible biases; give a hidden × visible matrix that is not empty."
        )
    if not 0 <= rbm.label_units < rbm.visible_units:
        raise EngineError(f"label_units must be fewer than the {rbm.visible_units} visible units.")
    if not all(np.isfinite(array).all() for array in (rbm.weights, rbm.visible_bias, rbm.hidden_bias)):
        raise EngineError("The weights or biases hold NaN or infinity; give finite numbers.")
    if visible_mean is not None and not (
        visible_mean.shape == (rbm.input_units,) and np.isfinite(visible_mean).all()
    ):
        raise EngineError(f"visible_mean must be {rbm.input_units} finite numbers, one for each input unit.")
