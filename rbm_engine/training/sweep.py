"""Comparing settings: a run for each combination of them, all ranked on the same validation cases."""

import itertools
import math
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from pydantic import ValidationError

from rbm_engine import model_file
from rbm_engine.data.dataset import Dataset
from rbm_engine.errors import DivergedError, EngineError
from rbm_engine.model import Model
from rbm_engine.model.scoring import stack_bound
from rbm_engine.training.costs import FINAL_STAGE, cost, log_z_work
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.loop.progress import Progress
from rbm_engine.training.loop.state import Record, TrainingState, recipe_of
from rbm_engine.training.rbm.likelihood import top_log_z, without_outliers
from rbm_engine.training.recipe.holdout import count_cases, hold_out
from rbm_engine.training.recipe.options import Fields, TrainingOptions, merge
from rbm_engine.training.recipe.resolving import resolve
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.run import train

Grid: TypeAlias = dict[str, list[Any]]
"""The values to try for each option, by its dotted name."""

MOST_RUNS = 64


class PlannedRun(NamedTuple):
    settings: Fields
    resolved: TrainingOptions
    cost: float


def plan(
    options: TrainingOptions, grid: Grid, data: Dataset | Statistics, start_from: Model | None = None
) -> list[PlannedRun]:
    """Raises EngineError if any run cannot be trained, or the runs cannot be compared."""
    count, statistics = math.prod(map(len, grid.values())), Statistics.of(data)
    if not grid or not 0 < count <= MOST_RUNS:
        raise EngineError(f"A sweep makes from 1 to {MOST_RUNS} runs; give fewer values, and one at least.")
    combinations = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    runs = [_run(options, settings, statistics, start_from) for settings in combinations]
    if not all(run.resolved.classifier and run.resolved.classifier.folds for run in runs):
        # All the runs hold out the same cases: as many as any would alone.
        fraction = max(run.resolved.validation_fraction for run in runs) or options.validation_fraction
        if "validation" not in statistics.class_sizes:
            options = _with_options(options, {"validation_fraction": fraction})
            runs = [_run(options, settings, statistics, start_from) for settings in combinations]
    for run in runs:
        _check_comparable(run.resolved, runs[0].resolved, statistics)
    return runs


