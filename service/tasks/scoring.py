"""Scores and evaluation. The first use of a model also works out its log Z."""

from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from rbm_engine.core.arrays import Floats, chunks
from rbm_engine.core.partition import choose_method
from rbm_engine.data.dataset import Split
from rbm_engine.errors import UnsupportedError
from rbm_engine.model import Model, inpainting
from rbm_engine.model.evaluation import Coverage, error_against_coverage, evaluate
from rbm_engine.model.scoring import KEPT_SWEEPS, Score, score, stack_bound, stack_bound_cost
from service.memory import reserve
from service.schema import Reply
from service.store import Store
from service.store.attempt import Reporter
from service.store.cache import LoadedModel
from service.store.jobs import Work
from service.tasks.partition import LogZReply, default_log_z, log_z_cost, run_log_z
from service.tasks.tables import cases_of, with_rows


class Evaluation(Reply):
    dataset: str
    split: str
    count: int = Field(description="Cases in the split")
    classes: list[int] | list[str]
    loss: float | None = Field(None, description="Mean cross-entropy; null with no classifier or no labels")
    error_rate: float | None = None
    confusion_matrix: list[list[int]] | None = Field(None, description="A row for each true class")
    class_error_rates: list[float | None] | None = None
    coverage: list[Coverage] | None = Field(None, description="Error against coverage, for each threshold")
    log_likelihood: float | None = Field(None, description="Mean, in nats; null if the first RBM has none")
    log_z: LogZReply | None = None
    stack_bound: float | None = Field(None, description="A lower bound on that mean under the whole stack")
    top_log_z: LogZReply | None = None


def has_likelihood(model: Model, layer: int = 1) -> bool:
    try:
        for rbm in model.stack(layer):
            rbm.hidden.log_sum(rbm.hidden_bias[None])
        choose_method(model.rbms[layer - 1])
    except UnsupportedError:
        return False
    return True


def likelihood_cost(work: Work, store: Store, cases: int) -> float:
    """Of each log Z that is not known yet, and of the stack's bound."""
    cost, model = log_z_cost(default_log_z(work.model), store), store.cache.get(work.model).model
    if _wants_bound(work, model):
        cost += log_z_cost(default_log_z(work.model, len(model.rbms)), store) + stack_bound_cost(model, cases)
    return cost


def _wants_bound(work: Work, model: Model) -> bool:
    return work.request.get("stack", False) and len(model.rbms) > 1 and has_likelihood(model, len(model.rbms))


def _bound(work: Work, model: Model, cases: Floats, store: Store, reporter: Reporter) -> dict[str, Any]:
    if not _wants_bound(work, model):
        return {}
    log_z = run_log_z(default_log_z(work.model, len(model.rbms)), store, reporter)
    bounds = stack_bound(model, cases, log_z["log_z"], partial(reporter.report, "bounding"))
    return {"stack_bound": bounds, "top_log_z": log_z}


def run_score(work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
    log_z = run_log_z(default_log_z(work.model), store, reporter)
    model = (loaded := store.cache.get(work.model)).model
    cases = cases_of(work, model, store)
    reserve(_memory_to_score(loaded, cases))
    scores = _scores(model, cases, log_z["log_z"], reporter)
    checking = chunks(len(cases), partial(reporter.report, "checking"))
    scores["unfamiliar"] = np.concatenate([model.unfamiliar(cases[rows]) for rows in checking])
    scores |= _bound(work, model, cases, store, reporter)
    return with_rows({"model": work.model, **scores, "log_z": log_z}, model, work)


def run_evaluate(work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
    model = (loaded := store.cache.get(work.model)).model
    dataset = model.adapt(store.datasets.load(work.dataset_ids[0]))
    if model.classifier:
        dataset = dataset.with_classes(model.classes)
    split = dataset.splits[work.request["split"]]
    reserve(_memory_to_score(loaded, split.inputs) + split.inputs.nbytes)
    fields: dict[str, Any] = {}
    if work.request["log_likelihood"]:
        log_z = run_log_z(default_log_z(work.model), store, reporter)
        fields = {
            "log_z": log_z,
            "log_likelihood": _scores(model, split.inputs, log_z["log_z"], reporter)["log_likelihood"].mean(),
        }
        if bound := _bound(work, model, split.inputs, store, reporter):
            fields |= bound | {"stack_bound": bound["stack_bound"].mean()}
    return Evaluation(
        model=work.model,
        dataset=work.dataset_ids[0],
        split=work.request["split"],
        count=len(split),
        classes=model.classes,
        **_errors(model, split, reporter),
        **fields,
    ).model_dump()


def _scores(model: Model, cases: Floats, log_z: float, reporter: Reporter) -> dict[str, Any]:
    """A chunk at a time, so that a cancelled job stops."""
    parts = [
        score(model, cases[rows], log_z) for rows in chunks(len(cases), partial(reporter.report, "scoring"))
    ]
    return dict(zip(Score._fields, map(np.concatenate, zip(*parts, strict=True)), strict=True))


def _memory_to_score(loaded: LoadedModel, cases: Floats) -> int:
    """Likelihoods are worked out in double precision."""
    return (
        2 * loaded.memory_for(len(cases), len(cases) * len(loaded.model.classes))
        + 8 * loaded.model.rbms[0].weights.size
        + inpainting.memory_bytes(loaded.model, inpainting.count_incomplete(cases), KEPT_SWEEPS)
    )


def _errors(model: Model, split: Split, reporter: Reporter) -> dict[str, Any]:
    if model.classifier is None or not len(split.labelled()):
        return {}
    found = evaluate(model, split, partial(reporter.report, "classifying"))
    return {
        **found.scores,
        "confusion_matrix": found.confusion_matrix.tolist(),
        "class_error_rates": found.class_error_rates,
        "coverage": error_against_coverage(model, split),
    }
