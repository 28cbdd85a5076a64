"""Predict, encode, decode and reconstruct.

Options go in a JSON body beside the images. With any other body, they go in the query or the form.
"""

from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response
from pydantic import Field

from rbm_engine.core.arrays import Floats
from service.api.http.batching import Call
from service.api.http.bodies import Body
from service.api.http.cases import Content, parse_array, shared_options
from service.api.http.openapi import NPY_REPLY, array_schema, takes_array, takes_images
from service.api.http.replies import JOB_REPLY
from service.api.http.routing import DirectRoute
from service.inputs import as_rows
from service.memory import reserve
from service.schema import CaseReply, Images, Rows, Schema
from service.tasks.inference import (
    Arrays,
    EncodeOptions,
    InferenceOptions,
    Layer,
    PredictOptions,
    ReconstructOptions,
)


class DecodeOptions(Schema):
    layer: Layer = None


class Predictions(Images):
    classes: list[int] | list[str] = Field(description="What each column of `probabilities` stands for")
    labels: list[int] | list[str]
    confidence: list[float] = Field(description="The probability of each label")
    probabilities: Rows
    unfamiliar: list[bool] = Field(description="True for an image unlike the training data: doubt its label")


class Features(CaseReply):
    features: Rows


class Reconstructions(Images):
    error: list[float] = Field(description="Mean squared difference per pixel, or per standardised column")


class Inference(Call[InferenceOptions]):
    def reply_width(self) -> int:
        return self.options.reply_width(self.model)

    def compute(self, cases: Floats) -> Arrays:
        return self.options.compute(self.loaded, cases)

    def fields(self, arrays: Arrays) -> dict[str, Any]:
        return self.options.reply(self.loaded, arrays)


class Predict(Inference):
    schema, task, main_array = PredictOptions, "predict", "probabilities"


class Encode(Inference):
    schema, task, main_array = EncodeOptions, "encode", "features"


class Reconstruct(Inference):
    schema, task = ReconstructOptions, "reconstruct"


class Decode(Call[DecodeOptions]):
    def read(self, body: Body) -> tuple[Content, DecodeOptions]:
        narrowest = min(rbm.hidden_units for rbm in self.model.rbms)
        array, fields = parse_array(body, "features", narrowest, self.limits)
        options = shared_options(DecodeOptions, fields)
        width = self.model.stack(options.layer)[-1].hidden_units
        return as_rows(array, "features", width, None, self.limits), options

    def convert(self, content: Content) -> Floats:
        assert isinstance(content, np.ndarray)
        reserve(0 if content.dtype.kind == "f" else 8 * content.size)
        return content

    def compute(self, cases: Floats) -> Arrays:
        return {"images": self.model.decode(cases, self.options.layer)}


router = APIRouter(
    prefix="/v1/models/{model}", tags=["inference"], route_class=DirectRoute, responses=NPY_REPLY
)


@router.post(
    "/predict", response_model=Predictions, responses=JOB_REPLY, openapi_extra=takes_images(PredictOptions)
)
async def predict(request: Request) -> Response:
    """Classify images. As .npy, the reply is the probabilities."""
    return await Predict.answer(request)


@router.post(
    "/encode", response_model=Features, responses=JOB_REPLY, openapi_extra=takes_images(EncodeOptions)
)
async def encode(request: Request) -> Response:
    """The hidden activities of the RBM stack."""
    return await Encode.answer(request)


@router.post(
    "/decode",
    response_model=Images,
    openapi_extra=takes_array(
        DecodeOptions, "features", array_schema("As encode gives them"), [[0, 1] * 250]
    ),
)
async def decode(request: Request) -> Response:
    """The images that hidden activities stand for."""
    return await Decode.answer(request)


@router.post(
    "/reconstruct",
    response_model=Reconstructions,
    responses=JOB_REPLY,
    openapi_extra=takes_images(ReconstructOptions),
)
async def reconstruct(request: Request) -> Response:
    """Images encoded and decoded again, on the model's own scale."""
    return await Reconstruct.answer(request)
