"""How much one request may ask for. Each limit is a setting, above real use."""

from functools import cache

import joblib
from pydantic import Field

from rbm_engine.files.limits import MEBIBYTE
from rbm_engine.files.limits import Limits as FileLimits
from service import memory


class Limits(FileLimits):
    max_body_bytes: int = Field(512 * MEBIBYTE, gt=0, description="Size of a request's body")
    max_read_seconds: int = Field(120, gt=0, description="Time that reading one upload may take")
    max_batch_pictures: int = Field(1_000, gt=0, description="Pictures in one request")
    max_exact_units: int = Field(30, ge=0, le=50, description="Units in the smaller layer, for exact log Z")
    max_job_cost: int = Field(10**14, gt=0, description="Multiply-adds in one job, with its memory priced in")
    max_queued_jobs: int = Field(1_000, gt=0, description="Jobs waiting for a worker")
    max_concurrent_requests: int = Field(1_000, gt=0, description="Requests in progress in one API process")

    def reserve(self, size: float) -> None:
        memory.reserve(size)


@cache
def usable_cores() -> int:
    """Cores that this process may use, within its affinity mask and its container's CPU quota."""
    return int(joblib.cpu_count())
