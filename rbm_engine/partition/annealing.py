"""Annealed importance sampling (Neal 2001; Salakhutdinov and Murray 2008) from a mixture.

The start is a mixture of distributions qₖ whose units are independent. At inverse temperature β,

    f(v, h, k) = πₖ · qₖ(v, h)^(1 − β) · exp(β goodness(v, h)),

which sums to 1 at β = 0 and to Z at β = 1. The component k is sampled like any other unit, so distant
modes that start in different components add up, and components that share a mode count it once.
The weights have h summed out. Their mean is unbiased for Z, so its logarithm is biased low.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbm_engine.arrays import Floats, Integers
from rbm_engine.partition.layers import log_sum_over_visible
from rbm_engine.rbm import RBM
from rbm_engine.units import softplus

SWEEPS = 3  # Gibbs sweeps at each temperature, which share the cost of one weight update
NOISE_LEVELS = 2**16


@dataclass(frozen=True)
class Start:
    """A mixture. Each row has one component's biases, and `shares` sums to 1."""

    visible_bias: Floats
    hidden_bias: Floats
    shares: Floats


@dataclass(frozen=True)
class Run:
    log_weights: Floats  # chains
    visible: Floats  # chains × visible, at the last temperature
    spread: Floats  # steps: the standard deviation over chains of d log f / dβ


def anneal(
    rbm: RBM,
    start: Start,
    betas: Floats,
    visible: Floats,
    component: Integers,
    rng: np.random.Generator,
    on_step: Callable[[], None],
) -> Run:
    dtype = rbm.weights.dtype
    W = rbm.weights
    A, B = start.visible_bias.astype(dtype), start.hidden_bias.astype(dtype)
    log_norm = log_sum_over_visible(rbm, A.astype(float)) + softplus(B.astype(float)).sum(axis=1)
    log_weights = np.zeros(len(visible))
    spread = []
    drive = visible @ W.T
    for old, new in zip(betas[:-1].tolist(), betas[1:].tolist(), strict=True):
        a, b = A[component], B[component]
        slope = drive + rbm.hidden_bias - b
        gain = (softplus(b + new * slope) - softplus(b + old * slope)).sum(axis=1) + (new - old) * (
            np.einsum("ij,ij->i", visible, rbm.visible_bias - a) + log_norm[component]
        )
        log_weights += gain
        spread.append(gain.std() / abs(new - old))
        for sweep in range(SWEEPS):
            if sweep == 0:
                b = new * rbm.hidden_bias + (1 - new) * b
            hidden = sample_binary(new * drive + b, rng)
            if sweep == 0:
                logits = np.log(start.shares) + (1 - new) * (visible @ A.T + hidden @ B.T - log_norm)
                component = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
                a = (new * rbm.visible_bias + (1 - new) * A)[component]
                b = (new * rbm.hidden_bias + (1 - new) * B)[component]
            visible = sample_visible(rbm, (new * hidden) @ W + a, rng)
            drive = visible @ W.T
        on_step()
    return Run(log_weights, visible, np.array(spread))


def sample_binary(total_input: Floats, rng: np.random.Generator) -> Floats:
    result: Floats = (np.tanh(total_input / 2) > 2 * rng.random(total_input.shape, np.float32) - 1).astype(
        total_input.dtype
    )
    return result


def sample_visible(rbm: RBM, total_input: Floats, rng: np.random.Generator) -> Floats:
    if rbm.visible_type == "binary":
        states = sample_binary(total_input, rng)
    else:
        states = total_input + rng.standard_normal(total_input.shape, np.float32)
    if rbm.label_units:
        logits = total_input[:, rbm.input_units :]
        chosen = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        states[:, rbm.input_units :] = np.eye(rbm.label_units)[chosen]
    return states
