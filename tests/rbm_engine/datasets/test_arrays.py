import bz2
import gzip
import json
import pickle

import h5py
import numpy as np
import pytest
import scipy.sparse

from rbm_engine.errors import InvalidInputError

LAYOUTS = {
    "npz": lambda save, s: save.npz(images=s.pictures, labels=s.labels),
    "npz without names": lambda save, s: save.npz(arr_0=s.pixels, arr_1=s.labels),
    "npz with extras": lambda save, s: save.npz(
        data=s.pixels, target=s.labels, target_names=list("abcdefghij")
    ),
    "npz, channel last": lambda save, s: save.npz(x=s.pictures[..., None], y=s.one_hot),
    "npz, channel first": lambda save, s: save.npz(x=s.pictures[:, None], y=s.labels[:, None]),
    "npz, cases in columns": lambda save, s: save.npz(X=s.pixels.T, Y=s.one_hot.T),
    "gzipped npz": lambda save, s: gzip.compress(save.npz(x=s.pixels, y=s.labels)),
    "Fortran npy": lambda save, s: save.npy(np.asfortranarray(s.rows)),
    "mat": lambda save, s: save.mat(fea=s.pixels, gnd=s.labels),
    "mat, compressed": lambda save, s: save.mat(compress=True, X=s.pixels, y=s.labels, note="hello"),
    "mat, cases in columns": lambda save, s: save.mat(inputs=s.pixels.T, targets=s.one_hot.T),
    "mat, labels in the top row": lambda save, s: save.mat(A=s.rows.T),
    "mat, stacked pictures": lambda save, s: save.mat(images=s.pictures.transpose(1, 2, 0), labels=s.labels),
    "mat, four axes": lambda save, s: save.mat(
        XTrain=s.pictures.transpose(1, 2, 0)[:, :, None], YTrain=s.labels
    ),
    "mat, sparse": lambda save, s: save.mat(X=scipy.sparse.csc_array(s.pixels.astype(float)), y=s.labels),
    "mat, cell of labels": lambda save, s: save.mat(X=s.pixels, y=s.labels.astype(str).astype(object)),
    "mat 7.3": lambda save, s: save.mat73(X=s.pixels, y=s.labels[:, None]),
    "mat 7.3, stacked pictures": lambda save, s: save.mat73(
        X=s.pictures.transpose(1, 2, 0), y=s.labels[None]
    ),
    "hdf5": lambda save, s: save.hdf5(images=s.pictures, labels=s.labels),
    "hdf5, text labels": lambda save, s: save.hdf5(x=s.pixels, y=[str(label) for label in s.labels]),
    "bzipped hdf5": lambda save, s: bz2.compress(save.hdf5(x=s.pixels, y=s.labels)),
    "json": lambda save, s: json.dumps({"images": s.pixels.tolist(), "labels": s.labels.tolist()}),
    "libsvm": lambda save, s: "# digits\n" + save.libsvm(s.pixels, s.labels),
    "libsvm from index 0": lambda save, s: save.libsvm(s.pixels, s.labels, first_index=0),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_data_set(read, saved, sample, layout):
    dataset, reading = read(LAYOUTS[layout](saved, sample))
    sample.check(dataset)
    assert list(dataset.splits) == ["train"]
    assert dataset.train.inputs.flags.c_contiguous
    sample.check(pickle.loads(pickle.dumps((dataset, reading)))[0])


@pytest.mark.parametrize(
    "pattern",
    ["{x}_{split}", "{split}_{images}", "{split}{X}", "{X}{split}", "{split}_set_{x}", "{split}/{data}"],
)
def test_splits_are_found_by_name(read, saved, sample, pattern):
    arrays = {}
    for split in ("test", "val", "train"):
        arrays[pattern.format(split=split, x="x", X="X", images="images", data="data")] = sample.pictures
        arrays[pattern.format(split=split, x="y", X="Y", images="labels", data="target")] = sample.labels
    dataset, _ = read(saved.hdf5(**arrays))
    for split in ("train", "validation", "test"):
        sample.check(dataset, split)


def test_a_struct_of_splits_keeps_exact_values_in_order(read, saved, sample):
    split = {"inputs": sample.pixels.T / 255, "targets": sample.one_hot.T}
    dataset, reading = read(saved.mat(data={"training": split, "validation": split, "test": split}))
    assert np.array_equal(dataset.validation.inputs, sample.pixels / 255)
    assert (reading.orientation, reading.splits["test"]) == ("columns", "data/test/inputs")


def test_idx_with_its_labels_files(read, saved, sample):
    pictures, labels = gzip.compress(saved.idx(sample.pictures)), saved.idx(sample.labels)
    dataset, reading = read(pictures, test=pictures, labels=labels, test_labels=labels)
    sample.check(dataset)
    sample.check(dataset, "test")
    assert (reading.format, reading.compression) == ("idx", "gzip")
    with pytest.raises(InvalidInputError, match="truncated"):
        read(saved.idx(sample.pictures)[:-1])


def test_pixels_by_cases_by_classes_is_upright_with_zero_last(read, saved, sample):
    by_class = np.stack([sample.pictures[sample.labels == digit] for digit in [*range(1, 10), 0]])
    dataset, reading = read(saved.mat(data=by_class.transpose(0, 1, 3, 2).reshape(10, 3, 256).T))
    np.testing.assert_allclose(dataset.train.inputs * 255, by_class.reshape(30, 256), atol=1e-4)
    assert dataset.train.labels[::3].tolist() == [*range(1, 10), 0]
    assert reading.pixel_order == "column_major"


def test_one_array_for_each_digit(read, saved, sample):
    arrays = {
        f"{split}{d}": sample.pixels[sample.labels == d] for split in ("train", "test") for d in range(10)
    }
    dataset, _ = read(saved.mat(**arrays))
    np.testing.assert_allclose(
        dataset.test.inputs[dataset.test.labels == 4] * 255, arrays["test4"], atol=1e-4
    )


def test_pixel_order_and_shape_options(read, saved, sample):
    oblong = sample.pictures[:, :, :10]
    file = saved.mat(X=oblong.transpose(0, 2, 1).reshape(30, 160))
    dataset, _ = read(file, image_shape="16x10", pixel_order="column_major")
    np.testing.assert_allclose(dataset.train.inputs.reshape(30, 16, 10) * 255, oblong, atol=1e-4)
    with pytest.raises(InvalidInputError, match="Set image_shape"):
        read(file, pixel_order="column_major")
    with pytest.raises(InvalidInputError, match="256 pixels"):
        read(file, image_shape="16x16")


@pytest.mark.parametrize(("save", "shape"), [("npz", (256, 50)), ("mat", (256, 784))])
def test_an_unclear_orientation_needs_the_option(read, saved, save, shape):
    file = getattr(saved, save)(x=np.random.default_rng(0).random(shape))
    with pytest.raises(InvalidInputError, match="orientation"):
        read(file)
    assert read(file, orientation="columns")[0].width == 256


def test_an_unclear_array_needs_the_option(read, saved, sample):
    file = saved.npz(
        raw=sample.pixels[::-1], cleaned=sample.pixels, first=sample.labels, second=-sample.labels
    )
    with pytest.raises(InvalidInputError, match="array to one of 'raw', 'cleaned'"):
        read(file)
    with pytest.raises(InvalidInputError, match="labels_array to one of 'first', 'second'"):
        read(file, array="cleaned")
    dataset, reading = read(file, array="cleaned", labels_array="first")
    sample.check(dataset)
    assert reading.notes == ["These arrays were not used: 'raw', 'second'."]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((5, 8, 8, 3)), "colour"),
        (np.zeros(256), "not a matrix"),
        (np.zeros((0, 256)), "not a matrix"),
        (np.zeros((4, 4), complex), "not a matrix"),
    ],
)
def test_arrays_that_are_not_cases(read, saved, array, message):
    with pytest.raises(InvalidInputError, match=message):
        read(saved.npy(array))


