"""Log Z of a matrix or of a stored model, at once or as a job."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

from rbm_engine.arrays import Floats
from rbm_engine.partition import LogZ, choose_method, estimated_seconds, log_partition
from rbm_engine.rbm import RBM
from service.backend import Backend
from service.cores import usable_cores
from service.jobs.work import MULTIPLY_ADDS_A_SECOND, Runner, Work
from service.partition.schemas import ModelLogZOptions

USUAL_REQUEST = ModelLogZOptions().model_dump()
"""The request whose answer is kept with each model."""


def usual_log_z(model_id: str) -> Work:
    return Work("log_z", USUAL_REQUEST, model_id)


def log_z_cost(work: Work, backend: Backend) -> float:
    if _kept(work, backend):
        return 0
    rbm, _ = _subject(work, backend)
    method = choose_method(rbm, work.request["method"], backend.settings.max_exact_units)
    return estimated_seconds(rbm, method, work.request["effort"]) * MULTIPLY_ADDS_A_SECOND


def run_log_z(work: Work, backend: Backend, runner: Runner) -> dict[str, Any]:
    if kept := _kept(work, backend):
        return kept
    rbm, visible_mean = _subject(work, backend)
    found = log_partition(
        rbm,
        method=work.request["method"],
        seed=work.request["seed"],
        effort=work.request["effort"],
        visible_mean=visible_mean,
        max_exact_units=backend.settings.max_exact_units,
        threads=usable_cores(),
        on_progress=partial(runner.report, "log Z"),
    )
    if _is_usual(work) or _improves_on_kept(work, found, backend):
        backend.registry.keep_log_z(work.model, asdict(found))
    return asdict(found)


def _is_usual(work: Work) -> bool:
    return work.model_id is not None and work.request == USUAL_REQUEST


def _improves_on_kept(work: Work, found: LogZ, backend: Backend) -> bool:
    """Asking with more effort is how a caller mends a doubtful value."""
    if not (found.reliable and work.model_id and work.request["layer"] == 1):
        return False
    kept = backend.registry.known_log_z(work.model_id)
    return kept is not None and not kept["reliable"]


def _kept(work: Work, backend: Backend) -> dict[str, Any] | None:
    return backend.registry.known_log_z(work.model) if _is_usual(work) else None


def _subject(work: Work, backend: Backend) -> tuple[RBM, Floats | None]:
    """The RBM, and its data's means if they are known."""
    if work.model_id is None:
        return replace(RBM.from_weights(**work.arrays), label_units=work.request["label_units"]), None
    model, layer = backend.models.get(work.model_id).model, work.request["layer"]
    return model.stack(layer)[-1], model.input_mean if layer == 1 else None
