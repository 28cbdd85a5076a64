"""Training: checking a request, and running it with checkpoints and a live view of the weights."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import structlog
from pydantic import BaseModel, Field

from rbm_engine import model_file
from rbm_engine.core.rbm import RBM
from rbm_engine.data.dataset import Dataset, pool
from rbm_engine.data.inputs import Description, Pictures
from rbm_engine.errors import CheckpointError, InvalidInputError
from rbm_engine.files.npy import pack_arrays
from rbm_engine.model import Model
from rbm_engine.training.costs import cost, memory_bytes
from rbm_engine.training.loop.progress import Progress
from rbm_engine.training.recipe.options import ReaderOptions, TrainingOptions
from rbm_engine.training.recipe.resolving import resolve
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.run import train
from rbm_engine.training.sweep import Grid, plan, sweep
from service.errors import UnavailableError
from service.memory import reserve
from service.operations.reading import LINE_COST
from service.schema import Name
from service.store import Store
from service.store.aliases import check_name
from service.store.attempt import Attempt
from service.store.datasets import StoredDataset
from service.store.jobs import (
    MULTIPLY_ADDS_PER_SECOND,
    FilePurpose,
    Idempotency,
    Job,
    JobSpec,
    job_file,
    model_made_by,
)
from service.store.models import ModelSummary, Notes, model_key

log = structlog.get_logger()

READER_EPOCH_COST = 3 * MULTIPLY_ADDS_PER_SECOND
READER_MEMORY = 200e6
LIVE_WEIGHTS_SECONDS = 0.5
LARGEST_SHARE_OF_TIME = 0.02
"""What each kind of periodic save may take, however large the model or slow the storage."""


class _Subject(BaseModel):
    dataset: str | Annotated[list[str], Field(min_length=1, max_length=32)] = Field(
        description="A data set's id or name, or a list of them to pool"
    )
    name: Name | None = Field(None, description="A name to give the model, or to move to it")
    start_from: str | None = Field(None, description="The id or name of a model to go on training")
    sweep: Grid | None = Field(
        None,
        description='Values to compare, as in {"pretrain.epochs": [5, 20]}. Every combination is trained and '
        "ranked on validation, and the best is kept",
    )
    reader: ReaderOptions | None = Field(
        None,
        description="How a data set of keyed fields is learnt",
        exclude_if=lambda options: options is None,
    )


FIELD_OPTIONS = {
    "seed",
    "validation_fraction",
    "reader",
    "dataset",
    "start_from",
    "name",
    *Notes.model_fields,
}
"""Those that apply to keyed fields."""


class TrainingRequest(TrainingOptions, Notes, _Subject):
    """Only `dataset` is required. The preset and the data decide whatever is left out."""


def submit_training(store: Store, request: TrainingRequest, idempotency_key: str | None) -> Job:
    idempotency = None
    if idempotency_key:
        fingerprint = hashlib.sha256(request.model_dump_json(exclude_unset=True).encode()).hexdigest()
        idempotency = Idempotency(idempotency_key, fingerprint)
        if repeat := store.jobs.find_repeat(idempotency):
            return repeat
    datasets = _choose_datasets(store, request.dataset)
    dataset_ids = tuple(dataset.id for dataset in datasets)
    if datasets[0].label_kind == "text":
        return store.jobs.submit(*_reader_job(store, request, dataset_ids), idempotency)
    if request.reader:
        raise InvalidInputError(
            "reader is for a data set of keyed fields, and this is not one. Leave it out."
        )
    model_id = None if request.start_from is None else store.models.resolve(request.start_from)
    statistics = Statistics.pooled([store.datasets.statistics(dataset_id) for dataset_id in dataset_ids])
    start_from = store.cache.get(model_id).model if model_id else None
    request = _pinned(request, dataset_ids, model_id)
    first, job_cost, memory = _planned(request, statistics, start_from)
    check_name(request.name, can_predict=bool(first.classifier) and not first.is_autoencoder)
    if job_cost <= store.settings.max_job_cost:
        store.check_job_memory(memory)
    # What a sweep leaves out follows each run's own settings, so it stays unresolved.
    fields = (
        request.model_dump(mode="json", exclude_unset=True)
        if request.sweep
        else first.model_dump(mode="json")
    )
    spec = JobSpec("training", fields | {"name": request.name}, model_id, dataset_ids)
    return store.jobs.submit(spec, job_cost, idempotency)


def _reader_job(
    store: Store, request: TrainingRequest, dataset_ids: tuple[str, ...]
) -> tuple[JobSpec, float]:
    """A job on keyed fields, and its cost."""
    from rbm_engine.reading.reading import digit_model  # SciPy is slow to import

    if others := sorted(request.model_dump(exclude_defaults=True).keys() - FIELD_OPTIONS):
        raise InvalidInputError(f"Keyed fields train only the line reader, so leave out {', '.join(others)}.")
    model_id = store.models.resolve(request.start_from or "shipped")
    digit_model(store.cache.get(model_id).model)
    check_name(request.name, can_predict=True)
    reader = request.reader or ReaderOptions()
    request = _pinned(request, dataset_ids, model_id).model_copy(update={"reader": reader})
    count = sum(size for each in dataset_ids for _, size in store.datasets.describe(each).counts)
    spec = JobSpec("training", request.model_dump(mode="json", include=FIELD_OPTIONS), model_id, dataset_ids)
    return spec, (READER_EPOCH_COST + count * LINE_COST) * reader.epochs


def _planned(
    request: TrainingRequest, statistics: Statistics, start_from: Model | None
) -> tuple[TrainingOptions, float, float]:
    """The first or only run's resolved options, and the whole job's cost and memory."""
    if request.sweep is None:
        resolved = resolve(request, statistics, start_from)
        return resolved, cost(resolved, statistics), memory_bytes(resolved, statistics)
    runs = plan(request, request.sweep, statistics, start_from)
    memory = max(memory_bytes(run.resolved, statistics) for run in runs)
    return runs[0].resolved, sum(run.cost for run in runs), memory


def _pinned(request: TrainingRequest, dataset_ids: tuple[str, ...], model_id: str | None) -> TrainingRequest:
    """With ids for names, which may move, so that the request goes on meaning the same."""
    dataset = dataset_ids[0] if isinstance(request.dataset, str) else list(dataset_ids)
    return request.model_copy(update={"dataset": dataset, "start_from": model_id})


def _choose_datasets(store: Store, asked: str | list[str]) -> list[StoredDataset]:
    """Refuses those that cannot be loaded together."""
    chosen = list(map(store.datasets.describe, [asked] if isinstance(asked, str) else asked))
    if len({dataset.id for dataset in chosen}) < len(chosen):
        raise InvalidInputError(
            "A data set is listed twice, which would leak it into validation. List it once."
        )
    values = sum(count * dataset.width for dataset in chosen for _, count in dataset.counts)
    if len(chosen) > 1:
        store.settings.check("max_array_values", values, "The count of numbers in the pooled data")
    if len({dataset.label_kind == "text" for dataset in chosen}) > 1:
        raise InvalidInputError("Keyed fields cannot be pooled with other data. Train on each in turn.")
    return chosen


def run_training(spec: JobSpec, store: Store, attempt: Attempt) -> dict[str, Any]:
    started = time.monotonic()
    request = _pinned(TrainingRequest.model_validate(spec.request), spec.dataset_ids, spec.model_id)
    start_from = store.models.load(spec.model_id) if spec.model_id else None
    if request.reader and start_from:
        learn, shown = _on_fields(spec, store, request, start_from), start_from.description
    else:
        dataset = pool([store.datasets.load(dataset_id) for dataset_id in spec.dataset_ids])
        learn, shown = _on_cases(spec, attempt, request, dataset, start_from), dataset.description
    checkpoints = _PeriodicSave(store, attempt.job_id, "checkpoint", store.settings.checkpoint_seconds)
    live_weights = _PeriodicSave(store, attempt.job_id, "weights", LIVE_WEIGHTS_SECONDS)

    def on_progress(progress: Progress) -> None:
        if progress.epoch:
            attempt.add_epoch(progress.epochs_done, progress.epoch)
        if progress.checkpoint and checkpoints.is_due():
            # A resumed job does not go through the earlier epochs again, so record them first.
            attempt.report(progress.stage, progress.fraction, at_once=True)
            if checkpoints.save(progress.checkpoint):
                attempt.note_checkpoint()
        if live_weights.is_due():
            live_weights.save(lambda: _pack_weights(progress.first_layer, shown))
        attempt.report(progress.stage, progress.fraction)

    run = partial(learn, on_progress=on_progress)
    model = _from_checkpoint(run, store.files.find(job_file(attempt.job_id, "checkpoint")))
    model_id = model_made_by(attempt.job_id)
    attempt.save(model_key(model_id), model_file.dumps(model))
    notes = Notes(description=request.description, tags=request.tags)
    attempt.on_success = partial(
        store.models.record, model_id=model_id, summary=ModelSummary.of(model), notes=notes, name=request.name
    )
    return {"model": model_id, "metrics": model.metrics, "seconds": round(time.monotonic() - started, 3)}


def _on_cases(
    spec: JobSpec, attempt: Attempt, request: TrainingRequest, dataset: Dataset, start_from: Model | None
) -> Callable[..., Model]:
    resolved, _, memory = _planned(request, Statistics.of(dataset), start_from)
    # A job from an earlier release lacks the options that came later, and must show what it runs with.
    if not request.sweep and (fields := resolved.model_dump(mode="json")) != spec.request:
        attempt.record_request(fields)
    reserve(memory)
    learn = train if request.sweep is None else partial(sweep, grid=request.sweep)
    # Notes can change, so they stay out of the model's file, which cannot.
    options = request.model_copy(update={"sweep": None, **Notes().model_dump()})
    return partial(learn, dataset, options, start_from=start_from)


def _on_fields(
    spec: JobSpec, store: Store, request: TrainingRequest, start_from: Model
) -> Callable[..., Model]:
    from rbm_engine.reader_training.run import train_reader  # SciPy is slow to import

    reserve(READER_MEMORY)
    fields: dict[str, list[Any]] = {}
    for dataset_id in spec.dataset_ids:
        for name, split in store.datasets.load_fields(dataset_id).items():
            fields.setdefault(name, []).extend(split)
    model = replace(start_from, request=start_from.request | spec.request | Notes().model_dump())
    options = request.model_dump(include={"seed", "validation_fraction"})
    return partial(train_reader, model, fields, request.reader, limits=store.settings, **options)


def _from_checkpoint(run: Callable[..., Model], checkpoint: bytes | None) -> Model:
    if checkpoint:
        log.info("resuming from a checkpoint")
        try:
            return run(resume=checkpoint)
        except CheckpointError as error:
            log.warning("starting again", cause=str(error))
    return run()


class _PeriodicSave:
    def __init__(self, store: Store, job_id: str, purpose: FilePurpose, seconds: float) -> None:
        self._files = store.files
        self._key = job_file(job_id, purpose)
        self._seconds = seconds
        self._due_at = time.monotonic() + seconds

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def save(self, make: Callable[[], bytes]) -> bool:
        """Says whether it did. Storage that is down may be back by the time that the model needs it."""
        started = time.monotonic()
        try:
            self._files.write(self._key, make())
        except UnavailableError:
            return False
        finally:
            took = time.monotonic() - started
            self._due_at = time.monotonic() + max(self._seconds, took / LARGEST_SHARE_OF_TIME)
        return True


def _pack_weights(rbm: RBM, inputs: Description) -> bytes:
    image_shape = np.array(inputs.shape if isinstance(inputs, Pictures) else (), int)
    return pack_arrays({"weights": rbm.weights[:, : inputs.units("binary").size], "image_shape": image_shape})
