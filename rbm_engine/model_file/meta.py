"""The JSON half of a model file: what the arrays mean, and how they were made."""

from typing import Annotated, Any

import orjson
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from rbm_engine.core.units import UnitType
from rbm_engine.data.framing import MAX_STROKE, Framing
from rbm_engine.data.inputs import Table
from rbm_engine.errors import ModelFileError

FORMAT_VERSION = 3
_DEEPEST_NESTING = 16

_Share = Annotated[float, Field(ge=0, le=1)]
_TABLE = TypeAdapter(Table)


class _Record(BaseModel):
    model_config = ConfigDict(strict=True, extra="ignore")


class RBMMeta(_Record):
    visible_type: UnitType = "binary"
    hidden_type: UnitType = "binary"
    label_units: NonNegativeInt = 0


class NumberMeta(_Record):
    mean: Annotated[float, Field(ge=-1e30, le=1e30)]
    scale: Annotated[float, Field(gt=0, le=1e30)]
    signed: bool


class NetworkMeta(_Record):
    layers: Annotated[list[UnitType], Field(min_length=1)]
    number: NumberMeta | None = None
    reconstructs: bool = False


class BeliefNetMeta(_Record):
    recognition: list[UnitType]
    generative: list[UnitType]
    top: RBMMeta


class FramingMeta(_Record):
    fill: Annotated[float, Field(gt=0.001, le=1)] = Framing.fill
    stroke: Annotated[float, Field(ge=0, le=MAX_STROKE)] = Framing.stroke
    centre_of_mass: Annotated[tuple[_Share, _Share], Field(strict=False)] | None = None


class _SplitMetrics(_Record):
    loss: float | None = None
    error_rate: _Share | None = None


class _Metrics(_Record):
    train: _SplitMetrics | None = None
    validation: _SplitMetrics | None = None
    test: _SplitMetrics | None = None


class _Epoch(_Record):
    stage: str
    epoch: NonNegativeInt


class Meta(_Record):
    """Checks the parts that code relies on. The rest of request, metrics and history is free JSON."""

    rbms: Annotated[list[RBMMeta], Field(min_length=1)]
    network: NetworkMeta | None = None
    belief_net: BeliefNetMeta | None = None
    classes: list[int] | list[str]
    image_shape: Annotated[list[PositiveInt], Field(min_length=2, max_length=2)] | None
    real_valued: bool = False
    framing: FramingMeta = FramingMeta()
    request: dict[str, Any]
    metrics: _Metrics
    history: list[_Epoch]


def parse(text: str) -> tuple[Meta, Table | None, dict[str, Any]]:
    """The checked record, any table that it describes, and the JSON that they came from."""
    try:
        document = orjson.loads(text)  # unlike `json`, refuses NaN, 1e999 and lone surrogates
    except orjson.JSONDecodeError as error:
        raise invalid(f"meta is not JSON ({error})") from error
    _check_version(document)
    _check_nesting(document)
    try:
        table = None if document.get("columns") is None else _TABLE.validate_python(document)
        return Meta.model_validate(document), table, document
    except ValidationError as error:
        first = error.errors()[0]
        raise invalid(f"meta.{'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def invalid(cause: str) -> ModelFileError:
    return ModelFileError(f"The model file is not valid: {cause}. Export the model again.")


def not_a_model(cause: str) -> ModelFileError:
    return ModelFileError(f"This is not a model file: {cause}. Give the .npz of an exported model.")


def _check_version(document: object) -> None:
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise not_a_model("its meta has no format_version of 1 or more")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"The model file has a newer format (version {version}) than this release reads "
            f"(version {FORMAT_VERSION}). Upgrade rbm-service."
        )


def _check_nesting(document: object) -> None:
    """Serialisers give up on deep JSON, and a model that loads must be one that can be shown."""
    level = [document]
    for _ in range(_DEEPEST_NESTING):
        parents = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        level = [child for parent in parents for child in parent]
    if level:
        raise invalid(f"meta is nested more than {_DEEPEST_NESTING} deep")
