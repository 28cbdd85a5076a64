"""How likely the RBMs find held-out data, and how soon, beside their peers. Prints Markdown tables.

python -m benchmarks.likelihood [PART ...]
"""

import argparse
import gzip
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM

from benchmarks.accuracy import warm_up
from benchmarks.harness import DATA, print_table, seconds, usps
from rbm_engine import (
    RBM,
    UNLABELLED,
    Dataset,
    Model,
    Randomness,
    Split,
    TrainingOptions,
    free_energy,
    log_partition,
    score,
    stack_bound,
    train,
)
from rbm_engine.core.arrays import Floats

Rows: TypeAlias = Iterator[list[str]]
Learning: TypeAlias = Callable[[Dataset, float], Any]
"""At a rate, a generator of ever longer runs: each one's seconds and RBM."""

SETS = ("nltcs", "plants", "baudio", "pumsb_star", "mushrooms", "nips")
TARGETS = {"nltcs": -6.1, "plants": -16.5}
"""Validation log-likelihoods that both peers can reach."""
HIDDEN_UNITS = 100
LONGEST_SECONDS = 5
PEER = Path(__file__).with_name(".peers") / "rbms"


def unlabelled(cases: Floats) -> Split:
    return Split(cases.astype(np.float32), np.full(len(cases), UNLABELLED))


def standard_set(name: str) -> Dataset:
    with np.load(DATA / "density" / f"{name}.npz") as file:
        training, validation, test = (unlabelled(file[f"x_{split}"]) for split in ("train", "val", "test"))
    return Dataset(training, validation, test)


def mnist() -> Dataset:
    """The first 50,000 training digits, and the last 10,000 to measure on."""
    images, labels = (
        np.frombuffer(gzip.decompress((DATA / "mnist" / name).read_bytes()), np.uint8, offset=offset)
        for name, offset in [("train-images-idx3-ubyte.gz", 16), ("train-labels-idx1-ubyte.gz", 8)]
    )
    cases = Split(images.reshape(-1, 784) / np.float32(255), labels.astype(np.int64))
    return Dataset(
        cases.select(slice(50_000)), None, cases.select(slice(50_000, None)), tuple(range(10)), (28, 28)
    )


def timed_training(data: Dataset, **request: Any) -> tuple[Model, str]:
    wall, cpu = time.perf_counter(), time.process_time()
    model = train(data, TrainingOptions(**request))
    return model, f"{time.perf_counter() - wall:.0f} ({time.process_time() - cpu:.0f} of CPU)"


def density_rows(sets: dict[str, Callable[[], Dataset]], **request: Any) -> Rows:
    yield ["`density`", "Test log-likelihood", "Log Z's interval", "Reliable", "Hidden units", "Seconds"]
    for name, load in sets.items():
        model, took = timed_training(load(), preset="density", **request)
        found, log_z = model.metrics["test"]["log_likelihood"], model.metrics["log_z"]
        width = f"{log_z['interval'][1] - log_z['interval'][0]:.2f}"
        yield [name, f"{found:.2f}", width, str(log_z["reliable"]), str(model.rbms[0].hidden_units), took]


def sampled_mnist() -> Dataset:
    """Training samples the pixels afresh in each epoch; held-out pixels are sampled once."""
    data, bernoulli = mnist(), Randomness(0).bernoulli
    training, validation = np.split(data.train.inputs, [47_500])
    held_out = (unlabelled(bernoulli(cases)) for cases in (validation, data.splits["test"].inputs))
    return Dataset(unlabelled(training), next(held_out), next(held_out), image_shape=(28, 28))


def belief_net_rows() -> Rows:
    model, took = timed_training(mnist(), preset="generative", augment=False)
    errors = (metrics["test"]["error_rate"] for metrics in (model.metrics["greedy"], model.metrics))
    yield ["MNIST, no distortions", "Greedy", "After wake-sleep", "Seconds"]
    yield ["`generative`", *(f"{error:.2%}" for error in errors), took]


def usps_rows() -> Rows:
    data = usps()
    model, test = train(data, TrainingOptions(classifier=None)), data.splits["test"]
    yield ["The default RBMs on USPS", "Test log-likelihood", "Reliable", "Logistic regression's error"]
    for layer, name in [(1, "the first"), (2, "the stack (a lower bound)")]:
        log_z = log_partition(model.rbms[layer - 1], threads=2)
        found = (
            score(model, test.inputs, log_z.log_z)[1]
            if layer == 1
            else stack_bound(model, test.inputs, log_z.log_z)
        )
        regression = LogisticRegression(C=100, max_iter=1000).fit(
            model.encode(data.train.inputs, layer), data.train.labels
        )
        error = 1 - regression.score(model.encode(test.inputs, layer), test.labels)
        yield [name, f"{found.mean():.1f}", str(log_z.reliable), f"{error:.2%}"]


