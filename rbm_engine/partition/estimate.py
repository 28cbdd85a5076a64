"""Estimated log Z."""

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.partition.annealing import Start, anneal, sample_visible
from rbm_engine.partition.crew import Crew
from rbm_engine.partition.layers import with_layers_swapped, with_precision
from rbm_engine.partition.result import LogZ
from rbm_engine.rbm import RBM

CHAINS = 100
STEPS = 2000


def annealed_seconds(rbm: RBM, effort: float) -> float:
    return effort * 1e-3 * (300 + 3 * (rbm.visible_units + rbm.hidden_units) + 0.025 * rbm.weights.size)


def annealed_log_z(rbm: RBM, visible_mean: Floats | None, effort: float, seed: int, crew: Crew) -> LogZ:
    if rbm.hidden_type == "gaussian":
        rbm, visible_mean = with_layers_swapped(rbm), None
    rbm, rng = with_precision(rbm, np.float32), np.random.default_rng(seed)
    bias = rbm.visible_bias.copy()
    if visible_mean is not None and rbm.visible_type == "binary":
        mean = visible_mean.clip(0.01, 0.99)
        bias[: rbm.input_units] = np.log(mean / (1 - mean))
    start = Start(bias[None], np.zeros((1, rbm.hidden_units)), np.ones(1))
    betas = np.linspace(0, 1, int(STEPS * effort) + 2)
    visible = sample_visible(rbm, np.tile(bias, (CHAINS, 1)), rng)
    (run,) = crew.map(
        lambda _: anneal(
            rbm, start, betas, visible, np.zeros(CHAINS, int), rng, lambda: crew.advance(1 / len(betas))
        ),
        [0],
    )
    weights = np.exp(run.log_weights - run.log_weights.max())
    log_z = float(run.log_weights.max() + np.log(weights.mean()))
    margin = float(3 * weights.std() / weights.mean() / np.sqrt(CHAINS))
    size = float(weights.sum() ** 2 / np.square(weights).sum())
    return LogZ(log_z, "ais", (log_z - margin, log_z + margin), False, size, ("No independent check ran.",))
