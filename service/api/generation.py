"""Sample and inpaint."""

import re
from functools import partial
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from rbm_engine.core.arrays import Floats
from rbm_engine.drawing.grid import image_grid
from rbm_engine.errors import LimitError
from rbm_engine.model import inpainting, sampling
from rbm_engine.model.sampling import DEFAULT_STEPS
from service.api.http.bodies import Body, parse_json, receive_body
from service.api.http.cases import model_of, parse, parse_array, to_cases
from service.api.http.offload import offload
from service.api.http.openapi import NPY_REPLY, takes_images
from service.api.http.replies import JOB_REPLY, PNG_REPLY, WhileWanted, answer_or_queue, png_reply, work_slot
from service.api.http.routing import CheckedRoute, ModelReference, StoreDependency, store_of, validated
from service.api.http.tables import has_cells, holds_file, read_work
from service.errors import UnsupportedMediaError
from service.inputs import ImageOptions, as_inputs, as_rows
from service.limits import Limits
from service.schema import Images, ScaleQuery, Schema, Seed
from service.store import Store
from service.store.cache import LoadedModel
from service.store.jobs import MULTIPLY_ADDS_PER_SECOND, Work
from service.tasks.tables import cases_of


class SampleRequest(Schema):
    count: int = Field(1, ge=1, description="How many images, in all or from each start")
    steps: int = Field(DEFAULT_STEPS, ge=1, le=10**9, description="Gibbs sweeps for each")
    label: int | str | None = Field(None, description="The class to draw; by default, any")
    seed: Seed | None = None


class SampleOptions(SampleRequest, ImageOptions):
    pass


class SamplesQuery(SampleRequest, ScaleQuery):
    count: int = Field(60, ge=1, description="How many images")
    seed: Seed = 0


router = APIRouter(prefix="/v1/models/{model}", tags=["generation"], route_class=CheckedRoute)

LONGEST_PICTURE_SECONDS = 10
_STARTS = re.compile(rb'"(images|rows|pictures)"\s*:\s*[\[{"]')


def _sample_body() -> dict[str, Any]:
    described = takes_images(SampleOptions)
    body = described["requestBody"]
    body["content"]["application/json"]["example"] = {"count": 2, "seed": 0}
    return described | {"requestBody": body | {"required": False}}


@router.post("/sample", response_model=Images, responses=NPY_REPLY | JOB_REPLY, openapi_extra=_sample_body())
async def sample(request: Request) -> Response:
    """Draw new images from the model. Given images or rows, `count` chains start from each of them."""
    store, limits = store_of(request), store_of(request).settings
    loaded, body = await model_of(request), await receive_body(request, limits)

    def reply() -> Response:
        starts = None
        if not body.files and body.data.strip() in (b"", b"null"):
            asked = validated(SampleOptions, {**body.fields})
        elif not (holds_file(body) or _STARTS.search(body.data)):
            asked = validated(SampleOptions, {**body.fields, **parse_json(body.data, limits)})
        elif has_cells(body, loaded.model):
            work, asked, _ = read_work("sample", loaded, body, SampleOptions, limits)
            starts = cases_of(work, loaded.model, store)
        else:
            content, fields = parse(body, loaded.model, limits)
            asked = validated(SampleOptions, fields)
            starts = to_cases(content, loaded.model, asked, limits)
        return answer_or_queue(request, *_plan_sampling(store, loaded, asked, starts))

    return await offload(reply)


@router.get("/samples.png", response_class=Response, responses=PNG_REPLY)
def draw_samples(
    request: Request,
    store: StoreDependency,
    reference: ModelReference,
    query: Annotated[SamplesQuery, Query()],
) -> Response:
    """A grid of new images."""
    loaded = store.cache.get(reference)
    work, cost = _plan_sampling(store, loaded, query)
    if cost > LONGEST_PICTURE_SECONDS * MULTIPLY_ADDS_PER_SECOND:
        raise LimitError(
            f"The picture would take over the limit of {LONGEST_PICTURE_SECONDS} s. "
            "Lower count or steps, or use POST …/sample, which runs as a job."
        )

    @work_slot()
    def draw() -> bytes:
        return image_grid(
            sampling.sample(
                loaded.model, **work.request, on_progress=partial(WhileWanted().report, "sampling")
            ),
            loaded.model.image_shape,
            query.scale,
        )

    return png_reply(request, loaded.id, draw)


@router.post(
    "/inpaint",
    response_model=Images,
    responses=NPY_REPLY | JOB_REPLY,
    openapi_extra=takes_images(ImageOptions, gaps=True),
)
async def inpaint(request: Request) -> Response:
    """Fill in unknown pixels, or a table's gaps. Known ones come back unchanged."""
    limits = store_of(request).settings
    loaded, body = await model_of(request), await receive_body(request, limits)
    model = loaded.model

    def reply() -> Response:
        if has_cells(body, model):
            work, _, cost = read_work("inpaint", loaded, body, ImageOptions, limits)
        else:
            work, cost = _read_images_with_gaps(loaded, body, limits), 0
        incomplete = inpainting.count_incomplete(work.arrays["images"])
        return answer_or_queue(request, work, cost + inpainting.cost(model, incomplete))

    return await offload(reply)


def _read_images_with_gaps(loaded: LoadedModel, body: Body, limits: Limits) -> Work:
    if body.files:
        raise UnsupportedMediaError("A picture's file has no unknown pixels. Send images with null for each.")
    array, fields = parse_array(body, "images", loaded.model.width, limits, gaps=True)
    options = validated(ImageOptions, fields)
    rows = as_rows(array, "images", loaded.model.width, loaded.model.image_shape, limits)
    limits.check("max_generated_images", len(rows), "The number of images")
    images = rows.astype(np.float64)
    # Bad pixels are refused now, and not by a job later.
    as_inputs(images, loaded.model, options.pixel_range, limits, gaps=True)
    return Work("inpaint", options.model_dump(), loaded.id, arrays={"images": images})


def _plan_sampling(
    store: Store, loaded: LoadedModel, asked: SampleRequest, starts: Floats | None = None
) -> tuple[Work, float]:
    chains = asked.count * (1 if starts is None else len(starts))
    store.settings.check("max_generated_images", chains, "count" if starts is None else "count × the starts")
    # A trial of one sweep refuses a wrong label or model now, and not in a job later.
    sampling.sample(loaded.model, count=1, steps=1, label=asked.label)
    arguments = asked.model_dump(include=set(SampleRequest.model_fields))
    work = Work("sample", arguments, loaded.id, arrays={} if starts is None else {"starts": starts})
    return work, sampling.cost(loaded.model, chains, asked.steps, asked.label)
