"""Tables, trained with no options."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_iris

from rbm_engine import (
    Dataset,
    TrainingOptions,
    draw_labels,
    evaluate,
    inpaint,
    model_file,
    pool,
    sample,
    score,
    train,
)
from rbm_engine.training.recipe.resolving import resolve

IRIS, SPECIES = load_iris(return_X_y=True)
BRIEF = {"hidden_units": [32], "pretrain": {"epochs": 60}, "classifier": {"epochs": 30}}


def noisy(cases, seed):
    """Eight columns, two of which set the odds of the label, and each case's true probability."""
    generator = np.random.default_rng(seed)
    inputs = generator.normal(size=(cases, 8))
    probabilities = expit(inputs[:, 0] + inputs[:, 1])
    return inputs, generator.random(cases) < probabilities, probabilities


def fruit(cases, seed=0):
    """The colour decides the kind, and the weight follows the size. A fifth of the cells are gaps."""
    generator = np.random.default_rng(seed)
    colours, sizes = generator.choice(["red", "green", "blue"], cases), generator.normal(50, 10, cases)
    columns = {"colour": colours, "shade": np.char.add("dark ", colours), "size": sizes, "weight": 3 * sizes}
    gapped = {name: np.where(generator.random(cases) < 0.2, None, cells) for name, cells in columns.items()}
    return gapped, np.where(colours == "red", "cherry", "plum")


@pytest.mark.parametrize("way", ["fresh", "continued", "held out"])
@pytest.mark.slow
def test_a_noisy_table_gets_nearly_the_best_error_and_honest_confidence(way):
    (inputs, labels, _), (test, test_labels, truth) = noisy(500, 0), noisy(4000, 1)
    data = Dataset.from_arrays(inputs, labels)
    fields = {"validation_fraction": 0.15} if way == "held out" else {}
    model = train(data, TrainingOptions(**fields), start_from=train(data) if way == "continued" else None)
    prediction = model.predict(test)
    error = (prediction.indices != test_labels).mean()
    assert error < np.minimum(truth, 1 - truth).mean() + 0.03
    assert prediction.confidence.mean() == pytest.approx(1 - error, abs=0.05)
    assert way == "held out" or model.metrics["validation"]["error_rate"] == pytest.approx(error, abs=0.06)


def test_labels_that_are_pure_noise_get_no_confidence():
    inputs, labels = noisy(200, 0)[0], np.arange(200) % 2
    model = train(Dataset.from_arrays(inputs, labels), TrainingOptions(**BRIEF))
    assert model.predict(noisy(200, 1)[0]).confidence.mean() < 0.6
    assert [warning["code"] for warning in model.metrics["warnings"]] == ["chance_level"]


@pytest.mark.parametrize("outlier", [1e4, -1e25])
def test_one_outlying_cell_does_not_ruin_a_model(outlier):
    inputs = IRIS[:, 2:].copy()
    inputs[3, 0] = inputs[70, 1] = outlier
    model = train(Dataset.from_arrays(inputs, SPECIES), TrainingOptions(**BRIEF))
    assert (model.predict(IRIS[:, 2:]).indices != SPECIES).mean() < 0.07
    assert model.predict(inputs[[3, 4]]).unfamiliar.tolist() == [True, False]


@pytest.mark.parametrize("preset", ["default", "generative"])
@pytest.mark.slow
def test_samples_have_the_datas_spread_and_follow_their_label(preset):
    model = train(Dataset.from_arrays(IRIS, SPECIES), TrainingOptions(preset=preset))
    assert (model.predict(IRIS).indices != SPECIES).mean() < 0.06
    assert sample(model, 600, seed=0).std(axis=0) == pytest.approx(IRIS.std(axis=0), rel=0.2)
    for label in range(3):
        drawn = sample(model, 300, label=label, seed=0)
        assert (np.abs(drawn.mean(axis=0) - IRIS[label == SPECIES].mean(axis=0)) < IRIS.std(axis=0) / 3).all()


@pytest.fixture(scope="module")
def fruit_model():
    return model_file.loads(model_file.dumps(train(Dataset.from_arrays(*fruit(400)))))


