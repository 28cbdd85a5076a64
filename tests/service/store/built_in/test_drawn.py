from importlib.resources import files

import numpy as np
import pytest
from sklearn.svm import SVC

from service.store.built_in.drawn import drawn_digits


@pytest.fixture(scope="module")
def drawn():
    return drawn_digits(300)


@pytest.fixture(scope="module")
def mnist():
    with files("service.store.built_in").joinpath("mnist-5k.npz").open("rb") as file:
        return dict(np.load(file, allow_pickle=False))


def test_drawn_digits_are_balanced_pictures(drawn):
    assert (drawn.classes, drawn.image_shape) == (tuple(range(10)), (16, 16))
    assert np.bincount(drawn.train.labels).tolist() == [30] * 10
    assert drawn.train.inputs.min() == 0
    assert (drawn.train.inputs.max(axis=1) == 1).all()


def test_the_seed_decides_the_digits(drawn):
    np.testing.assert_array_equal(drawn_digits(10).train.inputs, drawn_digits(10).train.inputs)
    # Digits are framed in batches, whose size can move a product's last bit.
    np.testing.assert_allclose(drawn_digits(10).train.inputs, drawn.train.inputs[:10], atol=1e-5)
    assert not np.array_equal(drawn_digits(10, seed=1).train.inputs, drawn.train.inputs[:10])


def test_drawn_digits_teach_real_handwriting(drawn, mnist):
    classifier = SVC(C=10).fit(drawn.train.inputs, drawn.train.labels)
    assert classifier.score(mnist["images"][:500].reshape(500, -1) / 255, mnist["labels"][:500]) > 0.8


def test_the_bundled_mnist_digits_are_shuffled_and_fill_their_frames(mnist):
    images, labels = mnist["images"], mnist["labels"]
    assert (images.shape, images.dtype) == ((5000, 16, 16), np.uint8)
    assert np.bincount(labels).tolist() == [500] * 10
    assert np.bincount(labels[4000:], minlength=10).min() > 70
    assert (images[:, 0].any(axis=1) | images[:, :, 0].any(axis=1)).all()
