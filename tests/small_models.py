"""Random models small enough to enumerate, one of each kind."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from rbm_engine.core.rbm import RBM
from rbm_engine.core.units import Softmax, joined, units_of, with_whitening
from rbm_engine.data.inputs import Table, describe
from rbm_engine.data.standardisation import Standardisation
from rbm_engine.model import Model
from rbm_engine.model.classifiers import BeliefNet, Layer, Network
from rbm_engine.model.familiarity import calibrate
from rbm_engine.tables.columns import Column

WIDTH = 6
CLASSES = ("a", "b", "c")


def random_rbm(
    hidden,
    visible,
    seed=0,
    spread=1.0,
    dtype=np.float32,
    visible_type="binary",
    hidden_type="binary",
    label_units=0,
):
    """`visible` is a layer of units, or its size."""
    if isinstance(visible, int):
        visible = joined(units_of(visible_type, visible - label_units), Softmax(label_units))
    generator = np.random.default_rng(seed)
    shapes = ((hidden, visible.size), visible.size, hidden)
    arrays = (generator.normal(0, spread, shape).astype(dtype) for shape in shapes)
    return RBM(*arrays, visible, units_of(hidden_type, hidden))


def random_layer(outputs, inputs, unit_type="binary", seed=0):
    rbm = random_rbm(outputs, inputs, seed)
    return Layer(rbm.weights, rbm.hidden_bias, units_of(unit_type, outputs))


def model_of(rbms, *fields, image_shape=None, **named):
    """A model whose inputs are the first block of its first RBM."""
    units = rbms[0].visible.blocks[0]
    return Model(rbms, describe(units.size, image_shape, not units.is_discrete), *fields, **named)


def inputs(count, seed=0):
    return np.random.default_rng(seed).random((count, WIDTH))


def bare():
    return model_of((random_rbm(4, WIDTH),))


def network():
    rbms = (random_rbm(5, WIDTH), random_rbm(4, 5, seed=1))
    return model_of(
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


def rejecting():
    model = network()
    layers = (model.classifier.layers[0], random_layer(4, 5, "gaussian", seed=3))
    return replace(model, classifier=Network(layers, rejects=True), familiarity=None)


def belief_net():
    top = random_rbm(4, 5 + 3, seed=1, label_units=3)
    net = BeliefNet((random_layer(5, WIDTH, seed=2),), (random_layer(WIDTH, 5, seed=3),), top)
    return model_of((random_rbm(5, WIDTH), top), net, (3, 5, 7), image_shape=(2, 3))


def labelled_rbm():
    top = random_rbm(4, WIDTH + 3, label_units=3)
    return model_of((top,), BeliefNet((), (), top), CLASSES)


def real_valued():
    rbm = random_rbm(4, WIDTH, spread=0.3, dtype=np.float64, visible_type="gaussian")
    return model_of((rbm,), standardisation=Standardisation(np.arange(6.0), np.arange(1.0, 7)))


def mixed_table():
    """Real, binary and categorical columns, with a classifier."""
    table = Table(
        (
            *(Column(name, "real") for name in ("size", "weight", "age")),
            Column("colour", "categorical", ("blue", "green", "red")),
            Column("ripe", "binary", ("no", "yes")),
            Column("flag", "binary", (0, 1)),
        )
    )
    rbm = random_rbm(4, table.units("gaussian"), spread=0.5)
    mean, scale = np.array([0, 0, 10, 1, 0, 0, 0, 0.0]), np.array([1, 1, 2, 3, 1, 1, 1, 1.0])
    classifier = Network((random_layer(3, 8, "gaussian"),))
    return Model((rbm,), table, classifier, CLASSES, standardisation=Standardisation(mean, scale, 2 * scale))


def skewed_table():
    """`mixed_table` with all that training adds for numbers: normal scores, shared noise and prototypes."""
    model, generator = mixed_table(), np.random.default_rng(0)
    units = with_whitening(model.input_units, np.array([[2, -1, 0], [-1, 2, 0.5], [0, 0.5, 1]], np.float32))
    cells = generator.exponential(size=(200, 8)).round(1)
    return replace(
        model,
        rbms=(replace(model.rbms[0], visible=units),),
        standardisation=Standardisation.of_table(cells, units, keep_shapes=False),
        network_scale=Standardisation.linear(cells, units),
        prototypes=units.mean(generator.normal(size=(4, 8)).astype(np.float32)),
    )


KINDS = (bare, network, rejecting, belief_net, labelled_rbm, real_valued)


def all_states(units):
    return np.array(list(itertools.product([0.0, 1.0], repeat=units)))


def layer_states(layer):
    """Every state of a layer of binary units and softmax groups."""
    choices = []
    for block in layer.blocks:
        choices += (
            [np.eye(size) for size in block.sizes]
            if isinstance(block, Softmax)
            else [[[0.0], [1]]] * block.size
        )
    return np.array([np.concatenate(state) for state in itertools.product(*choices)])


def enumerate_rbm(rbm):
    """Every visible state of a discrete RBM, its probability, and log Z, straight from the definition."""
    visible, hidden = layer_states(rbm.visible), all_states(rbm.hidden_units)
    goodness = (
        visible @ rbm.weights.T @ hidden.T + (visible @ rbm.visible_bias)[:, None] + hidden @ rbm.hidden_bias
    )
    log_z = logsumexp(goodness)
    return visible, np.exp(goodness - log_z).sum(axis=1), log_z
