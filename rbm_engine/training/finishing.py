"""The last stage of a job: measuring the trained model."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rbm_engine.core.arrays import Floats, spread_cases
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.units import Gaussian, Units
from rbm_engine.data.dataset import Dataset
from rbm_engine.errors import DivergedError
from rbm_engine.model import Model
from rbm_engine.model.classifiers import BeliefNet, Network, propagate, untied
from rbm_engine.model.evaluation import Evaluation, evaluate
from rbm_engine.model.familiarity import calibrate
from rbm_engine.model.sampling import sample
from rbm_engine.model.scoring import score
from rbm_engine.training.continuation import REPLAY_SWEEPS
from rbm_engine.training.costs import FINAL_STAGE
from rbm_engine.training.loop.progress import Reporter
from rbm_engine.training.loop.state import Record
from rbm_engine.training.rbm.imputation import with_ties_spread
from rbm_engine.training.supervised.rejection import with_few_false_rejections

CASES_SAMPLED = 256
CASES_RECONSTRUCTED = 2048
HANDFUL = 20
WORRYING_SHARE = 0.5
GREEDY_KEPT = {
    "code": "greedy_kept",
    "message": "Wake-sleep validated worse than the greedy net, so that was kept. "
    "Lower classifier.learning_rate, or add epochs.",
}


def finish(
    reporter: Reporter, model: Model, dataset: Dataset, visible: Dataset, cross_validated: Evaluation | None
) -> Model:
    """Add the metrics, the warnings, and the test for unfamiliar inputs."""
    reporter.begin(FINAL_STAGE)
    evaluations = _evaluations(model, dataset, reporter)
    if cross_validated:
        evaluations.setdefault("validation", cross_validated)
    if isinstance(model.classifier, BeliefNet):
        model, evaluations = _no_worse_than_greedy(model, evaluations, dataset, reporter)
    metrics: Record = {name: evaluation.scores for name, evaluation in evaluations.items()}
    for name, split in filter(lambda named: len(named[1]), dataset.splits.items()):
        if not evaluations:
            metrics[name] = _reconstruction_errors(model, split.inputs)
        if not all(map(math.isfinite, metrics.get(name, {}).values())):
            raise DivergedError(f"The model overflows on the {name} split; check it for extreme values.")
        if "log_z" in model.metrics:
            found = score(model, split.inputs, model.metrics["log_z"]["log_z"], reporter.pulse).log_likelihood
            metrics[name] = metrics.get(name, {}) | {"log_likelihood": float(found.mean())}
    warnings = model.metrics.get("warnings", []) + _diagnose(model, dataset.train.inputs, evaluations)
    metrics |= {"gaps": gaps} if (gaps := dataset.count_gaps()) else {}
    model = _with_unfamiliar_test(model, visible)
    reporter.begin(FINAL_STAGE, done=1.0)
    return replace(model, metrics=metrics | model.metrics | {"warnings": warnings})


def _with_unfamiliar_test(model: Model, visible: Dataset) -> Model:
    if model.rejects:
        # Replayed cases would say nothing of how many real pictures are rejected.
        return model if model.request["rehearsal"] else with_few_false_rejections(model, visible)
    visible = with_ties_spread(model, visible, Randomness(0))  # so that a filled gap may fall inside a tie
    train, validation = visible.train.inputs, visible.validation.inputs if visible.validation else None
    found = model.familiarity or calibrate(model.rbms[0], train, validation, not model.image_shape)
    return replace(model, familiarity=found)


def _no_worse_than_greedy(
    model: Model, evaluations: dict[str, Evaluation], dataset: Dataset, reporter: Reporter
) -> tuple[Model, dict[str, Evaluation]]:
    greedy = replace(model, classifier=untied(model.rbms))
    before = _evaluations(greedy, dataset, reporter)
    metrics = model.metrics | {"greedy": {name: evaluation.scores for name, evaluation in before.items()}}
    old, new = before.get("validation"), evaluations.get("validation")
    if old and new and (new.error_rate, new.loss) > (old.error_rate, old.loss):
        warnings = [*metrics.get("warnings", []), GREEDY_KEPT]
        return replace(greedy, metrics=metrics | {"epoch": 0, "warnings": warnings}), before
    return replace(model, metrics=metrics), evaluations


def _reconstruction_errors(model: Model, inputs: Floats) -> Record:
    """The mean errors of `Model.reconstruct`, which goes through the whole stack."""
    inputs = spread_cases(inputs, CASES_RECONSTRUCTED)
    return {
        "reconstruction_l1": float(model.reconstruct(inputs, power=1).error.mean()),
        "reconstruction_squared": float(model.reconstruct(inputs).error.mean()),
    }


def _evaluations(model: Model, dataset: Dataset, reporter: Reporter) -> dict[str, Evaluation]:
    if not (model.classifier or model.regressor):
        return {}
    labelled = {name: split.labelled() for name, split in dataset.splits.items()}
    return {name: evaluate(model, split, reporter.pulse) for name, split in labelled.items() if len(split)}


def _diagnose(model: Model, inputs: Floats, evaluations: dict[str, Evaluation]) -> list[Record]:
    """Warnings, each with a `code` and a `message`. `inputs` are training cases on the data's own scale."""
    inputs, rehearsed = spread_cases(inputs, CASES_SAMPLED), bool(model.request["rehearsal"])
    if rehearsed:  # a few corrections leave most features off, and are not all that the model has learnt
        inputs = np.vstack([inputs, sample(model, CASES_SAMPLED, REPLAY_SWEEPS, seed=0)])
    warnings: list[Record] = []
    for number, rbm in enumerate(model.rbms, 1):
        warnings += _stuck_features(f"RBM {number}", "pretrain", rbm.hidden, model.encode(inputs, number))
    # A table's network is under a prior that is meant to switch spare units off.
    if isinstance(model.network, Network) and model.image_shape:
        activity = model.complete(inputs, Randomness(0))
        for number, layer in enumerate(model.network.layers[:-1], 1):
            activity = propagate([layer], activity)
            if not any(np.array_equal(layer.weights, rbm.weights) for rbm in model.rbms):
                warnings += _stuck_features(f"classifier layer {number}", "classifier", layer.units, activity)
    if evaluations:
        # Held-out cases are the better witness, but a handful of them can prove nothing.
        ample = [name for name, evaluation in evaluations.items() if evaluation.cases >= 50]
        name = next((name for name in ("validation", "test") if name in ample), "train")
        warnings += _chance_level(name, evaluations[name], rehearsed)
    if (validation := evaluations.get("validation")) and validation.cases < HANDFUL:
        message = (
            f"The validation figures come from only {validation.cases} cases, too few to mean anything. "
            "Evaluate the model on more."
        )
        warnings.append({"code": "few_validation_cases", "message": message})
    return warnings


