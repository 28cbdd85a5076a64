import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from rbm_engine.data.dataset import UNLABELLED, Split
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model.evaluation import error_against_coverage, evaluate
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
    prediction, curve = model.predict(cases), error_against_coverage(model, Split(cases, labels))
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