def epochs() -> Iterator[int]:
    return (math.ceil(1.6**power) + power for power in count())


def ours(data: Dataset, rate: float) -> Iterator[tuple[float, RBM]]:
    for number in epochs():
        pretrain = {"gradient": "whitened", "batch_size": 100, "weight_decay": 0, "learning_rate": rate}
        options = TrainingOptions(hidden_units=[HIDDEN_UNITS], pretrain=pretrain | {"epochs": number})
        started = time.perf_counter()
        rbm = train(data, options).rbms[0]
        yield time.perf_counter() - started, rbm


def scikit_learn(data: Dataset, rate: float) -> Iterator[tuple[float, RBM]]:
    for number in epochs():
        peer = BernoulliRBM(HIDDEN_UNITS, learning_rate=rate, batch_size=100, n_iter=number, random_state=0)
        took = seconds(partial(peer.fit, data.train.inputs))
        yield took, RBM.from_weights(peer.components_, peer.intercept_visible_, peer.intercept_hidden_)


def rbms_package(data: Dataset, rate: float) -> Iterator[tuple[float, RBM]]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(cases := Path(folder) / "cases.npy", data.train.inputs)
        script = Path(__file__).with_name("peers") / "rbms_fit.py"
        command = map(str, [PEER / "bin" / "python", script, cases, HIDDEN_UNITS, rate, folder])
        with subprocess.Popen(
            list(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as peer:
            assert peer.stdout
            for number in epochs():
                print(number * len(data.train) // 100, file=peer.stdin, flush=True)
                took = float(peer.stdout.readline())
                with np.load(Path(folder) / "rbm.npz") as arrays:
                    yield took, RBM.from_weights(*arrays.values())


def install_rbms() -> None:
    """With pip, which can be pointed at PyTorch's CPU build by PIP_EXTRA_INDEX_URL."""
    if not (PEER / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        subprocess.run(
            [PEER / "bin" / "pip", "install", "--quiet", "torch==2.13.0", "rbms==0.5.0"], check=True
        )
        (PEER / "installed").touch()


def seconds_to(target: float, data: Dataset, learning: Learning, rates: list[float]) -> float:
    """The shortest run that reaches the target with a reliable log Z, at the best of the rates."""
    shortest, cases = math.inf, data.splits["validation"].inputs
    for rate in rates:
        with closing(learning(data, rate)) as runs:
            for took, rbm in runs:
                if took > min(shortest, LONGEST_SECONDS):
                    break
                log_z = log_partition(rbm, effort=0.1, threads=2)
                if log_z.reliable and -free_energy(rbm, cases).mean() - log_z.log_z >= target:
                    shortest = took
                    break
    return shortest


def peer_rows() -> Rows:
    install_rbms()
    yield ["Seconds to a validation log-likelihood", "Ours", "`BernoulliRBM`", "`rbms`"]
    for name, target in TARGETS.items():
        reach = partial(seconds_to, target, standard_set(name))
        own = reach(ours, [0.7, 2])
        peers = reach(scikit_learn, [0.1, 0.03, 0.01]), reach(rbms_package, [0.1, 0.03, 0.01])
        cells = (
            f"{t:.2f} (**{t / own:.1f}×**)" if t < math.inf else f"over {LONGEST_SECONDS}" for t in peers
        )
        yield [f"{name}, {target}", f"{own:.2f}", *cells]


def main() -> None:
    quick: dict[str, Callable[[], Rows]] = {"usps": usps_rows, "peers": peer_rows}
    slow: dict[str, Callable[[], Rows]] = {
        "density": partial(density_rows, {name: partial(standard_set, name) for name in SETS}),
        "mnist": partial(
            density_rows, {"MNIST, sampled": sampled_mnist}, hidden_units=[500], pretrain={"search": []}
        ),
        "belief-net": belief_net_rows,
    }
    parts = quick | slow
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default, the first two")
    chosen = parser.parse_args().parts or list(quick)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part called {unknown.pop()}")
    warm_up()
    for name in chosen:
        rows = parts[name]()
        print_table(next(rows), rows)


if __name__ == "__main__":
    main()