def test_libsvm_rows_are_filled_out_to_a_whole_picture(read, saved, sample):
    pixels = sample.pixels.copy()
    pixels[:, -5:] = 0
    short = np.where(np.arange(256) < 100, pixels, 0)
    train, test = (saved.libsvm(values, sample.labels) for values in (pixels, short))
    dataset, _ = read(train, test=test, first_index=1)
    np.testing.assert_allclose(dataset.train.inputs * 255, pixels, atol=1e-4)
    np.testing.assert_allclose(dataset.test.inputs * 255, short, atol=1e-4)


@pytest.mark.parametrize("line", ["1 3:1 2:1", "1 2:x", "1 2:nan", "cat 2:1", "1 -2:1", "1 2", "1 9:1 5"])
def test_a_bad_libsvm_line_is_named(read, line):
    with pytest.raises(InvalidInputError, match="Line 4 "):
        read(f"0 1:1 4:1\n\n1 2:1\n{line}\n0 3:1\n")


def test_text_in_a_mat_73_file(read, saved, sample):
    def with_labels(kind, make):
        def fill(root):
            root["labels"] = make(root)
            root["labels"].attrs["MATLAB_class"] = np.bytes_(kind)

        header = saved.mat73()[:128]
        return header + saved.hdf5(fill, userblock_size=512, X=sample.pixels.T)[128:]

    sample.check(read(with_labels("char", lambda _: (sample.labels[None] + ord("0")).astype(np.uint16)))[0])
    with pytest.raises(InvalidInputError, match="plain array"):
        read(with_labels("cell", lambda root: np.array([root["X"].ref] * 30, h5py.ref_dtype)))


