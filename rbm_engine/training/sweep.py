"""Comparing settings: a run for each combination of them, all ranked on the same validation cases."""

import io
import itertools
import json
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from pydantic import ValidationError

from rbm_engine import model_file
from rbm_engine.arrays import Floats
from rbm_engine.dataset import Dataset
from rbm_engine.effort import pass_work
from rbm_engine.errors import CheckpointError, DivergedError, EngineError
from rbm_engine.model import Model
from rbm_engine.partition import log_partition
from rbm_engine.partition.ais import typical_sweeps
from rbm_engine.scoring import stack_bound
from rbm_engine.training.costs import cost
from rbm_engine.training.epochs import Purpose, random_stream
from rbm_engine.training.holdout import count_cases, has_validation, hold_out
from rbm_engine.training.likelihood import QUICK_EXACT_UNITS
from rbm_engine.training.options import Fields, TrainingOptions, merge
from rbm_engine.training.outline import Outline
from rbm_engine.training.presets import resolve
from rbm_engine.training.progress import Progress
from rbm_engine.training.run import train
from rbm_engine.training.state import Record, recipe_of

Grid: TypeAlias = dict[str, list[Any]]
"""The values to try for each option, by its dotted name."""

MOST_RUNS = 64


class Run(NamedTuple):
    settings: Fields
    options: TrainingOptions
    """With the settings in, and not yet resolved."""
    resolved: TrainingOptions
    cost: float


def plan(
    options: TrainingOptions, grid: Grid, data: Dataset | Outline, start_from: Model | None = None
) -> list[Run]:
    """Raises EngineError if any run cannot be trained, or the runs cannot be compared."""
    count, outline = math.prod(map(len, grid.values())), Outline.of(data)
    if not grid or not 0 < count <= MOST_RUNS:
        raise EngineError(f"A sweep makes from 1 to {MOST_RUNS} runs; give fewer values, and one at least.")
    runs: list[Run] = []
    for values in itertools.product(*grid.values()):
        asked = _with_settings(options, settings := dict(zip(grid, values, strict=True)))
        resolved = resolve(asked, outline, start_from)
        _check_comparable(resolved, runs[0].resolved if runs else resolved, outline)
        *_, below, top = outline.width, *resolved.layer_sizes
        judging = 0 if resolved.classifier else 2 * typical_sweeps(1) * pass_work([(below, top)])
        runs.append(Run(settings, asked, resolved, cost(resolved, outline) + judging))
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
    recipe = f"{recipe_of(options, dataset, start_from)} {json.dumps(grid)}"
    state = _State(recipe) if resume is None else _State.from_bytes(resume, recipe)
    dataset = hold_out(dataset, options.validation_fraction, random_stream(options, Purpose.HOLD_OUT))
    for run in runs[len(state.rows) :]:
        relay, row = _Relay(state, runs, on_progress), {"run": len(state.rows) + 1, "settings": run.settings}
        try:
            model = train(
                dataset, run.options, start_from=start_from, resume=state.run or None, on_progress=relay
            )
            row |= _validation(model, dataset.splits["validation"].inputs, relay.pulse) | {"failure": None}
            if not state.rows or _rank(row) < min(map(_rank, state.rows)):
                state.best = model_file.dumps(model)
        except DivergedError as error:
            row["failure"] = str(error)
        state.rows.append(row)
        state.run, state.epochs = b"", state.epochs + relay.epochs
    if not state.best:
        raise DivergedError(f"Every run of the sweep failed. The first: {state.rows[0]['failure']}")
    best = model_file.loads(state.best)
    return replace(best, metrics=best.metrics | {"sweep": sorted(state.rows, key=_rank)})


def _with_settings(options: TrainingOptions, settings: Fields) -> TrainingOptions:
    changes = []
    for key, value in settings.items():
        path = key.split(".")
        if path[0] not in TrainingOptions.model_fields or key == "validation_fraction":
            raise EngineError(
                f"{key[:100]!r} cannot be swept; name a training option, as in pretrain.epochs."
            )
        changes.append(reduce(lambda inner, name: {name: inner}, reversed(path), value))
    fields = merge(options.given(), {"validation_fraction": options.validation_fraction}, *changes)
    try:
        return type(options).model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:2]))[:100]
        raise EngineError(
            f"The sweep cannot set {where} to {str(first['input'])[:100]}: {first['msg']}."
        ) from None