@pytest.mark.slow
def test_gaps_of_every_kind_are_learnt_around_and_filled(fruit_model):
    rows = [
        {"colour": None, "shade": "dark red", "size": 62, "weight": None},
        {"colour": "blue", "shade": None, "size": None, "weight": 120},
    ]
    first, second = fruit_model.description.rows(inpaint(fruit_model, rows))
    assert (first["colour"], second["shade"]) == ("red", "dark blue")
    assert (first["weight"], second["size"]) == pytest.approx((186, 40), rel=0.06)
    assert fruit_model.predict(rows).indices.tolist() == [0, 1]


def test_a_row_that_lacks_the_deciding_cells_is_not_sure(fruit_model):
    assert fruit_model.predict([[None, None, 50, 150]]).confidence < 0.9


def test_the_variance_learnt_is_the_noise_that_the_other_columns_leave():
    generator = np.random.default_rng(0)
    centres = generator.choice([-1.0, 1.0], (1500, 1))
    inputs = 100 * (centres + generator.normal(0, [0.6, 0.6, 0.6], (1500, 3)))
    model = train(Dataset.from_arrays(inputs), TrainingOptions(hidden_units=[1], pretrain={"epochs": 150}))
    scores = model.to_visible(inputs)
    noise = np.cov(scores[centres[:, 0] > 0].T)
    assert np.linalg.inv(model.input_units.precision) == pytest.approx(noise, abs=0.06)


def test_reconstruction_errors_do_not_depend_on_a_columns_unit():
    options = TrainingOptions(**BRIEF | {"classifier": None})
    errors = [
        train(Dataset.from_arrays(x), options).reconstruct(x).error for x in (IRIS, IRIS * [1024, 1, 1, 1])
    ]
    assert errors[0] == pytest.approx(errors[1])


def test_other_data_is_matched_by_column_name_and_category(fruit_model):
    rows = [
        {"weight": 150, "size": 50, "shade": f"dark {colour}", "colour": colour}
        for colour in ("red", "green")
    ]
    other = Dataset.from_arrays(rows, ["cherry", "plum"])
    assert evaluate(fruit_model, other).error_rate == 0
    pooled = pool([Dataset.from_arrays(*fruit(30)), other])
    assert pooled.description.rows(pooled.train.inputs[-2:]) == rows


@pytest.mark.parametrize(
    ("fields", "folds"),
    [
        ({"validation_fraction": 0.2}, 4),
        ({"validation_fraction": 0.8}, 0),
        ({"classifier": {"patience": 3}}, 0),
        ({"classifier": {"learning_rate": [1e-3, 0.01]}}, 0),
    ],
)
def test_folds_stand_in_for_validation_cases_that_are_too_few_to_decide(fields, folds):
    assert resolve(TrainingOptions(**fields), Dataset.from_arrays(IRIS, SPECIES)).classifier.folds == folds


@pytest.mark.parametrize("fields", [{"preset": "course"}, {"visible_type": "binary"}])
def test_binary_units_take_a_table_of_fractions_and_can_go_on_with_it(fields):
    data, brief = Dataset.from_arrays(IRIS / 8, SPECIES), {"pretrain": {"epochs": 1}, "classifier": None}
    model = train(data, TrainingOptions(**fields, **brief))
    assert model.input_units.is_discrete
    assert train(data, TrainingOptions(**brief), start_from=model).description == model.description


def test_long_tails_are_familiar():
    inputs = np.random.default_rng(0).lognormal(size=(1500, 30))
    model = train(Dataset.from_arrays(inputs[:1000]), TrainingOptions(pretrain={"epochs": 5}))
    assert model.unfamiliar(inputs[1000:]).mean() < 0.02


@pytest.mark.parametrize("shape", [(8, 300), (60, 1000)])
@pytest.mark.slow
def test_a_table_of_more_columns_than_rows_does_not_diverge(shape):
    inputs = np.random.default_rng(0).lognormal(size=shape)
    model = train(Dataset.from_arrays(inputs), TrainingOptions(pretrain={"epochs": 100}))
    assert np.abs(model.rbms[0].weights).max() < 3


