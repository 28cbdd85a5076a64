"""Train models/reader.npy, the line reader that every model of digits uses unless it has its own.

    python -m scripts.shipped_model.reader MNIST_FOLDER PENDIGITS_FILE...

It keeps a checkpoint, so the same command goes on after an interruption. models/README.md describes the data.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from rbm_engine import Dataset, TrainingOptions, load, train
from rbm_engine.core.arrays import Floats
from rbm_engine.reader_training.learning import initial_weights
from rbm_engine.reader_training.run import STAGE, fit, made_up_example
from rbm_engine.reading.network import LAYERS, weights_of
from rbm_engine.shipped import SHIPPED_MODEL, SHIPPED_READER
from rbm_engine.synthetic.glyphs import Hands
from rbm_engine.training.loop.progress import Progress, Reporter
from rbm_engine.training.loop.state import TrainingState
from rbm_engine.training.recipe.options import ReaderOptions
from scripts.shipped_model.__main__ import MNIST_TRAINED_ON, read_mnist
from scripts.shipped_model.cache import fingerprint
from scripts.shipped_model.hands import shipped_hands

EPOCHS = 720
LEARNING_RATE = 0.014
EPOCHS_A_REPORT = 10


def rbm_filters(hands: Hands, rng: Generator) -> Floats:
    """The first layer's weights, from an RBM of the inked patches of some made-up lines."""
    first = LAYERS[0]
    strips = (made_up_example(hands, rng).strip.clip(0) for _ in range(600))
    patches = np.concatenate(
        [sliding_window_view(strip, first.kernel)[::3, ::3].reshape(-1, *first.kernel) for strip in strips]
    )
    options = TrainingOptions.model_validate(
        {"hidden_units": [first.channels], "classifier": None, "pretrain": {"epochs": 10}}
    )
    (rbm,) = train(Dataset.from_arrays(patches[patches.max(axis=(1, 2)) > 0.3]), options).rbms
    filters: Floats = np.vstack([rbm.weights.T, rbm.hidden_bias]) * 1.2 / np.linalg.norm(rbm.weights, axis=1)
    return filters


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("pendigits", type=Path, nargs="+")
    parser.add_argument("--epochs", type=int, default=EPOCHS, help="Each is 1,200 lines")
    parser.add_argument("--learning-rate", type=float, default=LEARNING_RATE)
    parser.add_argument("--start", type=Path, help="A reader to go on from, in place of random weights")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rbm-filters", action="store_true", help="Start the first layer from an RBM")
    parser.add_argument("--cache", type=Path, default=Path("build/shipped"), help="Keeps the checkpoint")
    parser.add_argument("--output", type=Path, default=SHIPPED_READER)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    hands = shipped_hands(
        read_mnist(arguments.mnist).select(slice(MNIST_TRAINED_ON)), arguments.pendigits, rng
    )
    start = weights_of(np.load(arguments.start)) if arguments.start else initial_weights(rng)
    if arguments.rbm_filters:
        start[0][:] = rbm_filters(hands, rng)
    recipe = fingerprint(repr(arguments).encode())
    arguments.cache.mkdir(parents=True, exist_ok=True)
    checkpoint = arguments.cache / f"reader-{recipe}.npz"
    state = (
        TrainingState.from_bytes(checkpoint.read_bytes(), recipe)
        if checkpoint.exists()
        else TrainingState(recipe)
    )

    def on_progress(progress: Progress) -> None:
        if progress.checkpoint and progress.epochs_done % EPOCHS_A_REPORT == 0:
            checkpoint.with_suffix(".part").write_bytes(progress.checkpoint())
            checkpoint.with_suffix(".part").replace(checkpoint)
            print(time.strftime("%X"), progress.epoch, flush=True)

    weights, options = (
        state.keep(STAGE, start),
        ReaderOptions(epochs=arguments.epochs, learning_rate=arguments.learning_rate),
    )
    reporter = Reporter(on_progress, {STAGE: 1}, state, load(SHIPPED_MODEL).rbms[0])
    fit(weights, state, partial(made_up_example, hands), options, arguments.seed, reporter)
    np.save(arguments.output, weights.vector.astype(np.float16))


if __name__ == "__main__":
    main()
