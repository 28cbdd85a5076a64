"""Test error and training time of the presets, beside scikit-learn. Prints Markdown tables.

python -m benchmarks.accuracy [PART ...] [--seeds 3]
"""

import argparse
import cProfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.io import loadmat
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from benchmarks.harness import DATA, print_table, seconds, usps
from rbm_engine.core.randomness import Randomness
from rbm_engine.data.dataset import UNLABELLED, Dataset, Split
from rbm_engine.training.loop.batches import case_order
from rbm_engine.training.loop.progress import Progress
from rbm_engine.training.recipe.options import TrainingOptions
from rbm_engine.training.run import train

DIGITS = tuple(range(10))

QUICK_REQUEST: dict[str, Any] = {
    "hidden_units": [256],
    "validation_fraction": 0,
    "augment": False,
    "pretrain": {"epochs": 2},
    "classifier": {"epochs": 8, "learning_rate": 0.01},
}
"""The request for a small model that beats the scikit-learn pipeline's error quickly."""


@dataclass(frozen=True)
class Result:
    """Test errors and wall-clock seconds, one of each for each seed."""

    errors: list[float]
    seconds: list[float]

    @property
    def error(self) -> str:
        each = ", ".join(f"{100 * error:.2f}" for error in self.errors)
        return f"{np.mean(self.errors):.2%}" + (f" ({each})" if len(self.errors) > 1 else "")

    @property
    def time(self) -> float:
        return float(np.median(self.seconds))


def measure(test_error: Callable[[int], float], seeds: int) -> Result:
    result = Result([], [])
    for seed in range(seeds):
        start = time.perf_counter()
        result.errors.append(test_error(seed))
        result.seconds.append(time.perf_counter() - start)
    return result


def ours(data: Dataset, request: dict[str, Any], seed: int) -> float:
    return float(train(data, TrainingOptions(**request, seed=seed)).metrics["test"]["error_rate"])


def theirs(data: Dataset, estimator: Any) -> float:
    assert data.test is not None
    estimator.fit(data.train.inputs, data.train.labels)
    return float(1 - estimator.score(data.test.inputs, data.test.labels))


def pipeline(data: Dataset, seed: int) -> float:
    rbm = BernoulliRBM(500, learning_rate=0.02, n_iter=30, random_state=seed)
    return theirs(data, make_pipeline(rbm, LogisticRegression(C=100, max_iter=1000)))


def svc(data: Dataset) -> Result:
    return measure(lambda _: theirs(data, SVC(C=10)), seeds=1)


def optdigits() -> Dataset:
    tables = [
        np.loadtxt(DATA / "optdigits" / f"optdigits.{end}", np.float32, delimiter=",")
        for end in ("tra", "tes")
    ]
    training, test = (Split(table[:, :-1] / 16, table[:, -1].astype(int)) for table in tables)
    return Dataset(training, None, test, DIGITS, (8, 8))


def course() -> Dataset:
    data = loadmat(DATA / "course" / "data_set.mat", simplify_cells=True)["data"]
    parts = (data[name] for name in ("training", "validation", "test"))
    training, validation, test = (Split(part["inputs"].T, part["targets"].argmax(axis=0)) for part in parts)
    return Dataset(training, validation, test, DIGITS, (16, 16))


def with_few_labels(data: Dataset, count: int, request: dict[str, Any], seed: int) -> float:
    """The test error when all but `count` training cases have lost their labels."""
    labels = data.train.labels.copy()
    labels[case_order(labels, "balanced", Randomness(seed))[count:]] = UNLABELLED
    return ours(replace(data, train=Split(data.train.inputs, labels)), request, seed)


