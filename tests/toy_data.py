"""Small data sets that train in milliseconds."""

import numpy as np

from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.training.recipe.options import TrainingOptions, merge

PATTERNS = np.array([np.repeat([1, 1, 0, 0], 4), np.tile([1, 1, 0, 0], 4), np.repeat([0, 0, 1, 1], 4)])


def bar_split(cases, seed=0):
    """Noisy 4 × 4 pictures of a top, left or bottom bar, sorted by class."""
    labels = np.arange(cases) * 3 // cases
    flips = np.random.default_rng(seed).random((cases, 16)) < 0.05
    return Split((PATTERNS[labels] ^ flips).astype(np.float32), labels)


def bars(cases=120):
    return Dataset(bar_split(cases), None, bar_split(90, seed=1), ("top", "left", "bottom"), (4, 4))


def measurements(cases=120):
    """The same classes as real values, on very different scales."""
    scales = np.geomspace(1e-3, 1e4, 16)

    def measured(split):
        noise = np.random.default_rng(2).normal(0, 0.2, split.inputs.shape)
        return Split((split.inputs + noise - 5) * scales, split.labels)

    data = bars(cases)
    return Dataset(measured(data.train), None, measured(data.test), data.classes, real_valued=True)


def price_split(cases, seed=0):
    """A price that rises with the first two of three columns, with noise that grows with the third."""
    generator = np.random.default_rng(seed)
    inputs = generator.uniform([1, 0, 0], [5, 100, 1], (cases, 3))
    noise = generator.normal(0, 10 + 90 * inputs[:, 2])
    return Split(inputs, 1000 + inputs @ [300, 5, 0] + noise)


def prices(cases=300):
    return Dataset(price_split(cases), None, price_split(1000, seed=1), real_valued=True)


def quick(**fields):
    pretrain = {"epochs": 40, "batch_size": 20}
    classifier = {"epochs": 8, "batch_size": 10, "learning_rate": 0.03}
    return TrainingOptions(
        **merge({"hidden_units": [12, 10], "pretrain": pretrain, "classifier": classifier}, fields)
    )
