"""Requests for new images."""

from pydantic import Field

from rbm_engine.sampling import DEFAULT_STEPS
from service.schema import ScaleQuery, Schema, Seed


class SampleRequest(Schema):
    count: int = Field(1, ge=1, description="How many images")
    steps: int = Field(DEFAULT_STEPS, ge=1, le=10**9, description="Gibbs sweeps for each")
    label: int | str | None = Field(None, description="The class to draw; by default, any")
    seed: Seed | None = None


class SamplesQuery(SampleRequest, ScaleQuery):
    count: int = Field(60, ge=1, description="How many images")
    seed: Seed = 0
