"""Estimated log Z: two independent trials, each of which then checks the other."""

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.partition.crew import Crew
from rbm_engine.partition.layers import with_layers_swapped, with_precision
from rbm_engine.partition.result import LogZ
from rbm_engine.partition.trial import MAX_FINAL_STEPS, Trial, cross_examine, run_trial, trial_sweeps
from rbm_engine.partition.verdict import judge
from rbm_engine.randomness import Randomness
from rbm_engine.rbm import RBM

TYPICAL_FINAL_STEPS = MAX_FINAL_STEPS // 2
MAX_SINGLE_PRECISION_INPUT = 1000.0


def annealed_log_z(rbm: RBM, visible_mean: Floats | None, effort: float, seed: int, crew: Crew) -> LogZ:
    if rbm.hidden_type == "gaussian":
        rbm, visible_mean = with_layers_swapped(rbm), None
    rbm = with_precision(rbm, _precision(rbm))
    total_sweeps = 2 * trial_sweeps(effort, MAX_FINAL_STEPS)

    def trial(randomness: Randomness) -> Trial:
        return run_trial(
            rbm, visible_mean, effort, randomness, lambda sweeps: crew.advance(sweeps / total_sweeps)
        )

    first, second = crew.map(trial, [Randomness(seed, stream) for stream in range(2)])
    return judge(*crew.map(lambda pair: cross_examine(*pair), [(first, second), (second, first)]))


def annealed_seconds(rbm: RBM, effort: float) -> float:
    """Rough time on one core, from the nanoseconds that one chain's sweep takes."""
    each_sweep = 300 + 2 * (rbm.visible_units + rbm.hidden_units) + 0.022 * rbm.weights.size
    slowdown = 1 if _precision(rbm) is np.float32 else 2
    return 2 * trial_sweeps(effort, TYPICAL_FINAL_STEPS) * each_sweep * slowdown * 1e-9


def _precision(rbm: RBM) -> type[np.floating]:
    """float32 is twice as fast, and its rounding is harmless while no unit's input can be large."""
    sizes = np.abs(rbm.weights)
    inputs = np.append(
        sizes.sum(axis=0) + np.abs(rbm.visible_bias), sizes.sum(axis=1) + np.abs(rbm.hidden_bias)
    )
    binary = rbm.visible_type == rbm.hidden_type == "binary"
    return np.float32 if binary and inputs.max() <= MAX_SINGLE_PRECISION_INPUT else np.float64
