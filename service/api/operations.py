"""The one path of every operation's route: read the cases, find the cost, then do the work or queue it."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from pydantic.alias_generators import to_snake

from rbm_engine.drawing.grid import image_grid
from rbm_engine.errors import LimitError
from service.api.http import shortcuts
from service.api.http.bodies import Body, receive_body
from service.api.http.cases import read_cases, read_numbers
from service.api.http.openapi import ARRAY_REPLY, JOB_REPLY, PNG_REPLY, request_of
from service.api.http.replies import cost_with_reply, form_wanted, png_reply, write_reply
from service.api.http.routing import DirectRoute
from service.api.http.state import ModelDependency, load_model, state_of, store_of
from service.api.http.waiting import answer_or_accept, is_long, submit, work_slot
from service.operations import OPERATIONS
from service.operations.cases import NO_VALUES, Cases
from service.operations.generation import Sample, SampleOptions
from service.operations.operation import Operation, RowByRow, Work
from service.schema import ScaleQuery, Seed
from service.store.cache import LoadedModel
from service.store.jobs import MULTIPLY_ADDS_PER_SECOND, Job, JobSpec
from service.store.results import memory_to_store

LONGEST_PICTURE_SECONDS = 10

router = APIRouter(prefix="/v1/models/{model}")


def _add_route(kind: type[Operation]) -> None:
    row_by_row = kind if issubclass(kind, RowByRow) else None

    async def answer(request: Request) -> Response:
        loaded = await load_model(request, request.scope["path_params"]["model"])
        body = await receive_body(request, store_of(request).settings)
        reply = await _take_shortcut(request, row_by_row, loaded, body) if row_by_row else None
        return reply or await answer_or_accept(request, partial(_begin, request, kind, loaded, body))

    router.add_api_route(
        f"/{kind.path()}",
        answer,
        methods=["POST"],
        name=to_snake(kind.__name__),
        tags=[kind.tag],
        description=kind.__doc__,
        response_model=kind.reply,
        responses=JOB_REPLY | (ARRAY_REPLY if kind.main_arrays else {}),
        openapi_extra=request_of(kind),
        route_class_override=DirectRoute,
    )


for each in OPERATIONS.values():
    _add_route(each)


def _begin(request: Request, kind: type[Operation], loaded: LoadedModel, body: Body) -> Response | Job:
    store = store_of(request)
    asked, cases = read_cases(body, kind, loaded.model, store.settings)
    operation = asked.resolved(work := Work(store, loaded, cases))
    if is_long(cost := cost_with_reply(operation, work, as_json=form_wanted(request) != "npy")):
        operation.check(work)
        size = operation.reply_size(work)
        store.check_job_memory(loaded.memory_for(len(cases), size) + memory_to_store(size, store.settings))
        spec = JobSpec(kind.kind, operation.model_dump(), loaded.id, operation.dataset_ids, cases.to_arrays())
        return submit(request, spec, cost)
    with work_slot():
        fields = operation.run(work)
    if isinstance(operation, RowByRow):
        state_of(request).metrics.batches.append(len(cases))
    return write_reply(request, operation, work, fields)


async def _take_shortcut(
    request: Request, kind: type[RowByRow], loaded: LoadedModel, body: Body
) -> Response | None:
    def read() -> shortcuts.Question:
        operation, cases = read_numbers(body, kind, loaded.model, store_of(request).settings)
        work = Work(store_of(request), loaded, cases)
        return operation, work, partial(write_reply, request, operation, work)

    form = form_wanted(request)
    # CSV is written cell by cell, which is too slow for the event loop.
    if form == "csv" or not shortcuts.is_small(body, 0 if body.is_array else len(body.data)):
        return None
    reply = await shortcuts.answer_lone_image(request, kind, loaded, body) if form == "json" else None
    if reply or not (body.is_array or body.is_json):
        return reply
    return await shortcuts.answer_with_others(request, read, as_json=form == "json")


class SamplesQuery(SampleOptions, ScaleQuery):
    count: int = Field(60, ge=1, description="How many images")
    seed: Seed = 0


@router.get("/samples.png", tags=[Sample.tag], response_class=Response, responses=PNG_REPLY)
def draw_samples(
    request: Request, loaded: ModelDependency, query: Annotated[SamplesQuery, Query()]
) -> Response:
    """A grid of new images."""
    sample = Sample(**query.model_dump(exclude={"scale"}))
    work = Work(store_of(request), loaded, Cases(NO_VALUES))
    if sample.cost(work) > LONGEST_PICTURE_SECONDS * MULTIPLY_ADDS_PER_SECOND:
        raise LimitError(
            f"The picture would take over the limit of {LONGEST_PICTURE_SECONDS} s. "
            "Lower count or steps, or use POST …/sample, which runs as a job."
        )

    @work_slot()
    def draw() -> bytes:
        return image_grid(sample.run(work)["images"], work.model.image_shape, query.scale)

    return png_reply(request, work.loaded.id, draw)
