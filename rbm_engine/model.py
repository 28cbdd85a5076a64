"""A trained model: a stack of RBMs, usually a classifier, and the record of how they were made."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial, wraps
from typing import Any, NamedTuple, ParamSpec

import numpy as np
from numpy.typing import ArrayLike

from rbm_engine.arrays import CHUNK_ROWS, Booleans, Floats, Integers, as_floats, chunks, map_chunks
from rbm_engine.classifiers import BeliefNet, Classifier
from rbm_engine.dataset import Classes
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.familiarity import Familiarity
from rbm_engine.inputs import Description, Pictures, as_rows
from rbm_engine.rbm import RBM, label_log_probabilities, mean_hidden_from_visible, mean_visible_from_hidden
from rbm_engine.units import Units, joined

LARGEST_ACTIVITY = 1e6
"""How far from zero a real-valued unit may be set; for an input, in standard deviations."""

ROUNDING = 1e-4
"""How far outside 0..1 arithmetic may have left a binary unit's activity."""

P = ParamSpec("P")


def refusing_overflow(compute: Callable[P, Floats]) -> Callable[P, Floats]:
    """Guard a computation that goes through unbounded units, where no check of the weights can."""

    @wraps(compute)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> Floats:
        with np.errstate(all="ignore"):
            result = compute(*args, **kwargs)
        if not np.isfinite(result).all():
            raise EngineError("The model's activities overflowed; retrain it with a lower learning rate.")
        return result

    return guarded


class Prediction(NamedTuple):
    """One entry or row for each case."""

    indices: Integers
    """Positions in `Model.classes`."""
    confidence: Floats
    probabilities: Floats
    unfamiliar: Booleans
    """False throughout for a model with no `familiarity`."""


class Reconstruction(NamedTuple):
    images: Floats
    error: Floats
    """Each image's mean squared difference per pixel from its input."""


@dataclass(frozen=True)
class Standardisation:
    """Each visible unit's input reaches the first RBM as (input − mean) / scale."""

    mean: Floats
    scale: Floats

    def apply(self, inputs: Floats) -> Floats:
        return (inputs - self.mean) / self.scale

    def undo(self, visible: Floats) -> Floats:
        return visible * self.scale + self.mean


