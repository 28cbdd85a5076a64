import numpy as np
import pytest

from rbm_engine.data.dataset import Dataset, pool
from rbm_engine.training.recipe.statistics import Statistics


def test_pooled_statistics_count_what_the_pooled_data_has():
    parts = [
        Dataset.from_arrays([["red"], ["blue"], ["red"]], ["c", None, "a"]),
        Dataset.from_arrays([["green"], ["red"]], ["b", "c"], test=([["red"]], ["b"])),
    ]
    pooled, whole = Statistics.pooled([Statistics.of(part) for part in parts]), Statistics.of(pool(parts))
    assert (pooled.sample.description, pooled.sample.classes) == (whole.sample.description, ("a", "b", "c"))
    for statistics in (pooled, whole):
        sizes = {split: counts.tolist() for split, counts in statistics.class_sizes.items()}
        assert sizes == {"train": [1, 1, 1, 2], "test": [0, 0, 1, 0]}


def test_a_fair_coin_is_one_bit_whatever_its_gaps_and_a_constant_is_none():
    cases = np.array([[0, 1], [1, 1], [np.nan, 1]])
    assert Statistics.of(Dataset.from_arrays(cases)).bits_per_case == pytest.approx(1, abs=1e-6)
