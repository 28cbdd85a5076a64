"""Estimated log Z: two independent trials of annealed importance sampling, which then check each other.

A trial scouts, chooses a path, and anneals along it at length.
A broad start suits an RBM whose mass is spread widely, and a start on its modes suits one whose mass lies
where cooling does not lead, so both get a pilot run. Only the final run's weights enter the estimate,
which keeps the tuning from biasing it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.partition import proposals
from rbm_engine.core.partition.annealing import STRETCHES, Annealer, Path, Run, draw_evenly
from rbm_engine.core.partition.diagnostics import (
    Evidence,
    LogZ,
    diagnose,
    effective_size,
    log_mean,
    normalise,
)
from rbm_engine.core.partition.threads import Threads
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM
from rbm_engine.core.units import Binary

CHAINS = 128
REVERSE_CHAINS = 24
REVERSE_PILOT_CHAINS = 32
OUT_OF_REACH_NATS = 12  # caps a chain's say in the reverse pilots

# Numbers of temperatures, at effort 1.
SCOUT_STEPS = 60
PILOT_STEPS = 140
MIN_FINAL_STEPS = 240
MAX_FINAL_STEPS = 1200
MAX_SINGLE_PRECISION_INPUT = 1000.0

EFFORTS = (1, 4)
"""An estimate that fails its checks is made again, at greater length."""
SEARCH_SWEEPS, ANNEALING_SWEEPS = 120_000, 1_000_000
"""Over all the chains of both trials, in a typical estimate at effort 1."""


@dataclass(frozen=True)
class Trial:
    annealer: Annealer
    final: Run
    rival: Run  # the pilot of the path that was passed over
    lower_bound: float
    randomness: Randomness


def annealed_log_z(rbm: RBM, visible_mean: Floats | None, effort: float, seed: int, threads: Threads) -> LogZ:
    if not isinstance(rbm.hidden, Binary):
        rbm, visible_mean = rbm.transposed(), None
    rbm = rbm.astype(_precision(rbm))
    pace = 2 / (SEARCH_SWEEPS + effort * ANNEALING_SWEEPS)

    def on_sweeps(sweeps: int) -> None:
        """The length is not known beforehand, so each sweep counts for a share of what is left."""
        threads.advance(sweeps * pace * (1 - threads.fraction))

    for times in EFFORTS:
        trial = partial(run_trial, rbm, visible_mean, times * effort, on_sweeps)
        trials = threads.map(trial, [Randomness(seed, stream) for stream in range(2)])
        result = diagnose(*threads.map(lambda pair: cross_examine(*pair), [trials, trials[::-1]]))
        if result.reliable:
            break
    return result


def annealed_seconds(rbm: RBM, effort: float) -> float:
    """Rough time on one core, from the nanoseconds that one chain's sweep takes."""
    each_sweep = 300 + 2 * (rbm.visible_units + rbm.hidden_units) + 0.022 * rbm.weights.size
    slowdown = 1 if _precision(rbm) is np.float32 else 2
    return budgeted_sweeps(effort) * each_sweep * slowdown * 1e-9


def budgeted_sweeps(effort: float) -> float:
    """With the repeat, since nobody can tell beforehand whether it will be needed."""
    return sum(SEARCH_SWEEPS + times * effort * ANNEALING_SWEEPS for times in EFFORTS)


def _precision(rbm: RBM) -> type[np.floating]:
    """float32 is twice as fast, and its rounding is harmless while no unit's input can be large."""
    inputs = (abs(each.weights).sum(axis=1) + abs(each.hidden_bias) for each in (rbm, rbm.transposed()))
    discrete = rbm.visible.is_discrete and rbm.hidden.is_discrete
    return np.float32 if discrete and max(map(np.max, inputs)) <= MAX_SINGLE_PRECISION_INPUT else np.float64