@pytest.mark.slow
def test_a_few_rows_of_two_columns_are_enough_to_learn_one_from_the_other():
    rows = [
        {"colour": colour, "mass": mass + n % 7}
        for n in range(30)
        for colour, mass in [("red", 9), ("blue", 1)]
    ]
    filled = inpaint(train(Dataset.from_arrays(rows)), [["red", None], ["blue", None]])
    assert filled[:, 1] == pytest.approx([12, 4], abs=1.2)


def test_a_rare_class_that_is_ranked_well_but_never_named_is_not_called_chance():
    generator = np.random.default_rng(0)
    labels = np.arange(2000) % 50 == 0
    inputs = generator.normal(size=(2000, 2)) + 0.9 * labels[:, None]
    options = {
        "hidden_units": 16,
        "validation_fraction": 0.5,
        "pretrain": {"epochs": 2},
        "classifier": {"epochs": 8},
    }
    metrics = train(Dataset.from_arrays(inputs, labels), TrainingOptions(**options)).metrics
    assert metrics["validation"]["error_rate"] == pytest.approx(0.02, abs=0.003)
    assert metrics["validation"]["balanced_error_rate"] > 0.4
    assert metrics["validation"]["auc"] > 0.7
    assert metrics["warnings"] == []


@pytest.fixture(scope="module")
def trips():
    """Fares follow a skewed distance, riders are counted, most tips are zero, and the label is whole."""
    generator = np.random.default_rng(0)
    km = generator.exponential(6, 800).round(1)
    fares = (3 + 2.5 * km + generator.normal(0, 0.5, 800)).round(2)
    tips = np.where(generator.random(800) < 0.7, 0, fares / 5).round(2)
    rows = np.column_stack([km, fares, 1 + generator.poisson(1, 800), tips])
    data = Dataset.from_arrays(rows, np.rint(2 + 3 * km + generator.random(800)), label_kind="number")
    return rows, model_file.loads(model_file.dumps(train(data)))


@pytest.mark.slow
def test_samples_hold_possible_values_with_the_datas_spread_and_are_not_its_rows(trips):
    rows, model = trips
    drawn = sample(model, 2000, seed=0)
    assert ((rows.min(axis=0) <= drawn) & (drawn <= rows.max(axis=0))).all()
    assert (drawn[:, 2] % 1 == 0).all()
    assert (drawn[:, 3] == 0).mean() == pytest.approx((rows[:, 3] == 0).mean(), abs=0.05)
    assert drawn[:, :3].std(axis=0) == pytest.approx(rows[:, :3].std(axis=0), rel=0.15)
    assert drawn[:, 3].std() == pytest.approx(rows[:, 3].std(), rel=0.35)  # a few large tips decide this
    assert np.median(np.abs(drawn[:, 1] - 3 - 2.5 * drawn[:, 0])) < 1
    assert np.mean([row in rows.tolist() for row in drawn[:300].tolist()]) < 0.02
    labels = draw_labels(model, drawn, seed=0)
    assert (labels % 1 == 0).all()
    assert np.corrcoef(labels, drawn[:, 0])[0, 1] > 0.98


@pytest.mark.slow
def test_fills_follow_a_straight_line_into_the_tail(trips):
    filled = inpaint(trips[1], [[km, None, 1, None] for km in (2, 15, 25)])
    assert filled[:, 1] == pytest.approx([8, 40.5, 65.5], rel=0.08)


@pytest.mark.slow
def test_a_number_far_outside_the_training_range_scores_as_strange(trips):
    rows, model = trips
    assert score(model, [[5, 15.5, 400, 0]], 0).log_likelihood < score(model, rows, 0).log_likelihood.min()
    assert model.unfamiliar([[5, 15.5, 400, 0]])


@pytest.mark.slow
def test_many_columns_that_nearly_repeat_one_another_are_learnt():
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(800, 1)) + generator.normal(0, 0.02, (800, 33))
    drawn = sample(train(Dataset.from_arrays(rows)), 500, seed=0)
    assert drawn.std() == pytest.approx(1, abs=0.15)
    assert drawn.std(axis=1).mean() < 0.1
