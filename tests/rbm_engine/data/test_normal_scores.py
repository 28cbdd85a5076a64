import numpy as np
import pytest
from scipy.stats import kstest

from rbm_engine.core.randomness import Randomness
from rbm_engine.data.standardisation import quantiles_of

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "prices": np.exp(RANDOM.normal(3, 1, 5000)).round(2).astype(np.float32),
    "counts": RANDOM.poisson(1.5, 500).astype(np.float32),
    "mostly zero": np.where(RANDOM.random(3000) < 0.9, 0, RANDOM.integers(500, 9000, 3000)).astype(float),
    "a few sizes": RANDOM.choice([0.25, 1.5, 10, 75], 400).astype(np.float32),
    "far from zero": 1.7e12 + RANDOM.integers(10**6, size=900).astype(float),
    "tiny": RANDOM.normal(0, 1e-12, 2000),
}


@pytest.fixture(params=COLUMNS)
def column(request):
    return COLUMNS[request.param]


def test_scores_with_their_ties_spread_follow_a_bell_curve(column):
    quantiles = quantiles_of(column)
    assert kstest(quantiles.spread_ties(quantiles.to_scores(column), Randomness(0)), "norm").pvalue > 0.05


def test_a_bell_curve_maps_back_to_the_columns_own_distribution(column):
    quantiles = quantiles_of(column)
    drawn = quantiles.nearest_possible(quantiles.from_scores(Randomness(0).normal((20_000,), float)))
    drawn = drawn.astype(column.dtype)
    assert kstest(drawn, column, method="asymp").statistic < 0.03
    assert column.min() <= drawn.min()
    assert drawn.max() <= column.max() + 1e-8 * column.std()
    assert (drawn % 1 == 0).all() == (column % 1 == 0).all()


def test_a_column_of_a_few_values_holds_no_others():
    filled = quantiles_of(COLUMNS["a few sizes"]).nearest_possible(np.array([-3, 0.8, 1, 6, 50, 1e9, np.nan]))
    np.testing.assert_array_equal(filled, [0.25, 0.25, 1.5, 10, 75, 75, np.nan])


def test_the_summary_does_not_grow_with_the_rows():
    assert len(quantiles_of(RANDOM.exponential(size=200_000).round(3)).values) < 300


def test_the_slopes_turn_a_bell_curve_into_a_density_on_the_columns_scale():
    quantiles, cents = quantiles_of(COLUMNS["prices"]), np.arange(-10_000, 200_000) / 100
    log_densities = quantiles.log_slopes(cents) - quantiles.to_scores(cents) ** 2 / 2
    assert np.exp(log_densities).sum() / 100 / np.sqrt(2 * np.pi) == pytest.approx(1, abs=0.01)


def test_a_lone_wild_value_is_left_out_of_the_range_and_scores_as_wild():
    quantiles = quantiles_of(np.append(COLUMNS["counts"], 1e6))
    assert quantiles.from_scores(np.array([9.0])) == COLUMNS["counts"].max()
    assert quantiles.to_scores(np.array([1e3])) > 100


@pytest.mark.parametrize("cells", [[2.5] * 9, [2.5], [np.nan, 2.5]])
def test_a_constant_column_gives_its_constant(cells):
    quantiles = quantiles_of(np.array(cells))
    assert quantiles.nearest_possible(quantiles.from_scores(np.array([-2.0, 2]))).tolist() == [2.5, 2.5]
