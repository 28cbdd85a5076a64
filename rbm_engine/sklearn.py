"""scikit-learn estimators. After `fit`, `model_` is the engine's own Model, which can be saved and served."""

import warnings
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, assert_all_finite, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from rbm_engine.core.arrays import Floats, extremes
from rbm_engine.core.gibbs import gibbs_chain
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, pseudo_log_likelihood
from rbm_engine.core.units import Binary, unit_type_of, units_of
from rbm_engine.data.dataset import UNLABELLED, Classes, Dataset, Split
from rbm_engine.data.inputs import Description, Pictures, describe
from rbm_engine.data.standardisation import Standardisation
from rbm_engine.model import Model, pass_up
from rbm_engine.training.loop.progress import Progress
from rbm_engine.training.rbm.online import OnlineLearner
from rbm_engine.training.rbm.pretraining import initial_rbm
from rbm_engine.training.recipe.options import Fields, TrainingOptions, merge
from rbm_engine.training.recipe.resolving import resolve
from rbm_engine.training.run import train

OUTLIER = 5
"""In training, a value is drawn in to this many standard deviations, so that it cannot outweigh the rest."""
MOST_FAR_OUTSIDE = 0.02
"""The share of values that may overshoot by more than their whole range, with no warning."""


class _Estimator(BaseEstimator):  # type: ignore[misc]
    options: Fields | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _inputs(self, X: Any, **checks: Any) -> Any:
        X = validate_data(self, X, accept_sparse="csr", dtype=(np.float64, np.float32), **checks)
        return X.toarray() if hasattr(X, "toarray") else X

    def _options(self, dataset: Dataset, random_state: Any, fields: Fields) -> TrainingOptions:
        usual = {"seed": _seed(random_state), "precision": dataset.train.inputs.dtype.name}
        return TrainingOptions(**merge(usual, fields, self.options or {}))


