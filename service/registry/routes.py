"""Listing, moving, naming and picturing models."""

from typing import Annotated

from fastapi import APIRouter, Body, Form, Path, Query, Request, Response
from pydantic import Field

from rbm_engine.drawing.curves import training_curves
from rbm_engine.drawing.mosaic import weight_mosaic
from rbm_engine.io.npy import check_npz
from service.database.paging import Page, PageQuery
from service.http.replies import BINARY, PNG_REPLY, png_reply
from service.http.routing import BackendDependency, CheckedRoute
from service.names import Name
from service.registry.schemas import Alias, AliasTarget, History, ModelReference, ModelUpload, StoredModel
from service.schema import ScaleQuery, Schema

router = APIRouter(prefix="/v1", tags=["models"], route_class=CheckedRoute)

AliasName = Annotated[Name, Path(description="The name", examples=["production"])]


class WeightsQuery(ScaleQuery):
    layer: int = Field(1, ge=1, description="Which RBM; units of upper ones are projected to pixels")


class CurvesQuery(Schema):
    scale: int = Field(1, ge=1, le=4, description="Enlargement")


@router.get("/models")
def list_models(backend: BackendDependency, query: Annotated[PageQuery, Query()]) -> Page[StoredModel]:
    """List models, newest first."""
    return backend.registry.page(query)


@router.post("/models", status_code=201)
def import_model(
    backend: BackendDependency,
    upload: Annotated[ModelUpload, Form(media_type="multipart/form-data")],
    response: Response,
) -> StoredModel:
    """Store a model file that this or another service exported."""
    data = upload.file.file.read()
    check_npz(data, backend.settings)
    model_id = backend.registry.add(data, upload.name)
    backend.models.drop_outdated()
    response.headers["Location"] = f"/v1/models/{model_id}"
    return backend.registry.describe(model_id)


@router.get("/models/{model}")
def show_model(backend: BackendDependency, reference: ModelReference) -> StoredModel:
    """A model's shape, names, request and errors."""
    return backend.registry.describe(reference)


@router.delete("/models/{model}", status_code=204)
def delete_model(backend: BackendDependency, reference: ModelReference) -> None:
    """Delete a model, and the name used here. Refused while it has another name or a job needs it."""
    backend.registry.delete(reference)
    backend.models.drop_outdated()


@router.get("/models/{model}/history")
def show_history(backend: BackendDependency, reference: ModelReference) -> History:
    """What was measured after each epoch of training."""
    loaded = backend.models.get(reference)
    return History(model=loaded.id, epochs=loaded.model.history)


@router.get(
    "/models/{model}/model.npz",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": BINARY}}},
)
def export_model(backend: BackendDependency, reference: ModelReference) -> Response:
    """The model's file, which plain NumPy opens."""
    model_id = backend.registry.resolve(reference)
    headers = {"Content-Disposition": f'attachment; filename="{model_id}.npz"'}
    return Response(
        backend.registry.read_file(model_id), headers=headers, media_type="application/octet-stream"
    )


@router.get("/models/{model}/weights.png", response_class=Response, responses=PNG_REPLY)
def draw_weights(
    request: Request,
    backend: BackendDependency,
    reference: ModelReference,
    query: Annotated[WeightsQuery, Query()],
) -> Response:
    """A tile for each hidden unit, showing what it responds to."""
    loaded = backend.models.get(reference)
    return png_reply(request, loaded.id, lambda: weight_mosaic(loaded.model, query.layer, query.scale))


@router.get("/models/{model}/curves.png", response_class=Response, responses=PNG_REPLY)
def draw_curves(
    request: Request,
    backend: BackendDependency,
    reference: ModelReference,
    query: Annotated[CurvesQuery, Query()],
) -> Response:
    """The training history as charts."""
    loaded = backend.models.get(reference)
    return png_reply(request, loaded.id, lambda: training_curves(loaded.model.history, query.scale))


@router.put("/aliases/{name}")
def set_alias(
    backend: BackendDependency,
    name: AliasName,
    target: Annotated[AliasTarget, Body(examples=[{"model": "default"}])],
) -> Alias:
    """Point a name at a model, to promote it or to roll back."""
    model_id = backend.registry.set_alias(name, target.model)
    backend.models.drop_outdated()
    return Alias(name=name, model=model_id)


@router.delete("/aliases/{name}", status_code=204)
def delete_alias(backend: BackendDependency, name: AliasName) -> None:
    """Remove a name. Its model stays."""
    backend.registry.delete_alias(name)
    backend.models.drop_outdated()
