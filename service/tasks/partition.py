"""Log Z of a matrix or of a stored model."""

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from rbm_engine.core.arrays import Floats
from rbm_engine.core.partition import LogZ, Method, choose_method, estimated_seconds, log_partition
from rbm_engine.core.rbm import RBM
from rbm_engine.weights.arrays import WeightReading
from service.errors import UnavailableError
from service.limits import usable_cores
from service.memory import borrowed
from service.schema import Schema, Seed
from service.store import Store
from service.store.attempt import Reporter
from service.store.jobs import MULTIPLY_ADDS_PER_SECOND, Work

CHAIN_BYTES = 80 * 2**20
BYTES_PER_WEIGHT = 32
"""The chains and tables of log Z take about this much, and copies of the weights this much more."""


class LogZOptions(Schema):
    method: Method | None = Field(None, description="By default, `exact` whenever the RBM is small enough")
    effort: float = Field(
        1, ge=0.1, le=1e6, description="Multiplies an estimate's time, to narrow its interval"
    )
    seed: Seed = 0


class ModelLogZOptions(LogZOptions):
    layer: int = Field(1, ge=1, description="Which RBM of the stack")


class LogZReply(BaseModel):
    log_z: FiniteFloat = Field(description="In nats")
    method: Method
    interval: list[float] = Field(min_length=2, max_length=2, description="Where the true value should lie")
    reliable: bool = Field(description="False when independent checks of an estimate disagree")
    effective_sample_size: float | None
    doubts: list[str] = Field(description="Each check that failed")


class MatrixLogZReply(LogZReply):
    visible_units: int
    hidden_units: int
    reading: WeightReading


def default_log_z(model_id: str, layer: int = 1) -> Work:
    """The request whose answer is kept with the model."""
    return Work("log_z", ModelLogZOptions(layer=layer).model_dump(), model_id)


def log_z_cost(work: Work, store: Store) -> float:
    if _kept(work, store):
        return 0
    rbm, _ = _subject(work, store)
    method = choose_method(rbm, work.request["method"], store.settings.max_exact_units)
    return estimated_seconds(rbm, method, work.request["effort"]) * MULTIPLY_ADDS_PER_SECOND


def run_log_z(work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
    if kept := _kept(work, store):
        return kept
    rbm, visible_mean = _subject(work, store)
    with borrowed(CHAIN_BYTES + BYTES_PER_WEIGHT * rbm.weights.size):
        found = log_partition(
            rbm,
            method=work.request["method"],
            seed=work.request["seed"],
            effort=work.request["effort"],
            visible_mean=visible_mean,
            max_exact_units=store.settings.max_exact_units,
            threads=usable_cores(),
            on_progress=partial(reporter.report, "log Z"),
        )
    with suppress(UnavailableError):  # the answer is good even if it cannot be kept
        if _is_default(work) or _improves_on_kept(work, rbm, found, store):
            _keep(work, found, store)
    if work.model_id:
        return asdict(found)
    sizes = {"visible_units": rbm.visible_units, "hidden_units": rbm.hidden_units}
    return asdict(found) | sizes | {"reading": work.request.get("reading")}


def _is_default(work: Work) -> bool:
    return (
        work.model_id is not None and work.request == default_log_z(work.model, work.request["layer"]).request
    )


def _improves_on_kept(work: Work, rbm: RBM, found: LogZ, store: Store) -> bool:
    """A reliable value replaces a doubtful one. With none kept, it must be as good as the default's."""
    if work.model_id is None or not found.reliable:
        return False
    default = default_log_z(work.model, work.request["layer"])
    if kept := _kept(default, store):
        return not kept["reliable"]
    is_countable = choose_method(rbm, None, store.settings.max_exact_units) == "exact"
    return found.method == "exact" or (
        not is_countable and work.request["effort"] >= default.request["effort"]
    )


def _keep(work: Work, found: LogZ, store: Store) -> None:
    """The first layer's fields are stored as they are, and each other layer's under its number."""
    layer, stored = work.request["layer"], store.models.known_log_z(work.model) or {}
    store.models.keep_log_z(
        work.model, stored | (asdict(found) if layer == 1 else {str(layer): asdict(found)})
    )


def _kept(work: Work, store: Store) -> dict[str, Any] | None:
    """From an earlier request, or else from training. An imported model's metrics may hold anything."""
    if not _is_default(work):
        return None
    layer, stored = work.request["layer"], store.models.known_log_z(work.model) or {}
    trained = store.cache.get(work.model).model.metrics.get("log_z")
    for known in [stored, trained] if layer == 1 else [stored.get(str(layer))]:
        with suppress(ValidationError):
            return LogZReply.model_validate(known).model_dump()
    return None


def _subject(work: Work, store: Store) -> tuple[RBM, Floats | None]:
    """The RBM, and its data's means if they are known."""
    if work.model_id is None:
        return RBM.from_weights(**work.arrays, label_units=work.request["label_units"]), None
    model, layer = store.cache.get(work.model_id).model, work.request["layer"]
    return model.stack(layer)[-1], model.input_mean if layer == 1 else None
