"""The last stage of a job: measuring the trained model."""

import math
from dataclasses import replace

from rbm_engine.classifiers import BeliefNet, untied
from rbm_engine.dataset import Dataset
from rbm_engine.errors import DivergedError
from rbm_engine.evaluation import Evaluation, evaluate
from rbm_engine.familiarity import calibrate
from rbm_engine.model import Model
from rbm_engine.training.costs import FINAL_STAGE
from rbm_engine.training.diagnosis import diagnose
from rbm_engine.training.monitoring import reconstruction_errors, sample_cases
from rbm_engine.training.progress import Reporter
from rbm_engine.training.state import Record

CASES_SAMPLED = 256


def finish(reporter: Reporter, model: Model, dataset: Dataset, visible: Dataset) -> Model:
    """Add the metrics, the warnings, and the test for unfamiliar inputs."""
    reporter.begin(FINAL_STAGE)
    evaluations = _evaluations(model, dataset, reporter)
    metrics: Record = {name: evaluation.scores for name, evaluation in evaluations.items()}
    if model.classifier is None:
        for name, split in dataset.splits.items():
            if len(split):
                cases = model.to_visible(sample_cases(split.inputs, CASES_SAMPLED))
                metrics[name] = reconstruction_errors(model.rbms[0], cases)
    for name, scores in metrics.items():
        if not all(map(math.isfinite, scores.values())):
            raise DivergedError(f"The model overflows on the {name} split; check it for extreme values.")
    if isinstance(model.classifier, BeliefNet):
        greedy = replace(model, classifier=untied(model.rbms))
        metrics["greedy"] = {name: e.scores for name, e in _evaluations(greedy, dataset, reporter).items()}
    metrics["warnings"] = diagnose(model, dataset.train.inputs, evaluations)
    validation = visible.validation.inputs if visible.validation else None
    familiarity = calibrate(model.rbms[0], visible.train.inputs, validation)
    reporter.begin(FINAL_STAGE, done=1.0)
    return replace(model, metrics=metrics | model.metrics, familiarity=familiarity)


def _evaluations(model: Model, dataset: Dataset, reporter: Reporter) -> dict[str, Evaluation]:
    if model.classifier is None:
        return {}
    labelled = {name: split.labelled() for name, split in dataset.splits.items()}
    return {name: evaluate(model, split, reporter.pulse) for name, split in labelled.items() if len(split)}
