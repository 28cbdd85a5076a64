"""Each learning rule against finite differences or enumeration."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import approx_fprime
from scipy.special import log_expit, log_softmax, logsumexp, softmax
from scipy.stats import norm

from rbm_engine.core.gibbs import gibbs_chain
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM, free_energy
from rbm_engine.core.units import Binary, Gaussian, Softmax, joined
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.model.classifiers import BeliefNet, Network, propagate, untied
from rbm_engine.model.outputs import ClassOutput, InputOutput, NumberOutput
from rbm_engine.training.loop.epochs import Trainer
from rbm_engine.training.loop.optimisers import Adam, Optimiser
from rbm_engine.training.loop.state import Parameters, TrainingState
from rbm_engine.training.rbm import contrastive_divergence
from rbm_engine.training.rbm.contrastive_divergence import ContrastiveDivergence
from rbm_engine.training.rbm.gradient import DAMPING, Gradient
from rbm_engine.training.rbm.tempering import Ladder
from rbm_engine.training.recipe.options import ClassifierOptions, PretrainOptions, TrainingOptions
from rbm_engine.training.run import train
from rbm_engine.training.supervised.network import NetworkLearner, layer_arrays, layers_over
from rbm_engine.training.supervised.wake_sleep import add_label_gradient
from tests.small_models import layer_states, random_layer, random_rbm
from tests.toy_data import quick


def packed(arrays):
    return Parameters.over(np.concatenate([array.ravel() for array in arrays]).astype(float), arrays)


def zeros(like):
    return Parameters.over(np.zeros_like(like.vector), like.arrays)


def recorder(like, cases):
    """An optimiser whose parameters end up as the gradient."""
    optimiser = Optimiser(zeros(like), weight_decay=0, biases=True, keep=None)
    optimiser.begin(rate=1, momentum=0, cases=cases)
    return optimiser


def divergence_of(rbm, cases, **options):
    return ContrastiveDivergence(rbm, PretrainOptions(**options), cases, in_float64, lambda: None)


def in_float64(_name, initial):
    return initial.astype(float)


def states(units, label_units=0):
    labels = np.eye(label_units) if label_units else [[]]
    return np.array(
        [[*bits, *label] for bits in itertools.product([0.0, 1], repeat=units) for label in labels]
    )


MIXED = joined(Binary(1), Gaussian(2), Softmax(2))
MIXED_CASES = MIXED.draw(np.zeros((7, 5)), Randomness(0))
CLASSES, NUMBERS = np.arange(7) % 3, np.linspace(-2, 9, 7)


def log_density_of_mixed(totals):
    binary = log_expit((2 * MIXED_CASES[:, 0] - 1) * totals[:, 0])
    gaussian = norm.logpdf(MIXED_CASES[:, 1:3], totals[:, 1:3]).sum(axis=1)
    return binary + gaussian + (MIXED_CASES[:, 3:] * log_softmax(totals[:, 3:], axis=1)).sum(axis=1)


OUTPUTS = {
    "class": (ClassOutput(), 3, CLASSES, lambda totals: log_softmax(totals, axis=1)[np.arange(7), CLASSES]),
    "number": (
        NumberOutput(mean=3, scale=4, signed=True),
        2,
        NUMBERS,
        lambda totals: norm.logpdf(NUMBERS, 3 + 4 * totals[:, 0], 4 * np.exp(totals[:, 1])),
    ),
    "input": (InputOutput(MIXED), 5, CLASSES, log_density_of_mixed),
}


@pytest.mark.parametrize("unit_type", ["binary", "rectified", "gaussian"])
@pytest.mark.parametrize(("kind", "smoothing"), [("class", 0), ("class", 0.2), ("number", 0), ("input", 0)])
def test_a_networks_step_matches_finite_differences(unit_type, kind, smoothing):
    output, width, labels, log_density = OUTPUTS[kind]
    layers = [
        random_layer(4, 5, unit_type),
        random_layer(4, 4, unit_type, 1),
        random_layer(width, 4, "gaussian", 2),
    ]
    parameters, batch = packed([0.3 * array for array in layer_arrays(layers)]), Split(MIXED_CASES, labels)
    network = Network(layers_over(parameters.arrays, layers), output=output)
    totals = network.totals(batch.inputs)
    assert output.losses(totals, batch) == pytest.approx(-log_density(totals))
    weights = np.exp(totals[:, 1]) if kind == "number" else 1

    def objective(vector):
        totals = propagate(
            layers_over(Parameters.over(vector, parameters.arrays).arrays, layers), batch.inputs
        )
        fit = (weights * log_density(totals)).mean()
        return (1 - smoothing) * fit + smoothing * log_softmax(totals, axis=1).mean()

    options = ClassifierOptions(optimiser="momentum", momentum=0, weight_decay=0, label_smoothing=smoothing)
    trainer = Trainer(TrainingOptions(precision="float64"), TrainingState(""), None)
    learner = NetworkLearner(trainer, "network", options, network, Dataset(batch))
    learner.update(batch, 1, Randomness(0))
    step = learner.parameters.vector - parameters.vector
    assert step == pytest.approx(approx_fprime(parameters.vector, objective), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "label_units", "worth_a_thread"),
    [
        ({"method": "cd"}, 0, 0),
        (
            {"method": "cd", "sample_first_hidden": True, "sample_last_hidden": True, "sample_input": True},
            2,
            0,
        ),
        ({"method": "pcd"}, 2, 0),
        ({"method": "pcd", "sample_first_hidden": True}, 0, np.inf),
    ],
)
def test_long_chains_give_the_enumerated_gradient(options, label_units, worth_a_thread, monkeypatch):
    monkeypatch.setattr(contrastive_divergence, "WORTH_A_THREAD", worth_a_thread)
    rbm = random_rbm(3, 3 + label_units, spread=0.7, dtype=np.float64, label_units=label_units)
    parameters, everything = packed([rbm.weights, rbm.visible_bias, rbm.hidden_bias]), states(3, label_units)
    data = everything[[1, 2, 5, 5]]

    def log_likelihood(vector):
        moved = rbm.with_arrays(*Parameters.over(vector, parameters.arrays).arrays)
        return -free_energy(moved, data).mean() - logsumexp(-free_energy(moved, everything))

    cases = 20_000
    optimiser = recorder(parameters, cases)
    divergence = divergence_of(rbm, cases, **{"gradient": "plain"} | options)
    divergence.add_gradient(optimiser, np.tile(data, (cases // 4, 1)), 25, Randomness(0))
    four_standard_errors = 4 * np.sqrt(0.5 / cases)
    exact = approx_fprime(parameters.vector, log_likelihood)
    assert optimiser.parameters.vector == pytest.approx(exact, abs=four_standard_errors)


@pytest.mark.parametrize("kind", ["centred", "whitened"])
@pytest.mark.parametrize("data_first", [False, True])
def test_a_centred_gradient_is_the_plain_one_in_other_coordinates(kind, data_first):
    generator, cases = np.random.default_rng(0), 6
    visible, hidden = generator.random((2 * cases, 4)), generator.random((2 * cases, 3))
    gradient, like = (
        Gradient(kind, visible, hidden, in_float64),
        packed([np.zeros((3, 4)), visible[0], hidden[0]]),
    )
    for _ in range(2):  # the first update is what it learns the coordinates from
        optimiser = recorder(like, cases)
        if data_first:
            gradient.take_data()
        gradient.give(optimiser)

    def metric(activities):
        """For the units and a last one that is always on."""
        mean = activities[:cases].mean(axis=0)
        centring = np.block([[np.eye(len(mean)), -mean[:, None]], [0 * mean, 1]])
        centred = np.column_stack([activities - mean, np.ones(2 * cases)])
        moments = block_diag(centred[:, :-1].T @ centred[:, :-1] / (2 * cases), 1) * (kind == "whitened")
        return centring.T @ np.linalg.inv(np.eye(len(moments)) + moments / DAMPING) @ centring

    signs, ones = np.repeat([1, -1], cases)[:, None], np.ones(2 * cases)
    plain = (signs * np.column_stack([hidden, ones])).T @ np.column_stack([visible, ones]) / cases
    expected = metric(hidden) @ plain @ metric(visible)
    weights, visible_bias, hidden_bias = optimiser.parameters.arrays
    assert weights == pytest.approx(expected[:-1, :-1])
    assert visible_bias == pytest.approx(expected[-1, :-1])
    assert hidden_bias == pytest.approx(expected[:-1, -1])


def test_tempered_chains_weigh_modes_that_plain_ones_never_cross_between():
    weights = np.full((5, 5), 5.0)
    rbm = RBM.from_weights(weights, np.full(5, -12.3), np.full(5, -12.5))
    everything, cases = states(5), 400
    exact = softmax(-free_energy(rbm, everything)) @ everything.mean(axis=1)
    ladder, randomness, halves = Ladder(rbm, 8, cases, in_float64), Randomness(0), [np.full(5, 0.5)] * 2
    tempered = np.mean([ladder.sweep(halves, randomness) for _ in range(400)][200:])
    assert tempered == pytest.approx(exact, abs=0.02)
    assert gibbs_chain(rbm, np.zeros((cases, 5)), 400, randomness).mean() < 0.05 < 0.7 < exact


def test_the_label_gradient_of_a_belief_net_matches_finite_differences():
    """With states at their means, and each case repeated so that the drawn rivals average out."""
    top, lower = random_rbm(4, 3 + 3, label_units=3), [random_layer(4, 5), random_layer(3, 4, seed=1)]
    parameters, copies = packed([*top.arrays, *layer_arrays(lower)]), 5000
    inputs, labels = np.random.default_rng(0).random((4, 5)), np.array([0, 1, 2, 0])

    def net_of(vector):
        arrays = Parameters.over(vector, parameters.arrays).arrays
        return BeliefNet(layers_over(arrays[3:], lower), (), top.with_arrays(*arrays[:3]))

    def objective(vector):
        return net_of(vector).log_probabilities(inputs)[np.arange(4), labels].mean()

    net, many, optimiser = (
        net_of(parameters.vector),
        np.tile(inputs, (copies, 1)),
        recorder(parameters, 4 * copies),
    )
    means = [propagate(net.recognition[:depth], many) for depth in range(3)]
    predicted = net.log_probabilities(many)
    add_label_gradient(optimiser, net, means, means, predicted, np.tile(labels, copies), Randomness(0))
    exact = approx_fprime(parameters.vector, objective)
    assert optimiser.parameters.vector == pytest.approx(exact, abs=4 * 0.5 / np.sqrt(4 * copies))


@pytest.mark.parametrize("kind", ["plain", "momentum", "adam"])
def test_optimisers_follow_their_formulas(kind):
    generator = np.random.default_rng(0)
    parameters = packed([generator.normal(size=(2, 3)), generator.normal(size=2)])
    momentum, decay = 0 if kind == "plain" else 0.8, np.repeat([0.1, 0], [6, 2])
    keep = in_float64 if momentum else None
    optimiser = (Adam if kind == "adam" else Optimiser)(parameters, 0.1, biases=True, keep=keep)
    expected, speed, squares = parameters.vector.copy(), 0, 0
    for step in range(1, 5):
        slopes, inputs = generator.normal(size=(4, 2)), generator.normal(size=(4, 3))
        optimiser.begin(0.3, momentum, cases=4)
        optimiser.add_gradient(0, slopes, inputs)
        optimiser.add_gradient(1, np.ones(4), slopes)
        gradient = np.r_[(slopes.T @ inputs).ravel() / 4, slopes.mean(axis=0)]
        if kind == "adam":
            speed, squares = 0.8 * speed + 0.2 * gradient, 0.99 * squares + 0.01 * gradient**2
            expected += 0.3 * (
                speed / (1 - 0.8**step) / np.sqrt(squares / (1 - 0.99**step)) - decay * expected
            )
        else:
            speed = momentum * speed + gradient - decay * expected
            expected += 0.3 * speed
    assert parameters.vector == pytest.approx(expected, abs=1e-4)


def belief_net_log_likelihood(net, split):
    """Mean log p(input, label), summed over every state of every hidden layer."""
    top = layer_states(net.top.visible)
    log_p = -free_energy(net.top, top)
    log_p = (log_p - logsumexp(log_p)).reshape(-1, net.top.visible.blocks[-1].size)
    for layer in reversed(net.generative):
        below, above = (states(units) for units in layer.weights.shape)
        totals = above @ layer.weights.T + layer.bias
        given_above = below @ log_expit(totals).T + (1 - below) @ log_expit(-totals).T
        log_p = logsumexp(given_above[:, :, None] + log_p, axis=1)
    rows = split.inputs @ 2 ** np.arange(split.inputs.shape[1])[::-1]
    return log_p[rows.astype(int), split.labels].mean()


@pytest.mark.parametrize("hidden_units", [[5, 8], [5, 5, 8]])
def test_wake_sleep_raises_the_enumerated_likelihood(hidden_units):
    labels = np.arange(300) % 3
    flips = np.random.default_rng(0).random((300, 6)) < 0.03
    split = Split((np.eye(3, dtype=int).repeat(2, axis=1)[labels] ^ flips).astype(float), labels)
    tuning = {"method": "wake_sleep", "epochs": 20, "learning_rate": 0.5, "gibbs_steps": 3}
    options = quick(hidden_units=hidden_units, validation_fraction=0, classifier=tuning)
    model = train(Dataset(split, classes=(0, 1, 2)), options)
    net, greedy = model.classifier, untied(model.rbms)
    before, after = (belief_net_log_likelihood(each, split) for each in (greedy, net))
    assert after > before + 0.1
    assert after > belief_net_log_likelihood(replace(net, generative=greedy.generative), split)
    assert not np.allclose(net.recognition[0].weights, net.generative[0].weights.T, atol=0.01)
