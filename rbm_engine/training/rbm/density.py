"""Choosing the first RBM by its validation likelihood: short trials of settings, then a long run of the best.

The running estimate of log Z only proposes epochs. Each contender is judged with a log Z of its own, taken at
the top of its interval, so that no RBM wins by being hard to estimate.
"""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from rbm_engine.data.dataset import Dataset
from rbm_engine.errors import DivergedError
from rbm_engine.model import Model
from rbm_engine.training.loop.epochs import Trainer
from rbm_engine.training.loop.state import Record
from rbm_engine.training.rbm.imputation import Imputer
from rbm_engine.training.rbm.likelihood import DRIFT_A_UNIT, LikelihoodTracker, log_likelihoods, top_log_z
from rbm_engine.training.rbm.pretraining import initial_rbm, rbm_stage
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
NOT_MIXING = {
    "code": "chains_not_mixing",
    "message": "The chains stopped mixing, so the likelihood fell short and its curve overstates it. "
    "Lower pretrain.learning_rate, or raise pretrain.temperatures or pretrain.gibbs_steps.",
}


class Candidate(NamedTuple):
    settings: dict[str, float]
    """`epochs`, and each setting that can be searched."""
    summary: Record
    fit: Imputer | None = None
    lower_bound: float = -math.inf
    """The validation log-likelihood at the top of log Z's interval."""


@dataclass(frozen=True)
class Search:
    trainer: Trainer
    model: Model
    """Has the RBM to start from, with the mean and the standardisation before any gains."""
    cases: Dataset
    visible: Dataset
    runs: list[Candidate] = field(default_factory=list)

    def choose(self) -> tuple[Imputer, Record]:
        """The best RBM, and its metrics."""
        options = self.trainer.options
        settings = {
            "hidden_units": options.layer_sizes[0],
            "learning_rate": options.layer_rates[0],
            "weight_decay": options.pretrain.weight_decay,
            "epochs": options.pretrain.epochs,
        }
        if options.pretrain.search:
            epochs = max(math.ceil(TRIAL_SHARE * options.pretrain.epochs), 1)
            trial = self._best_trial(settings | {"epochs": epochs})
            # A trial that peaked early needs no longer run, but a rate that falls sooner.
            peak, length = trial.summary["epoch"], trial.settings["epochs"]
            whole = round(options.pretrain.epochs * length / epochs)
            settings = trial.settings | {"epochs": 2 * peak if 0 < peak < length / 2 else whole}
        last = self._run(rbm_stage(1), settings)
        best = max(reversed(self.runs), key=lambda run: run.lower_bound)
        if best.fit is None:
            raise DivergedError(best.summary["failure"])
        log_z = top_log_z(best.fit.model(self.model), 1, self.trainer.reporter.pulse)
        warnings = [] if best.summary["chains_mixed"] and last.summary["chains_mixed"] else [NOT_MIXING]
        if not log_z.reliable:
            message = " ".join([*log_z.doubts, "Likelihoods may be too high; give log Z more effort."])
            warnings.append({"code": "unreliable_log_z", "message": message})
        return best.fit, {
            "log_z": asdict(log_z) | {"interval": list(log_z.interval), "doubts": list(log_z.doubts)},
            "kept": best.summary["stage"],
            "search": [run.summary for run in self.runs],
            "warnings": warnings,
        }

    def _best_trial(self, settings: dict[str, float]) -> Candidate:
        stages = iter(trial_stages(self.trainer.options))
        best, start = self._run(next(stages), settings), self.model.rbms[0]
        # A quick estimate of a large RBM's log Z can be some nats out.
        is_large = start.visible_units + start.hidden_units > MOST_TEMPERED_UNITS
        margin = (DRIFT_A_UNIT if is_large else WORTH_MOVING) * start.visible_units
        for name in self.trainer.options.pretrain.search:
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
        trainer = replace(self.trainer, options=_with_settings(self.trainer.options, **settings))
        model, start = self.model, self.model.rbms[0]
        if start.hidden_units != settings["hidden_units"]:
            model = replace(model, rbms=(initial_rbm(trainer.options, 1, start.visible, self.visible),))
        tracker = LikelihoodTracker(trainer, name, model, self.cases, self.visible)
        row = {"stage": name, **settings, "epoch": 0, "validation_log_likelihood": None, "chains_mixed": None}
        run = Candidate(settings, row | {"failure": None})
        try:
            tracker.run()
        except DivergedError as error:
            run.summary["failure"] = str(error)
        else:
            judged = [self._judged(run, tracker.records[:n], fit) for n, fit in tracker.contenders().items()]
            run = max(judged, key=lambda each: each.lower_bound)
            run.summary["chains_mixed"] = all(each.summary["chains_mixed"] for each in judged)
        self.runs.append(run)
        return run

    def _judged(self, run: Candidate, history: list[Record], fit: Imputer) -> Candidate:
        """While chains mix, the training likelihood rises, and the running estimate of it is about right."""
        model = fit.model(self.model)
        log_z = top_log_z(model, TRIAL_EFFORT, self.trainer.reporter.pulse)
        train, validation = log_likelihoods(model, self.cases, log_z.log_z).values()
        expected = max([-math.inf, *(record.get("train_log_likelihood", -math.inf) for record in history)])
        mixed = train > expected - (1 + DRIFT_A_UNIT * fit.rbm.visible_units)
        found = {"epoch": len(history), "validation_log_likelihood": validation, "chains_mixed": mixed}
        return Candidate(run.settings, run.summary | found, fit, validation + log_z.log_z - log_z.interval[1])


def trial_stages(options: TrainingOptions) -> list[str]:
    searched = len(options.pretrain.search)
    return [f"search {number + 1}" for number in range(2 * searched + bool(searched))]


def _moved(settings: dict[str, float], name: Searched, factor: float) -> dict[str, float]:
    """A larger RBM gets fewer epochs, so that it has to be better for the same work."""
    if name != "hidden_units":
        return settings | {name: float(f"{settings[name] * factor:.2g}")}
    epochs = math.ceil(settings["epochs"] / max(factor, 1))
    return settings | {name: math.ceil(settings[name] * factor), "epochs": epochs}


def _with_settings(options: TrainingOptions, hidden_units: float, **settings: float) -> TrainingOptions:
    """For the first RBM alone."""
    pretrain = options.pretrain.model_copy(update=settings)
    return options.model_copy(update={"hidden_units": [hidden_units], "pretrain": pretrain})
