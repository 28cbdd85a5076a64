"""Log Z of a matrix or of a stored model."""

from contextlib import suppress
from dataclasses import asdict
from functools import partial

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from rbm_engine.core.arrays import Floats
from rbm_engine.core.partition import Method, choose_method, estimated_seconds, log_partition
from rbm_engine.core.rbm import RBM
from rbm_engine.weights.arrays import WeightReading
from service.errors import UnavailableError
from service.limits import Limits, usable_cores
from service.memory import borrowed
from service.operations.operation import Fields, Operation, Report, Work
from service.schema import Schema, Seed
from service.store.jobs import MULTIPLY_ADDS_PER_SECOND, JobSpec

CHAIN_BYTES = 80 * 2**20
BYTES_PER_WEIGHT = 32
"""The chains and tables of log Z take about this much, and copies of the weights this much more."""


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


class LogZOptions(Schema):
    method: Method | None = Field(None, description="By default, `exact` whenever the RBM is small enough")
    effort: float = Field(
        1, ge=0.1, le=1e6, description="Multiplies an estimate's time, to narrow its interval"
    )
    seed: Seed = 0

    def cost_for(self, rbm: RBM, limits: Limits) -> float:
        method = choose_method(rbm, self.method, limits.max_exact_units)
        return estimated_seconds(rbm, method, self.effort) * MULTIPLY_ADDS_PER_SECOND

    def log_z(self, rbm: RBM, visible_mean: Floats | None, limits: Limits, report: Report) -> Fields:
        with borrowed(CHAIN_BYTES + BYTES_PER_WEIGHT * rbm.weights.size):
            found = log_partition(
                rbm,
                method=self.method,
                seed=self.seed,
                effort=self.effort,
                visible_mean=visible_mean,
                max_exact_units=limits.max_exact_units,
                threads=usable_cores(),
                on_progress=partial(report, "log Z"),
            )
        return asdict(found)


def log_z_of_matrix(spec: JobSpec, limits: Limits, report: Report) -> Fields:
    asked = dict(spec.request)
    rbm = RBM.from_weights(**spec.arrays, label_units=asked.pop("label_units"))
    about = {
        "visible_units": rbm.visible_units,
        "hidden_units": rbm.hidden_units,
        "reading": asked.pop("reading", None),
    }
    return LogZOptions(**asked).log_z(rbm, None, limits, report) | about


class LogZOfModel(Operation, LogZOptions):
    """Log Z of one of a model's RBMs. With the default options, it is worked out once and kept."""

    kind = "log_z"
    tag = "log Z"
    reply = LogZReply
    needs_api_key = True

    layer: int = Field(1, ge=1, description="Which RBM of the stack")

    def cost(self, work: Work) -> float:
        if self._is_default and self._kept(work):
            return 0
        return self.cost_for(work.model.stack(self.layer)[-1], work.store.settings)

    def run(self, work: Work) -> Fields:
        if self._is_default and (kept := self._kept(work)):
            return kept
        rbm, mean = work.model.stack(self.layer)[-1], work.model.input_mean if self.layer == 1 else None
        found = self.log_z(rbm, mean, work.store.settings, work.report)
        with suppress(UnavailableError):  # the answer is good even if it cannot be kept
            if self._is_default or self._improves_on_kept(found, rbm, work):
                self._keep(found, work)
        return found

    @property
    def _is_default(self) -> bool:
        return not self.model_dump(exclude={"layer"}, exclude_defaults=True)

    def _improves_on_kept(self, found: Fields, rbm: RBM, work: Work) -> bool:
        """A reliable value replaces a doubtful one. With none kept, it must be as good as the default's."""
        if not found["reliable"]:
            return False
        if kept := self._kept(work):
            return not kept["reliable"]
        is_countable = choose_method(rbm, None, work.store.settings.max_exact_units) == "exact"
        return found["method"] == "exact" or (not is_countable and self.effort >= 1)

    def _keep(self, found: Fields, work: Work) -> None:
        """The first layer's fields are stored as they are, and each other layer's under its number."""
        stored = work.store.models.known_log_z(work.loaded.id) or {}
        added = found if self.layer == 1 else {str(self.layer): found}
        work.store.models.keep_log_z(work.loaded.id, stored | added)

    def _kept(self, work: Work) -> Fields | None:
        """From an earlier request, or else from training. An imported model's metrics may hold anything."""
        stored, trained = work.store.models.known_log_z(work.loaded.id) or {}, work.model.metrics.get("log_z")
        for known in [stored, trained] if self.layer == 1 else [stored.get(str(self.layer))]:
            with suppress(ValidationError):
                return LogZReply.model_validate(known).model_dump()
        return None
