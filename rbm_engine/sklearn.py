"""scikit-learn estimators. After `fit`, `model_` is the engine's own Model, which can be saved and served."""

import warnings
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, assert_all_finite, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from rbm_engine.core.arrays import Floats
from rbm_engine.core.gibbs import gibbs_chain
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import pseudo_log_likelihood
from rbm_engine.data.dataset import UNLABELLED, Classes, Dataset, Split
from rbm_engine.data.inputs import Description, Pictures, describe
from rbm_engine.model import Model
from rbm_engine.training.loop.progress import Progress
from rbm_engine.training.recipe.options import Fields, TrainingOptions, merge
from rbm_engine.training.run import train

MOST_FAR_OUTSIDE = 0.02
"""The share of values that may overshoot by more than their whole range, with no warning."""


class _Estimator(BaseEstimator):  # type: ignore[misc]
    model_: Model
    options: Fields | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _inputs(self, X: Any, **checks: Any) -> Any:
        X = validate_data(self, X, accept_sparse="csr", dtype=(np.float64, np.float32), **checks)
        return X.toarray() if hasattr(X, "toarray") else X

    def _cases(self, X: Any) -> Floats:
        check_is_fitted(self)
        description = self.model_.description
        return _within_range(description.cases(self._inputs(X, reset=False)), description)

    def _train(self, dataset: Dataset, random_state: Any, fields: Fields, **arguments: Any) -> Self:
        usual = {"seed": _seed(random_state), "precision": dataset.train.inputs.dtype.name}
        self.model_ = train(dataset, TrainingOptions(**merge(usual, fields, self.options or {})), **arguments)
        return self


class RBMTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):  # type: ignore[misc]
    """One RBM's hidden activities as features, with the parameters and attributes of `BernoulliRBM`.

    Data in 0..1 gets binary visible units, and any other data Gaussian ones. `options` holds further
    training options, such as `{"pretrain": {"gibbs_steps": 5}}`.
    """

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float | None = None,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
        options: Fields | None = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state
        self.options = options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        self.random_state_ = check_random_state(self.random_state)
        return self._learn(self._inputs(X), None, epochs=self.n_iter)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One pass over X, on from the weights so far. No chain outlasts a call, so it uses CD."""
        start_from = getattr(self, "model_", None)
        if not start_from:
            self.random_state_ = check_random_state(self.random_state)
        cases = self._cases(X) if start_from else self._inputs(X)
        return self._learn(cases, start_from, epochs=1, method="cd")

    def transform(self, X: Any) -> Floats:
        cases = self._cases(X)
        return self.model_.encode(cases).astype(cases.dtype, copy=False)

    def inverse_transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.model_.decode(X)

    def gibbs(self, v: Any) -> Floats:
        """The visible states after one sweep v → h → v."""
        cases, model = self._cases(v), self.model_
        randomness = Randomness(_seed(self.random_state_))
        return model.from_visible(gibbs_chain(model.rbms[0], model.to_visible(cases), 1, randomness))

    @available_if(lambda self: not hasattr(self, "model_") or self.model_.input_units.is_discrete)  # type: ignore[untyped-decorator]
    def score_samples(self, X: Any) -> Floats:
        """Each case's pseudo-log-likelihood, estimated by flipping one of its binary units at random."""
        cases = self._cases(X)
        flips = check_random_state(self.random_state).randint(0, cases.shape[1], len(cases))
        return pseudo_log_likelihood(self.model_.rbms[0], cases, flips)

    @property
    def components_(self) -> Floats:
        return self.model_.rbms[0].weights

    @property
    def intercept_hidden_(self) -> Floats:
        return self.model_.rbms[0].hidden_bias

    @property
    def intercept_visible_(self) -> Floats:
        return self.model_.rbms[0].visible_bias

    @property
    def _n_features_out(self) -> int:
        return self.model_.rbms[-1].hidden_units

    def _learn(self, cases: Floats, start_from: Model | None, **pretrain: Any) -> Self:
        if start_from:
            description = start_from.description
        else:
            # MinMaxScaler's rounding can leave a value just past 1.
            description = describe(cases.shape[1], None, cases.min() < -1e-6 or cases.max() > 1 + 1e-6)
        dataset = Dataset(Split(cases, np.full(len(cases), UNLABELLED)), description=description)
        pretrain |= _given(batch_size=self.batch_size, learning_rate=self.learning_rate, schedule="constant")
        fields = {"hidden_units": [self.n_components], "validation_fraction": 0, "pretrain": pretrain}
        fields["rehearsal"] = 0  # or a short batch would be taken for a few corrections to a finished model
        report = _print_epoch if self.verbose else None
        return self._train(dataset, self.random_state_, fields, start_from=start_from, on_progress=report)


class RBMClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A stack of RBMs and a classifier. The preset and the data decide whatever is None.

    NaN is a gap, and a data frame may have columns of text. With an `image_shape`, rows are pictures in 0..1,
    which training distorts. `options` holds further training options, such as `{"augment": False}`.
    """

    def __init__(
        self,
        hidden_units: Any = None,
        *,
        preset: str = "default",
        image_shape: tuple[int, int] | None = None,
        random_state: Any = None,
        options: Fields | None = None,
    ) -> None:
        self.hidden_units = hidden_units
        self.preset = preset
        self.image_shape = image_shape
        self.random_state = random_state
        self.options = options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.image_shape is None
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        inputs, y = self._inputs(X, ensure_min_samples=2), column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        dataset = Dataset.from_arrays(inputs, labels, image_shape=self.image_shape)
        names = map(int if self.classes_.dtype.kind in "biuf" else str, self.classes_)
        sizes = [self.hidden_units] if isinstance(self.hidden_units, int | np.integer) else self.hidden_units
        fields = _given(preset=self.preset, hidden_units=sizes)
        return self._train(replace(dataset, classes=cast(Classes, tuple(names))), self.random_state, fields)

    def predict_log_proba(self, X: Any) -> Floats:
        cases = self._cases(X)
        return self.model_.log_probabilities(cases)

    def predict_proba(self, X: Any) -> Floats:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _inputs(self, X: Any, **checks: Any) -> Any:
        if hasattr(X, "columns"):
            return validate_data(self, X, skip_check_array=True, **checks)
        return super()._inputs(X, ensure_all_finite="allow-nan", **checks)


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
    clipped = cases.clip(low, high)
    if (np.abs(cases - clipped) > high - low).mean() > MOST_FAR_OUTSIDE:
        warnings.warn(
            "Much of X is far outside the range that was fitted, and is clipped. Scale it alike.",
            stacklevel=4,
        )
    return clipped


def _seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


def _given(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def _print_epoch(progress: Progress) -> None:
    if progress.epoch:
        print(", ".join(f"{name} {value}" for name, value in progress.epoch.items()))
