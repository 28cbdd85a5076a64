"""Gaps in a table's rows, against enumeration."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import logsumexp
from scipy.stats import norm

from rbm_engine import Column, EngineError, Model, Table, fill, inpaint, log_partition, score
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, free_energy
from rbm_engine.core.units import Binary, Correlated, Gaussian, Softmax, joined
from rbm_engine.data.inputs import describe
from rbm_engine.model.gaps import draw_gaps, map_distinct
from rbm_engine.training.rbm.imputation import gain_gradient
from tests import small_models as small

DISCRETE = Table(
    (
        Column("colour", "categorical", ("blue", "green", "red")),
        Column("ripe", "binary", ("no", "yes")),
        Column("grade", "categorical", (10, 20)),
        Column("sign", "binary", (-1, 1)),
    )
)
ROWS = [[None, "yes", 20, -1], ["red", None, None, 1], [None, None, None, None]]


def discrete_model():
    return Model((small.random_rbm(4, DISCRETE.units("binary"), spread=0.8, dtype=np.float64),), DISCRETE)


def posterior(model, row):
    """Every visible state, and its probability if it agrees with the row's known cells."""
    states, probabilities, _ = small.enumerate_rbm(model.rbms[0])
    visible = model.to_visible(row)
    return states, probabilities * ((states == visible) | np.isnan(visible)).all(axis=1)


@pytest.mark.parametrize("row", ROWS)
def test_drawn_gaps_follow_the_exact_conditional(row):
    model, count = discrete_model(), 20_000
    states, joint = posterior(model, row)
    drawn = draw_gaps(model.rbms[0], model.to_visible([row] * count), model.mean_visible, 20, Randomness(0))
    found = (drawn[:, None] == states).all(axis=2).mean(axis=0)
    assert found == pytest.approx(joint / joint.sum(), abs=4 * np.sqrt(0.25 / count))


@pytest.mark.parametrize("row", ROWS)
def test_a_row_with_gaps_has_the_likelihood_of_its_known_cells(row):
    model = discrete_model()
    found = score(model, [row], log_partition(model.rbms[0]).log_z).log_likelihood
    assert found == pytest.approx(np.log(posterior(model, row)[1].sum()), abs=0.1)


def test_inpainting_gives_the_likeliest_category_as_the_file_had_it():
    model = discrete_model()
    states, joint = posterior(model, ROWS[0])
    (filled,) = DISCRETE.rows(inpaint(model, [ROWS[0]]))
    colour = DISCRETE.columns[0].values[(joint @ states)[2:5].argmax()]
    assert filled == {"colour": colour, "ripe": "yes", "grade": 20, "sign": -1}


def test_one_unknown_category_gets_its_exact_probabilities():
    model = discrete_model()
    states, joint = posterior(model, ROWS[0])
    assert fill(model, [ROWS[0]]).means[0] == pytest.approx(joint @ states / joint.sum(), abs=1e-6)


@pytest.mark.parametrize("make", [small.mixed_table, small.skewed_table])
def test_a_real_gap_is_integrated_out_in_the_datas_own_units(make):
    model, step = make(), 0.01
    log_z, sizes = log_partition(model.rbms[0]).log_z, np.arange(-30, 50, step)
    rows = np.tile([0.0, 1, 0.5, 2, 1, 0], (len(sizes), 1))
    rows[:, 0] = sizes
    densities = score(model, rows, log_z).log_likelihood
    rows[0, 0] = np.nan
    expected = logsumexp(densities) + np.log(step)
    assert score(model, rows[:1], log_z).log_likelihood == pytest.approx(expected, abs=0.05)
    weights = np.exp(densities - logsumexp(densities))
    assert inpaint(model, rows[:1])[0, 0] == pytest.approx(weights @ sizes, abs=0.1)


def test_correlated_units_have_the_conditionals_of_their_gaussian():
    whitening = np.array([[2, -1, 0], [-1, 2, 0.5], [0.3, 0.5, 1]])
    rbm = RBM(np.zeros((1, 3)), np.array([1.0, 0, -1]), np.zeros(1), Correlated(whitening), Binary(1))
    covariance = np.linalg.inv(whitening @ whitening.T)
    mean, gain = covariance @ rbm.visible_bias, covariance[1:, 0] / covariance[0, 0]
    model, row = Model((rbm,), describe(3, None, real_valued=True)), np.array([[2, np.nan, np.nan]])
    drawn = draw_gaps(rbm, row.repeat(20_000, axis=0), mean, 1, Randomness(0))[:, 1:]
    assert np.cov(drawn.T) == pytest.approx(covariance[1:, 1:] - np.outer(gain, covariance[0, 1:]), abs=0.03)
    assert inpaint(model, row)[0, 1:] == pytest.approx(mean[1:] + gain * (2 - mean[0]), abs=0.01)
    found = score(model, row, log_partition(rbm).log_z).log_likelihood
    assert found == pytest.approx(norm.logpdf(2, mean[0], np.sqrt(covariance[0, 0])), abs=0.01)


def test_an_unseen_category_is_less_likely_than_any_seen_one():
    model = small.skewed_table()
    rows = [
        [1, 1, 0.5, colour, ripe, 0]
        for colour in ("blue", "green", "red", "mauve")
        for ripe in ("no", "yes", "?!")
    ]
    found = score(model, rows, 0).log_likelihood.reshape(4, 3)
    assert (found[3] < found[:3].min(axis=0)).all()
    assert (found[:, 2] < found[:, :2].min(axis=1)).all()


