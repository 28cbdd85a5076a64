"""Drawing new cases from a model: Gibbs sampling in the top RBM, then one pass down to the pixels.

A label is imposed in one of two ways. Label units are clamped to it (Hinton, Osindero and Teh, 2006), with
some emphasis. An ordinary classifier steers the chains: each Gibbs sweep is a Metropolis proposal, so that
they settle on p(state) × p(label | the state's image)^_STEERING. Short chains only approximate either.

Pictures come down as mean activities, which look clean, unless states are asked for. A table's rows must have
the data's spread, so they always come down as sampled states, and their label gets no emphasis or power.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rbm_engine.core.arrays import Floats, chunks
from rbm_engine.core.effort import CALL_WORK, UNIT_WORK
from rbm_engine.core.gibbs import gibbs_chain
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import (
    RBM,
    label_log_probabilities,
    mean_hidden_from_visible,
    mean_visible_from_hidden,
    split_labels,
)
from rbm_engine.core.units import Units, log_softmax
from rbm_engine.data.inputs import Table
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model import Model, refusing_overflow
from rbm_engine.model.classifiers import BeliefNet, Layer, Network, propagate, sample_through, untied
from rbm_engine.model.outputs import CLASS_OUTPUT

# Longer chains of a briefly trained RBM drift into its one or two favourite classes.
DEFAULT_STEPS = 50

_STEERING = 4
_EMPHASIS = 0.5


@dataclass(frozen=True)
class _Generator:
    """An undirected top, with the directed layers that lead up to it and down from it, in those orders."""

    inputs: Units
    up: tuple[Layer, ...]
    top: RBM
    down: tuple[Layer, ...]
    is_table: bool
    gives_states: bool

    def start(self, visible: Floats) -> Floats:
        """The top's visible units above these inputs. Any label units take their posterior."""
        states = propagate(self.up, visible)
        if states.shape[1] == self.top.visible_units:
            return states
        return np.hstack([states, np.exp(label_log_probabilities(self.top, states))])

    def images(self, states: Floats, randomness: Randomness) -> Floats:
        """The inputs under these states of the top's visible units."""
        width = (self.up[-1].units if self.up else self.inputs).size
        if self.gives_states:
            return sample_through(self.down, states[:, :width], randomness)[1][-1]
        means = mean_visible_from_hidden(self.top, mean_hidden_from_visible(self.top, states))
        return propagate(self.down, means[:, :width])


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
    generator, randomness = _generator(model, states), Randomness(seed)
    if index is not None and isinstance(model.classifier, BeliefNet):
        generator = replace(generator, top=_clamp_label(generator, index))
    given = None if starts is None else model.complete(starts, randomness)
    total = count if given is None else count * len(given)
    images = np.empty((total, model.input_units.size), model.dtype)
    for rows in chunks(total):
        chains = rows.stop - rows.start
        if given is None:
            visible = model.input_units.sample(_starting_means(model, index, chains, randomness), randomness)
        else:
            visible = given[np.arange(rows.start, rows.stop) // count]
        sweeps = _reporting(steps, rows, total, on_progress)
        images[rows] = _run_chains(model, generator, generator.start(visible), sweeps, index, randomness)
    return model.from_visible(images)


def draw_labels(model: Model, cases: Floats, seed: int | None = None) -> Floats:
    """A label for each case, drawn from its predicted distribution: a number, or a position in `classes`."""
    output = model.regressor.output if model.regressor else CLASS_OUTPUT
    labels = output.draw(model.totals(cases), Randomness(seed, 1))
    return model.label_quantiles.nearest_possible(labels) if model.label_quantiles else labels


def cost(model: Model, count: int, steps: int = DEFAULT_STEPS, label: int | str | None = None) -> float:
    """Roughly the multiply-adds that `sample` takes."""
    generator = _generator(model, states=False)
    sweep = 2 * generator.top.weights.size
    if label is not None and isinstance(model.classifier, Network):
        sweep += sweep + sum(layer.weights.size for layer in (*generator.down, *model.classifier.layers))
    units = generator.top.visible_units + generator.top.hidden_units
    return steps * (CALL_WORK + count * (sweep + UNIT_WORK * units))


def _generator(model: Model, states: bool) -> _Generator:
    net = model.classifier if isinstance(model.classifier, BeliefNet) else untied(model.rbms)
    # Columns in 0..1 with no values of their own may be grey, like pixels.
    is_table = isinstance(model.description, Table) and any(
        c.values or c.kind == "real" for c in model.description.columns
    )
    return _Generator(
        model.input_units, net.recognition, net.top, net.generative[::-1], is_table, is_table or states
    )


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


def _clamp_label(generator: _Generator, index: int) -> RBM:
    """The RBM over the inputs alone, given the label, whose weights become a bias.

    A plain clamp lets about one chain in ten stray to another class, so whatever sets the label's weights
    apart from the average label's is exaggerated.
    """
    rest, label_weights, _ = split_labels(generator.top)
    emphasis = (0 if generator.is_table else _EMPHASIS) * (label_weights[index] - label_weights.mean(axis=0))
    return replace(rest, hidden_bias=rest.hidden_bias + label_weights[index] + emphasis)


def _reporting(
    steps: int, rows: slice, total: int, on_progress: Callable[[float], None] | None
) -> Iterator[None]:
    for step in range(1, steps + 1):
        yield
        if on_progress:
            on_progress((rows.start + (rows.stop - rows.start) * step / steps) / total)


def _run_chains(
    model: Model,
    generator: _Generator,
    states: Floats,
    sweeps: Iterable[None],
    index: int | None,
    randomness: Randomness,
) -> Floats:
    if index is None or isinstance(model.classifier, BeliefNet):
        for _ in sweeps:
            states = gibbs_chain(generator.top, states, 1, randomness)
        return generator.images(states, randomness)
    # A Gibbs sweep is reversible, so only the classifier's factor enters the Metropolis ratio.
    power, fit = 1 if generator.is_table else _STEERING, np.full(len(states), -np.inf)
    images = np.full((len(states), generator.inputs.size), np.nan, states.dtype)
    for _ in sweeps:
        proposed = gibbs_chain(generator.top, states, 1, randomness)
        drawn = generator.images(proposed, randomness)
        proposed_fit = power * _log_probabilities(model, drawn)[:, index]
        accepted = proposed_fit + randomness.generator.exponential(size=len(states)) > fit
        states[accepted], images[accepted], fit[accepted] = (
            proposed[accepted],
            drawn[accepted],
            proposed_fit[accepted],
        )
    return images