@dataclass(eq=False, repr=False)
class RBMTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):  # type: ignore[misc]
    """One RBM's hidden activities as features, with the parameters and attributes of `BernoulliRBM`.

    Data in 0..1 gets binary visible units, and any other data Gaussian ones. Either way the weights are on
    the data's own scale, and may be read or set. `options` holds further training options, such as
    `{"pretrain": {"gibbs_steps": 5}}`.
    """

    n_components: int = 256
    _: KW_ONLY
    learning_rate: float | None = None
    batch_size: int = 10
    n_iter: int = 10
    verbose: int = 0
    random_state: Any = None
    options: Fields | None = None

    components_: Floats = field(init=False)
    intercept_visible_: Floats = field(init=False)
    intercept_hidden_: Floats = field(init=False)
    _learner: OnlineLearner | None = field(init=False)
    _trained: Model | None = field(default=None, init=False)
    """Everything but the first RBM's parameters, which the attributes above hold."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        dataset, scaling = self._begin(self._inputs(X), self.n_iter)
        # The engine bends a table's numbers, which no weights could reproduce. It only scales pixels.
        pixels = replace(dataset, description=Pictures((1, dataset.width), real_valued=True))
        report = _print_epoch if self.verbose else None
        model = train(pixels if scaling else dataset, self._recipe, on_progress=report)
        if scaling and (learnt := model.standardisation):
            scaling = Standardisation(scaling.undo(learnt.mean), scaling.scale * learnt.scale)
            model = replace(model, description=dataset.description, standardisation=scaling, familiarity=None)
        self.model_ = model
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """An update for each `batch_size` cases of X. The chains persist from call to call."""
        cases = self._inputs(X, reset=not hasattr(self, "components_"))
        if not hasattr(self, "_recipe"):
            self._start_from(cases)
        rbm = self._rbm()
        if self._learner is None or self._learner.rbm.weights.shape != rbm.weights.shape:
            self._learner = OnlineLearner(rbm, self._recipe)
        rate = self._recipe.layer_rates[0] if self.learning_rate is None else self.learning_rate
        self._set_rbm(self._learner.learn(rbm, self._visible(cases).clip(-OUTLIER, OUTLIER), rate))
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        cases, upper = self._inputs(X, reset=False), self._trained.rbms[1:] if self._trained else ()
        if not self._scaling:
            _warn_if_far_outside(cases, 0, 1)
        hidden = self._trained.rbms[0].hidden if self._trained else Binary(len(self.components_))
        features = hidden.mean(cases @ self.components_.T + self.intercept_hidden_)
        return pass_up(upper, features).astype(cases.dtype, copy=False)

    def inverse_transform(self, X: Any) -> Floats:
        return self.model_.decode(X)

    def gibbs(self, v: Any) -> Floats:
        """The visible states after one sweep v → h → v, from one case or from a row for each."""
        check_is_fitted(self)
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)
        cases = self._inputs([v] if np.ndim(v) == 1 else v, reset=False)
        states = gibbs_chain(self._rbm(), self._visible(cases), 1, Randomness(_seed(self.random_state_)))
        states = self._scaling.undo(states) if self._scaling else states
        return states[0] if np.ndim(v) == 1 else states

    @available_if(lambda self: not self._scaling)  # type: ignore[untyped-decorator]
    def score_samples(self, X: Any) -> Floats:
        """Each case's pseudo-log-likelihood, estimated by flipping one of its binary units at random."""
        check_is_fitted(self)
        cases = self._inputs(X, reset=False)
        flips = check_random_state(self.random_state).randint(0, cases.shape[1], len(cases))
        return pseudo_log_likelihood(self._rbm(), cases, flips)

    @property
    def model_(self) -> Model:
        check_is_fitted(self)
        rbm = self._rbm()
        model = self._trained or Model((), describe(rbm.visible_units, None, real_valued=False))
        return replace(model, rbms=(rbm, *model.rbms[1:]))

    @model_.setter
    def model_(self, model: Model) -> None:
        self._trained = model
        self._set_rbm(model.rbms[0])

    @property
    def _n_features_out(self) -> int:
        return self.model_.rbms[-1].hidden_units

    @property
    def _scaling(self) -> Standardisation | None:
        return self._trained.standardisation if self._trained else None

    def _visible(self, cases: Floats) -> Floats:
        return self._scaling.apply(cases) if self._scaling else cases

    def _rbm(self) -> RBM:
        """The RBM that the attributes describe, on the scale of its own units."""
        weights, visible_bias, hidden_bias = self.components_, self.intercept_visible_, self.intercept_hidden_
        if scaling := self._scaling:
            hidden_bias = hidden_bias + weights @ scaling.mean
            weights, visible_bias = weights * scaling.scale, scaling.apply(visible_bias)
        if not self._trained:
            return RBM.from_weights(weights, visible_bias, hidden_bias)
        like = self._trained.rbms[0]
        hidden = units_of(unit_type_of(like.hidden), len(weights))
        return RBM(weights, visible_bias, hidden_bias, like.visible, hidden).astype(like.weights.dtype)

    def _set_rbm(self, rbm: RBM) -> None:
        weights, visible_bias, hidden_bias = rbm.arrays
        if scaling := self._scaling:
            weights, visible_bias = weights / scaling.scale, scaling.undo(visible_bias)
            hidden_bias = hidden_bias - weights @ scaling.mean
        self.components_, self.intercept_visible_, self.intercept_hidden_ = weights, visible_bias, hidden_bias

    def _begin(self, cases: Floats, epochs: int) -> tuple[Dataset, Standardisation | None]:
        """Settle the recipe and start afresh. Gives the cases, standardised if they are not in 0..1."""
        self.random_state_ = check_random_state(self.random_state)
        # MinMaxScaler's rounding can leave a value just past 1.
        least, most = extremes(cases)
        labels = np.full(len(cases), UNLABELLED)
        dataset = Dataset(Split(cases, labels), real_valued=least < -1e-6 or most > 1 + 1e-6)
        pretrain = {"epochs": epochs, "batch_size": self.batch_size, "schedule": "constant"}
        if self.learning_rate is not None:
            # A rate that was chosen for BernoulliRBM is too low for a whitened gradient.
            pretrain |= {"learning_rate": self.learning_rate, "gradient": "centred"}
        fields = {"hidden_units": [self.n_components], "validation_fraction": 0, "pretrain": pretrain}
        self._recipe = resolve(self._options(dataset, self.random_state_, fields), dataset)
        self._learner = None
        if self._recipe.visible_type == "binary":
            return dataset, None
        scaler = StandardScaler().fit(cases)
        standardised = Split(scaler.transform(cases).clip(-OUTLIER, OUTLIER), labels)
        return replace(dataset, train=standardised), Standardisation(scaler.mean_, scaler.scale_)

    def _start_from(self, cases: Floats) -> None:
        """Get ready for `partial_fit`, keeping any weights that were set."""
        dataset, scaling = self._begin(cases, epochs=0)
        if not hasattr(self, "components_"):
            # With one more case, of a half, a unit that is off in the first batch does not start stuck off.
            inputs = np.vstack([dataset.train.inputs, np.full(dataset.width, 0 if scaling else 0.5)])
            units = units_of(self._recipe.visible_type, dataset.width)
            rbm = initial_rbm(self._recipe, 1, units, Dataset(Split(inputs, np.zeros(len(inputs)))))
            self.model_ = Model((rbm,), dataset.description, standardisation=scaling)