def run_trial(
    rbm: RBM, mean: Floats | None, effort: float, on_sweeps: Callable[[int], None], randomness: Randomness
) -> Trial:
    def along(path: Path, steps: float) -> Annealer:
        return Annealer(rbm, path, _scaled(steps, effort), randomness, on_sweeps)

    def pilot(path: Path, steps: int) -> tuple[Path, Run]:
        run = along(path, steps).forward(CHAINS)
        return proposals.refined(path, run), run

    textbook = along(proposals.textbook_path(rbm, mean), SCOUT_STEPS)
    settled = partial(textbook.settle, steps=_scaled(SCOUT_STEPS, effort))
    scout = textbook.forward(CHAINS)
    modal, lower_bound = proposals.modal_path(rbm, scout.visible, randomness, on_sweeps)
    modal, _ = pilot(modal, SCOUT_STEPS)
    modal, modal_run = pilot(modal, PILOT_STEPS)
    # Unweighted, since so short a run favours the narrow modes, and a start on those would not be broad.
    broad, broad_run = pilot(proposals.broad_path(rbm, settled(scout.visible)), PILOT_STEPS)

    pilot_starts = settled(_resample([broad_run, modal_run], REVERSE_PILOT_CHAINS, randomness, power=0.5))
    broad_reverse, modal_reverse = (along(path, PILOT_STEPS).reverse(pilot_starts) for path in (broad, modal))
    if _modal_is_better(modal_run, modal_reverse, broad_run, broad_reverse):
        path, run, rival = modal, modal_run, broad_run
    else:
        path, run, rival = broad, broad_run, modal_run

    # More steps for uneven weights, and the most once only a third of the pilot's chains count.
    relative_variance = CHAINS / effective_size(run.log_weights) - 1
    annealer = along(path, np.fmin(MIN_FINAL_STEPS * (1 + 2 * relative_variance), MAX_FINAL_STEPS))
    return Trial(annealer, annealer.forward(CHAINS), rival, lower_bound, randomness)


def cross_examine(trial: Trial, other: Trial) -> Evidence:
    """Run back along the trial's path from states that the other trial and the rival pilot found.

    A state that weighs more than all the forward chains together is one that none of them was likely to
    reach. The soft threshold is that of Bennett's acceptance ratio.
    """
    states = [_resample([run], REVERSE_CHAINS, trial.randomness) for run in (other.final, trial.rival)]
    excess = trial.annealer.reverse(np.vstack(states)) - np.logaddexp.reduce(trial.final.log_weights)
    of_other, of_rival = (1 / (1 + np.exp(-excess))).reshape(2, REVERSE_CHAINS).mean(axis=1)
    return Evidence(
        trial.final.log_weights,
        trial.lower_bound,
        unreached_share=min(float(of_other), 1 - 1 / REVERSE_CHAINS),  # so few chains cannot show "all"
        log_rival_mass=log_mean(trial.rival.log_weights) + float(np.log(of_rival)),
    )


def _resample(runs: list[Run], count: int, randomness: Randomness, power: float = 1) -> Floats:
    """Final states, chosen by weight. A `power` below 1 keeps one lucky chain from taking over."""
    shares = normalise(power * np.concatenate([run.log_weights for run in runs]))
    return np.vstack([run.visible for run in runs])[draw_evenly(shares, count, randomness)]


def _modal_is_better(modal: Run, modal_reverse: Floats, broad: Run, broad_reverse: Floats) -> bool:
    """A path's mean reverse log-weight, less log Z, is about the log of the number of chains it needs."""
    log_z = max(log_mean(modal.log_weights), log_mean(broad.log_weights))
    modal_need, broad_need = (
        (reverse - log_z).clip(max=OUT_OF_REACH_NATS).mean() for reverse in (modal_reverse, broad_reverse)
    )
    # Where the modes' start also struggles, mass lies between them, and more steps help only the broad one.
    handicap = max(modal_need, 0) + np.log(CHAINS / effective_size(modal.log_weights))
    return bool(modal_need + handicap < broad_need)


def _scaled(steps: float, effort: float) -> int:
    """A whole number of steps for each stretch."""
    return STRETCHES * max(round(steps * effort / STRETCHES), 1)
