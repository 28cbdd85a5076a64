import inspect
import pickle

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from rbm_engine import load, save
from rbm_engine.sklearn import RBMClassifier, RBMRegressor, RBMTransformer

PIXELS, DIGITS = load_digits(return_X_y=True)
GREY = PIXELS / 16
BRIEF = {"pretrain": {"epochs": 2}, "classifier": {"epochs": 30}}
BRIEFER = {"pretrain": {"epochs": 1}, "classifier": {"epochs": 15, "folds": 0}}


@parametrize_with_checks(
    [RBMTransformer(16, n_iter=2), RBMClassifier(32, options=BRIEF), RBMRegressor(16, options=BRIEFER)]
)
@pytest.mark.slow
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks([RBMTransformer(), RBMClassifier()])
def test_scikit_learns_own_checks_with_every_default(estimator, check):
    check(estimator)


def test_it_has_the_parameters_and_attributes_of_bernoulli_rbm_and_they_mean_the_same():
    assert inspect.signature(BernoulliRBM).parameters.keys() <= RBMTransformer().get_params().keys()
    ours, theirs = (
        RBMTransformer(12, n_iter=2, random_state=0).fit(GREY),
        BernoulliRBM(12, n_iter=1).fit(GREY),
    )
    for name in ("components_", "intercept_hidden_", "intercept_visible_"):
        setattr(theirs, name, getattr(ours, name))
    np.testing.assert_allclose(ours.transform(GREY), theirs.transform(GREY), atol=1e-12)
    theirs.random_state = 0
    np.testing.assert_allclose(
        ours.score_samples(GREY.round()), theirs.score_samples(GREY.round()), atol=1e-9
    )
    chains = np.repeat(GREY[:1], 20_000, axis=0)
    np.testing.assert_allclose(ours.gibbs(chains).mean(axis=0), theirs.gibbs(chains).mean(axis=0), atol=0.025)
    assert ours.get_feature_names_out()[-1] == "rbmtransformer11"


def test_its_features_serve_a_pipeline_whose_scaler_overshoots_on_new_data():
    steps = (
        MinMaxScaler(),
        RBMTransformer(64, n_iter=5, random_state=0),
        LogisticRegression(max_iter=1000),
    )
    pipeline = make_pipeline(*steps).fit(PIXELS[::2], DIGITS[::2])
    assert pipeline[0].transform(PIXELS[1::2]).max() > 1
    assert pipeline.score(PIXELS[1::2], DIGITS[1::2]) > 0.85


def test_a_forgotten_scaler_is_warned_of():
    rbm = RBMTransformer(8, n_iter=1).fit(GREY)
    with pytest.warns(UserWarning, match="far outside"):
        rbm.transform(PIXELS)


def test_partial_fit_goes_on_from_the_weights_so_far():
    rbm = RBMTransformer(32, random_state=0)
    errors = []
    for batch in np.array_split(np.tile(GREY, (4, 1)), 8):
        features = rbm.partial_fit(batch).transform(GREY)
        errors.append(np.square(rbm.inverse_transform(features) - GREY).mean())
    assert errors[-1] < 0.75 * errors[0]


def test_partial_fit_learns_from_its_batch_alone_however_short():
    rbm = RBMTransformer(8, random_state=0).partial_fit(GREY[:100])
    before = rbm.components_.copy()
    rbm.partial_fit(GREY[:3])
    assert 0 < np.abs(rbm.components_ - before).max() < 0.2


def test_real_values_get_gaussian_units_and_no_pseudo_likelihood():
    rbm = RBMTransformer(32, random_state=0).fit(PIXELS)
    assert (
        np.square(rbm.inverse_transform(rbm.transform(PIXELS)) - PIXELS).mean()
        < PIXELS.var(axis=0).mean() / 2
    )
    assert not hasattr(rbm, "score_samples")


@pytest.mark.slow
def test_a_grid_search_finds_the_setting_that_learns():
    iris = load_iris()
    grid = {"options": [{"classifier": {"epochs": epochs}} for epochs in (0, 100)]}
    search = GridSearchCV(RBMClassifier(16, random_state=0), grid, cv=2, error_score="raise")
    search.fit(iris.data, iris.target_names[iris.target])
    assert search.best_index_ == 1
    assert search.best_score_ > 0.85
    assert search.predict(iris.data[:1]).tolist() == ["setosa"]


