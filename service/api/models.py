"""Listing, moving, naming and picturing models."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Form, Path, Query, Request, Response, UploadFile
from pydantic import BaseModel, Field

from rbm_engine import model_file
from rbm_engine.datasets import ReadOptions
from rbm_engine.drawing.curves import training_curves
from rbm_engine.drawing.mosaic import weight_mosaic
from rbm_engine.files.npy import check_npz, is_model_file
from rbm_engine.weights.arrays import WeightOptions
from rbm_engine.weights.reader import read_weights_as_model
from service.api.http.bodies import read_as_file
from service.api.http.openapi import BINARY, PNG_REPLY, Replies
from service.api.http.replies import png_reply
from service.api.http.routing import CheckedRoute, validated
from service.api.http.state import ModelDependency, ModelReference, StoreDependency
from service.limits import Limits
from service.memory import reserve
from service.schema import Name, ScaleQuery, Schema
from service.store.aliases import Alias
from service.store.database import Page
from service.store.models import ModelQuery, Notes, StoredModel


class History(BaseModel):
    model: str
    epochs: list[dict[str, Any]] = Field(description="One record for each epoch of each stage")


class ModelUpload(WeightOptions, Notes):
    file: UploadFile = Field(description="A model file, as exported, or another program's weights")
    image_shape: str | None = Field(
        None, description="With weights: the pictures' height and width, as 16x16"
    )
    name: Name | None = Field(None, description="A name to give it, or to move to it")


class AliasTarget(Schema):
    model: str = Field(description="A model's id or name")


router = APIRouter(prefix="/v1", tags=["models"], route_class=CheckedRoute)

AliasName = Annotated[Name, Path(description="The name", examples=["production"])]
FILE_REPLY: Replies = {200: {"content": {"application/octet-stream": BINARY}}}


class WeightsQuery(ScaleQuery):
    layer: int = Field(1, ge=1, description="Which RBM; units of upper ones are projected to pixels")


class CurvesQuery(Schema):
    scale: int = Field(1, ge=1, le=4, description="Enlargement")


@router.get("/models")
def list_models(store: StoreDependency, query: Annotated[ModelQuery, Query()]) -> Page[StoredModel]:
    """List models, newest first."""
    return store.models.page(query)


@router.post("/models", status_code=201)
def import_model(
    store: StoreDependency,
    upload: Annotated[ModelUpload, Form(media_type="multipart/form-data")],
    response: Response,
) -> StoredModel:
    """Store a model file that this or another service exported, or the weights of a binary RBM."""
    reserve(upload.file.size or 0)
    data = upload.file.file.read()
    if is_model_file(data):
        check_npz(data, store.settings)
    else:
        data = _from_weights(data, upload, store.settings)
    model_id = store.models.add(data, upload.name, upload)
    store.cache.drop_outdated()
    response.headers["Location"] = f"/v1/models/{model_id}"
    return store.models.describe(model_id)


def _from_weights(data: bytes, upload: ModelUpload, limits: Limits) -> bytes:
    options = WeightOptions(**upload.model_dump(include=set(WeightOptions.model_fields)))
    shape = validated(ReadOptions, {"image_shape": upload.image_shape}).height_and_width
    read = partial(read_weights_as_model, options=options, image_shape=shape, limits=limits)
    return model_file.dumps(read_as_file(data, read, limits))


@router.get("/models/{model}")
def show_model(store: StoreDependency, reference: ModelReference) -> StoredModel:
    """A model's shape, names, request and errors."""
    return store.models.describe(reference)


@router.patch("/models/{model}")
def annotate_model(
    store: StoreDependency,
    reference: ModelReference,
    notes: Annotated[Notes, Body(examples=[{"tags": ["digits"]}])],
) -> StoredModel:
    """Replace a model's description, its tags, or both."""
    return store.models.annotate(reference, notes)


@router.delete("/models/{model}", status_code=204)
def delete_model(
    store: StoreDependency,
    reference: ModelReference,
    names: Annotated[bool, Query(description="Delete all its names too")] = False,
) -> None:
    """Delete a model, and the name used here. Refused while it has another name or a job needs it."""
    store.models.delete(reference, names)
    store.cache.drop_outdated()


@router.get("/models/{model}/history")
def show_history(loaded: ModelDependency) -> History:
    """What was measured after each epoch of training."""
    return History(model=loaded.id, epochs=loaded.model.history)


@router.get("/models/{model}/model.npz", response_class=Response, responses=FILE_REPLY)
def export_model(store: StoreDependency, reference: ModelReference) -> Response:
    """The model's file, which plain NumPy opens."""
    model_id = store.models.resolve(reference)
    return _attachment(store.models.read_file(model_id), f"{model_id}.npz")


@router.get("/models/{model}/model.onnx", response_class=Response, responses=FILE_REPLY)
def export_onnx(loaded: ModelDependency) -> Response:
    """The model as an ONNX graph, from `images` to `probabilities` and `features`."""
    from rbm_engine.model_file.onnx_graph import to_onnx  # onnx is slow to import

    reserve(4 * loaded.size)  # the weights are copied into the nodes, the graph, the model and the bytes
    return _attachment(to_onnx(loaded.model), f"{loaded.id}.onnx")


def _attachment(content: bytes, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")


@router.get("/models/{model}/weights.png", response_class=Response, responses=PNG_REPLY)
def draw_weights(
    request: Request, loaded: ModelDependency, query: Annotated[WeightsQuery, Query()]
) -> Response:
    """A tile for each hidden unit, showing what it responds to."""
    return png_reply(request, loaded.id, lambda: weight_mosaic(loaded.model, query.layer, query.scale))


@router.get("/models/{model}/curves.png", response_class=Response, responses=PNG_REPLY)
def draw_curves(
    request: Request, loaded: ModelDependency, query: Annotated[CurvesQuery, Query()]
) -> Response:
    """The training history as charts."""
    return png_reply(request, loaded.id, lambda: training_curves(loaded.model.history, query.scale))


@router.get("/aliases/{name}")
def show_alias(store: StoreDependency, name: AliasName) -> Alias:
    """The model that a name stands for, and each one that it has stood for."""
    return store.aliases.get(name)


@router.put("/aliases/{name}")
def set_alias(
    store: StoreDependency,
    name: AliasName,
    target: Annotated[AliasTarget, Body(examples=[{"model": "default"}])],
) -> Alias:
    """Point a name at a model. `default` takes only one that can predict."""
    # Loading it shows that its file is whole, before any request depends on that.
    loaded = store.cache.get(store.models.resolve(target.model))
    alias = store.aliases.set(name, loaded.id)
    store.cache.drop_outdated()
    return alias


@router.post("/aliases/{name}/rollback")
def roll_back_alias(store: StoreDependency, name: AliasName) -> Alias:
    """Undo a name's last move. Each further call goes back another step, past any deleted model."""
    store.cache.get(store.aliases.previous(name))  # refuses a damaged file
    alias = store.aliases.roll_back(name)
    store.cache.drop_outdated()
    return alias


@router.delete("/aliases/{name}", status_code=204)
def delete_alias(store: StoreDependency, name: AliasName) -> None:
    """Remove a name. Its model stays."""
    store.aliases.delete(name)
    store.cache.drop_outdated()
