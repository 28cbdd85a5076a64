"""Turns a request into a job. Whatever can be refused is refused here, before it is queued."""

import hashlib

from rbm_engine.dataset import Dataset, pool
from rbm_engine.errors import InvalidInputError
from rbm_engine.model import Model
from rbm_engine.training.costs import cost
from rbm_engine.training.presets import resolve
from service.backend import Backend
from service.jobs.ledger import Idempotency
from service.jobs.schemas import Job
from service.jobs.work import Work
from service.training.schemas import TrainingRequest


def submit_training(backend: Backend, request: TrainingRequest, idempotency_key: str | None) -> Job:
    idempotency = None
    if idempotency_key:
        fingerprint = hashlib.sha256(request.model_dump_json(exclude_unset=True).encode()).hexdigest()
        idempotency = Idempotency(idempotency_key, fingerprint)
        if repeat := backend.jobs.find_repeat(idempotency):
            return repeat
    dataset_ids = _choose_datasets(backend, request.datasets)
    model_id = None if request.start_from is None else backend.registry.resolve(request.start_from)
    dataset, start_from = load_inputs(backend, dataset_ids, model_id)
    resolved = resolve(request, dataset, start_from)
    work = Work("training", resolved.model_dump(mode="json"), model_id, dataset_ids)
    return backend.jobs.submit(work, cost(resolved, dataset), idempotency)


def load_inputs(
    backend: Backend, dataset_ids: tuple[str, ...], model_id: str | None
) -> tuple[Dataset, Model | None]:
    dataset = pool([backend.datasets.load(dataset_id) for dataset_id in dataset_ids])
    return dataset, backend.registry.load(model_id) if model_id else None


def _choose_datasets(backend: Backend, references: list[str]) -> tuple[str, ...]:
    """Their ids, once it is known that they can be loaded together."""
    chosen = {dataset.id: dataset for dataset in map(backend.datasets.describe, references)}
    if len(chosen) < len(references):
        raise InvalidInputError(
            "A data set is listed twice, which would leak it into validation. List it once."
        )
    values = sum(count * dataset.width for dataset in chosen.values() for _, count in dataset.counts)
    if len(chosen) > 1:
        backend.settings.check("max_array_values", values, "The count of numbers in the pooled data")
    return tuple(chosen)