@dataclass(frozen=True, repr=False)
class Model:
    """Inputs are whatever `description.cases` takes, on the training data's scale. Layers count from 1."""

    rbms: tuple[RBM, ...]
    description: Description
    classifier: Classifier | None = None
    classes: Classes = ()
    input_mean: Floats | None = None
    """The mean training case, as the first RBM sees it."""
    standardisation: Standardisation | None = None
    familiarity: Familiarity | None = None
    request: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    class_means: Floats | None = None
    """classes × input units: each class's `input_mean`. Gibbs chains start near these."""

    def __repr__(self) -> str:
        hidden_units = [rbm.hidden_units for rbm in self.rbms]
        classifier = f", {type(self.classifier).__name__} of {len(self.classes)} classes" * bool(
            self.classifier
        )
        return f"Model({self.description!r}, hidden_units={hidden_units}{classifier})"

    @cached_property
    def width(self) -> int:
        return self.description.width

    @property
    def image_shape(self) -> tuple[int, int] | None:
        return self.description.shape if isinstance(self.description, Pictures) else None

    @property
    def real_valued(self) -> bool:
        """Whether inputs may lie outside 0..1, as the training data's did."""
        return self.description.real_valued

    @property
    def dtype(self) -> np.dtype[np.floating[Any]]:
        return self.rbms[0].weights.dtype

    @cached_property
    def input_units(self) -> Units:
        """The first RBM's visible units, less any for the label."""
        blocks = self.rbms[0].visible.blocks
        has_labels = len(self.rbms) == 1 and isinstance(self.classifier, BeliefNet)
        return joined(*blocks[: len(blocks) - has_labels])

    @cached_property
    def cost(self) -> int:
        """About the multiply-adds in taking one case through the model."""
        return max(
            sum(rbm.weights.size for rbm in self.rbms), self.classifier.cost() if self.classifier else 0
        )

    @property
    def mean_visible(self) -> Floats:
        """`input_mean`; failing that, what the first RBM's biases alone would give."""
        if self.input_mean is not None:
            return self.input_mean.astype(self.dtype, copy=False)
        return self.input_units.mean(self.rbms[0].visible_bias[None, : self.input_units.size].copy()).ravel()

    def to_visible(self, inputs: Any) -> Floats:
        """Inputs, checked, as the first RBM and the classifier take them."""
        visible = self.description.encode(self.description.cases(inputs))
        if self.standardisation:
            with np.errstate(over="ignore"):
                visible = self.standardisation.apply(visible)
        for block, span in self.input_units.spans():
            _check_range(visible[:, span], block, "Inputs" if block.is_discrete else "Standardised inputs")
        return visible.astype(self.dtype, copy=False)

    def from_visible(self, visible: Floats) -> Floats:
        """The inverse of `to_visible`. Any label units are left out."""
        visible = visible[:, : self.input_units.size]
        return self.description.decode(
            self.standardisation.undo(visible) if self.standardisation else visible
        )

    def stack(self, layer: int | None = None) -> tuple[RBM, ...]:
        """The RBMs up to `layer`; by default, all of them."""
        if layer is not None and not 1 <= layer <= len(self.rbms):
            raise EngineError(f"There is no layer {layer}; choose one from 1 to {len(self.rbms)}.")
        return self.rbms[:layer]

    def log_probabilities(self, inputs: Any) -> Floats:
        """log p(class | input): cases × classes."""
        return map_chunks(self._require_classifier().log_probabilities, self.to_visible(inputs))

    def predict(self, inputs: Any) -> Prediction:
        """The likeliest class of each case, and whether the case is like the training data at all."""
        visible = self.to_visible(inputs)
        if len(visible) <= CHUNK_ROWS:
            return self._predict_chunk(visible)
        parts = (self._predict_chunk(visible[rows]) for rows in chunks(len(visible)))
        return Prediction._make(map(np.concatenate, zip(*parts, strict=True)))

    def encode(self, inputs: Any, layer: int | None = None) -> Floats:
        """Mean hidden activities at `layer`."""
        return map_chunks(partial(pass_up, self.stack(layer)), self.to_visible(inputs))

    @refusing_overflow
    def decode(self, features: ArrayLike, layer: int | None = None) -> Floats:
        """The mean image for hidden activities at `layer`."""
        stack = self.stack(layer)
        features = as_rows(as_floats(features, "features"), stack[-1].hidden_units, "features")
        _check_range(features, stack[-1].hidden, "Features")
        images = map_chunks(lambda chunk: pass_down(stack, chunk.astype(self.dtype, copy=False)), features)
        return self.from_visible(images)

    def reconstruct(self, inputs: Any, layer: int | None = None) -> Reconstruction:
        """Each input encoded at `layer` and decoded again."""
        inputs = self.description.cases(inputs)
        images = self._round_trip(inputs, layer)
        return Reconstruction(images, _mean_squared_error(images, inputs))

    @refusing_overflow
    def _round_trip(self, inputs: Floats, layer: int | None) -> Floats:
        stack = self.stack(layer)
        images = map_chunks(lambda chunk: pass_down(stack, pass_up(stack, chunk)), self.to_visible(inputs))
        return self.from_visible(images)

    def _predict_chunk(self, visible: Floats) -> Prediction:
        probabilities = np.exp(self._require_classifier().log_probabilities(visible))
        unfamiliar = (
            self.familiarity.unfamiliar(visible) if self.familiarity else np.zeros(len(visible), bool)
        )
        return Prediction(probabilities.argmax(axis=1), probabilities.max(axis=1), probabilities, unfamiliar)

    def _require_classifier(self) -> Classifier:
        if self.classifier is None:
            raise UnsupportedError("This model has no classifier; use encode, or train one with labels.")
        return self.classifier


def pass_up(stack: tuple[RBM, ...], activity: Floats) -> Floats:
    """Mean activities, from the bottom of `stack` to its top. Label units take their posterior."""
    for rbm in stack:
        if activity.shape[1] < rbm.visible_units:
            activity = np.hstack([activity, np.exp(label_log_probabilities(rbm, activity))])
        activity = mean_hidden_from_visible(rbm, activity)
    return activity


def pass_down(stack: tuple[RBM, ...], activity: Floats) -> Floats:
    """Mean activities, from the top of `stack` to its bottom. Label units go no further."""
    for rbm in reversed(stack):
        activity = mean_visible_from_hidden(rbm, activity[:, : rbm.hidden_units])
    return activity


@refusing_overflow
def _mean_squared_error(images: Floats, inputs: Floats) -> Floats:
    error: Floats = np.square(images - inputs, dtype=np.float64).mean(axis=1)
    return error


def _check_range(activity: Floats, units: Units, name: str) -> None:
    low, high = (0, 1) if units.is_discrete else (-LARGEST_ACTIVITY, LARGEST_ACTIVITY)
    least, most = float(activity.min()), float(activity.max())
    if not (low - ROUNDING <= least and most <= high + ROUNDING):  # NaN fails too
        raise EngineError(
            f"{name} run from {least:g} to {most:g}; give finite values from {low:g} to {high:g}, "
            "on the scale that the model was trained on."
        )