@pytest.mark.slow
def test_a_column_that_looked_binary_in_one_fold_takes_other_values_in_the_next():
    classifier = RBMClassifier(64, random_state=0, options=BRIEF)
    assert cross_val_score(classifier, PIXELS, DIGITS, cv=2, error_score="raise").min() > 0.85


@pytest.mark.slow
def test_a_data_frame_may_have_text_and_gaps():
    colours = ["red", "green", "blue", None] * 30
    frame = pl.DataFrame({"colour": colours, "size": [1.5, None, 2.5] * 40})
    classifier = RBMClassifier(16, random_state=0).fit(frame, [colour == "red" for colour in colours])
    assert classifier.feature_names_in_.tolist() == classifier.model_.description.names == ["colour", "size"]
    assert classifier.predict(frame[:3]).tolist() == [True, False, False]


def test_a_regressor_takes_even_a_few_whole_numbers_for_a_quantity():
    sizes = np.random.default_rng(0).uniform(0, 5, (200, 1))
    options = {"pretrain": {"epochs": 1}, "classifier": {"epochs": 40, "folds": 2}}
    regressor = RBMRegressor(16, random_state=0, options=options).fit(sizes, sizes.ravel().round())
    assert regressor.predict([[1.5], [3.5]]) == pytest.approx([1.5, 3.5], abs=0.2)
    assert regressor.predict_interval([[2.5]]).ravel() == pytest.approx([2.05, 2.95], abs=0.25)


def test_the_fitted_model_can_be_served_with_its_own_labels(tmp_path):
    names = np.array(["even", "odd"])[DIGITS % 2]
    classifier = RBMClassifier(16, image_shape=(8, 8), random_state=0, options=BRIEF).fit(GREY, names)
    save(classifier.model_, tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert np.take(model.classes, model.predict(GREY).indices).tolist() == classifier.predict(GREY).tolist()


def test_weights_that_are_set_are_used_as_bernoulli_rbm_uses_them():
    theirs = BernoulliRBM(12, n_iter=1, random_state=0).fit(GREY)
    for ours in (RBMTransformer(12), RBMTransformer(5, n_iter=0).fit(GREY)):
        for name in ("components_", "intercept_hidden_", "intercept_visible_"):
            setattr(ours, name, getattr(theirs, name))
        np.testing.assert_allclose(ours.transform(1.5 * GREY), theirs.transform(1.5 * GREY), atol=1e-12)
        np.testing.assert_allclose(ours.model_.encode(GREY), theirs.transform(GREY), atol=1e-12)
        assert ours.gibbs(GREY[0]).shape == theirs.gibbs(GREY[0]).shape == (64,)
        assert 0 < np.abs(ours.partial_fit(GREY[:10]).components_ - theirs.components_).max() < 0.3


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_weights_reproduce_the_features_of_data_on_any_scale(method, tmp_path):
    data = (load_iris().data - 2) * [1000, 1, 1, 0.01]
    rbm = getattr(RBMTransformer(8, n_iter=40, random_state=0), method)(data)
    features = rbm.transform(30 * data)
    np.testing.assert_allclose(
        features, expit(30 * data @ rbm.components_.T + rbm.intercept_hidden_), atol=1e-9
    )
    save(rbm.model_, tmp_path / "model.npz")
    np.testing.assert_allclose(load(tmp_path / "model.npz").encode(30 * data), features, atol=1e-9)


def test_partial_fit_survives_pickling_with_its_chains():
    rbm = RBMTransformer(8, random_state=0).partial_fit(GREY[:50])
    copy = pickle.loads(pickle.dumps(rbm))
    np.testing.assert_array_equal(*(each.partial_fit(GREY[50:99]).components_ for each in (rbm, copy)))


def test_a_classifier_fitted_on_an_array_takes_a_frame():
    iris = load_iris()
    classifier = RBMClassifier(8, random_state=0, options=BRIEF).fit(iris.data, iris.target)
    with pytest.warns(UserWarning, match="feature names"):
        found = classifier.predict_proba(pl.DataFrame(iris.data, schema=iris.feature_names))
    np.testing.assert_allclose(found, classifier.predict_proba(iris.data))
