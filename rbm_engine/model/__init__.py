"""A trained model: a stack of RBMs, usually a network on it, and the record of how they were made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from rbm_engine.core.arrays import CHUNK_ROWS, Booleans, Floats, Integers, as_floats, extremes, map_chunks
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, mean_hidden_from_visible, mean_visible_from_hidden
from rbm_engine.core.units import Units, joined, log_softmax
from rbm_engine.data.dataset import Classes, Dataset, Split
from rbm_engine.data.framing import Framing, with_margin
from rbm_engine.data.inputs import Description, Pictures, Table, as_rows
from rbm_engine.data.normal_scores import Quantiles
from rbm_engine.data.standardisation import Standardisation
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model import gaps
from rbm_engine.model.classifiers import (
    BeliefNet,
    Classifier,
    Layer,
    Network,
    propagate,
    with_label_posterior,
)
from rbm_engine.model.familiarity import Familiarity, contrast, least_contrast
from rbm_engine.model.outputs import InputOutput, NumberOutput

LARGEST_ACTIVITY = 1e6
"""How far from zero a real-valued unit may be set; for an input, in standard deviations."""

ROUNDING = 1e-4
"""How far outside 0..1 arithmetic may have left a binary unit's activity."""

P = ParamSpec("P")
R = TypeVar("R")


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
    """As `Model.unfamiliar` gives it."""


class Regression(NamedTuple):
    """One entry or row for each case."""

    values: Floats
    """The expected value of the label."""
    intervals: Floats
    """The low and high ends of a range that should hold the label nine times in ten."""
    unfamiliar: Booleans


