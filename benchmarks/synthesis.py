"""Sampling and filling tables, beside a Gaussian copula, arfpy and a forest imputer.

Each table gives 30% of its rows for testing. arfpy is measured if it is installed. With `--ours`, only the
engine is, through calls that release 0.2.0 has, so that this file can be run against that release too.
"""

import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import cast

import numpy as np
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score

import rbm_engine
from benchmarks.harness import DATA, print_table
from rbm_engine import Dataset, Model, ReadOptions, Split, Table, inpaint, read_dataset, sample, train

LABELS = {"diamonds": "price", "mpg": "mpg", "abalone": "rings", "adult": "income"}
HIDDEN_SHARE = 0.2
FEWEST_SAMPLES = 1000

Rows = np.typing.NDArray[np.floating]


def divided(name: str) -> tuple[Dataset, Rows]:
    """All of a table's columns as inputs, and its complete rows for testing."""
    data = read_dataset(DATA / "tables" / f"{name}.csv", ReadOptions(label_column="none"))[0]
    learnt, tested = np.split(
        np.random.default_rng(0).permutation(len(data.train)), [7 * len(data.train) // 10]
    )
    test = data.train.inputs[tested]
    return replace(data, train=data.train.select(learnt)), test[~np.isnan(test).any(axis=1)]


def is_real(data: Dataset) -> np.typing.NDArray[np.bool_]:
    return np.array([column.kind == "real" for column in cast(Table, data.description).columns])


def without_label(data: Dataset, count: int) -> Rows:
    return sample(train(data), count, seed=0)


def with_label(label: str, data: Dataset, count: int) -> Rows:
    """The label is predicted from the other columns, and not modelled by the RBM."""
    table, rows = cast(Table, data.description), data.train.inputs
    at = table.names.index(label)
    classes = tuple(map(str, table.columns[at].values))
    split = Split(np.delete(rows, at, axis=1), rows[:, at].astype(int if classes else float))
    model = train(
        Dataset(split, classes=classes, description=Table(table.columns[:at] + table.columns[at + 1 :]))
    )
    cases = sample(model, count, seed=0)
    return np.insert(cases, at, rbm_engine.draw_labels(model, cases, seed=0), axis=1)


def copula(data: Dataset, count: int) -> Rows:
    """Ranks with ties in a random order, a Gaussian over their scores, and back to the nearest seen value."""
    rng, rows = np.random.default_rng(0), complete_rows(data)
    ranks = np.column_stack([np.lexsort((rng.random(len(rows)), column)).argsort() for column in rows.T])
    covariance = np.cov(norm.ppf((ranks + 0.5) / len(rows)).T)
    shares = norm.cdf(rng.multivariate_normal(np.zeros(data.width), covariance, count))
    return np.take_along_axis(np.sort(rows, axis=0), (shares * len(rows)).astype(int), axis=0)


def adversarial_forest(data: Dataset, count: int) -> Rows:
    import pandas as pd
    from arfpy.arf import arf

    vars(np).setdefault("in1d", np.isin)  # which arfpy calls, and NumPy has dropped
    kinds = {at: float if real else "category" for at, real in enumerate(is_real(data))}
    forest = arf(pd.DataFrame(complete_rows(data), columns=list(kinds)).astype(kinds), verbose=False)
    forest.forde()
    return np.asarray(forest.forge(count), float)


def complete_rows(data: Dataset) -> Rows:
    rows: Rows = data.train.inputs[~np.isnan(data.train.inputs).any(axis=1)]
    return rows


def judged(draw: Callable[[Dataset, int], Rows], data: Dataset, test: Rows) -> list[float]:
    """The AUC against test rows, the shares of samples that are impossible or copies, and CPU seconds."""
    started = time.process_time()
    drawn = draw(data, max(len(test), FEWEST_SAMPLES)).astype(np.float32)
    seconds, seen = time.process_time() - started, complete_rows(data)
    is_drawn = np.arange(len(drawn) + len(test)) < len(drawn)
    folds, judge = StratifiedKFold(3, shuffle=True, random_state=0), HistGradientBoostingClassifier()
    auc = cross_val_score(judge, np.vstack([drawn, test]), is_drawn, cv=folds, scoring="roc_auc").mean()
    low, high = np.nanmin(data.train.inputs, axis=0), np.nanmax(data.train.inputs, axis=0)
    impossible = (drawn < low) | (drawn > high) | ((seen % 1 == 0).all(axis=0) & (drawn % 1 != 0))
    return [auc, 100 * impossible.any(axis=1).mean(), copied(drawn, seen), seconds]


def copied(rows: Rows, seen: Rows) -> float:
    known = set(map(tuple, seen.astype(np.float32).tolist()))
    return 100 * float(np.mean([tuple(row) in known for row in rows.astype(np.float32).tolist()]))


def forest_fill(data: Dataset, given: Rows) -> Rows:
    """MissForest (Stekhoven and Bühlmann 2012), as scikit-learn spells it."""
    imputer = IterativeImputer(
        RandomForestRegressor(30, min_samples_leaf=3, max_features=0.5, random_state=0), max_iter=4
    )
    filled: Rows = imputer.fit_transform(np.vstack([given, data.train.inputs]))[: len(given)]
    return filled


def fill_error(fill: Callable[[Rows], Rows], data: Dataset, test: Rows) -> str:
    """RMS error on the hidden numbers, in standard deviations, over enough maskings to hide 1,000 cells."""
    rng, errors = np.random.default_rng(0), list[float]()
    while len(errors) < 1000:
        is_hidden = rng.random(test.shape) < HIDDEN_SHARE
        misses = (fill(np.where(is_hidden, np.nan, test)) - test) / np.nanstd(data.train.inputs, axis=0)
        errors += misses[is_hidden & is_real(data)].tolist()
    return f"{np.sqrt(np.mean(np.square(errors))):.3f}"


def main(with_peers: bool) -> None:
    warnings.simplefilter("ignore")
    figures: dict[str, list[list[float]]] = {}
    fills, copies = [], []
    for name, label in LABELS.items():
        data, test = divided(name)
        others: dict[str, Callable[[Dataset, int], Rows]] = {
            "sample, with a label": partial(with_label, label),
            "Gaussian copula": copula,
        }
        if find_spec("arfpy"):
            others["arfpy"] = adversarial_forest
        for who, draw in ({"sample": without_label} | (others if with_peers else {})).items():
            figures.setdefault(who, []).append(judged(draw, data, test))
        model: Model = train(data)
        fillers = [partial(inpaint, model), *[partial(forest_fill, data)] * with_peers]
        fills.append([name, *(fill_error(fill, data, test) for fill in fillers)])
        copies.append(f"{name} {copied(test, complete_rows(data)):.1f}%")
    titles = ["AUC", "Impossible rows, %", "Copies of training rows, %", "CPU seconds, fit included"]
    for at, title in enumerate(titles):
        columns = {who: np.array(each)[:, at] for who, each in figures.items()}
        rows = [[who, *(f"{value:.2f}" for value in (*each, each.mean()))] for who, each in columns.items()]
        print_table([title, *LABELS, "mean"], rows)
    print("Test rows that are copies of training rows:", ", ".join(copies))
    print_table(["Hidden numbers: RMS error", "inpaint", *["Forest imputer"] * with_peers], fills)


if __name__ == "__main__":
    main(with_peers="--ours" not in sys.argv)
