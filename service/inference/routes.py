"""Predict, encode, decode and reconstruct."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from rbm_engine.gibbs import sample_units
from rbm_engine.randomness import Randomness
from service.http.direct import DirectRoute
from service.http.replies import array_reply
from service.http.routing import backend_of
from service.inference.bodies import model_of, parse_array, read_images
from service.inference.brevity import BRIEF_REPLY_NUMBERS, brief_batch, off_loop_unless
from service.inference.documentation import NPY_REPLY, array_schema, takes_array, takes_images
from service.inference.images import as_rows
from service.inference.schemas import (
    DecodeOptions,
    EncodeOptions,
    Features,
    Images,
    Predictions,
    PredictOptions,
    Reconstructions,
    ReconstructOptions,
)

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
    return await off_loop_unless(numbers <= BRIEF_REPLY_NUMBERS, reply)


@router.post("/encode", response_model=Features, openapi_extra=takes_images(EncodeOptions))
async def encode(request: Request) -> Response:
    """The hidden activities of the RBM stack."""
    loaded, inputs, options = await read_images(request, EncodeOptions)
    rbm = loaded.model.stack(options.layer)[-1]
    backend_of(request).settings.check_reply(len(inputs) * rbm.hidden_units)

    def reply() -> Response:
        features = loaded.model.encode(inputs, options.layer)
        if options.sample:
            features = sample_units(rbm.hidden_type, features, Randomness(options.seed))
        return array_reply(request, {"model": loaded.id, "features": features}, "features")

    return await off_loop_unless(len(inputs) <= brief_batch(loaded), reply)


@router.post(
    "/decode",
    response_model=Images,
    openapi_extra=takes_array(
        DecodeOptions, "features", array_schema("As encode gives them"), [[0, 1] * 250]
    ),
)
async def decode(request: Request) -> Response:
    """The images that hidden activities stand for."""
    loaded, body, limits = await model_of(request), await request.body(), backend_of(request).settings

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

    return await off_loop_unless(2 * len(inputs) <= brief_batch(loaded), reply)
