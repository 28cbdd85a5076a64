"""A piece of work, in a form that can be done at once or stored for a worker."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from rbm_engine.arrays import Floats
from service.jobs.schemas import Kind

Lane: TypeAlias = Literal["long", "short"]
FilePurpose: TypeAlias = Literal["arrays", "checkpoint", "weights"]

MULTIPLY_ADDS_A_SECOND = 3e10
SHORT_LANE_SECONDS = 60


@dataclass(frozen=True)
class Work:
    """Models and data sets are pinned by id, since a name may move while the job waits."""

    kind: Kind
    request: dict[str, Any]
    model_id: str | None = None
    dataset_ids: tuple[str, ...] = ()
    arrays: dict[str, Floats] = field(default_factory=dict)

    @property
    def model(self) -> str:
        assert self.model_id is not None, "this kind of work always has a model"
        return self.model_id

    def lane(self, cost: float) -> Lane:
        """Each worker runs one job from each lane, so short work never waits for long."""
        is_short = self.kind != "training" and cost < SHORT_LANE_SECONDS * MULTIPLY_ADDS_A_SECOND
        return "short" if is_short else "long"


class Runner:
    """Where work runs. This one is a request's own thread, where nobody follows the progress."""

    def report(self, stage: str, fraction: float) -> None:
        """Note the progress. Raises if the work should stop."""


def model_made_by(job_id: str) -> str:
    """The same on every try, so that a crash leaves no stray file."""
    return job_id.replace("job", "model")


def job_file(job_id: str, purpose: FilePurpose) -> str:
    """The storage key of a file that lasts only as long as its job."""
    return f"jobs/{job_id}.{purpose}.npz"
