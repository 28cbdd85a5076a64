"""Log Z beside the usual methods, as Markdown tables. The last part takes seven minutes.

python -m benchmarks.log_z [exact] [error] [coverage] [published]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

from benchmarks.harness import DATA, print_table
from rbm_engine.core.arrays import Floats
from rbm_engine.core.partition import log_partition
from rbm_engine.core.rbm import RBM
from rbm_engine.core.units import sigmoid, softplus
from rbm_engine.data.dataset import UNLABELLED, Dataset, Split
from rbm_engine.training.recipe.options import TrainingOptions
from rbm_engine.training.run import train

PROJECT = Path(__file__).parents[1]
PUBLISHED_LOG_Z = 451.28
LARGEST_TIMED_ENUMERATION = 22

Result = TypeVar("Result")
Rows = Iterator[list[str]]
Case = tuple[RBM, Floats | None]  # with its data's means, if it has data


def stable_enumeration(weights: Floats) -> float:
    """log Z with no biases, the usual way: `logaddexp` and `logsumexp` over chunks of hidden states."""
    units, chunk = len(weights), 2**10
    sums = []
    for first in range(0, 2**units, chunk):
        states = (np.arange(first, min(first + chunk, 2**units))[:, None] >> np.arange(units)) & 1
        sums.append(logsumexp(np.logaddexp(0, states.astype(np.float64) @ weights).sum(axis=1)))
    return float(logsumexp(sums))


def textbook_ais(case: Case, seed: int, temperatures: int = 14_500, chains: int = 100) -> float:
    """Salakhutdinov and Murray's AIS and schedule, in float32, from the data's means or the visible bias."""
    rbm, mean, rng = case[0].astype(np.float32), case[1], np.random.default_rng(seed)
    base = rbm.visible_bias
    if mean is not None:
        mean = mean.clip(0.001, 0.999)
        base = np.log(mean / (1 - mean)).astype(np.float32)
    betas = np.interp(np.linspace(0, 14_500, temperatures + 1), [0, 500, 4500, 14_500], [0, 0.5, 0.9, 1])

    def draw(total_input: Floats) -> Floats:
        return (sigmoid(total_input) > rng.random(total_input.shape, np.float32)).astype(np.float32)

    visible = draw(np.tile(base, (chains, 1)))
    log_weights = np.full(chains, softplus(base.astype(np.float64)).sum() + rbm.hidden_units * np.log(2))
    for old, new in pairwise(betas.tolist()):
        drive = visible @ rbm.weights.T + rbm.hidden_bias
        log_weights += (softplus(new * drive) - softplus(old * drive)).sum(axis=1)
        log_weights += (new - old) * (visible @ (rbm.visible_bias - base))
        visible = draw((new * draw(new * drive)) @ rbm.weights + (new * rbm.visible_bias + (1 - new) * base))
    return float(logsumexp(log_weights) - np.log(chains))


def our_ais(case: Case, seed: int, effort: float) -> float:
    return log_partition(case[0], method="ais", seed=seed, effort=effort, visible_mean=case[1]).log_z


def random_rbm(seed: int) -> Case:
    rng, scale = np.random.default_rng(seed), (0.1, 0.5, 1, 3)[seed % 4]
    return RBM.from_weights(
        rng.normal(0, scale, (20, 256)), rng.normal(0, scale, 256), rng.normal(0, scale, 20)
    ), None


def trained_rbm(seed: int) -> Case:
    """CD or persistent CD on the bundled digits."""
    with np.load(PROJECT / "service" / "store" / "built_in" / "mnist-5k.npz") as digits:
        images = digits["images"].reshape(-1, 256).astype(np.float32) / 255
    method, rate = (("cd", 0.2), ("pcd", 0.02), ("cd", 0.05), ("pcd", 0.1))[seed % 4]
    pretrain = {"method": method, "learning_rate": rate, "epochs": 20}
    request = {"hidden_units": [20], "seed": seed, "augment": False, "classifier": None, "pretrain": pretrain}
    dataset = Dataset(Split(images, np.full(len(images), UNLABELLED)))
    return train(dataset, TrainingOptions.model_validate(request)).rbms[0], images.mean(axis=0)


def distant_modes_rbm(seed: int) -> Case:
    """One to four stored patterns and their negatives, with a tilt that makes their masses unequal."""
    rng, patterns = np.random.default_rng(seed), 1 + seed % 4
    weights = rng.choice([-1.0, 1], (20, patterns)) @ rng.choice([-1.0, 1], (patterns, 128))
    return RBM.from_weights(
        weights, rng.normal(0, 0.1, 128) - weights.sum(axis=0) / 2, -weights.sum(axis=1) / 2
    ), None


def glassy_rbm(seed: int) -> Case:
    """Strong random couplings and no net field, which gives a great many narrow modes."""
    weights = np.random.default_rng(seed).normal(0, (0.5, 1, 2, 3)[seed % 4], (20, 200))
    return RBM.from_weights(weights, -weights.sum(axis=0) / 2, -weights.sum(axis=1) / 2), None


FAMILIES = {
    "random": random_rbm,
    "trained": trained_rbm,
    "distant modes": distant_modes_rbm,
    "glassy": glassy_rbm,
}


def exact_rows() -> Rows:
    """Exact log Z, in wall-clock seconds. A starred time is scaled up from 22 units."""
    yield [
        "Size",
        "Weights' sd",
        "Stable enumeration",
        "One thread",
        "Two threads",
        "Ratios",
        "Relative error",
    ]
    log_partition(RBM.from_weights(np.zeros((1, 1))))  # loads the kernel
    for units, scale in [(20, 0.1), (20, 2), (20, 400), (22, 2), (24, 0.1), (26, 2)]:
        weights = np.random.default_rng(units).normal(0, scale, (units, 256))
        checked = weights[:LARGEST_TIMED_ENUMERATION]
        expected, theirs = timed(partial(stable_enumeration, checked), time.perf_counter)
        theirs *= 2 ** (units - len(checked))
        calls = [partial(log_partition, RBM.from_weights(weights), threads=threads) for threads in (1, 2)]
        one, two = (min(timed(call, time.perf_counter)[1] for _ in range(3)) for call in calls)
        error = abs(log_partition(RBM.from_weights(checked)).log_z / expected - 1)
        star = "*" if len(checked) < units else ""
        times = [
            f"{theirs:.1f}{star}",
            f"{one:.3f}",
            f"{two:.3f}",
            f"{theirs / one:.0f}×, {theirs / two:.0f}×",
        ]
        yield [f"{units} × 256", f"{scale}", *times, f"{error:.0e}{star}"]


def error_rows() -> Rows:
    """AIS on four enumerable RBMs of each kind: root-mean-square error in nats, and CPU seconds a run."""
    methods: dict[str, Callable[[Case, int], float]] = {
        "textbook, 1,450 temperatures": partial(textbook_ais, temperatures=1450),
        "textbook, 14,500": textbook_ais,
        "ours, effort 0.25": partial(our_ais, effort=0.25),
        "ours, effort 1": partial(our_ais, effort=1),
    }
    yield ["RBMs", *methods]
    for name, family in FAMILIES.items():
        cases = [family(seed) for seed in range(4)]
        exact = np.array([log_partition(rbm).log_z for rbm, _ in cases])
        cells = []
        for method in methods.values():
            found, seconds = np.array(
                [timed(partial(method, case, seed)) for seed, case in enumerate(cases)]
            ).T
            cells.append(f"{np.sqrt(np.mean((found - exact) ** 2)):.3f} in {seconds.mean():.1f} s")
        yield [name, *cells]


def coverage_rows(runs: int = 20) -> Rows:
    """AIS with the defaults and no data, against the exact value. Each run has an RBM of its own."""
    yield ["RBMs", "Runs", "Interval covers", "Reliable", "Worst reliable error", "Median interval width"]
    for name, family in FAMILIES.items():
        outcomes = []
        for seed in range(runs):
            rbm, _ = family(seed)
            exact, found = log_partition(rbm).log_z, log_partition(rbm, method="ais", seed=seed)
            low, high = found.interval
            outcomes.append([low <= exact <= high, found.reliable, abs(found.log_z - exact), high - low])
        covers, reliable, errors, widths = np.array(outcomes).T
        figures = [f"{covers.mean():.0%}", f"{reliable.mean():.0%}", f"{(errors * reliable).max():.2f}"]
        yield [name, str(runs), *figures, f"{np.median(widths):.2f}"]


def published_rows(seeds: int = 6) -> Rows:
    """Salakhutdinov and Murray's CD25(500), with no data. They estimated its log Z as 451.28."""
    with np.load(DATA / "published-rbm" / "cd25-500.npz") as arrays:
        rbm = RBM.from_weights(arrays["weights"], arrays["visible_bias"], arrays["hidden_bias"])
    methods: dict[str, Callable[[Case, int], float]] = {
        "ours": partial(our_ais, effort=1),
        "textbook, 100 chains": textbook_ais,
        "textbook, 200 chains": partial(textbook_ais, chains=200),
    }
    yield ["Method", "Each seed, less the published value", "RMS", "Spread", "CPU seconds"]
    for name, method in methods.items():
        found, seconds = np.array([timed(partial(method, (rbm, None), seed)) for seed in range(seeds)]).T
        errors = found - PUBLISHED_LOG_Z
        figures = [f"{np.sqrt(np.mean(errors**2)):.2f}", f"{errors.std(ddof=1):.2f}", f"{seconds.mean():.0f}"]
        yield [name, ", ".join(f"{error:+.2f}" for error in errors), *figures]


PARTS: dict[str, Callable[[], Rows]] = {
    "exact": exact_rows,
    "error": error_rows,
    "coverage": coverage_rows,
    "published": published_rows,
}


def timed(call: Callable[[], Result], clock: Callable[[], float] = time.process_time) -> tuple[Result, float]:
    start = clock()
    return call(), clock() - start


def show(part: Callable[[], Rows]) -> None:
    print(f"\n{part.__doc__}\n")
    rows = part()
    print_table(next(rows), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - PARTS.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    with threadpool_limits(1):
        for name in names:
            show(PARTS[name])


if __name__ == "__main__":
    main()