def _stuck_features(where: str, option: str, units: Units, activity: Floats) -> Iterator[Record]:
    if isinstance(units, Gaussian):
        return
    dead = float((activity.max(axis=0) < 0.01).mean())
    saturated = float((activity.min(axis=0) > 0.99).mean()) if units.is_discrete else 0.0
    if dead + saturated < WORRYING_SHARE:
        return
    for code, share, state in [("dead", dead, "never on"), ("saturated", saturated, "always on")]:
        if share >= WORRYING_SHARE / 5:
            yield {
                "code": f"{code}_features",
                "message": f"{share:.0%} of the features of {where} are {code}: {state}. "
                f"Lower {option}.learning_rate, or use fewer hidden units.",
            }


def _chance_level(split: str, evaluation: Evaluation, rehearsed: bool) -> Iterator[Record]:
    """To beat chance takes two standard errors. Corrections are too few to rank, and need only be learnt."""
    classes = len(evaluation.confusion_matrix)
    if rehearsed and classes:
        name, chance = "error_rate", 1 - 1 / classes
        is_chance = evaluation.error_rate >= chance
    else:
        name, chance = ("auc", 0.5) if classes else ("r_squared", 0)
        is_chance = evaluation.z_score is not None and evaluation.z_score <= 2
    if is_chance:
        yield {
            "code": "chance_level",
            "message": f"The {split} {name} of {evaluation.scores[name]:.2f} on {evaluation.cases:,} cases "
            f"is not clearly better than chance, which gives {chance:.2f}. Check the labels, add cases or "
            "epochs, or change the learning rates.",
        }
