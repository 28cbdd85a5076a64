"""Training an RBM while following its likelihood, and stopping once it overfits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rbm_engine.core.arrays import Floats, spread_cases
from rbm_engine.core.effort import CALL_WORK, Shapes, pass_work
from rbm_engine.core.partition import LogZ, log_partition
from rbm_engine.core.partition.trajectory import follow, uncoupled
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.data.inputs import Table
from rbm_engine.model import Model
from rbm_engine.model.scoring import score
from rbm_engine.training.loop.epochs import Purpose, Trainer, random_stream
from rbm_engine.training.loop.state import Record
from rbm_engine.training.rbm.imputation import absorbed
from rbm_engine.training.rbm.pretraining import RbmLearner

CHECKPOINTS = 12
AVERAGED_SHARE = 0.015
"""Of a run's updates."""
CHAINS = 64
STEPS_AN_UPDATE = 0.15
FEWEST_STEPS = 20
PATIENCE = 3
DRIFT_A_UNIT = 0.005
"""The nats by which a quick estimate of log Z may stray, for each visible unit."""
TRAINING_CASES, VALIDATION_CASES = 500, 4000
QUICK_EXACT_UNITS = 20


class Fit(NamedTuple):
    """An RBM, with the factor that it learnt for each input if it learnt their variances."""

    rbm: RBM
    gains: Floats | None


@dataclass(frozen=True)
class LikelihoodEstimator:
    """Scores RBMs as the finished model will be scored, but for outliers."""

    template: Model
    """Has the description, the mean and the standardisation, before any gains."""
    data: Dataset
    """On its own scale."""
    pulse: Callable[[float], None]

    def log_likelihoods(self, fit: Fit, log_z: float) -> Record:
        fit = Fit(*absorbed(*fit))
        model = replace(self.template, rbms=(fit.rbm,))
        if model.standardisation and fit.gains is not None:
            scaled = replace(model.standardisation, scale=model.standardisation.scale / fit.gains)
            model = replace(model, standardisation=scaled, input_mean=model.mean_visible * fit.gains)
        record = {}
        for name, count in [("train", TRAINING_CASES), ("validation", VALIDATION_CASES)]:
            cases = without_outliers(model, spread_cases(self.data.splits[name].inputs, count))
            record[f"{name}_log_likelihood"] = float(score(model, cases, log_z).log_likelihood.mean())
        return record

    def log_z(self, fit: Fit, effort: float) -> LogZ:
        fit = Fit(*absorbed(*fit))
        return log_partition(
            fit.rbm,
            effort=effort,
            visible_mean=self.template.mean_visible * (1 if fit.gains is None else fit.gains),
            max_exact_units=QUICK_EXACT_UNITS,
            threads=2,
            on_progress=self.pulse,
        )


