import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, r2_score, roc_auc_score

from rbm_engine.core.units import log_softmax
from rbm_engine.data.dataset import UNLABELLED, Split
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model.evaluation import evaluate, evaluation_of
from rbm_engine.model.outputs import CLASS_OUTPUT, NumberOutput
from tests.small_models import bare, inputs, network


def test_scores_cover_the_labelled_cases_of_every_chunk():
    model, cases, labels = network(), inputs(1800), np.resize([0, 2, UNLABELLED], 1800)
    heard = []
    result = evaluate(model, Split(cases, labels), heard.append)
    predicted, labels = model.log_probabilities(cases[labels >= 0]), labels[labels >= 0]
    wrong = predicted.argmax(axis=1) != labels
    assert result.loss == pytest.approx(-predicted[np.arange(1200), labels].mean())
    assert result.error_rate == wrong.mean()
    assert (result.confusion_matrix == confusion_matrix(labels, predicted.argmax(1), labels=range(3))).all()
    assert result.class_error_rates == [wrong[labels == 0].mean(), None, wrong[labels == 2].mean()]
    assert heard == [0, 512 / 1200, 1024 / 1200]


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        (Split(inputs(1), np.array([UNLABELLED])), "no labelled cases"),
        (Split(inputs(1), np.array([3])), "more classes"),
        (Split(np.zeros((1, 2)), np.array([0])), "2 values a case"),
    ],
)
def test_unsuitable_data_is_refused(split, cause):
    with pytest.raises(EngineError, match=cause):
        evaluate(network(), split)


def test_a_model_without_a_classifier_is_refused():
    with pytest.raises(UnsupportedError, match="no classifier"):
        evaluate(bare(), Split(inputs(1), np.array([0])))


def test_coverage_counts_the_cases_that_reach_each_threshold():
    model, cases, labels = network(), inputs(300), np.resize([0, 1, 2], 300)
    prediction, curve = model.predict(cases), evaluate(model, Split(cases, labels)).coverage
    for point in curve:
        accepted = [
            i
            for i in range(300)
            if prediction.confidence[i] >= point.threshold and not prediction.unfamiliar[i]
        ]
        wrong = [i for i in accepted if prediction.indices[i] != labels[i]]
        assert (point.coverage, point.error_rate) == (
            len(accepted) / 300,
            len(wrong) / len(accepted) if accepted else None,
        )
    assert curve[0].coverage > curve[-1].coverage


@pytest.mark.parametrize("classes", [2, 4])
def test_auc_and_balanced_error_match_scikit_learns(classes):
    generator = np.random.default_rng(classes)
    labels = generator.geometric(0.7, 300).clip(max=classes) - 1
    totals = (generator.normal(size=(300, classes)) + np.eye(classes)[labels]).round()  # with many ties
    found = evaluation_of(CLASS_OUTPUT, totals, Split(totals, labels))
    assert found.scores["auc"] == pytest.approx(roc_auc_score(np.eye(classes)[labels], log_softmax(totals)))
    assert found.scores["balanced_error_rate"] == pytest.approx(
        1 - balanced_accuracy_score(labels, totals.argmax(1))
    )


@pytest.mark.parametrize("sizes", [[50, 50], [97, 3], [60, 39, 1], [20] * 5])
def test_random_guesses_are_about_one_standard_error_from_chance(sizes):
    labels, generator = np.repeat(np.arange(len(sizes)), sizes), np.random.default_rng(0)
    guesses = generator.normal(size=(200, 100, len(sizes)))
    scores = [evaluation_of(CLASS_OUTPUT, totals, Split(totals, labels)).z_score for totals in guesses]
    assert abs(np.mean(scores)) < 0.25
    assert 0.8 < np.std(scores) < 1.2


def test_cases_of_one_class_have_no_auc():
    found = evaluation_of(CLASS_OUTPUT, np.eye(2), Split(np.eye(2), np.array([1, 1])))
    assert (found.scores.keys(), found.scores["balanced_error_rate"]) == (
        {"loss", "error_rate", "balanced_error_rate"},
        0.5,
    )


def test_the_figures_for_numbers_are_on_the_labels_scale():
    totals = np.array([[0, 0], [1, 0], [-1, np.log(0.1)]])
    found = evaluation_of(NumberOutput(10, 2, signed=True), totals, Split(totals, np.array([13.0, 12, 9])))
    assert found.scores == pytest.approx(
        {
            "loss": -norm.logpdf([13, 12, 9], [10, 12, 8], [2, 2, 0.2]).mean(),
            "mean_absolute_error": 4 / 3,
            "root_mean_squared_error": np.sqrt(10 / 3),
            "r_squared": r2_score([13, 12, 9], [10, 12, 8]),
            "interval_coverage": 2 / 3,
        }
    )
