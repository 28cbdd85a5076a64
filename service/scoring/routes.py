"""Score and evaluate."""

from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from starlette.concurrency import run_in_threadpool

from rbm_engine.errors import InvalidInputError
from service.datasets.schemas import StoredDataset
from service.http.routing import BackendDependency, CheckedRoute, backend_of
from service.inference.bodies import read_images
from service.inference.documentation import NPY_REPLY, takes_images
from service.inference.schemas import ImageOptions
from service.jobs.dispatch import JOB_REPLY, answer_or_queue
from service.jobs.work import Work
from service.partition.tasks import log_z_cost, usual_log_z
from service.registry.schemas import ModelReference
from service.scoring.schemas import EvaluateRequest, Evaluation, Scores
from service.scoring.tasks import has_likelihood, run_evaluate, run_score

router = APIRouter(
    prefix="/v1/models/{model}", tags=["scoring"], route_class=CheckedRoute, responses=JOB_REPLY
)


@router.post("/score", response_model=Scores, responses=NPY_REPLY, openapi_extra=takes_images(ImageOptions))
async def score(request: Request) -> Response:
    """Free energy and log-likelihood. A model's first score may be a job, which works out its log Z."""
    backend = backend_of(request)
    loaded, inputs, _ = await read_images(request, ImageOptions)

    def reply() -> Response:
        cost = log_z_cost(usual_log_z(loaded.id), backend) + len(inputs) * loaded.model.rbms[0].weights.size
        work = Work("score", {}, loaded.id, arrays={"images": inputs})
        return answer_or_queue(request, run_score, work, cost, "log_likelihood")

    return await run_in_threadpool(reply)


@router.post("/evaluate", response_model=Evaluation)
def evaluate(
    request: Request,
    backend: BackendDependency,
    reference: ModelReference,
    body: Annotated[EvaluateRequest, Body(examples=[{"dataset": "mnist-5k", "split": "test"}])],
) -> Response:
    """Loss, error rate, confusion matrix and mean log-likelihood on one split of a data set."""
    loaded, dataset = backend.models.get(reference), backend.datasets.describe(body.dataset)
    if dataset.width != loaded.model.width:
        raise InvalidInputError(
            f"The data set has {dataset.width} values a case, but the model takes {loaded.model.width}."
        )
    if loaded.model.classifier and (unknown := set(dataset.classes) - set(loaded.model.classes)):
        raise InvalidInputError(
            f"The model lacks the data set's class {unknown.pop()!r}. Use the same labels."
        )
    split, count = _choose_split(dataset, body.split)
    with_likelihood = body.log_likelihood and has_likelihood(loaded.model)
    cost = 2 * count * loaded.cost + (log_z_cost(usual_log_z(loaded.id), backend) if with_likelihood else 0)
    resolved = {"dataset": body.dataset, "split": split, "log_likelihood": with_likelihood}
    return answer_or_queue(request, run_evaluate, Work("evaluate", resolved, loaded.id, (dataset.id,)), cost)


def _choose_split(dataset: StoredDataset, asked: str | None) -> tuple[str, int]:
    counts = {split: count for split, count in dataset.counts if count}
    split = asked or list(counts)[-1]
    if split not in counts:
        raise InvalidInputError(f"The data set has no {split} split; choose {' or '.join(counts)}.")
    return split, counts[split]