def sweep(
    dataset: Dataset,
    options: TrainingOptions,
    grid: Grid,
    *,
    start_from: Model | None = None,
    resume: bytes | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Model:
    """The best run's model, whose `metrics["sweep"]` ranks them all. The keywords are as for `train`.

    Classifiers are ranked by validation loss. RBMs alone are ranked by validation log-likelihood, or a
    stack's bound on it, with those last whose log Z is unreliable.
    """
    runs = plan(options, grid, dataset, start_from)
    recipe = recipe_of(options, dataset, start_from) + "".join(run.resolved.model_dump_json() for run in runs)
    # The history has a row for each run that has ended. "best" is a model file, and "run" a checkpoint.
    state = TrainingState(recipe) if resume is None else TrainingState.from_bytes(resume, recipe)
    fraction = runs[0].resolved.validation_fraction
    dataset = hold_out(dataset, fraction, random_stream(options, Purpose.HOLD_OUT))
    costs, rows = [run.cost for run in runs], state.history

    def checkpoint(of_run: Callable[[], bytes]) -> bytes:
        return replace(state, vectors=state.vectors | {"run": np.frombuffer(of_run(), np.uint8)}).to_bytes()

    def relay(progress: Progress) -> None:
        """Report the current run's progress as the whole sweep's."""
        row["epochs"], stage = progress.epochs_done, f"run {len(rows) + 1}: {progress.stage}"
        fraction = (sum(costs[: len(rows)]) + progress.fraction * costs[len(rows)]) / sum(costs)
        epoch = progress.epoch and progress.epoch | {"stage": stage}
        done = sum(each["epochs"] for each in [*rows, row])
        save = progress.checkpoint and partial(checkpoint, progress.checkpoint)
        if on_progress:
            on_progress(Progress(stage, fraction, epoch, done, progress.first_layer, save))

    for run in runs[len(rows) :]:
        row: Record = {"run": len(rows) + 1, "settings": run.settings, "failure": None, "epochs": 0}
        resume = state.vectors.pop("run").tobytes() if "run" in state.vectors else None
        try:
            model = train(dataset, run.resolved, start_from=start_from, resume=resume, on_progress=relay)
            row |= _validation(model, dataset, relay)
            if not rows or _rank(row) < min(map(_rank, rows)):
                state.vectors["best"] = np.frombuffer(model_file.dumps(model), np.uint8)
        except DivergedError as error:
            row["failure"] = str(error)
        rows.append(row)
    if "best" not in state.vectors:
        raise DivergedError(f"Every run of the sweep failed. The first: {state.history[0]['failure']}")
    best = model_file.loads(state.vectors["best"].tobytes())
    return replace(best, metrics=best.metrics | {"sweep": sorted(state.history, key=_rank)})


def _run(
    options: TrainingOptions, settings: Fields, data: Statistics, start_from: Model | None
) -> PlannedRun:
    for key in settings:
        if key.partition(".")[0] not in TrainingOptions.model_fields or key == "validation_fraction":
            raise EngineError(f"{key[:100]!r} cannot be swept; name an option, as in pretrain.epochs.")
    resolved = resolve(_with_options(options, settings), data, start_from)
    # A search would move a swept setting from the value that it is ranked under.
    swept = {key.removeprefix("pretrain.") for key in settings}
    resolved.pretrain.search = [name for name in resolved.pretrain.search if name not in swept]
    *_, below, top = data.sample.width, *resolved.layer_sizes
    judging = 0 if resolved.classifier else log_z_work((below, top), 1)
    return PlannedRun(settings, resolved, cost(resolved, data) + judging)


def _with_options(options: TrainingOptions, settings: Fields) -> TrainingOptions:
    changes = (
        reduce(lambda inner, name: {name: inner}, key.split(".", 1)[::-1], value)
        for key, value in settings.items()
    )
    try:
        return type(options).model_validate(merge(options.given(), *changes))
    except ValidationError as error:
        first = error.errors()[0]
        where, value = ".".join(map(str, first["loc"][:2]))[:100], str(first["input"])[:100]
        raise EngineError(f"The sweep cannot set {where} to {value}: {first['msg']}.") from None


def _check_comparable(run: TrainingOptions, first: TrainingOptions, data: Statistics) -> None:
    if (run.classifier is None, run.is_autoencoder) != (first.classifier is None, first.is_autoencoder):
        raise EngineError("Runs with and without a classifier cannot be ranked together; sweep them apart.")
    is_alike = set(run.unit_types[1:]) == {"binary"} and run.visible_type == first.visible_type
    if not (run.classifier or is_alike):
        raise EngineError(
            "Runs with no classifier are ranked by likelihood, which needs binary hidden units and one "
            "visible_type; change those, or add a classifier."
        )
    counts = count_cases(data.for_options(run), run.validation_fraction)
    has_cases = counts.labelled_validation if run.classifier else counts.validation
    if not (has_cases or (run.classifier and run.classifier.folds)):
        raise EngineError(
            "A sweep needs validation cases; raise validation_fraction, or add a validation split."
        )


def _validation(model: Model, dataset: Dataset, on_progress: Callable[[Progress], None]) -> Record:
    if model.network:
        return {f"validation_{name}": value for name, value in model.metrics["validation"].items()}

    def pulse(_fraction: float) -> None:
        on_progress(Progress(FINAL_STAGE, 1, None, len(model.history), model.rbms[0], None))

    is_bound = len(model.rbms) > 1
    log_z = (not is_bound and model.metrics.get("log_z")) or asdict(top_log_z(model, 1, pulse))
    cases = without_outliers(model, dataset.with_description(model.description).splits["validation"].inputs)
    found = float(stack_bound(model, cases, log_z["log_z"], pulse).mean())
    return {"validation_log_likelihood": found, "is_bound": is_bound, "reliable": log_z["reliable"]}


def _rank(row: Record) -> tuple[bool, bool, float]:
    loss = row.get("validation_loss", row.get("validation_reconstruction_squared"))
    loss = -row.get("validation_log_likelihood", 0) if loss is None else loss
    return row["failure"] is not None, not row.get("reliable", True), loss