def preset_rows(presets: Sequence[str], seeds: int) -> Iterator[list[str]]:
    data = usps()
    peer = measure(partial(pipeline, data), seeds)

    def row(name: str, result: Result) -> list[str]:
        return [name, result.error, f"{result.time:.2f} s", f"{result.time / peer.time:.2f}×"]

    def generative(seed: int) -> float:
        metrics = train(data, TrainingOptions(preset="generative", seed=seed)).metrics
        greedy.append(metrics["greedy"]["test"]["error_rate"])
        return float(metrics["test"]["error_rate"])

    yield ["USPS", "Test error", "Time", "Against the pipeline"]
    yield row("scikit-learn `BernoulliRBM` + `LogisticRegression`", peer)
    yield row("scikit-learn `SVC(C=10)`", svc(data))
    for preset in presets:
        if preset == "generative":
            greedy: list[float] = []
            yield row("`generative`", measure(generative, seeds))
            yield ["the same, before wake-sleep", Result(greedy, []).error, "", ""]
        elif preset == "quick":
            yield row("a quick request", measure(partial(ours, data, QUICK_REQUEST), seeds))
        else:
            yield row(f"`{preset}`", measure(partial(ours, data, {"preset": preset}), seeds))


def pretraining_rows(seeds: int) -> Iterator[list[str]]:
    data = usps()
    alone = {"self_training_epochs": 0}
    classifiers: dict[str, dict[str, Any]] = {
        "`default`": {},
        "no self-training or distortions": {"augment": False, "negatives": 0, "classifier": alone},
    }
    yield ["Labels", "Classifier", "From RBMs", "From random weights"]
    for count in (100, 1000, len(data.train)):
        for name, request in classifiers.items():
            requests = [request, request | {"pretrain": {"epochs": 0}}]
            errors = [measure(partial(with_few_labels, data, count, each), seeds).error for each in requests]
            yield [f"{count:,}", name, *errors]


def other_data_rows(seeds: int) -> Iterator[list[str]]:
    yield ["Data", "`default`", "`SVC(C=10)`"]
    for name, data in [("optdigits", optdigits()), ("the course's split", course())]:
        yield [name, measure(partial(ours, data, {}), seeds).error, svc(data).error]


def overhead_rows(_seeds: int) -> Iterator[list[str]]:
    data, checkpoint_seconds = usps(), []

    def on_progress(progress: Progress) -> None:
        if progress.checkpoint and progress.epochs_done % 10 == 0:
            checkpoint_seconds.append(seconds(progress.checkpoint))

    with cProfile.Profile() as profile:
        total = seconds(partial(train, data, TrainingOptions(), on_progress=on_progress))
    # Of the calls that the epoch loop makes, only its measurements have `measure` in their names.
    (epoch,) = (entry for entry in profile.getstats() if "_run_epochs" in str(entry.code).split())
    monitoring = sum(call.totaltime for call in epoch.calls if "measure" in str(call.code))
    yield ["In a `default` job", "Cost"]
    yield ["Monitoring", f"{monitoring / total:.1%} of the time"]
    yield ["Making a checkpoint", f"at most {1000 * max(checkpoint_seconds):.0f} ms"]


def warm_up() -> None:
    """Load the compiled kernels, as a worker does before its first job."""
    blank = Split(np.zeros((2, 4), np.float32), np.arange(2))
    train(Dataset(blank, classes=(0, 1), image_shape=(2, 2)), TrainingOptions(hidden_units=[2]))


def main() -> None:
    presets = ["quick", "default", "accurate", "generative"]
    others = {"pretraining": pretraining_rows, "other-data": other_data_rows, "overhead": overhead_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join([*presets, *others])}; by default, all")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    parts = arguments.parts or [*presets, *others]
    if unknown := set(parts) - {*presets, *others}:
        parser.error(f"there is no part called {unknown.pop()}")
    warm_up()
    tables = [rows(arguments.seeds) for name, rows in others.items() if name in parts]
    if chosen := [part for part in parts if part in presets]:
        tables.insert(0, preset_rows(chosen, arguments.seeds))
    for table in tables:
        print_table(next(table), table)


if __name__ == "__main__":
    main()
