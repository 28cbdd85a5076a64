"""Labels that are numbers, with no options, beside scikit-learn's gradient boosting.

Each table gives 30% of its rows for testing. The defaults were chosen on the other 70%.
"""

import time
from dataclasses import replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from benchmarks.harness import DATA, print_table
from rbm_engine import ReadOptions, Split, evaluate, read_dataset, train

LABELS = {"diamonds": "price", "mpg": "mpg", "abalone": "rings", "adult": "age"}
HIDDEN_SHARE = 0.2


def figures(name: str) -> list[float]:
    data, _ = read_dataset(DATA / "tables" / f"{name}.csv", ReadOptions(label_column=LABELS[name]))
    rows = train_test_split(np.arange(len(data.train)), test_size=0.3, random_state=0)
    learnt, test = map(data.train.select, rows)
    started = time.process_time()
    model = train(replace(data, train=learnt))
    took, scores = time.process_time() - started, evaluate(model, test).scores
    peer = HistGradientBoostingRegressor(random_state=0).fit(
        data.description.encode(learnt.inputs), learnt.labels
    )
    misses = peer.predict(data.description.encode(test.inputs)) - test.labels
    is_hidden = np.random.default_rng(0).random(test.inputs.shape) < HIDDEN_SHARE
    with_gaps = evaluate(model, Split(np.where(is_hidden, np.nan, test.inputs), test.labels)).scores
    return [
        scores["root_mean_squared_error"] / np.sqrt(np.square(misses).mean()),
        scores["mean_absolute_error"] / np.abs(misses).mean(),
        scores["interval_coverage"],
        with_gaps["interval_coverage"],
        took,
    ]


def main() -> None:
    found = {f"{name}: {label}": figures(name) for name, label in LABELS.items()}
    found["mean"] = np.mean(list(found.values()), axis=0).tolist()
    print_table(
        [
            "Table and label",
            "RMS error over boosting's",
            "Absolute error over boosting's",
            "Inside the 90% interval",
            "The same, with a fifth of cells hidden",
            "CPU seconds",
        ],
        [
            [name, f"{squared:.2f}", f"{absolute:.2f}", f"{inside:.1%}", f"{gappy:.1%}", f"{took:.1f}"]
            for name, (squared, absolute, inside, gappy, took) in found.items()
        ],
    )


if __name__ == "__main__":
    main()