def test_libsvm_with_a_blank_first_pixel_is_not_shifted(read, saved, sample):
    pixels = np.where(np.arange(256) > 0, sample.pixels, 0)
    file = saved.libsvm(pixels, sample.labels, first_index=0)
    for options in ({}, {"image_shape": "16x16"}):
        with pytest.raises(InvalidInputError, match="first_index"):
            read(file, **options)
    np.testing.assert_allclose(read(file, first_index=0)[0].train.inputs * 255, pixels, atol=1e-4)


def test_libsvm_features_are_not_padded_into_pictures(read, saved, sample):
    values = sample.pixels[:, :54] + 1
    with pytest.raises(InvalidInputError, match=r"first_index.*image_shape to none"):
        read(saved.libsvm(values, sample.labels))
    assert read(saved.libsvm(values, sample.labels), image_shape="none")[0].width == 54
    assert read(saved.libsvm(values, sample.labels, first_index=0))[0].width == 54


@pytest.mark.parametrize("pixels", [64, 400, 1024])
def test_a_mat_matrix_with_a_square_number_of_rows_needs_the_option(read, saved, pixels):
    values = np.random.default_rng(0).random((pixels, 90))
    with pytest.raises(InvalidInputError, match="orientation"):
        read(saved.mat(X=values))
    assert read(saved.mat(X=values), orientation="columns")[0].width == pixels
    assert read(saved.mat(X=values.T))[0].width == pixels
    assert read(saved.mat(X=values[:, :4]))[0].width == 4


def test_flat_mat_pixels_come_with_a_note_on_their_order(read, saved, sample):
    flat = saved.mat(X=sample.pixels)
    assert "pixel_order to column_major" in read(flat)[1].notes[0]
    assert not read(flat, pixel_order="row_major")[1].notes
    assert not read(saved.mat(X=sample.pictures))[1].notes


@pytest.mark.parametrize("save", ["npz", "hdf5"])
def test_labels_that_are_not_utf8_are_refused(read, saved, sample, save):
    with pytest.raises(InvalidInputError, match=r"(?i)utf-8"):
        read(getattr(saved, save)(x=sample.pixels, y=np.array([b"\xe9", b"\xe8"] * 15)))


def test_a_cell_array_of_pictures(read, saved, sample):
    cells = np.empty((2, 3), object)
    for index, picture in enumerate(sample.pictures[:6]):
        cells[divmod(index, 3)] = picture[:, :12]
    dataset, _ = read(saved.mat(dat=cells, classlabels=np.array(["A", "B"], object)))
    assert (dataset.image_shape, dataset.classes, dataset.train.labels.tolist()) == (
        (16, 12),
        ("A", "B"),
        [0, 0, 0, 1, 1, 1],
    )
    np.testing.assert_allclose(
        dataset.train.inputs, sample.pictures[:6, :, :12].reshape(6, -1) / 255, atol=1e-6
    )
    with pytest.raises(InvalidInputError, match="grid of pictures"):
        read(saved.mat(dat=cells))
    cells[0, 0] = np.ones((2, 2))
    with pytest.raises(InvalidInputError, match="cell array"):
        read(saved.mat(dat=cells))