@dataclass(eq=False, repr=False)
class _Predictor(_Estimator):
    """A stack of RBMs and a network on it. The preset and the data decide whatever is None.

    NaN is a gap, and a data frame may have columns of text. With an `image_shape`, rows are pictures in 0..1,
    which training distorts. `options` holds further training options, such as `{"augment": False}`.
    """

    hidden_units: Any = None
    _: KW_ONLY
    preset: str = "default"
    image_shape: tuple[int, int] | None = None
    random_state: Any = None
    options: Fields | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.image_shape is None
        return tags

    def _train(self, dataset: Dataset) -> Self:
        sizes = {} if self.hidden_units is None else {"hidden_units": self.hidden_units}
        options = self._options(dataset, self.random_state, {"preset": self.preset} | sizes)
        self.model_ = train(dataset, options)
        return self

    def _cases(self, X: Any) -> Floats:
        check_is_fitted(self)
        inputs, description = self._inputs(X, reset=False), self.model_.description
        # Columns that had no names are matched by position.
        cases = description.cases(inputs if hasattr(self, "feature_names_in_") else np.asarray(inputs))
        return _within_range(cases, description)

    def _inputs(self, X: Any, **checks: Any) -> Any:
        if hasattr(X, "columns"):
            return validate_data(self, X, skip_check_array=True, **checks)
        return super()._inputs(X, ensure_all_finite="allow-nan", **checks)


class RBMClassifier(ClassifierMixin, _Predictor):  # type: ignore[misc]
    __doc__ = _Predictor.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        inputs, y = self._inputs(X, ensure_min_samples=2), column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        dataset = Dataset.from_arrays(inputs, labels, image_shape=self.image_shape, label_kind="class")
        names = map(int if self.classes_.dtype.kind in "biuf" else str, self.classes_)
        return self._train(replace(dataset, classes=cast(Classes, tuple(names))))

    def predict_log_proba(self, X: Any) -> Floats:
        cases = self._cases(X)
        return self.model_.log_probabilities(cases)

    def predict_proba(self, X: Any) -> Floats:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class RBMRegressor(RegressorMixin, _Predictor):  # type: ignore[misc]
    """Predicts a number, and takes the same parameters and inputs as `RBMClassifier`."""

    def fit(self, X: Any, y: Any) -> Self:
        inputs, y = self._inputs(X, ensure_min_samples=2), column_or_1d(y, dtype=np.float64, warn=True)
        assert_all_finite(y, input_name="y")
        return self._train(Dataset.from_arrays(inputs, y, image_shape=self.image_shape, label_kind="number"))

    def predict(self, X: Any) -> Floats:
        cases = self._cases(X)
        return self.model_.regress(cases).values

    def predict_interval(self, X: Any) -> Floats:
        """For each case, the two ends of a range that should hold the truth nine times in ten."""
        cases = self._cases(X)
        return self.model_.regress(cases).intervals


def _within_range(cases: Floats, description: Description) -> Floats:
    """Binary units cannot pass their ends, but a scaler that was fitted on another fold can."""
    unbounded = -np.inf, np.inf
    ends: list[tuple[Any, ...]]
    if isinstance(description, Pictures):
        ends = [unbounded if description.real_valued else (0, 1)]
    else:
        ends = [
            (column.values or (0, 1)) if column.kind == "binary" and not column.is_text else unbounded
            for column in description.columns
        ]
    low, high = np.sort(np.array(ends, cases.dtype)).T
    _warn_if_far_outside(cases, low, high)
    return cases.clip(low, high)


def _warn_if_far_outside(cases: Floats, low: Floats | float, high: Floats | float) -> None:
    if (np.abs(cases - cases.clip(low, high)) > high - low).mean() > MOST_FAR_OUTSIDE:
        warnings.warn("Much of X is far outside the range that was fitted. Scale it alike.", stacklevel=4)


def _seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


def _print_epoch(progress: Progress) -> None:
    if progress.epoch:
        print(", ".join(f"{name} {value}" for name, value in progress.epoch.items()))
