"""The protocol's messages. Clients add fields and parameters of their own, which are ignored."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, Field, WithJsonSchema

OutputName: TypeAlias = Literal["labels", "confidence", "probabilities", "unfamiliar", "features"]


class InputTensor(BaseModel):
    name: Literal["images"]
    shape: list[Annotated[int, Field(ge=1, lt=2**31)]] = Field(max_length=8)
    datatype: str
    data: Annotated[Any, WithJsonSchema({"type": "array", "items": {}})] = None
    """Already an array: no Python object is made for each number."""
    parameters: dict[str, Any] = Field(default_factory=dict)


class RequestedOutput(BaseModel):
    name: OutputName
    parameters: dict[str, Any] = Field(default_factory=dict)


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    inputs: list[InputTensor] = Field(min_length=1, max_length=1)
    outputs: list[RequestedOutput] | None = Field(None, max_length=5)


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[Any] | None = None
    parameters: dict[str, Any] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[OutputTensor]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str] = Field(description="The id of the model that has this name")
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(BaseModel):
    name: str
    ready: bool


class Error(BaseModel):
    error: str
