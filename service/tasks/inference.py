"""Predict, encode and reconstruct for a table's rows, which can be a whole file of them."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rbm_engine.arrays import Floats, chunks
from rbm_engine.randomness import Randomness
from service.memory import reserve
from service.store import Store
from service.store.attempt import Reporter
from service.store.cache import LoadedModel
from service.store.jobs import Work
from service.tasks.tables import cases_of, with_rows

Arrays: TypeAlias = dict[str, NDArray[Any]]
"""Each has a row for each case."""


def classify(loaded: LoadedModel, cases: Floats) -> Arrays:
    indices, confidence, probabilities, unfamiliar = loaded.model.predict(cases)
    labels = loaded.labels[indices]
    return {
        "labels": labels,
        "confidence": confidence,
        "probabilities": probabilities,
        "unfamiliar": unfamiliar,
    }


def run_predict(work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
    loaded = store.cache.get(work.model)

    def compute(cases: Floats) -> Arrays:
        return classify(loaded, cases) | ({"images": cases} if work.request["return_images"] else {})

    return {"classes": loaded.model.classes} | _over_rows(compute, work, store, reporter)


def run_encode(work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
    model, layer = store.cache.get(work.model).model, work.request["layer"]
    reply = _over_rows(lambda cases: {"features": model.encode(cases, layer)}, work, store, reporter)
    if work.request["sample"]:
        reply["features"] = model.stack(layer)[-1].hidden.sample(
            reply["features"], Randomness(work.request["seed"])
        )
    return reply


def run_reconstruct(work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
    model, layer = store.cache.get(work.model).model, work.request["layer"]
    return _over_rows(lambda cases: model.reconstruct(cases, layer)._asdict(), work, store, reporter)


def _over_rows(
    compute: Callable[[Floats], Arrays], work: Work, store: Store, reporter: Reporter
) -> dict[str, Any]:
    loaded = store.cache.get(work.model)
    cases = cases_of(work, loaded.model, store)
    reserve(loaded.memory_for(len(cases), 0))
    parts = [compute(cases[rows]) for rows in chunks(len(cases), partial(reporter.report, work.kind))]
    reserve(sum(array.nbytes for part in parts for array in part.values()))
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return with_rows({"model": loaded.id, **arrays}, loaded.model, work)