class Reconstruction(NamedTuple):
    images: Floats
    error: Floats
    """Each case's mean squared difference from its input; a table's columns count in standard deviations."""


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
    framing: Framing = field(default_factory=Framing)
    """How the training pictures were framed, and so how picture files are for this model."""
    regressor: Network | None = None
    """In place of a classifier, for a label that is a number."""
    autoencoder: Network | None = None
    """In place of a classifier: the stack, unrolled and fine-tuned, which then encodes and decodes."""
    prototypes: Floats | None = None
    """For a table, the means of equally large groups of similar rows, as the first RBM sees them."""
    network_scale: Standardisation | None = None
    """The scale of the classifier or regressor, if not the RBM's. Normal scores would bend straight lines."""
    label_quantiles: Quantiles | None = None
    """The values that a label which is a number can hold."""
    reader: Floats | None = None
    """The weights of a line reader that has learnt keyed fields, end to end. None uses the shipped reader."""

    def __repr__(self) -> str:
        hidden_units = [rbm.hidden_units for rbm in self.rbms]
        top = f", {type(self.classifier).__name__} of {len(self.classes)} classes" * bool(self.classifier)
        top += ", regressor" * bool(self.regressor) + ", autoencoder" * bool(self.autoencoder)
        return f"Model({self.description!r}, hidden_units={hidden_units}{top})"

    @property
    def network(self) -> Classifier | None:
        """Whichever of the classifier, the regressor and the autoencoder the model has."""
        return self.classifier or self.regressor or self.autoencoder

    def with_network(self, network: Classifier) -> "Model":
        """With `network` in the place that its output calls for."""
        if isinstance(network, Network) and isinstance(network.output, NumberOutput):
            return replace(self, regressor=network)
        if isinstance(network, Network) and isinstance(network.output, InputOutput):
            return replace(self, autoencoder=network)
        return replace(self, classifier=network)

    @cached_property
    def width(self) -> int:
        return self.description.width

    @cached_property
    def image_shape(self) -> tuple[int, int] | None:
        return self.description.shape if isinstance(self.description, Pictures) else None

    @cached_property
    def real_valued(self) -> bool:
        """Whether inputs may lie outside 0..1, as the training data's did."""
        return self.description.real_valued

    @cached_property
    def dtype(self) -> np.dtype[np.floating[Any]]:
        return self.rbms[0].weights.dtype

    @cached_property
    def rejects(self) -> bool:
        """Whether the classifier has learnt to tell pictures of none of its classes."""
        return isinstance(self.classifier, Network) and self.classifier.rejects

    @cached_property
    def input_units(self) -> Units:
        """The first RBM's visible units, less any for the label."""
        blocks = self.rbms[0].visible.blocks
        has_labels = len(self.rbms) == 1 and isinstance(self.classifier, BeliefNet)
        return joined(*blocks[: len(blocks) - has_labels])

    @cached_property
    def _input_spans(self) -> list[tuple[Units, slice]]:
        return list(self.input_units.spans())

    @cached_property
    def cost(self) -> int:
        """About the multiply-adds in taking one case through the model."""
        return max(sum(rbm.weights.size for rbm in self.rbms), self.network.cost() if self.network else 0)

    @property
    def chunk_size(self) -> int:
        """How many cases to take between reports of progress."""
        return CHUNK_ROWS if self.image_shape else gaps.chunk_size(self.rbms[0])

    @property
    def mean_visible(self) -> Floats:
        """`input_mean`; failing that, what the first RBM's biases alone would give."""
        if self.input_mean is not None:
            return self.input_mean.astype(self.dtype, copy=False)
        return self.input_units.mean(self.rbms[0].visible_bias[None, : self.input_units.size].copy()).ravel()

    @cached_property
    def starts(self) -> Floats:
        """Typical cases, from which chains and mean field begin."""
        means = (self.prototypes, self.class_means, self.mean_visible[None])
        return next(each for each in means if each is not None).astype(self.dtype)

    def cost_of(self, cases: Floats) -> int:
        """About the multiply-adds in taking these cases through the model, completing any gaps on the way."""
        has_gaps = (
            isinstance(self.description, Table) and cases.shape[1] == self.width and np.isnan(cases).any()
        )
        completing = gaps.cost(self.rbms[0], self.description.encode(cases), self.cost) if has_gaps else 0
        return len(cases) * self.cost + int(completing)

    def to_visible(self, inputs: Any, gaps: bool = False) -> Floats:
        """Inputs, checked, on the first RBM's scale. A table may have gaps, and pictures only with `gaps`."""
        visible = self.description.encode(cases := self.description.cases(inputs))
        if isinstance(self.description, Table):
            self.description.check(cases, ROUNDING)
            gaps = True
        if self.standardisation:
            with np.errstate(over="ignore"):
                visible = self.standardisation.apply(visible)
            if self.standardisation.spread is not None:
                visible = visible.clip(-LARGEST_ACTIVITY, LARGEST_ACTIVITY)
        for block, span in self._input_spans:
            values = np.where(np.isnan(visible[:, span]), 0, visible[:, span]) if gaps else visible[:, span]
            _check_range(values, block, "Inputs" if block.is_discrete else "Standardised inputs")
        return visible.astype(self.dtype, copy=False)

    def limit(self, visible: Floats) -> Floats:
        """Visible units with a table's outliers drawn in."""
        return self.standardisation.limit(visible) if self.standardisation else visible

    def complete(self, inputs: Any, randomness: Randomness) -> Floats:
        """Inputs as training sees them: on the first RBM's scale, limited, and with any gaps drawn."""
        visible = self.limit(self.to_visible(inputs))
        return gaps.draw_gaps(self.rbms[0], visible, self.mean_visible, gaps.COMPLETION_SWEEPS, randomness)

    def completions(self, visible: Floats) -> Iterator[gaps.Completions]:
        scales = self.standardisation.in_spreads if self.standardisation else np.ones(1)
        return gaps.complete(self.rbms[0], visible, self.starts, scales.astype(self.dtype))

    def for_network(self, cases: Floats, states: Floats) -> Floats:
        """Completions of the cases (cases × copies × units), as the classifier or regressor sees them."""
        if not (self.standardisation and self.network_scale):
            return states
        return self.network_scale.completed(self.description.encode(cases), states, self.standardisation)

    def from_visible(self, visible: Floats) -> Floats:
        """The inverse of `to_visible`. Any label units are left out."""
        visible = visible[:, : self.input_units.size]
        if scaling := self.standardisation:
            visible = scaling.nearest_possible(scaling.undo(visible))
        return self.description.decode(visible)

    def adapt(self, dataset: Dataset) -> Dataset:
        """The data with this model's columns and categories, or with the margin that its pictures had."""
        dataset = dataset.with_description(self.description)
        if (shape := self.image_shape) is None:
            return dataset

        def framed(split: Split) -> Split:
            images = with_margin(split.inputs.reshape(-1, *shape), self.framing)
            return Split(images.reshape(-1, self.width), split.labels)

        return dataset.map_splits(framed)

    def stack(self, layer: int | None = None) -> tuple[RBM, ...]:
        """The RBMs up to `layer`; by default, all of them."""
        if layer is not None and not 1 <= layer <= len(self.rbms):
            raise EngineError(f"There is no layer {layer}; choose one from 1 to {len(self.rbms)}.")
        return self.rbms[:layer]

    def log_probabilities(self, inputs: Any) -> Floats:
        """log p(class | input): cases × classes."""
        self._require_classifier()
        return self.totals(inputs)

    def totals(self, inputs: Any, on_progress: gaps.Progress = None) -> Floats:
        """What the output is made from: a regressor's two totals, or else the log-probabilities."""
        return self._map(lambda cases: self._totals(cases)[0], inputs, on_progress)

    def answer(self, inputs: Any) -> tuple[Floats, Booleans]:
        """`totals` and `unfamiliar`, from one pass."""
        return self._map(self._answer, inputs)

    def regress(self, inputs: Any) -> Regression:
        """The label of each case, where that is a number. A gap widens the interval."""
        if not (self.regressor and isinstance(output := self.regressor.output, NumberOutput)):
            raise UnsupportedError("This model predicts no number; train one on a label that is a number.")
        totals, unfamiliar = self.answer(inputs)
        return Regression(output.values(totals), output.intervals(totals), unfamiliar)

    def predict(self, inputs: Any) -> Prediction:
        """The likeliest class of each case, and whether the case is like the training data at all."""
        self._require_classifier()
        log_probabilities, unfamiliar = self.answer(inputs)
        probabilities = np.exp(log_probabilities)
        return Prediction(probabilities.argmax(axis=1), probabilities.max(axis=1), probabilities, unfamiliar)

    def unfamiliar(self, inputs: Any) -> Booleans:
        """Whether each case is unlike the training data, has a category that it lacked, or is all gaps."""

        def check(cases: Floats) -> Booleans:
            return self.is_unfamiliar(cases, self._average(cases, lambda _, states: states[..., :1])[1])

        return self._map(check, inputs)

    def encode(self, inputs: Any, layer: int | None = None) -> Floats:
        """Mean hidden activities at `layer`."""
        return self._map(partial(self._encode_chunk, self.stack(layer)), inputs)

    def network_totals(self, cases: Floats, states: Floats) -> Floats:
        """`totals` for each of several completions of each case: cases × copies × totals."""
        compute = self.regressor.totals if self.regressor else self._require_classifier().log_probabilities
        return gaps.for_each_copy(compute, self.for_network(cases, states))

    @refusing_overflow
    def decode(self, features: ArrayLike, layer: int | None = None) -> Floats:
        """The mean image for hidden activities at `layer`."""
        stack = self.stack(layer)
        features = as_rows(as_floats(features, "features"), stack[-1].hidden_units, "features")
        encoder = self._halves(stack)[0]
        _check_range(features, encoder[-1].units if encoder else stack[-1].hidden, "Features")
        images = map_chunks(partial(self._decode_chunk, stack), features.astype(self.dtype, copy=False))
        return self.from_visible(images)

    def reconstruct(self, inputs: Any, layer: int | None = None, *, power: int = 2) -> Reconstruction:
        """Each input encoded at `layer` and decoded again. Gaps come back filled, and add no error.

        With a `power` of 1, the error is the mean absolute difference.
        """
        visible = self.to_visible(cases := self.description.cases(inputs))
        again = self._round_trip(cases, self.stack(layer))[:, : visible.shape[1]]
        return Reconstruction(self.from_visible(again), self._error(visible, again, power))

    @refusing_overflow
    def _round_trip(self, cases: Floats, stack: tuple[RBM, ...]) -> Floats:
        return self._map(lambda chunk: self._decode_chunk(stack, self._encode_chunk(stack, chunk)), cases)

    @refusing_overflow
    def _error(self, visible: Floats, again: Floats, power: int) -> Floats:
        errors = np.nan_to_num(again - visible).astype(np.float64, copy=False)
        if scaling := self.standardisation:
            errors *= scaling.scale if scaling.spread is None else scaling.in_spreads
        columns = ~np.isnan(visible) @ self.description.unit_shares
        error: Floats = (np.abs(errors, out=errors) ** power).sum(axis=1) / np.maximum(columns, 1)
        return error

    def _map(self, compute: Callable[[Floats], R], inputs: Any, on_progress: gaps.Progress = None) -> R:
        return gaps.map_distinct(compute, self.description.cases(inputs), self.rbms[0], on_progress)

    def _average(
        self,
        cases: Floats,
        compute: Callable[[Floats, Floats], Floats],
        mixture: Callable[[Floats, Floats], Floats] = gaps.weighted_mean,
    ) -> tuple[Floats, Floats]:
        """`compute(cases, completions)`, mixed for each case, and the visible units with gaps filled."""
        limited = self.limit(visible := self.to_visible(cases))
        if self.image_shape or not np.isnan(visible.min()):
            return compute(cases, limited[:, None])[:, 0], visible
        results, visible = compute(cases, np.nan_to_num(limited)[:, None])[:, 0], visible.copy()
        for found in self.completions(limited):
            results[found.rows] = mixture(compute(cases[found.rows], found.states), found.weights())
            found.fill_in(visible)
        return results, visible

    def _totals(self, cases: Floats) -> tuple[Floats, Floats]:
        output = (self.regressor or self._require_classifier()).output
        return self._average(cases, self.network_totals, output.mixture)

    def _encode_chunk(self, stack: tuple[RBM, ...], cases: Floats) -> Floats:
        encoder, _ = self._halves(stack)
        encode = partial(propagate, encoder) if encoder else partial(pass_up, stack)
        return self._average(cases, lambda _, states: gaps.for_each_copy(encode, states))[0]

    def _decode_chunk(self, stack: tuple[RBM, ...], features: Floats) -> Floats:
        _, decoder = self._halves(stack)
        return self.input_units.mean(propagate(decoder, features)) if decoder else pass_down(stack, features)

    def _halves(self, stack: tuple[RBM, ...]) -> tuple[tuple[Layer, ...], tuple[Layer, ...]]:
        """The encoder and decoder of an autoencoder, which stand in for the whole stack and no part of it."""
        layers = self.autoencoder.layers if self.autoencoder and len(stack) == len(self.rbms) else ()
        return layers[: len(stack)], layers[len(stack) :]

    def _answer(self, cases: Floats) -> tuple[Floats, Booleans]:
        if self.rejects:
            logits = propagate(cast(Network, self.classifier).layers, self.to_visible(cases))
            is_rejected = logits.argmax(axis=1) == len(self.classes)
            return log_softmax(logits[:, :-1]), is_rejected | self._is_blank(cases)
        totals, visible = self._totals(cases)
        return totals, self.is_unfamiliar(cases, visible)

    def is_unfamiliar(self, cases: Floats, visible: Floats) -> Booleans:
        """`unfamiliar`, given the cases' visible units with their gaps filled."""
        if self.rejects:
            return self._answer(cases)[1]
        found = np.zeros(len(cases), bool)
        if self.familiarity:
            found = self.familiarity.unfamiliar(self.limit(visible))
        if isinstance(self.description, Table):
            found |= self.description.unknown(cases).any(axis=1) | np.isnan(cases).all(axis=1)
            if self.standardisation:
                found |= self.standardisation.is_wild(visible)
            return found
        return found | self._is_blank(cases)

    def _is_blank(self, pictures: Floats) -> Booleans:
        return contrast(pictures) < self._least_contrast

    @cached_property
    def _least_contrast(self) -> float:
        means = self.mean_visible[None] if self.class_means is None else self.class_means
        return least_contrast(self.from_visible(means))

    def _require_classifier(self) -> Classifier:
        if self.classifier is None:
            remedy = "its label is a number" if self.regressor else "use encode, or train one with labels"
            raise UnsupportedError(f"This model has no classifier; {remedy}.")
        return self.classifier


def pass_up(stack: tuple[RBM, ...], activity: Floats) -> Floats:
    """Mean activities, from the bottom of `stack` to its top."""
    for rbm in stack:
        activity = mean_hidden_from_visible(rbm, with_label_posterior(rbm, activity))
    return activity


def pass_down(stack: tuple[RBM, ...], activity: Floats) -> Floats:
    """Mean activities, from the top of `stack` to its bottom. Label units go no further."""
    for rbm in reversed(stack):
        activity = mean_visible_from_hidden(rbm, activity[:, : rbm.hidden_units])
    return activity


def _check_range(activity: Floats, units: Units, name: str) -> None:
    low, high = (0, 1) if units.is_discrete else (-LARGEST_ACTIVITY, LARGEST_ACTIVITY)
    least, most = extremes(activity)
    if not (low - ROUNDING <= least and most <= high + ROUNDING):  # NaN fails too
        raise EngineError(
            f"{name} run from {least:g} to {most:g}; give finite values from {low:g} to {high:g}, "
            "on the scale that the model was trained on."
        )
