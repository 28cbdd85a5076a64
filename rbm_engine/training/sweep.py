"""Comparing settings: a run for each combination of them, all ranked on the same validation cases."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from pydantic import ValidationError

from rbm_engine import model_file
from rbm_engine.core.effort import pass_work
from rbm_engine.core.partition import log_partition
from rbm_engine.core.partition.ais import budgeted_sweeps
from rbm_engine.data.dataset import Dataset
from rbm_engine.errors import DivergedError, EngineError
from rbm_engine.model import Model
from rbm_engine.model.scoring import stack_bound
from rbm_engine.training.costs import cost
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.loop.progress import Progress
from rbm_engine.training.loop.state import Record, TrainingState, recipe_of
from rbm_engine.training.rbm.likelihood import QUICK_EXACT_UNITS, without_outliers
from rbm_engine.training.recipe.holdout import count_cases, has_validation, hold_out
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
    for run in runs[len(state.history) :]:
        relay, rows = _Relay(state, runs, on_progress), state.history
        row = {"run": len(rows) + 1, "settings": run.settings, "failure": None}
        resume = state.vectors.pop("run").tobytes() if "run" in state.vectors else None
        try:
            model = train(dataset, run.resolved, start_from=start_from, resume=resume, on_progress=relay)
            row |= _validation(model, dataset, relay.pulse)
            if not rows or _rank(row) < min(map(_rank, rows)):
                state.vectors["best"] = _as_vector(model_file.dumps(model))
        except DivergedError as error:
            row["failure"] = str(error)
        rows.append(row | {"epochs": relay.epochs})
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
    *_, below, top = data.width, *resolved.layer_sizes
    judging = 0 if resolved.classifier else 2 * budgeted_sweeps(1) * pass_work([(below, top)])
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
    if run.classifier is None and (
        set(run.unit_types[1:]) != {"binary"} or run.visible_type != first.visible_type
    ):
        raise EngineError(
            "Runs with no classifier are ranked by likelihood, which needs binary hidden units and one "
            "visible_type; change those, or add a classifier."
        )
    labelled = count_cases(data.for_options(run), run.validation_fraction).labelled_validation
    has_cases = labelled if run.classifier else has_validation(data, run.validation_fraction)
    if not (has_cases or (run.classifier and run.classifier.folds)):
        raise EngineError(
            "A sweep needs validation cases; raise validation_fraction, or add a validation split."
        )


def _validation(model: Model, dataset: Dataset, pulse: Callable[[float], None]) -> Record:
    if model.network:
        return {f"validation_{name}": value for name, value in model.metrics["validation"].items()}
    if len(model.rbms) == 1 and (known := model.metrics.get("log_z")):
        log_z, reliable = known["log_z"], known["reliable"]
    else:
        found = log_partition(
            model.rbms[-1],
            visible_mean=model.input_mean if len(model.rbms) == 1 else None,
            max_exact_units=QUICK_EXACT_UNITS,
            threads=2,
            on_progress=pulse,
        )
        log_z, reliable = found.log_z, found.reliable
    cases = without_outliers(model, dataset.with_description(model.description).splits["validation"].inputs)
    log_likelihood = float(stack_bound(model, cases, log_z, pulse).mean())
    return {
        "validation_log_likelihood": log_likelihood,
        "is_bound": len(model.rbms) > 1,
        "reliable": reliable,
    }


def _rank(row: Record) -> tuple[bool, bool, float]:
    loss = row.get("validation_loss", row.get("validation_reconstruction_squared"))
    loss = -row.get("validation_log_likelihood", 0) if loss is None else loss
    return row["failure"] is not None, not row.get("reliable", True), loss


def _as_vector(file: bytes) -> Any:
    return np.frombuffer(file, np.uint8)


class _Relay:
    """Reports the next run's progress as the whole sweep's."""

    def __init__(
        self, state: TrainingState, runs: list[PlannedRun], on_progress: Callable[[Progress], None] | None
    ) -> None:
        self._state, self._on_progress = state, on_progress or (lambda progress: None)
        self._costs = [run.cost for run in runs]
        self._latest: Progress | None = None
        self.epochs = 0

    def __call__(self, progress: Progress) -> None:
        state, done = self._state, len(self._state.history)
        stage, self._latest, self.epochs = f"run {done + 1}: {progress.stage}", progress, progress.epochs_done
        self._on_progress(
            Progress(
                stage,
                (sum(self._costs[:done]) + progress.fraction * self._costs[done]) / sum(self._costs),
                progress.epoch and progress.epoch | {"stage": stage},
                sum(row["epochs"] for row in state.history) + progress.epochs_done,
                progress.first_layer,
                progress.checkpoint and partial(self._checkpoint, progress.checkpoint),
            )
        )

    def _checkpoint(self, of_run: Callable[[], bytes]) -> bytes:
        return replace(self._state, vectors=self._state.vectors | {"run": _as_vector(of_run())}).to_bytes()

    def pulse(self, _fraction: float) -> None:
        if self._latest:
            self(self._latest)
