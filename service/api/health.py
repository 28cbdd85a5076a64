"""Health checks and metrics."""

from contextlib import suppress
from typing import Literal, TypeAlias

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from service.api.http.state import StoreDependency, load_model, state_of
from service.errors import UnavailableError
from service.store.aliases import DEFAULT_NAME
from service.store.models import model_key, shipped_id

router = APIRouter(tags=["health"])

State: TypeAlias = Literal["ok", "unavailable"]


class Live(BaseModel):
    live: bool


class Ready(BaseModel):
    ready: bool


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(description="`degraded` can predict, but cannot run jobs")
    version: str
    database: State
    storage: State
    workers: int = Field(description="Workers that are alive")


@router.get("/health/live")
@router.get("/v2/health/live", tags=["open inference"])
async def check_live() -> Live:
    """200 while the process answers at all."""
    return Live(live=True)


@router.get("/health/ready")
@router.get("/v2/health/ready", tags=["open inference"])
async def check_ready(request: Request) -> Ready:
    """200 while the service can predict and is not shutting down."""
    if state_of(request).stopping.is_set():
        raise UnavailableError("The service is shutting down.")
    loaded = await load_model(request, DEFAULT_NAME)
    if not (loaded.model.classifier or loaded.model.regressor):
        raise UnavailableError(
            "`default` names a model that cannot predict. PUT /v1/aliases/default moves it."
        )
    return Ready(ready=True)


@router.get("/health")
async def check_health(request: Request, store: StoreDependency) -> Health:
    """200 once the service can predict, with the state of all that it depends on."""
    await check_ready(request)
    health = Health(
        status="degraded",
        version=request.app.version,
        database="unavailable",
        storage="unavailable",
        workers=0,
    )
    with suppress(UnavailableError):
        health.workers, health.database = len(await run_in_threadpool(store.workers.living)), "ok"
    with suppress(UnavailableError):
        await run_in_threadpool(store.files.probe, model_key(shipped_id()))
        health.storage, health.status = "ok", "ok" if health.workers else "degraded"
    return health


@router.get("/metrics", response_class=PlainTextResponse)
def show_metrics(request: Request, store: StoreDependency) -> Response:
    """Latency, batch sizes, queue depth and job outcomes, for Prometheus."""
    return Response(state_of(request).metrics.render(store), media_type=CONTENT_TYPE_LATEST)
