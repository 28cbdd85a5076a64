"""Choosing the first RBM by its validation likelihood: short trials of settings, then a long run of the best.

The running estimate of log Z only proposes epochs. Each contender is judged with a log Z of its own, taken at
the top of its interval, so that no RBM wins by being hard to estimate.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace

from rbm_engine.core.effort import epoch_work, pass_work
from rbm_engine.core.partition import LogZ
from rbm_engine.core.partition.ais import budgeted_sweeps
from rbm_engine.core.rbm import RBM
from rbm_engine.data.dataset import Dataset
from rbm_engine.errors import DivergedError
from rbm_engine.training.loop.epochs import Trainer
from rbm_engine.training.loop.state import Record
from rbm_engine.training.rbm.likelihood import (
    DRIFT_A_UNIT,
    Fit,
    LikelihoodEstimator,
    LikelihoodTracker,
    following_work,
)
from rbm_engine.training.rbm.pretraining import RbmLearner, initial_rbm, rbm_stage
from rbm_engine.training.recipe.options import Searched, TrainingOptions
from rbm_engine.training.recipe.rules import MOST_TEMPERED_UNITS

FACTORS: dict[Searched, tuple[float, ...]] = {
    "learning_rate": (1 / 3,),  # a higher rate flatters a short trial, and spoils the long run
    "weight_decay": (30,),
    "hidden_units": (2, 1 / 2),
}
"""Each setting gets two trials at most. It moves by a factor while that helps, and then tries the next."""

TRIAL_SHARE = 0.2
TRIAL_EFFORT = 0.1
WORTH_MOVING = 0.0005
"""The nats by which a trial must win, for each visible unit."""


@dataclass(frozen=True)
class Candidate:
    stage: str
    settings: dict[str, float]
    """`epochs`, and each setting that can be searched."""
    fit: Fit | None = None
    epoch: int = 0
    log_z: LogZ | None = None
    validation_log_likelihood: float | None = None
    chains_mixed: bool | None = None
    failure: str | None = None

    @property
    def lower_bound(self) -> float:
        """The validation log-likelihood at the top of log Z's interval."""
        if self.log_z is None or self.validation_log_likelihood is None:
            return -math.inf
        return self.validation_log_likelihood + self.log_z.log_z - self.log_z.interval[1]

    @property
    def peaked_early(self) -> bool:
        return 0 < self.epoch < self.settings["epochs"] / 2

    def summary(self) -> Record:
        names = ("epoch", "validation_log_likelihood", "chains_mixed", "failure")
        return {"stage": self.stage, **self.settings} | {name: getattr(self, name) for name in names}