def _check_comparable(run: TrainingOptions, first: TrainingOptions, data: Outline) -> None:
    if (run.classifier is None) != (first.classifier is None):
        raise EngineError("Runs with and without a classifier cannot be ranked together; sweep them apart.")
    if run.classifier is None and (
        set(run.unit_types[1:]) != {"binary"} or run.visible_type != first.visible_type
    ):
        raise EngineError(
            "Runs with no classifier are ranked by likelihood, which needs binary hidden units and one "
            "visible_type; change those, or add a classifier."
        )
    labelled = count_cases(data, run.validation_fraction).labelled_validation
    if not (labelled if run.classifier else has_validation(data, run.validation_fraction)):
        raise EngineError(
            "A sweep needs validation cases; raise validation_fraction, or add a validation split."
        )


def _validation(model: Model, cases: Floats, pulse: Callable[[float], None]) -> Record:
    if model.classifier:
        return {f"validation_{name}": value for name, value in model.metrics["validation"].items()}
    if len(model.rbms) == 1 and (known := model.metrics.get("log_z")):
        log_z, reliable = known["log_z"], known["reliable"]
    else:
        found = log_partition(model.rbms[-1], max_exact_units=QUICK_EXACT_UNITS, threads=2, on_progress=pulse)
        log_z, reliable = found.log_z, found.reliable
    log_likelihood = float(stack_bound(model, cases, log_z, pulse).mean())
    return {
        "validation_log_likelihood": log_likelihood,
        "is_bound": len(model.rbms) > 1,
        "reliable": reliable,
    }


def _rank(row: Record) -> tuple[bool, bool, float]:
    loss = row.get("validation_loss", -row.get("validation_log_likelihood", 0))
    return row["failure"] is not None, not row.get("reliable", True), loss


@dataclass
class _State:
    recipe: str
    rows: list[Record] = field(default_factory=list)
    epochs: int = 0
    """Of the runs that have ended."""
    best: bytes = b""
    """The model file of the best of them."""
    run: bytes = b""
    """A checkpoint of the next."""

    def to_bytes(self, run: Callable[[], bytes]) -> bytes:
        parts = json.dumps([self.recipe, self.rows, self.epochs]).encode(), self.best, run()
        np.savez(file := io.BytesIO(), *(np.frombuffer(part, np.uint8) for part in parts))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, checkpoint: bytes, recipe: str) -> "_State":
        try:
            with np.load(io.BytesIO(checkpoint), allow_pickle=False) as file:
                meta, best, run = (array.tobytes() for array in file.values())
            made_with, rows, epochs = json.loads(meta)
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise CheckpointError("The checkpoint is damaged; sweep again without it.") from error
        if made_with != recipe:
            raise CheckpointError("The checkpoint is of another sweep; sweep again without it.")
        return cls(recipe, rows, epochs, best, run)


class _Relay:
    """Reports the next run's progress as the whole sweep's."""

    def __init__(
        self, state: _State, runs: list[Run], on_progress: Callable[[Progress], None] | None
    ) -> None:
        self._state, self._on_progress = state, on_progress or (lambda progress: None)
        self._costs = [run.cost for run in runs]
        self._latest: Progress | None = None
        self.epochs = 0

    def __call__(self, progress: Progress) -> None:
        state, done = self._state, len(self._state.rows)
        stage, self._latest, self.epochs = f"run {done + 1}: {progress.stage}", progress, progress.epochs_done
        self._on_progress(
            Progress(
                stage,
                (sum(self._costs[:done]) + progress.fraction * self._costs[done]) / sum(self._costs),
                progress.epoch and progress.epoch | {"stage": stage},
                state.epochs + progress.epochs_done,
                progress.first_layer,
                progress.checkpoint and partial(state.to_bytes, progress.checkpoint),
            )
        )

    def pulse(self, _fraction: float) -> None:
        if self._latest:
            self(self._latest)