def test_equal_rows_are_worked_out_once_and_in_chunks_that_can_be_stopped():
    distinct, seen, heard = (
        np.where(np.arange(5000)[:, None] % [2, 5000], np.arange(5000.0)[:, None], np.nan),
        [],
        [],
    )
    rows, rbm = np.vstack([distinct, distinct[::-1]]), small.bare().rbms[0]
    (found,) = map_distinct(lambda chunk: (seen.append(len(chunk)) or chunk,), rows, rbm, heard.append)
    np.testing.assert_array_equal(found, rows)
    assert (sum(seen), len(heard)) == (5000, 2)


def test_a_known_label_moves_a_fill_as_bayes_rule_says():
    model, rows = small.mixed_table(), np.array([[10, 1, 0, colour, 1, 0] for colour in (0, 1, 2, np.nan)])
    prior, likelihoods = fill(model, rows[3:]).means[0, 5:], model.predict(rows[:3]).probabilities
    for label in range(3):
        joint = prior * likelihoods[:, label]
        assert fill(model, rows[3:], np.array([label])).means[0, 5:] == pytest.approx(
            joint / joint.sum(), abs=0.1
        )


def test_the_gains_gradient_matches_finite_differences():
    rbm = small.random_rbm(4, joined(Binary(1), Gaussian(3), Softmax(2)), dtype=np.float64)
    cases = rbm.visible.draw(np.zeros((9, 6)), Randomness(0))

    def log_likelihood(log_gains):
        gains = np.eye(6)
        gains[1:4, 1:4] += log_gains.reshape(3, 3)
        return np.linalg.slogdet(gains)[1] - free_energy(rbm, cases @ gains).mean()

    slopes = approx_fprime(np.zeros(9), log_likelihood).reshape(3, 3)
    assert gain_gradient(rbm, cases, is_matrix=True) == pytest.approx(slopes, abs=1e-5)
    assert gain_gradient(rbm, cases, is_matrix=False)[1:4] == pytest.approx(slopes.diagonal(), abs=1e-5)


@pytest.mark.parametrize("make", [small.mixed_table, small.skewed_table])
def test_a_rows_answer_does_not_depend_on_the_rows_beside_it(make):
    model = make()
    rows = np.where(small.inputs(7) < 0.3, np.nan, [3.0, 1, 0, 2, 1, 0])
    together = model.predict(rows).probabilities
    assert np.vstack([model.predict(row).probabilities for row in rows]) == pytest.approx(together, abs=1e-5)


@pytest.mark.parametrize("stray", [7, -1, 1.001])
def test_a_number_beyond_a_columns_two_values_counts_as_a_gap_and_is_unfamiliar(stray):
    prediction = small.mixed_table().predict(
        [[10, 1, 0, "red", "yes", flag] for flag in (1.00001, None, stray)]
    )
    assert prediction.unfamiliar.tolist() == [False, False, True]
    assert prediction.probabilities[2] == pytest.approx(prediction.probabilities[1])


@pytest.mark.parametrize("column", [Column("grey", "binary"), Column("1", "binary", (0, 1))])
def test_what_may_be_a_pixel_is_refused_outside_its_range(column):
    model = Model((small.random_rbm(2, Binary(1)),), Table((column,)))
    with pytest.raises(EngineError, match="has 255, but takes values from 0 to 1"):
        model.encode([[255]])


def test_an_unseen_category_counts_as_a_gap_and_is_unfamiliar():
    model = small.mixed_table()
    known, gap, unseen = ([10, 1, 0, colour, "yes", 0] for colour in ("red", None, "mauve"))
    prediction = model.predict([known, gap, unseen, [None] * 6])
    assert prediction.unfamiliar.tolist() == [False, False, True, True]
    assert prediction.probabilities[2] == pytest.approx(prediction.probabilities[1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([10, 1, 0, 2, 1, np.inf], "'flag' has inf"),
        ([np.inf, 1, 0, 2, 1, 0], "'size' has inf"),
    ],
)
def test_an_infinite_number_is_refused_by_its_columns_name(row, message):
    with pytest.raises(EngineError, match=message):
        small.mixed_table().predict(np.array([row]))


def test_predicting_agrees_with_its_parts_asked_for_alone():
    model = small.mixed_table()
    rows = np.where(small.inputs(7) < 0.3, np.nan, [3.0, 1, 0, 2, 1, 0])
    prediction = model.predict(rows)
    assert prediction.probabilities == pytest.approx(np.exp(model.log_probabilities(rows)))
    assert prediction.unfamiliar.tolist() == model.unfamiliar(rows).tolist()


def test_a_likelihood_over_gaps_is_right_though_chains_keep_to_their_modes():
    # Two modes with no way between them, one with 95% of the mass. Half the chains fall into each.
    rbm = RBM.from_weights(np.full((1, 6), 12.0), np.full(6, -6.0), np.full(1, -33.0))
    model = Model((rbm,), describe(6, None, real_valued=False), input_mean=np.full(6, 0.46))
    found = score(model, np.full((20, 6), np.nan), log_partition(rbm).log_z).log_likelihood
    assert found == pytest.approx(0, abs=0.1)
