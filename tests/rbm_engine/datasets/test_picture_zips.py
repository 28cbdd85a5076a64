import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from rbm_engine.data.dataset import UNLABELLED
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.limits import Limits
from rbm_engine.reading import read_picture


def drawing(slant):
    picture, file = Image.new("L", (60, 60), 255), io.BytesIO()
    ImageDraw.Draw(picture).line((20, 10, 20 + 3 * slant, 50), fill=0, width=5)
    picture.save(file, "PNG")
    return file.getvalue()


def test_a_zip_from_a_mac_is_the_data_set(read, saved):
    members = {f"my digits/{digit}/a.png": drawing(digit) for digit in reversed(range(10))}
    litter = {"__MACOSX/my digits/0/._a.png": "x", "my digits/.DS_Store": "x", "my digits/0/Thumbs.db": "x"}
    dataset, reading = read(saved.zip({**members, **litter, "my digits/3/": "", "README.txt": "hello"}))
    assert (dataset.classes, dataset.image_shape) == (tuple(range(10)), (16, 16))
    for inputs, label in zip(dataset.train.inputs, dataset.train.labels, strict=True):
        np.testing.assert_array_equal(inputs, read_picture(drawing(label), (16, 16), Limits()).ravel())
    assert "'README.txt'" in reading.notes[0]


def test_split_folders_and_unlabelled_pictures(read, saved):
    names = ["d/train/cat/1.png", "d/train/unlabelled/2.png", "d\\train\\dog\\3.PNG", "d/test/dog/4.png"]
    dataset, _ = read(saved.zip(dict.fromkeys(names, drawing(2))), image_shape="28x28")
    assert (dataset.classes, dataset.width) == (("cat", "dog"), 784)
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([0, 1, UNLABELLED], [1])


def test_one_folder_is_a_class_only_if_it_is_a_number(read, saved):
    assert read(saved.zip({"scans/a.png": drawing(1), "scans/b.png": drawing(2)}))[0].classes == ()
    assert read(saved.zip({"7/a.png": drawing(1), "7/b.png": drawing(2)}))[0].classes == (7,)


def test_pictures_can_test_a_table_of_another_range(read, saved, sample):
    dataset, _ = read(
        saved.table(sample.rows), test=saved.zip({"1/a.png": drawing(0), "7/a.png": drawing(5)})
    )
    assert dataset.test.labels.tolist() == [1, 7]
    assert dataset.test.inputs.max() > 0.9


def test_a_bad_picture_is_named(read, saved):
    with pytest.raises(InvalidInputError, match=r"1/b\.png"):
        read(saved.zip({"0/a.png": drawing(1), "1/b.png": "not a picture"}))


def test_a_zip_of_several_tables_is_refused(read, saved):
    with pytest.raises(InvalidInputError, match=r"'a\.csv', 'b\.csv'.*one data file"):
        read(saved.zip({"a.csv": "1,2", "b.csv": "3,4"}))


def zipped(saved, outer, inner):
    return saved.zip({f"{a}/{b}/x.png": drawing(2) for a in outer for b in inner})


@pytest.mark.parametrize("outer", [("mnist_train", "mnist_test"), ("trainingSet", "testSet")])
def test_split_folders_can_have_longer_names(read, saved, outer):
    dataset, _ = read(zipped(saved, outer, "01"))
    assert (dataset.classes, list(dataset.splits)) == ((0, 1), ["train", "test"])


def test_two_levels_that_could_be_the_classes_are_refused(read, saved):
    with pytest.raises(InvalidInputError, match="could be the classes"):
        read(zipped(saved, ("first", "second"), "01"))
    assert read(zipped(saved, ("flask", "test_tube"), "ab"))[0].classes == ("flask", "test_tube")
