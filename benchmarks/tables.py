"""Public tables with no options: errors beside scikit-learn's, and filling gaps beside KNNImputer.

Each table gives 30% of its rows for testing. The defaults were chosen on the other 70%.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from benchmarks.harness import DATA, print_table
from rbm_engine import Dataset, Model, ReadOptions, Split, Table, inpaint, read_dataset, train
from rbm_engine.core.arrays import Floats

LABELS = {
    "credit.csv": "default",
    "house-votes-84.data": "first",
    "ionosphere.csv": "last",
    "mushrooms.csv": "first",
    "penguins.csv": "first",
    "pima.csv": "last",
}
HIDDEN_SHARE = 0.2
ROWS_FILLED = 600


def divided(data: Dataset) -> tuple[Dataset, Split]:
    rows = np.arange(len(data.train))
    learnt, tested = train_test_split(rows, test_size=0.3, random_state=0, stratify=data.train.labels)
    return replace(data, train=data.train.select(learnt)), data.train.select(tested)


def public_table(name: str) -> tuple[Dataset, Split]:
    return divided(read_dataset(DATA / "tables" / name, ReadOptions(label_column=LABELS[name]))[0])


def one_hot(data: Dataset, cases: Floats) -> Floats:
    """With categories as indicators, real columns standardised, and gaps still NaN."""
    known = data.description.encode(data.train.inputs)
    spread = np.where(data.description.units("binary").discrete, 1, np.nanstd(known, axis=0) + 1e-9)
    scaled: Floats = (data.description.encode(cases) - np.nanmean(known, axis=0)) / spread
    return scaled


def error_and_overconfidence(probabilities: Floats, test: Split) -> list[float]:
    is_right = probabilities.argmax(axis=1) == test.labels
    return [100 * (1 - is_right.mean()), 100 * (probabilities.max(axis=1).mean() - is_right.mean())]


def classifying(model: Model, data: Dataset, test: Split) -> list[float]:
    figures = error_and_overconfidence(model.predict(test.inputs).probabilities, test)
    learnt, tested = (np.nan_to_num(one_hot(data, split.inputs)) for split in (data.train, test))
    for peer in (LogisticRegression(max_iter=1000), HistGradientBoostingClassifier(random_state=0)):
        figures += error_and_overconfidence(peer.fit(learnt, data.train.labels).predict_proba(tested), test)
    return figures


def filling(model: Model, data: Dataset, test: Split, kinds: set[str]) -> list[float]:
    """Ours, kNN's and the column's mean or commonest value: error on the hidden cells of these kinds."""
    table, truth = cast(Table, data.description), np.resize(test.inputs, (ROWS_FILLED, data.width))
    is_hidden = np.random.default_rng(0).random(truth.shape) < HIDDEN_SHARE
    given, known = np.where(is_hidden, np.nan, truth), table.encode(data.train.inputs)
    mean, spread = np.nanmean(known, axis=0), np.nanstd(known, axis=0) + 1e-9
    spread = np.where(table.units("binary").discrete, 1, spread)
    neighbours = KNNImputer().fit(one_hot(data, data.train.inputs)).transform(one_hot(data, given))
    fills = [inpaint(model, given), table.decode(neighbours * spread + mean), table.decode(mean[None])]
    counted = is_hidden & ~np.isnan(truth) & [column.kind in kinds for column in table.columns]
    if kinds == {"real"}:
        deviations = np.nanstd(data.train.inputs, axis=0) + 1e-9
        return [float(np.sqrt(np.square((fill - truth) / deviations)[counted].mean())) for fill in fills]
    return [100 * float((fill != truth)[counted].mean()) for fill in fills]


def measurements() -> Iterator[tuple[str, Dataset, Split]]:
    diabetes = datasets.load_diabetes(scaled=False)
    sets: dict[str, Any] = {
        "wine": datasets.load_wine(return_X_y=True),
        "cancer": datasets.load_breast_cancer(return_X_y=True),
        "diabetes": (diabetes.data, diabetes.target > 140),
    }
    for name, arrays in sets.items():
        yield name, *divided(Dataset.from_arrays(*arrays))


def main() -> None:
    errors, categories = {}, []
    for name in LABELS:
        data, test = public_table(name)
        started = time.perf_counter()
        model = train(data)
        errors[name] = [time.perf_counter() - started, *classifying(model, data, test)]
        if name.startswith(("credit", "house", "mushrooms", "penguins")):
            categories.append(
                [name, *(f"{each:.1f}%" for each in filling(model, data, test, {"binary", "categorical"}))]
            )
    errors["mean"] = np.mean(list(errors.values()), axis=0).tolist()
    print_table(
        [
            "Test error (confidence less accuracy)",
            "Seconds",
            "default",
            "Logistic regression",
            "Gradient boosting",
        ],
        [
            [name, f"{row[0]:.1f}", *(f"{row[i]:.1f}% ({row[i + 1]:+.1f})" for i in (1, 3, 5))]
            for name, row in errors.items()
        ],
    )
    print_table(["Hidden categories wrong", "inpaint", "KNNImputer", "Commonest value"], categories)
    filled = {name: filling(train(data), data, test, {"real"}) for name, data, test in measurements()}
    print_table(
        ["Hidden numbers: RMS error in standard deviations", "inpaint", "KNNImputer", "Ratio"],
        [[name, f"{ours:.3f}", f"{knn:.3f}", f"{ours / knn:.2f}"] for name, (ours, knn, _) in filled.items()],
    )


if __name__ == "__main__":
    main()