class Search:
    def __init__(
        self, trainer: Trainer, start: RBM, data: Dataset, estimator: LikelihoodEstimator, learn_gains: bool
    ) -> None:
        self._trainer, self._start, self._data = trainer, start, data
        self._estimator, self._learn_gains = estimator, learn_gains
        self._runs: list[Candidate] = []

    def choose(self) -> tuple[Fit, Record]:
        """The best RBM, and its metrics."""
        options = self._trainer.options
        settings = {
            "hidden_units": options.layer_sizes[0],
            "learning_rate": options.layer_rates[0],
            "weight_decay": options.pretrain.weight_decay,
            "epochs": options.pretrain.epochs,
        }
        if options.pretrain.search:
            trial = self._best_trial(settings | {"epochs": _trial_epochs(options)})
            # A trial that peaked early needs no longer run, but a rate that falls sooner.
            whole = round(settings["epochs"] * trial.settings["epochs"] / _trial_epochs(options))
            settings = trial.settings | {"epochs": 2 * trial.epoch if trial.peaked_early else whole}
        last = self._run(rbm_stage(1), settings)
        best = max(reversed(self._runs), key=lambda run: run.lower_bound)
        if best.fit is None:
            raise DivergedError(best.failure)
        log_z = self._estimator.log_z(best.fit, effort=1)
        return best.fit, {
            "log_z": asdict(log_z) | {"interval": list(log_z.interval), "doubts": list(log_z.doubts)},
            "kept": best.stage,
            "search": [run.summary() for run in self._runs],
            "warnings": list(_warnings([best, last], log_z)),
        }

    def _best_trial(self, settings: dict[str, float]) -> Candidate:
        stages = iter(trial_stages(self._trainer.options))
        best, start = self._run(next(stages), settings), self._start
        # A quick estimate of a large RBM's log Z can be some nats out.
        is_large = start.visible_units + start.hidden_units > MOST_TEMPERED_UNITS
        margin = (DRIFT_A_UNIT if is_large else WORTH_MOVING) * start.visible_units
        for name in self._trainer.options.pretrain.search:
            factors = list(FACTORS[name])
            for stage in [next(stages), next(stages)]:
                if factors:
                    run = self._run(stage, _moved(best.settings, name, factors[0]))
                    if run.lower_bound - margin > best.lower_bound:
                        best, factors = run, factors[:1]
                    else:
                        factors.pop(0)
        return best

    def _run(self, name: str, settings: dict[str, float]) -> Candidate:
        trainer = replace(self._trainer, options=_with_settings(self._trainer.options, settings))
        start, run = self._start, Candidate(name, settings)
        if start.hidden_units != settings["hidden_units"]:
            start = initial_rbm(trainer.options, 1, start.visible, self._data.train.inputs, labels=0)
        learner = RbmLearner(trainer, name, 1, start, self._data, self._learn_gains)
        tracker = LikelihoodTracker(trainer, learner, self._estimator)
        try:
            trainer.run(learner.stage, tracker, tracker.has_overfitted)
        except DivergedError as error:
            run = replace(run, failure=str(error))
        else:
            contenders = [self._judged(run, *each) for each in tracker.contenders().items()]
            mixed = all(each.chains_mixed for each in contenders)
            run = replace(max(contenders, key=lambda each: each.lower_bound), chains_mixed=mixed)
        self._runs.append(run)
        return run

    def _judged(self, run: Candidate, epoch: int, fit: Fit) -> Candidate:
        """While chains mix, the training likelihood rises, and the running estimate of it is about right."""
        log_z = self._estimator.log_z(fit, TRIAL_EFFORT)
        found = self._estimator.log_likelihoods(fit, log_z.log_z)
        history = self._trainer.state.records(run.stage)[:epoch]
        expected = max([-math.inf, *(record.get("train_log_likelihood", -math.inf) for record in history)])
        tolerance = 1 + DRIFT_A_UNIT * fit.rbm.visible_units
        mixed = found["train_log_likelihood"] > expected - tolerance
        return Candidate(
            run.stage, run.settings, fit, epoch, log_z, found["validation_log_likelihood"], mixed
        )


def search_work(options: TrainingOptions, visible_units: int, cases: int) -> dict[str, float]:
    """The multiply-adds of each stage."""
    pretrain, shapes = options.pretrain, [(visible_units, options.layer_sizes[0])]

    def work(epochs: int, effort: float) -> float:
        updates = epochs * math.ceil(cases / pretrain.batch_size)
        learning = epochs * epoch_work(shapes, cases, pretrain.batch_size, pretrain.passes)
        return learning + following_work(shapes, updates) + 2 * budgeted_sweeps(effort) * pass_work(shapes)

    trial = work(_trial_epochs(options), TRIAL_EFFORT)
    last = work(pretrain.epochs, 1 + TRIAL_EFFORT)
    return dict.fromkeys(trial_stages(options), trial) | {rbm_stage(1): last}


def trial_stages(options: TrainingOptions) -> list[str]:
    searched = len(options.pretrain.search)
    return [f"search {number + 1}" for number in range(2 * searched + bool(searched))]


def _moved(settings: dict[str, float], name: Searched, factor: float) -> dict[str, float]:
    """A larger RBM gets fewer epochs, so that it has to be better for the same work."""
    if name != "hidden_units":
        return settings | {name: float(f"{settings[name] * factor:.2g}")}
    epochs = math.ceil(settings["epochs"] / max(factor, 1))
    return settings | {name: math.ceil(settings[name] * factor), "epochs": epochs}


def _trial_epochs(options: TrainingOptions) -> int:
    return max(math.ceil(TRIAL_SHARE * options.pretrain.epochs), 1)


def _with_settings(options: TrainingOptions, settings: dict[str, float]) -> TrainingOptions:
    """For the first RBM alone."""
    pretrain = {name: value for name, value in settings.items() if name != "hidden_units"}
    return options.model_copy(
        update={
            "hidden_units": [settings["hidden_units"]],
            "pretrain": options.pretrain.model_copy(update=pretrain),
        }
    )


def _warnings(runs: Iterable[Candidate], log_z: LogZ) -> Iterator[Record]:
    if not all(run.chains_mixed for run in runs):
        yield {
            "code": "chains_not_mixing",
            "message": "The chains stopped mixing, so the likelihood fell short and its curve overstates it. "
            "Lower pretrain.learning_rate, or raise pretrain.temperatures or pretrain.gibbs_steps.",
        }
    if not log_z.reliable:
        yield {
            "code": "unreliable_log_z",
            "message": " ".join([*log_z.doubts, "Likelihoods may be too high; give log Z more effort."]),
        }
