"""20,000 rows with gaps, from CSV to CSV: the service over HTTP, beside pandas and scikit-learn in-process.

Each figure is the least CPU time of three runs, and the service's counts its workers. The last row has the
same table with its gaps filled, which shows what is spent on everything else.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.features import LARGE, ask_for_csv, post, table
from benchmarks.harness import Server, print_table, service, train


def least_seconds(call: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    times = []
    for _ in range(3):
        started = clock()
        call()
        times.append(clock() - started)
    return min(times)


def server_clock(server: Server) -> float:
    return sum(
        sum(each.cpu_times()[:4]) for each in (server.process, *server.process.children(recursive=True))
    )


def numbers(file: bytes) -> Any:
    frame = pd.read_csv(BytesIO(file)).drop(columns="label")
    words = frame.columns[12:]
    return frame.assign(**{name: frame[name].map({"low": 0, "middle": 1, "high": 2}) for name in words})


def main() -> None:
    warnings.simplefilter("ignore")
    file = table(LARGE)
    rows, labels = numbers(file), pd.read_csv(BytesIO(file))["label"]
    peers = {
        "predict": (partial(HistGradientBoostingClassifier().fit, rows, labels), "predict_proba"),
        "inpaint": (partial(IterativeImputer().fit, rows), "transform"),
    }
    figures = []
    with service() as server:
        dataset = post(server, "/v1/datasets", file, data={"label_column": "label"}).json()["id"]
        train(server.api, {"dataset": dataset, "name": "table"})
        calls = [(route, route, file) for route in ("predict", "inpaint", "score")]
        calls.append(("predict, no gaps", "predict", ask_for_csv(server, "inpaint", file)))
        for name, route, sent in calls:
            ask = partial(ask_for_csv, server, route, sent)
            seconds = [least_seconds(ask, partial(server_clock, server))]
            if route in peers:
                fit, method = peers[route]
                answer = getattr(fit(), method)
                seconds.append(least_seconds(partial(csv_to_csv, answer, sent)))
                seconds.append(seconds[1] + least_seconds(fit))
            figures.append([name, *(f"{each:.2f}" for each in seconds), *["", ""] * (route not in peers)])
    print_table(["CPU seconds", "rbm-service", "Peer, already fitted", "Peer, with its fit"], figures)


def csv_to_csv(answer: Callable[[Any], Any], file: bytes) -> str:
    text: str = pd.DataFrame(answer(numbers(file))).to_csv()
    return text


if __name__ == "__main__":
    main()
