"""Drawing new cases from a model: Gibbs sampling in the top RBM, then one pass down to the pixels.

A label is imposed in one of two ways. Label units are clamped to it (Hinton, Osindero and Teh, 2006), with
some emphasis. An ordinary classifier steers the chains: each Gibbs sweep is a Metropolis proposal, so that
they settle on p(state) × p(label | the state's image)^_STEERING. Short chains only approximate either.

Pictures come down as mean activities, which look clean, unless states are asked for. A table's rows must have
the data's spread, so they always come down as sampled states, and their label gets no emphasis or power.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rbm_engine.core.arrays import Floats, chunks
from rbm_engine.core.effort import CALL_WORK, UNIT_WORK
from rbm_engine.core.gibbs import gibbs_chain
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, mean_hidden_from_visible, mean_visible_from_hidden, split_labels
from rbm_engine.core.units import log_softmax
from rbm_engine.data.inputs import Table
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model import Model, refusing_overflow
from rbm_engine.model.classifiers import (
    BeliefNet,
    Network,
    propagate,
    sample_through,
    untied,
    with_label_posterior,
)
from rbm_engine.model.outputs import CLASS_OUTPUT

# Longer chains of a briefly trained RBM drift into its one or two favourite classes.
DEFAULT_STEPS = 50

_STEERING = 4
_EMPHASIS = 0.5


@refusing_overflow
def sample(
    model: Model,
    count: int,
    steps: int = DEFAULT_STEPS,
    label: int | str | None = None,
    seed: int | None = None,
    on_progress: Callable[[float], None] | None = None,
    starts: Any = None,
    states: bool = False,
) -> Floats:
    """`count` images, each from a chain of its own that makes `steps` sweeps.

    Chains begin near typical cases, or else `count` of them begin at each of the cases in `starts`, in order.
    `label` is one of `model.classes`. `on_progress` gets the fraction done, and may raise to cancel. With
    `states`, pictures are drawn states, and not their grey means.
    """
    if count < 1 or steps < 1:
        raise EngineError(f"count is {count} and steps is {steps}; make both at least 1.")
    if seed is not None and seed < 0:
        raise EngineError(f"The seed is {seed}; give one of 0 or more.")
    index = None if label is None else class_index(model, label)
    net, randomness, is_table = _belief_net(model), Randomness(seed), _is_table(model)
    if index is not None and isinstance(model.classifier, BeliefNet):
        net = replace(net, top=_clamp_label(net.top, index, 0 if is_table else _EMPHASIS))
    given = None if starts is None else model.complete(starts, randomness)
    total = count if given is None else count * len(given)
    images = np.empty((total, model.input_units.size), model.dtype)
    for rows in chunks(total):
        chains = rows.stop - rows.start
        if given is None:
            visible = model.input_units.sample(_starting_means(model, index, chains, randomness), randomness)
        else:
            visible = given[np.arange(rows.start, rows.stop) // count]
        top_states = with_label_posterior(net.top, propagate(net.recognition, visible))
        sweeps = _reporting(steps, rows, total, on_progress)
        images[rows] = _run_chains(model, net, top_states, sweeps, index, is_table or states, randomness)
    return model.from_visible(images)


def draw_labels(model: Model, cases: Floats, seed: int | None = None) -> Floats:
    """A label for each case, drawn from its predicted distribution: a number, or a position in `classes`."""
    output = model.regressor.output if model.regressor else CLASS_OUTPUT
    labels = output.draw(model.totals(cases), Randomness(seed, 1))
    return model.label_quantiles.nearest_possible(labels) if model.label_quantiles else labels


def cost(model: Model, count: int, steps: int = DEFAULT_STEPS, label: int | str | None = None) -> float:
    """Roughly the multiply-adds that `sample` takes."""
    net = _belief_net(model)
    sweep = 2 * net.top.weights.size
    if label is not None and isinstance(model.classifier, Network):
        sweep += sweep + sum(layer.weights.size for layer in (*net.generative, *model.classifier.layers))
    units = net.top.visible_units + net.top.hidden_units
    return steps * (CALL_WORK + count * (sweep + UNIT_WORK * units))


def _belief_net(model: Model) -> BeliefNet:
    return model.classifier if isinstance(model.classifier, BeliefNet) else untied(model.rbms)


def _is_table(model: Model) -> bool:
    """Columns in 0..1 with no values of their own may be grey, like pixels."""
    table = model.description
    return isinstance(table, Table) and any(c.values or c.kind == "real" for c in table.columns)


def class_index(model: Model, label: int | str) -> int:
    """Labels match as text, since that is how they arrive in a URL or on a command line."""
    if model.classifier is None:
        raise UnsupportedError("This model has no classifier, so it cannot sample a label; leave it out.")
    names = [str(name) for name in model.classes]
    if str(label) not in names:
        listed = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
        raise EngineError(f"The model has no class {label!r}; choose one of {listed}.")
    return names.index(str(label))


def _starting_means(model: Model, index: int | None, chains: int, randomness: Randomness) -> Floats:
    """Chains are slow to cross between modes, so each mode needs its right share of their starts."""
    means, shares = model.starts, None
    if index is not None and model.prototypes is not None:
        shares = np.exp(log_softmax(_log_probabilities(model, means)[None, :, index].astype(np.float64)))[0]
    elif index is not None and model.class_means is not None:
        means = means[[index]]
    return randomness.generator.choice(means, chains, p=shares)


def _log_probabilities(model: Model, visible: Floats) -> Floats:
    cases = model.from_visible(visible) if model.network_scale else visible
    return model.network_totals(cases, visible[:, None])[:, 0]


def _clamp_label(top: RBM, index: int, emphasis: float) -> RBM:
    """The RBM over the inputs alone, given the label, whose weights become a bias.

    A plain clamp lets about one chain in ten stray to another class, so whatever sets the label's weights
    apart from the average label's is exaggerated.
    """
    rest, label_weights, _ = split_labels(top)
    extra = emphasis * (label_weights[index] - label_weights.mean(axis=0))
    return replace(rest, hidden_bias=rest.hidden_bias + label_weights[index] + extra)


def _reporting(
    steps: int, rows: slice, total: int, on_progress: Callable[[float], None] | None
) -> Iterator[None]:
    for step in range(1, steps + 1):
        yield
        if on_progress:
            on_progress((rows.start + (rows.stop - rows.start) * step / steps) / total)


def _run_chains(
    model: Model,
    net: BeliefNet,
    states: Floats,
    sweeps: Iterable[None],
    index: int | None,
    gives_states: bool,
    randomness: Randomness,
) -> Floats:
    down = net.generative[::-1]
    width = (net.recognition[-1].units if net.recognition else model.input_units).size

    def images_under(top_states: Floats) -> Floats:
        if gives_states:
            return sample_through(down, top_states[:, :width], randomness)[1][-1]
        means = mean_visible_from_hidden(net.top, mean_hidden_from_visible(net.top, top_states))
        return propagate(down, means[:, :width])

    if index is None or isinstance(model.classifier, BeliefNet):
        for _ in sweeps:
            states = gibbs_chain(net.top, states, 1, randomness)
        return images_under(states)
    # A Gibbs sweep is reversible, so only the classifier's factor enters the Metropolis ratio.
    power, fit = 1 if _is_table(model) else _STEERING, np.full(len(states), -np.inf)
    images = np.full((len(states), model.input_units.size), np.nan, states.dtype)
    for _ in sweeps:
        proposed = gibbs_chain(net.top, states, 1, randomness)
        drawn = images_under(proposed)
        proposed_fit = power * _log_probabilities(model, drawn)[:, index]
        accepted = proposed_fit + randomness.generator.exponential(size=len(states)) > fit
        states[accepted] = proposed[accepted]
        images[accepted] = drawn[accepted]
        fit[accepted] = proposed_fit[accepted]
    return images
