"""Requests and replies about how well a model fits data."""

from typing import Literal

from pydantic import Field

from service.inference.schemas import Reply
from service.partition.schemas import LogZReply
from service.schema import Schema


class Scores(Reply):
    free_energy: list[float]
    log_likelihood: list[float] = Field(description="In nats, under the first RBM")
    log_z: LogZReply = Field(description="The value that the likelihoods rest on")


class EvaluateRequest(Schema):
    dataset: str = Field(description="A data set's id or name")
    split: Literal["train", "validation", "test"] | None = Field(
        None, description="By default, the last of these that the data set has"
    )
    log_likelihood: bool = Field(True, description="Also the mean log-likelihood, which needs log Z")


class Evaluation(Reply):
    dataset: str
    split: str
    count: int = Field(description="Cases in the split")
    classes: list[int] | list[str]
    loss: float | None = Field(None, description="Mean cross-entropy; null with no classifier or no labels")
    error_rate: float | None = None
    confusion_matrix: list[list[int]] | None = Field(None, description="A row for each true class")
    class_error_rates: list[float | None] | None = None
    log_likelihood: float | None = Field(None, description="Mean, in nats; null if the first RBM has none")
    log_z: LogZReply | None = None
