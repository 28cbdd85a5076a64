"""Random models small enough to enumerate, one of each kind."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from rbm_engine.classifiers import BeliefNet, Layer, Network
from rbm_engine.familiarity import calibrate
from rbm_engine.model import Model, Standardisation
from rbm_engine.rbm import RBM

WIDTH = 6
CLASSES = ("a", "b", "c")


def random_rbm(hidden, visible, seed=0, spread=1.0, dtype=np.float32, **kind):
    generator = np.random.default_rng(seed)
    shapes = ((hidden, visible), visible, hidden)
    return RBM(*(generator.normal(0, spread, shape).astype(dtype) for shape in shapes), **kind)


def random_layer(outputs, inputs, unit_type="binary", seed=0):
    rbm = random_rbm(outputs, inputs, seed)
    return Layer(rbm.weights, rbm.hidden_bias, unit_type)


def inputs(count, seed=0):
    return np.random.default_rng(seed).random((count, WIDTH))


def bare():
    return Model((random_rbm(4, WIDTH),))


def network():
    rbms = (random_rbm(5, WIDTH), random_rbm(4, 5, seed=1))
    return Model(
        rbms,
        Network((random_layer(5, WIDTH, "rectified", seed=2), random_layer(3, 5, "gaussian", seed=3))),
        CLASSES,
        image_shape=(2, 3),
        input_mean=np.full(WIDTH, 0.5, np.float32),
        class_means=inputs(3).astype(np.float32),
        familiarity=calibrate(rbms[0], inputs(50)),
        request={"seed": 0},
        metrics={"test": {"loss": 0.5, "error_rate": 0.25}},
        history=[{"stage": "classifier", "epoch": epoch, "train_loss": 1 / epoch} for epoch in (1, 2)],
    )


def belief_net():
    top = random_rbm(4, 5 + 3, seed=1, label_units=3)
    net = BeliefNet((random_layer(5, WIDTH, seed=2),), (random_layer(WIDTH, 5, seed=3),), top)
    return Model((random_rbm(5, WIDTH), top), net, (3, 5, 7), image_shape=(2, 3))


def labelled_rbm():
    top = random_rbm(4, WIDTH + 3, label_units=3)
    return Model((top,), BeliefNet((), (), top), CLASSES)


def real_valued():
    rbm = random_rbm(4, WIDTH, spread=0.3, dtype=np.float64, visible_type="gaussian")
    return replace(bare(), rbms=(rbm,), standardisation=Standardisation(np.arange(6.0), np.arange(1.0, 7)))


KINDS = (bare, network, belief_net, labelled_rbm, real_valued)


def all_states(units):
    return np.array(list(itertools.product([0.0, 1.0], repeat=units)))


def enumerate_rbm(rbm):
    """Every visible state of a binary RBM, its probability, and log Z, straight from the definition."""
    visible, hidden = all_states(rbm.visible_units), all_states(rbm.hidden_units)
    if rbm.label_units:
        visible = visible[visible[:, rbm.input_units :].sum(axis=1) == 1]
    goodness = (
        visible @ rbm.weights.T @ hidden.T + (visible @ rbm.visible_bias)[:, None] + hidden @ rbm.hidden_bias
    )
    log_z = logsumexp(goodness)
    return visible, np.exp(goodness - log_z).sum(axis=1), log_z
