"""The `autoencoder` preset beside principal components, each with a code of 30 numbers.

The preset was tuned on the last 1,000 of the USPS training digits.
"""

import time

import numpy as np
from sklearn.decomposition import PCA

from benchmarks.harness import print_table, usps
from benchmarks.likelihood import mnist
from rbm_engine import Dataset, TrainingOptions, train


def row(name: str, data: Dataset) -> list[str]:
    """Errors are summed over a picture's pixels, as Hinton and Salakhutdinov's (2006) are."""
    test, started = data.splits["test"].inputs, time.process_time()
    model = train(data, TrainingOptions(preset="autoencoder"))
    took = time.process_time() - started
    ours = model.reconstruct(test).error.mean() * data.width
    pca = PCA(model.rbms[-1].hidden_units, svd_solver="covariance_eigh").fit(data.train.inputs)
    theirs = np.square(pca.inverse_transform(pca.transform(test)) - test).sum(axis=1).mean()
    return [name, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}", f"{took:.0f}"]


def main() -> None:
    print_table(
        ["Squared error of a test picture", "autoencoder", "PCA", "Ratio", "CPU seconds"],
        (row(name, load()) for name, load in {"USPS": usps, "MNIST": mnist}.items()),
    )


if __name__ == "__main__":
    main()
