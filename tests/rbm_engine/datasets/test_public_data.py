import numpy as np
import pytest

from rbm_engine.datasets import DatasetFiles, ReadOptions, read_dataset
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.limits import Limits


@pytest.fixture(scope="module")
def load(shared_data):
    def load(*names, **options):
        files = DatasetFiles(*(shared_data / name for name in names))
        return read_dataset(files, ReadOptions(**options), Limits())[0]

    return load


@pytest.fixture(scope="module")
def usps(load):
    return load("usps/zip.train.gz", "usps/zip.test.gz")


def class_means(dataset):
    """Each digit's mean picture, at 8 × 8."""
    block = dataset.image_shape[0] // 8
    means = np.array(
        [dataset.train.inputs[dataset.train.labels == digit].mean(axis=0) for digit in range(10)]
    )
    return means.reshape(10, 8, block, 8, block).mean(axis=(2, 4))


def test_the_three_forms_of_usps_agree(load, usps):
    assert (len(usps.train), len(usps.test), usps.classes) == (7291, 2007, tuple(range(10)))
    hdf5 = load("usps/usps.h5")
    for name, split in usps.splits.items():
        np.testing.assert_array_equal(hdf5.splits[name].labels, split.labels)
        np.testing.assert_allclose(hdf5.splits[name].inputs, split.inputs, atol=2e-3)
    with pytest.raises(InvalidInputError, match="labels_1_to_10"):
        load("usps/usps-test-excerpt.libsvm")
    excerpt = load("usps/usps-test-excerpt.libsvm", labels_1_to_10="subtract_one").train
    np.testing.assert_array_equal(excerpt.labels, usps.test.labels[: len(excerpt)])


@pytest.mark.parametrize(
    ("names", "counts"),
    [
        (["usps/usps_all.mat"], [11_000]),
        (["course/data_set.mat"], [1_000, 1_000, 9_000]),
        (["optdigits/optdigits.tra", "optdigits/optdigits.tes"], [3_823, 1_797]),
    ],
)
def test_digits_load_upright_with_the_right_labels(load, usps, names, counts):
    dataset = load(*names)
    assert [len(split) for split in dataset.splits.values()] == counts
    means, reference = class_means(dataset), class_means(usps)

    def likeness(pictures):
        centred = [(p - p.mean(axis=0)).ravel() for p in (pictures, reference)]
        return np.corrcoef(centred)[0, 1]

    wrong = [means.transpose(0, 2, 1), means[:, ::-1], means[:, :, ::-1]]
    wrong += [np.roll(means, shift, axis=0) for shift in range(1, 10)]
    assert likeness(means) > max(map(likeness, wrong)) + 0.1
