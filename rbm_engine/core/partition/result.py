"""What every method returns."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Method: TypeAlias = Literal["exact", "ais"]


@dataclass(frozen=True)
class LogZ:
    """log Z in nats. `doubts` has a sentence for each check that failed, and is empty when `reliable`."""

    log_z: float
    method: Method
    interval: tuple[float, float]
    reliable: bool = True
    effective_sample_size: float | None = None
    doubts: tuple[str, ...] = ()
