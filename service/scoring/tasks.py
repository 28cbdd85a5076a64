"""Scores and evaluation, at once or as jobs. The first use of a model also works out its log Z."""

from functools import partial
from typing import Any

from rbm_engine.dataset import Split
from rbm_engine.errors import UnsupportedError
from rbm_engine.evaluation import evaluate
from rbm_engine.model import Model
from rbm_engine.partition import choose_method
from rbm_engine.scoring import score
from service.backend import Backend
from service.jobs.work import Runner, Work
from service.partition.tasks import run_log_z, usual_log_z
from service.scoring.schemas import Evaluation


def has_likelihood(model: Model) -> bool:
    try:
        choose_method(model.rbms[0])
    except UnsupportedError:
        return False
    return True


def run_score(work: Work, backend: Backend, runner: Runner) -> dict[str, Any]:
    log_z = run_log_z(usual_log_z(work.model), backend, runner)
    scores = score(backend.models.get(work.model).model, work.arrays["images"], log_z["log_z"])
    return {"model": work.model, **scores._asdict(), "log_z": log_z}


def run_evaluate(work: Work, backend: Backend, runner: Runner) -> dict[str, Any]:
    model, dataset = backend.models.get(work.model).model, backend.datasets.load(work.dataset_ids[0])
    if model.classifier:
        dataset = dataset.with_classes(model.classes)
    split = dataset.splits[work.request["split"]]
    fields: dict[str, Any] = {}
    if work.request["log_likelihood"]:
        log_z = run_log_z(usual_log_z(work.model), backend, runner)
        fields = {
            "log_z": log_z,
            "log_likelihood": score(model, split.inputs, log_z["log_z"]).log_likelihood.mean(),
        }
    return Evaluation(
        model=work.model,
        dataset=work.dataset_ids[0],
        split=work.request["split"],
        count=len(split),
        classes=model.classes,
        **_errors(model, split, runner),
        **fields,
    ).model_dump()


def _errors(model: Model, split: Split, runner: Runner) -> dict[str, Any]:
    if model.classifier is None or not len(split.labelled()):
        return {}
    found = evaluate(model, split, partial(runner.report, "classifying"))
    confusion_matrix = found.confusion_matrix.tolist()
    return {
        **found.scores,
        "confusion_matrix": confusion_matrix,
        "class_error_rates": found.class_error_rates,
    }
