"""Filling in a picture's unknown pixels, or a table's gaps and labels, from what is known of each case."""

from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.core.effort import UNIT_WORK
from rbm_engine.core.randomness import Randomness
from rbm_engine.data.dataset import Split
from rbm_engine.model import Model, gaps, refusing_overflow
from rbm_engine.model.outputs import NumberOutput

PICTURE_CHAINS = 4
WARM_UP_SWEEPS, PICTURE_SWEEPS = 10, 50
LEAST_SHARE = 0.01
"""Of a probability from mean field, the least that a few completions may correct it to."""


class Filled(NamedTuple):
    cases: Floats
    means: Floats
    """cases × visible units, on the data's scale. Those of a category's units are its probabilities."""


@refusing_overflow
def inpaint(model: Model, images: Any, on_progress: gaps.Progress = None) -> Floats:
    """Replace each NaN with its expected value, or a category with the likeliest. The rest stays as it was.

    A table's number is the nearest to that value which its column could hold. `on_progress` hears the
    fraction done, and may raise to cancel.
    """
    return fill(model, images, on_progress=on_progress).cases


def fill(
    model: Model, inputs: Any, labels: Floats | None = None, on_progress: gaps.Progress = None
) -> Filled:
    """`inpaint`, helped by any `labels`: numbers, or positions in `model.classes`, with NaN if unknown."""
    cases = model.description.cases(inputs)
    labelled = np.column_stack(
        [cases, np.full(len(cases), np.nan, model.dtype) if labels is None else labels]
    )
    return Filled(*gaps.map_distinct(partial(_fill_chunk, model), labelled, model.rbms[0], on_progress))


def fill_labels(model: Model, cases: Floats, on_progress: gaps.Progress = None) -> tuple[Floats, Floats]:
    """Each case's label, as a number or a position in `classes`, and the probabilities of any classes."""
    totals = model.totals(cases, on_progress)
    if model.regressor and isinstance(output := model.regressor.output, NumberOutput):
        values = output.values(totals)
        return model.label_quantiles.nearest_possible(values) if model.label_quantiles else values, totals[:0]
    return totals.argmax(axis=1), np.exp(totals)


def cost(model: Model, cases: Floats) -> int:
    """Roughly the multiply-adds that `fill` takes beyond `Model.cost_of`, which counts a table's gaps."""
    if not model.image_shape:
        return 0
    rbm, incomplete = model.rbms[0], int(np.isnan(cases).any(axis=1).sum())
    return (
        incomplete
        * PICTURE_CHAINS
        * PICTURE_SWEEPS
        * (2 * rbm.weights.size + UNIT_WORK * sum(rbm.weights.shape))
    )


def _fill_chunk(model: Model, labelled: Floats) -> tuple[Floats, Floats]:
    cases, labels = labelled[:, :-1], labelled[:, -1]
    visible, scaling = model.limit(model.to_visible(cases, gaps=True)), model.standardisation
    means = model.description.encode(cases).astype(np.float64 if scaling else cases.dtype)
    if model.image_shape and (rows := np.isnan(cases).any(axis=1)).any():
        means[rows] = model.from_visible(_mean_pixels(model, visible[rows]))
    for found in () if model.image_shape else model.completions(visible):
        weights = found.weights(_log_evidence(model, cases[found.rows], labels[found.rows], found.states))
        unknown = np.isnan(visible[found.rows])
        means[found.rows] = np.where(unknown, _mean_cells(model, found, weights, unknown), means[found.rows])
    possible = scaling.nearest_possible(means.copy()) if scaling else means
    return np.where(np.isnan(cases), model.description.decode(possible, known=cases), cases), means


@refusing_overflow
def _mean_pixels(model: Model, visible: Floats) -> Floats:
    """Mean field is too sure of hundreds of gaps at once, so pictures take Gibbs chains with a fixed seed."""
    starts = gaps.choose_starts(visible, model.starts, np.ones(1, model.dtype), 1).repeat(
        PICTURE_CHAINS, axis=1
    )
    chains = gaps.Gaps(model.rbms[0], visible).sweeps(starts, Randomness(0))
    total = sum(means for means, _ in islice(chains, WARM_UP_SWEEPS, PICTURE_SWEEPS))
    pixels: Floats = np.mean(total, axis=1) / (PICTURE_SWEEPS - WARM_UP_SWEEPS)
    return pixels


@refusing_overflow
def _mean_cells(model: Model, found: gaps.Completions, weights: Floats, unknown: Booleans) -> Floats:
    """Numbers are averaged on the data's scale, since the mean score would give a median."""
    # The marginals have no noise, so the completions give only the change that their weights make.
    change = gaps.weighted_mean(found.states, weights - 1 / weights.shape[1])
    marginals = found.marginals
    means = (marginals + change).clip(LEAST_SHARE * marginals, 1 - LEAST_SHARE * (1 - marginals))
    means = means.astype(np.float64)
    for unit in np.flatnonzero(unknown.any(axis=0) & ~model.input_units.discrete).tolist():
        numbers = found.states[rows := unknown[:, unit], :, unit]
        numbers = model.standardisation.undo_unit(unit, numbers) if model.standardisation else numbers
        means[rows, unit] = np.vecdot(numbers, weights[rows])
    return means


def _log_evidence(model: Model, cases: Floats, labels: Floats, states: Floats) -> Floats:
    """log p(label | completion), or 0 for a case that has no label."""
    evidence = np.zeros(states.shape[:2], states.dtype)
    known = ~np.isnan(labels) & (bool(model.regressor) | (labels >= 0))
    if (network := model.regressor or model.classifier) and known.any():
        totals = model.network_totals(cases[known], states[known]).reshape(known.sum() * states.shape[1], -1)
        targets = labels[known].repeat(states.shape[1]).astype(float if model.regressor else int)
        evidence[known] = -network.output.losses(totals, Split(totals, targets)).reshape(-1, states.shape[1])
    return evidence
