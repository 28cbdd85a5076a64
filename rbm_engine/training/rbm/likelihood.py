"""Training an RBM while following its likelihood, and stopping once it overfits."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter

import numpy as np

from rbm_engine.core.arrays import Floats, spread_cases
from rbm_engine.core.partition import LogZ, log_partition
from rbm_engine.core.partition.trajectory import follow, uncoupled
from rbm_engine.core.randomness import Randomness
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.data.inputs import Table
from rbm_engine.model import Model
from rbm_engine.model.scoring import score
from rbm_engine.training.loop.epochs import Purpose, Trainer, random_stream
from rbm_engine.training.loop.state import Record
from rbm_engine.training.rbm.imputation import Imputer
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

_validation = itemgetter("validation_log_likelihood")


class LikelihoodTracker(RbmLearner):
    """The first RBM's learner, which estimates the likelihood at a dozen epochs and keeps a copy of the best.

    What it follows is a moving average of the parameters. At a high rate they jitter, which throws the mass
    from mode to mode and hides how much has been learnt.
    """

    def __init__(self, trainer: Trainer, name: str, model: Model, cases: Dataset, visible: Dataset) -> None:
        """It starts from the `model`'s first RBM. `visible` has the `cases` as that learns them."""
        super().__init__(trainer, name, 1, model.rbms[0], visible)
        state, rbm, gains = trainer.state, self.imputer.rbm, self.imputer.gains
        self._model, self._cases, self._gains = model, cases, [] if gains is None else [gains]
        updates = self.options.epochs * self.batches.per_epoch
        self._pace = min(1 / (AVERAGED_SHARE * max(updates, 1)), 1)
        self._steps = max(round(STEPS_AN_UPDATE * updates / CHECKPOINTS), FEWEST_STEPS)
        self._epochs = set(np.linspace(0, self.options.epochs, CHECKPOINTS + 1).round().tolist())
        self._average = state.keep(f"average {name}", rbm.arrays)
        self._last = replace(self.imputer, rbm=rbm.with_arrays(*self._average.arrays))
        self._best = state.keep(f"best {name}", [*rbm.arrays, *self._gains])
        base, log_z, samples = uncoupled(rbm, CHAINS, random_stream(trainer.options, Purpose.LIKELIHOOD, 1))
        self._previous = state.keep(f"{name}/previous", base.arrays)
        self._samples = self.keep("annealed chains", samples)
        self._log_z = state.keep(f"{name}/log Z", [np.array([log_z])]).vector

    def update(self, batch: Split, rate: float, randomness: Randomness) -> None:
        super().update(batch, rate, randomness)
        self._average.vector[:] += self._pace * (self.parameters.vector - self._average.vector)

    def measure(self) -> Record:
        record, epoch = super().measure(), len(self.records) + 1
        if epoch not in self._epochs:
            return record
        rbm, pulse = self._last.rbm, self.trainer.reporter.pulse
        randomness = random_stream(self.trainer.options, Purpose.LIKELIHOOD, 1, epoch)
        previous = rbm.with_arrays(*self._previous.arrays)
        log_z = follow(previous, float(self._log_z[0]), rbm, self._samples, self._steps, randomness, pulse)
        self._log_z[0], self._previous.vector[:] = log_z, self._average.vector
        if not np.isfinite(log_z):
            return record | {"log_z": log_z}  # which is reported as divergence
        if (gains := self._last.gains) is not None and gains.ndim == 2:
            log_z -= float(np.linalg.slogdet(gains)[1])  # which the RBM's units take in with the gains
        record |= log_likelihoods(self._last.model(self._model), self._cases, log_z)
        if max([*self.checkpoints(), record], key=_validation) is record:
            self._best.vector[:] = np.concatenate([self._average.vector, *map(np.ravel, self._gains)])
        return record

    def checkpoints(self) -> list[Record]:
        return [record for record in self.records if "validation_log_likelihood" in record]

    def is_done(self) -> bool:
        """Whether the last few checkpoints fit training cases better than the best, and validate worse."""
        checkpoints, drift = self.checkpoints(), DRIFT_A_UNIT * self._last.rbm.visible_units
        best = max(checkpoints, key=_validation, default={})
        return len(checkpoints) > PATIENCE and all(
            record["train_log_likelihood"] > best["train_log_likelihood"]
            and _validation(record) < _validation(best) - drift
            for record in checkpoints[-PATIENCE:]
        )

    def contenders(self) -> dict[int, Imputer]:
        """By epoch: the last RBM, and the best if that is another, since a running estimate may mislead."""
        fits = {len(self.records): self._last}
        if checkpoints := self.checkpoints():
            rbm, gains = self._last.rbm.with_arrays(*self._best.arrays[:3]), self._best.arrays[3:]
            best = replace(self._last, rbm=rbm, gains=next(iter(gains), None))
            fits.setdefault(max(checkpoints, key=_validation)["epoch"], best)
        return fits


def top_log_z(model: Model, effort: float, pulse: Callable[[float], None]) -> LogZ:
    return log_partition(
        model.rbms[-1],
        effort=effort,
        visible_mean=model.input_mean if len(model.rbms) == 1 else None,
        max_exact_units=QUICK_EXACT_UNITS,
        threads=2,
        on_progress=pulse,
    )


def log_likelihoods(model: Model, cases: Dataset, log_z: float) -> Record:
    """As the finished model will be scored, but on a sample and without outliers."""
    record = {}
    for name, count in [("train", TRAINING_CASES), ("validation", VALIDATION_CASES)]:
        inputs = without_outliers(model, spread_cases(cases.splits[name].inputs, count))
        record[f"{name}_log_likelihood"] = float(score(model, inputs, log_z).log_likelihood.mean())
    return record


def without_outliers(model: Model, cases: Floats) -> Floats:
    """A table's outliers drawn in, as training sees them, so that no one cell decides between models."""
    if model.standardisation is None or not isinstance(model.description, Table):
        return cases
    is_real, cases = ~model.input_units.discrete, cases.astype(np.float64)
    drawn_in = model.standardisation.undo(model.limit(model.to_visible(cases)))
    cases[:, model.description.unit_columns[is_real]] = drawn_in[:, is_real]
    return cases
