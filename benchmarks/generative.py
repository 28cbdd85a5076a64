"""How well a model of 16 × 16 digits samples, inpaints and flags unfamiliar images, on the USPS test set.

python -m benchmarks.generative [MODEL.npz]
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.svm import SVC

from benchmarks.harness import print_table, usps
from rbm_engine import model_file
from rbm_engine.core.arrays import Floats
from rbm_engine.data.dataset import Split
from rbm_engine.model import Model
from rbm_engine.model.inpainting import inpaint
from rbm_engine.model.sampling import sample

PROJECT = Path(__file__).parents[1]
SAMPLES_OF_A_DIGIT = 50

Figures = dict[str, float]


def sampling_figures(model: Model, train: Split) -> Figures:
    """The SVC is there because the model's own classifier has a hand in making the samples."""
    digits = np.arange(10).repeat(SAMPLES_OF_A_DIGIT)
    images = np.vstack([sample(model, SAMPLES_OF_A_DIGIT, label=digit, seed=digit) for digit in range(10)])
    judge = SVC(C=10).fit(train.inputs, train.labels)
    own_digits = np.array(model.classes, int)[model.predict(images).indices]
    unlabelled = judge.predict(sample(model, len(images), seed=0))
    shares = np.bincount(unlabelled, minlength=10) / len(unlabelled)
    return {
        "own classifier agrees": float(np.mean(own_digits == digits)),
        "independent SVC agrees": float(np.mean(judge.predict(images) == digits)),
        "spread within a digit, against real ones": _spread(Split(images, digits)) / _spread(train),
        "with no label, the rarest digit": float(shares.min()),
        "with no label, the commonest digit": float(shares.max()),
    }


def _spread(cases: Split) -> float:
    """The root-mean-square distance of an image from its digit's mean."""
    return float(
        np.mean([cases.inputs[cases.labels == digit].var(axis=0).sum() for digit in range(10)]) ** 0.5
    )


def inpainting_figures(model: Model, images: Floats, mean_image: Floats) -> Figures:
    """Squared error on the hidden pixels, as a share of the error from filling in the mean image."""
    row, column = np.divmod(np.arange(256), 16)
    figures = {}
    for half, hidden in {
        "top": row < 8,
        "bottom": row >= 8,
        "left": column < 8,
        "right": column >= 8,
    }.items():
        filled = inpaint(model, np.where(hidden, np.nan, images))
        error, baseline = (np.square(guess - images)[:, hidden].mean() for guess in (filled, mean_image))
        figures[f"{half} half hidden"] = float(error / baseline)
    return figures


def unfamiliar_figures(model: Model, images: Floats) -> Figures:
    generator, shape = np.random.default_rng(0), images.shape
    kinds = {
        "real digits": images,
        "uniform noise": generator.random(shape),
        "binary noise": generator.random(shape) < 0.5,
        "noise of matched density": generator.random(shape) < images.mean(axis=1, keepdims=True),
        "Gaussian noise": generator.normal(images.mean(), images.std(), shape).clip(0, 1),
        "inverted": 1 - images,
        "pixel-shuffled": generator.permuted(images, axis=1),
        "blank, of every grey": np.linspace(0, 1, len(images))[:, None] * np.ones(shape),
    }
    return {
        kind: float(model.predict(cases.astype(np.float32)).unfamiliar.mean())
        for kind, cases in kinds.items()
    }


def show(title: str, figures: Figures) -> None:
    print_table([title, "Share"], ([name, f"{value:.1%}"] for name, value in figures.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=PROJECT / "models" / "default.npz")
    model = model_file.load(parser.parse_args().model)
    train, test = usps().splits.values()
    show("Samples", sampling_figures(model, train))
    inpainting = inpainting_figures(model, test.inputs, train.inputs.mean(axis=0))
    show("Inpainting's squared error, against the mean image's", inpainting)
    show("Flagged as unfamiliar", unfamiliar_figures(model, test.inputs))


if __name__ == "__main__":
    main()
