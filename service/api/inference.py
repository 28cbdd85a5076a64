"""Predict, encode, decode and reconstruct.

Options go in a JSON body beside the images. With any other body, they go in the query or the form.
"""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from rbm_engine.randomness import Randomness
from service.api.http.bodies import model_of, parse_array, read_images
from service.api.http.offload import INLINE_REPLY_NUMBERS, inline_batch, offload_unless
from service.api.http.openapi import NPY_REPLY, array_schema, takes_array, takes_images
from service.api.http.replies import array_reply
from service.api.http.routing import DirectRoute, store_of
from service.inputs import ImageOptions, as_rows
from service.schema import Images, Reply, Rows, Schema, Seed

Layer = Annotated[int | None, Field(ge=1, description="Which RBM of the stack, from 1; by default the top")]


class PredictOptions(ImageOptions):
    return_images: bool = Field(False, description="Add the images as the model saw them")


class ReconstructOptions(ImageOptions):
    layer: Layer = None


class EncodeOptions(ReconstructOptions):
    sample: bool = Field(False, description="Give sampled states, not probabilities")
    seed: Seed | None = None


class DecodeOptions(Schema):
    layer: Layer = None


class Predictions(Reply):
    classes: list[int] | list[str] = Field(description="What each column of `probabilities` stands for")
    labels: list[int] | list[str]
    confidence: list[float] = Field(description="The probability of each label")
    probabilities: Rows
    unfamiliar: list[bool] = Field(description="True for an image unlike the training data: doubt its label")
    images: Rows | None = Field(None, description="Only with `return_images`")


class Features(Reply):
    features: Rows


class Reconstructions(Images):
    error: list[float] = Field(description="Mean squared difference per pixel")


router = APIRouter(
    prefix="/v1/models/{model}", tags=["inference"], route_class=DirectRoute, responses=NPY_REPLY
)


@router.post("/predict", response_model=Predictions, openapi_extra=takes_images(PredictOptions))
async def predict(request: Request) -> Response:
    """Classify images. As .npy, the reply is the probabilities."""
    loaded, inputs, options = await read_images(request, PredictOptions)
    prediction = await request.scope["state"]["predictor"].predict(loaded, inputs)
    classes = loaded.model.classes

    def reply() -> Response:
        fields = {
            "model": loaded.id,
            "classes": classes,
            "labels": [classes[index] for index in prediction.indices.tolist()],
            "confidence": prediction.confidence,
            "probabilities": prediction.probabilities,
            "unfamiliar": prediction.unfamiliar,
        }
        if options.return_images:
            fields["images"] = inputs
        return array_reply(request, fields, "probabilities")

    numbers = prediction.probabilities.size + options.return_images * inputs.size
    return await offload_unless(numbers <= INLINE_REPLY_NUMBERS, reply)


@router.post("/encode", response_model=Features, openapi_extra=takes_images(EncodeOptions))
async def encode(request: Request) -> Response:
    """The hidden activities of the RBM stack."""
    loaded, inputs, options = await read_images(request, EncodeOptions)
    rbm = loaded.model.stack(options.layer)[-1]
    store_of(request).settings.check_reply(len(inputs) * rbm.hidden_units)

    def reply() -> Response:
        features = loaded.model.encode(inputs, options.layer)
        if options.sample:
            features = rbm.hidden.sample(features, Randomness(options.seed))
        return array_reply(request, {"model": loaded.id, "features": features}, "features")

    return await offload_unless(len(inputs) <= inline_batch(loaded), reply)


@router.post(
    "/decode",
    response_model=Images,
    openapi_extra=takes_array(
        DecodeOptions, "features", array_schema("As encode gives them"), [[0, 1] * 250]
    ),
)
async def decode(request: Request) -> Response:
    """The images that hidden activities stand for."""
    loaded, body, limits = await model_of(request), await request.body(), store_of(request).settings

    def reply() -> Response:
        array, options = parse_array(request, body, "features", DecodeOptions)
        features = as_rows(
            array, "features", loaded.model.stack(options.layer)[-1].hidden_units, None, limits
        )
        limits.check_reply(len(features) * loaded.model.width)
        images = loaded.model.decode(features, options.layer)
        return array_reply(request, {"model": loaded.id, "images": images}, "images")

    return await run_in_threadpool(reply)


@router.post("/reconstruct", response_model=Reconstructions, openapi_extra=takes_images(ReconstructOptions))
async def reconstruct(request: Request) -> Response:
    """Images encoded and decoded again, on the model's own scale."""
    loaded, inputs, options = await read_images(request, ReconstructOptions)

    def reply() -> Response:
        images, error = loaded.model.reconstruct(inputs, options.layer)
        return array_reply(request, {"model": loaded.id, "images": images, "error": error}, "images")

    return await offload_unless(2 * len(inputs) <= inline_batch(loaded), reply)
