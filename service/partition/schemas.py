"""Requests and replies about log Z."""

from pydantic import BaseModel, Field

from rbm_engine.partition import Method
from service.schema import Schema, Seed


class LogZOptions(Schema):
    method: Method | None = Field(None, description="By default, `exact` whenever the RBM is small enough")
    effort: float = Field(
        1, ge=0.1, le=1e6, description="Multiplies an estimate's time, to narrow its interval"
    )
    seed: Seed = 0


class ModelLogZOptions(LogZOptions):
    layer: int = Field(1, ge=1, description="Which RBM of the stack")


class LogZReply(BaseModel):
    log_z: float = Field(description="In nats")
    method: Method
    interval: list[float] = Field(min_length=2, max_length=2, description="Where the true value should lie")
    reliable: bool = Field(description="False when independent checks of an estimate disagree")
    effective_sample_size: float | None
    doubts: list[str] = Field(description="Each check that failed")
