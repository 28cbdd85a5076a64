"""Score and evaluate."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Request, Response
from pydantic import Field

from rbm_engine.errors import InvalidInputError
from rbm_engine.model import inpainting
from service.api.http.bodies import receive_body
from service.api.http.cases import model_of, parse, to_cases
from service.api.http.offload import offload
from service.api.http.openapi import NPY_REPLY, takes_images
from service.api.http.replies import JOB_REPLY, answer_or_queue
from service.api.http.routing import CheckedRoute, ModelReference, StoreDependency, store_of, validated
from service.api.http.tables import has_cells, read_work
from service.inputs import ImageOptions
from service.schema import CaseReply, Schema
from service.store.datasets import StoredDataset
from service.store.jobs import Work
from service.tasks.partition import LogZReply
from service.tasks.scoring import Evaluation, has_likelihood, likelihood_cost

VALUE_COST = 500
"""In multiply-adds: loading one value of a data set, and matching it to the model's columns."""


class Scores(CaseReply):
    free_energy: list[float]
    log_likelihood: list[float] = Field(description="In nats, under the first RBM")
    unfamiliar: list[bool] = Field(description="True for a case unlike the training data")
    log_z: LogZReply = Field(description="The value that the likelihoods rest on")
    stack_bound: list[float] | None = Field(
        None, description="A Monte Carlo lower bound on the log-likelihood under a whole stack of RBMs"
    )
    top_log_z: LogZReply | None = Field(None, description="The top RBM's, which the bounds rest on")


WithStack = Annotated[bool, Field(description="Also a stack's bound, which takes about ten times as long")]


class ScoreOptions(ImageOptions):
    stack: WithStack = True


class EvaluateRequest(Schema):
    dataset: str = Field(description="A data set's id or name")
    split: Literal["train", "validation", "test"] | None = Field(
        None, description="By default, the last of these that the data set has"
    )
    log_likelihood: bool = Field(True, description="Also the mean log-likelihood, which needs log Z")
    stack: WithStack = True


router = APIRouter(
    prefix="/v1/models/{model}", tags=["scoring"], route_class=CheckedRoute, responses=JOB_REPLY
)


@router.post("/score", response_model=Scores, responses=NPY_REPLY, openapi_extra=takes_images(ScoreOptions))
async def score(request: Request) -> Response:
    """Free energy and log-likelihood. A model's first score may be a job, which works out its log Z."""
    store = store_of(request)
    loaded, body = await model_of(request), await receive_body(request, store.settings)
    model = loaded.model

    def reply() -> Response:
        if has_cells(body, model):
            work, _, cost = read_work("score", loaded, body, ScoreOptions, store.settings)
        else:
            content, fields = parse(body, model, store.settings)
            cases = to_cases(content, model, options := validated(ScoreOptions, fields), store.settings)
            work, cost = Work("score", {"stack": options.stack}, loaded.id, arrays={"images": cases}), 0
        cases = work.arrays["images"]
        cost += inpainting.cost(model, inpainting.count_incomplete(cases)) + model.cost_of(cases)
        return answer_or_queue(request, work, cost + likelihood_cost(work, store, len(cases)))

    return await offload(reply)


@router.post("/evaluate", response_model=Evaluation)
def evaluate(
    request: Request,
    store: StoreDependency,
    reference: ModelReference,
    body: Annotated[EvaluateRequest, Body(examples=[{"dataset": "mnist-5k", "split": "test"}])],
) -> Response:
    """Loss, error rate, confusion matrix and mean log-likelihood on one split of a data set."""
    loaded, dataset = store.cache.get(reference), store.datasets.describe(body.dataset)
    # A table's columns are matched by name, so the data set may have more.
    if dataset.width < loaded.model.width or (
        dataset.width > loaded.model.width and loaded.model.image_shape
    ):
        raise InvalidInputError(
            f"The data set has {dataset.width} values a case, but the model takes {loaded.model.width}."
        )
    if loaded.model.classifier and (unknown := set(dataset.classes) - set(loaded.model.classes)):
        raise InvalidInputError(
            f"The model lacks the data set's class {unknown.pop()!r}. Use the same labels."
        )
    split, count = _choose_split(dataset, body.split)
    with_likelihood = body.log_likelihood and has_likelihood(loaded.model)
    resolved = {"dataset": body.dataset, "split": split, "log_likelihood": with_likelihood}
    work = Work("evaluate", resolved | {"stack": body.stack}, loaded.id, (dataset.id,))
    incomplete = min(count, sum(dataset.gaps.values()))
    loading = VALUE_COST * dataset.width * sum(size for _, size in dataset.counts)
    cost: float = loading + 2 * (count * loaded.model.cost + inpainting.cost(loaded.model, incomplete))
    cost += likelihood_cost(work, store, count) if with_likelihood else 0
    return answer_or_queue(request, work, cost)


def _choose_split(dataset: StoredDataset, asked: str | None) -> tuple[str, int]:
    counts = {split: count for split, count in dataset.counts if count}
    split = asked or list(counts)[-1]
    if split not in counts:
        raise InvalidInputError(f"The data set has no {split} split; choose {' or '.join(counts)}.")
    return split, counts[split]
