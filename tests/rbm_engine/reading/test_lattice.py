from collections import Counter

import numpy as np
import pytest

from rbm_engine.reading.lattice import WRONG_LENGTH, Lattice

UNKNOWN = 2


def every_path(lattice, start=0):
    if start == len(lattice.skips):
        yield (), 0.0
        return
    steps = [((), start + 1, lattice.skips[start])] + [
        (((run, label),), stop, weight)
        for run, (first, stop) in enumerate(lattice.runs)
        for label, weight in enumerate(lattice.weights[run])
        if first == start
    ]
    for step, stop, weight in steps:
        yield from ((step + rest, weight + more) for rest, more in every_path(lattice, stop))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("length", [None, 1, 3])
def test_the_best_path_and_its_texts_probability_match_enumeration(seed, length):
    rng = np.random.default_rng(seed)
    runs = [(a, b) for a in range(5) for b in range(a + 1, min(a + 4, 6)) if b == a + 1 or rng.random() < 0.6]
    lattice = Lattice(runs, rng.normal(size=(len(runs), 3)), rng.normal(-1, 1, 5))
    paths = [(path, weight) for path, weight in every_path(lattice) if length in (None, len(path))]
    texts = Counter()
    for path, weight in every_path(lattice):
        prior = 1 if length in (None, len(path)) else WRONG_LENGTH
        texts[tuple(label for _, label in path)] += prior * np.exp(weight)
    _, best = max((weight, path) for path, weight in paths if path and UNKNOWN not in dict(path).values())
    text = [label for _, label in best]
    assert lattice.best(length) == list(best)
    assert lattice.probability(text, bool(length)) == pytest.approx(texts[tuple(text)] / texts.total())


@pytest.mark.parametrize("length", [2, 9])
def test_there_is_no_path_with_more_digits_than_runs(length):
    assert Lattice([(0, 2)], np.zeros((1, 3)), np.zeros(2)).best(length) == []
