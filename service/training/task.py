"""Trains a model in a worker, leaving checkpoints and a live view of the weights on the way."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import structlog

from rbm_engine import model_file
from rbm_engine.dataset import Dataset
from rbm_engine.errors import CheckpointError
from rbm_engine.model import Model
from rbm_engine.rbm import RBM
from rbm_engine.training.progress import Progress
from rbm_engine.training.run import train
from service.backend import Backend
from service.errors import UnavailableError
from service.jobs.attempt import Attempt
from service.jobs.work import FilePurpose, Work, job_file, model_made_by
from service.registry.registry import model_key
from service.storage import pack_arrays
from service.training.planning import load_inputs
from service.training.schemas import TrainingRequest

log = structlog.get_logger()

LIVE_WEIGHTS_SECONDS = 0.5
STORAGE_RETRY_SECONDS = 0.5
LARGEST_SHARE_OF_TIME = 0.02
"""What each kind of periodic save may take, however large the model or slow the storage."""


def run_training(work: Work, backend: Backend, attempt: Attempt) -> dict[str, Any]:
    started = time.monotonic()
    request = TrainingRequest.model_validate(work.request)
    dataset, start_from = load_inputs(backend, work.dataset_ids, work.model_id)
    checkpoints = _PeriodicSave(backend, attempt.job_id, "checkpoint", backend.settings.checkpoint_seconds)
    live_weights = _PeriodicSave(backend, attempt.job_id, "weights", LIVE_WEIGHTS_SECONDS)

    def on_progress(progress: Progress) -> None:
        if progress.epoch:
            attempt.add_epoch(progress.epochs_done, progress.epoch)
        if progress.checkpoint and checkpoints.is_due():
            # A resumed job does not go through the earlier epochs again, so record them first.
            attempt.report(progress.stage, progress.fraction, at_once=True)
            checkpoints.save(progress.checkpoint)
        if live_weights.is_due():
            live_weights.save(lambda: _pack_weights(progress.first_layer, dataset))
        attempt.report(progress.stage, progress.fraction)

    run = partial(train, dataset, request, start_from=start_from, on_progress=on_progress)
    model = _from_checkpoint(run, backend.storage.find(job_file(attempt.job_id, "checkpoint")))
    model_id = model_made_by(attempt.job_id)
    _store(
        backend, attempt, model_key(model_id), model_file.dumps(model), patience=time.monotonic() - started
    )
    attempt.on_success = lambda connection: backend.registry.record(connection, model_id, model, request.name)
    return {"model": model_id, "metrics": model.metrics, "seconds": round(time.monotonic() - started, 3)}


def _from_checkpoint(run: Callable[..., Model], checkpoint: bytes | None) -> Model:
    if checkpoint:
        log.info("resuming from a checkpoint")
        try:
            return run(resume=checkpoint)
        except CheckpointError as error:
            log.warning("starting again", cause=str(error))
    return run()


def _store(backend: Backend, attempt: Attempt, key: str, data: bytes, patience: float) -> None:
    """Storage that is down is worth waiting for about as long as training again would take."""
    deadline = time.monotonic() + patience
    while True:
        attempt.report("saving", 1.0, at_once=True)
        try:
            return backend.storage.write(key, data)
        except UnavailableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(STORAGE_RETRY_SECONDS)


class _PeriodicSave:
    def __init__(self, backend: Backend, job_id: str, purpose: FilePurpose, seconds: float) -> None:
        self._storage = backend.storage
        self._key = job_file(job_id, purpose)
        self._seconds = seconds
        self._due_at = time.monotonic() + seconds

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def save(self, make: Callable[[], bytes]) -> None:
        started = time.monotonic()
        # Training goes on without this file; storage may be back by the time that the model needs it.
        with suppress(UnavailableError):
            self._storage.write(self._key, make())
        took = time.monotonic() - started
        self._due_at = time.monotonic() + max(self._seconds, took / LARGEST_SHARE_OF_TIME)


def _pack_weights(rbm: RBM, dataset: Dataset) -> bytes:
    image_shape = np.array(dataset.image_shape or (), int)
    return pack_arrays({"weights": rbm.weights[:, : rbm.input_units], "image_shape": image_shape})