class LikelihoodTracker:
    """An RBM's learner, which estimates the likelihood at a dozen epochs and keeps a copy of the best.

    What it follows is a moving average of the parameters. At a high rate they jitter, which throws the mass
    from mode to mode and hides how much has been learnt.
    """

    def __init__(self, trainer: Trainer, learner: RbmLearner, estimator: LikelihoodEstimator) -> None:
        stage = learner.stage
        self._trainer, self._stage, self._learner, self._estimator = trainer, stage, learner, estimator
        self.parameters = learner.parameters
        state, name = trainer.state, stage.name
        self._average = state.keep(f"average {name}", self.parameters.arrays)
        self._pace = min(1 / (AVERAGED_SHARE * max(stage.updates, 1)), 1)
        self.last = Fit(learner.rbm.with_arrays(*self._average.arrays), learner.imputer.gains)
        base, log_z, chains = uncoupled(learner.rbm, CHAINS, self._randomness(0))
        self._previous = state.keep(f"{name}/previous", base.arrays)
        self._chains = state.keep(f"{name}/annealed chains", [chains]).arrays[0]
        self._log_z = state.keep(f"{name}/log Z", [np.array([log_z])]).vector
        self._best = state.keep(f"best {name}", self._arrays())
        self._epochs = set(np.linspace(0, stage.epochs, CHECKPOINTS + 1).round().tolist())

    def update(self, batch: Split, rate: float, epoch: int, randomness: Randomness) -> None:
        self._learner.update(batch, rate, epoch, randomness)
        self._average.vector[:] += self._pace * (self.parameters.vector - self._average.vector)

    def measure(self) -> Record:
        record, epoch = self._learner.measure(), len(self._trainer.state.records(self._stage.name)) + 1
        if epoch not in self._epochs:
            return record
        rbm, steps, pulse = self.last.rbm, _steps(self._stage.updates), self._trainer.reporter.pulse
        previous = rbm.with_arrays(*self._previous.arrays)
        log_z = follow(
            previous, float(self._log_z[0]), rbm, self._chains, steps, self._randomness(epoch), pulse
        )
        self._log_z[0], self._previous.vector[:] = log_z, self._average.vector
        if not np.isfinite(log_z):
            return record | {"log_z": log_z}  # which the trainer reports as divergence
        record |= self._estimator.log_likelihoods(self.last, log_z)
        if max([*self.checkpoints(), record], key=_validation) is record:
            self._best.vector[:] = np.concatenate([array.ravel() for array in self._arrays()])
        return record

    def checkpoints(self) -> list[Record]:
        records = self._trainer.state.records(self._stage.name)
        return [record for record in records if "validation_log_likelihood" in record]

    def has_overfitted(self) -> bool:
        """Whether the last few checkpoints fit training cases better than the best, and validate worse."""
        checkpoints, drift = self.checkpoints(), DRIFT_A_UNIT * self.last.rbm.visible_units
        best = max(checkpoints, key=_validation, default={})
        return len(checkpoints) > PATIENCE and all(
            record["train_log_likelihood"] > best["train_log_likelihood"]
            and _validation(record) < _validation(best) - drift
            for record in checkpoints[-PATIENCE:]
        )

    def contenders(self) -> dict[int, Fit]:
        """By epoch: the last RBM, and the best if that is another, since a running estimate may mislead."""
        fits = {len(self._trainer.state.records(self._stage.name)): self.last}
        if checkpoints := self.checkpoints():
            weights, visible_bias, hidden_bias, *gains = self._best.arrays
            best = Fit(self.last.rbm.with_arrays(weights, visible_bias, hidden_bias), next(iter(gains), None))
            fits.setdefault(max(checkpoints, key=_validation)["epoch"], best)
        return fits

    def _arrays(self) -> list[Floats]:
        return [*self._average.arrays, *([] if self.last.gains is None else [self.last.gains])]

    def _randomness(self, epoch: int) -> Randomness:
        return random_stream(self._trainer.options, Purpose.LIKELIHOOD, self._stage.layer, epoch)


def without_outliers(model: Model, cases: Floats) -> Floats:
    """A table's outliers drawn in, as training sees them, so that no one cell decides between models."""
    if model.standardisation is None or not isinstance(model.description, Table):
        return cases
    is_real, cases = ~model.input_units.discrete, cases.astype(np.float64)
    drawn_in = model.standardisation.undo(model.limit(model.to_visible(cases)))
    cases[:, model.description.unit_columns[is_real]] = drawn_in[:, is_real]
    return cases


def following_work(shapes: Shapes, updates: int) -> float:
    annealing = 2 * CHECKPOINTS * _steps(updates) * 4 * (CALL_WORK + CHAINS * pass_work(shapes))
    return annealing + 3 * CHECKPOINTS * (TRAINING_CASES + VALIDATION_CASES) * pass_work(shapes)


def _steps(updates: int) -> int:
    return max(round(STEPS_AN_UPDATE * updates / CHECKPOINTS), FEWEST_STEPS)


def _validation(record: Record) -> float:
    return float(record["validation_log_likelihood"])
