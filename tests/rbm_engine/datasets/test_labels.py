import numpy as np
import pytest

from rbm_engine.data.dataset import UNLABELLED
from rbm_engine.errors import InvalidInputError, LimitError

WORDS = ["zero", "One", "two", "THREE", "four", "five", "six", "seven", "eight", "nine"]


@pytest.fixture
def labelled(saved, sample):
    """A table of pictures with these labels, in turn, in its first column."""
    return lambda *labels: saved.table([labels[n % len(labels)], *row] for n, row in enumerate(sample.pixels))


@pytest.mark.parametrize("save", ["table", "npy"])
@pytest.mark.parametrize(
    ("parts", "where"),
    [
        (("labels", "pixels"), "column 1"),
        (("pixels", "labels"), "column 257"),
        (("one_hot", "pixels"), "columns 1-10, one-hot"),
        (("pixels", "one_hot"), "columns 257-266, one-hot"),
    ],
)
def test_labels_are_found_at_either_end(read, saved, sample, save, parts, where):
    dataset, reading = read(getattr(saved, save)(np.column_stack([getattr(sample, part) for part in parts])))
    sample.check(dataset)
    assert reading.label_column == where


@pytest.mark.parametrize(
    ("heading", "options"),
    [("Label", {}), ("kind", {"label_column": "kind"}), ("kind", {"label_column": "101"})],
)
def test_labels_in_a_named_column(read, saved, sample, heading, options):
    names = [*sample.names[:100], heading, *sample.names[100:]]
    sample.check(read(saved.table([names, *np.insert(sample.pixels, 100, sample.labels, 1)]), **options)[0])


def test_one_hot_columns_are_named_by_their_headings(read):
    dataset, _ = read("a,b,class_oak,class_elm\n1.5,7,1,0\n2.5,8,0,1\n")
    assert (dataset.classes, dataset.train.labels.tolist()) == (("elm", "oak"), [1, 0])


@pytest.mark.parametrize(
    "spell",
    [
        str,
        "{:.4f}".format,
        "{:e}".format,
        "０１２３４５６７８９".__getitem__,
        '"{}"'.format,
        WORDS.__getitem__,
    ],
)
def test_every_spelling_of_a_digit_is_the_same_class(read, sample, labelled, spell):
    dataset, _ = read(labelled(*map(spell, sample.labels)))
    sample.check(dataset)
    assert all(type(name) is int for name in dataset.classes)


def test_labels_stay_plain_text(read, labelled):
    names = ("#1", "../x", "<script>", "=1+1", "@SUM(A1)", "ünï 字")
    assert read(labelled(*names))[0].classes == names


def test_labels_that_look_the_same_are_one_class(read, labelled):
    assert read(labelled("é a", "e\u0301 a", "é\xa0a ", "b"))[0].classes == ("b", "é a")


def test_large_labels_are_exact(read, labelled):
    assert read(labelled(20240101001, 20240101002))[0].classes == (20240101001, 20240101002)


@pytest.mark.parametrize("mark", ["", "?", "NaN", "NA", -1])
def test_rows_can_be_unlabelled(read, labelled, mark):
    dataset, reading = read(labelled(mark, 3, 5))
    assert dataset.classes == (3, 5)
    assert dataset.train.labels[:3].tolist() == [UNLABELLED, 0, 1]
    assert "Cases with no label: 10." in reading.notes


def test_the_unlabelled_option_replaces_the_usual_marks(read, labelled):
    assert read(labelled("NA", "EU", "todo"), unlabelled="todo")[0].classes == ("EU", "NA")
    assert read(labelled(-1, 2, 3), unlabelled="none")[0].classes == (-1, 2, 3)


def test_minus_one_beside_plus_one_is_a_class(read, labelled):
    assert read(labelled("-1", "+1"))[0].classes == (-1, 1)
    with pytest.raises(InvalidInputError, match="Set unlabelled"):
        read(labelled(-1, 0, 1))


def test_labels_one_to_ten_need_the_option(read, saved, sample):
    plus_one = saved.libsvm(sample.pixels, sample.labels + 1)
    with pytest.raises(InvalidInputError, match=r"LIBSVM.*MATLAB.*labels_1_to_10"):
        read(plus_one)
    sample.check(read(plus_one, labels_1_to_10="subtract_one")[0])
    assert read(plus_one, labels_1_to_10="keep")[0].classes == tuple(range(1, 11))
    ten_for_zero = saved.mat(X=sample.pixels, y=np.where(sample.labels, sample.labels, 10))
    sample.check(read(ten_for_zero, labels_1_to_10="ten_is_zero")[0])
    with pytest.raises(InvalidInputError, match="from 0 to 9"):
        read(saved.table(sample.rows), labels_1_to_10="subtract_one")


def test_two_possible_label_columns_need_the_option(read, saved, sample):
    rows = sample.rows.copy()
    rows[:, -1] = sample.labels[::-1]
    with pytest.raises(InvalidInputError, match="label_column"):
        read(saved.table(rows))
    assert read(saved.table(rows), label_column="last")[0].train.labels.tolist() == rows[:, -1].tolist()


@pytest.mark.parametrize("value", ["0", "258", "nope", "5-2"])
def test_a_label_column_must_exist(read, saved, sample, value):
    with pytest.raises(InvalidInputError, match="from 1 to 257"):
        read(saved.table(sample.rows), label_column=value)


@pytest.mark.parametrize("width", [12, 30, 64, 256])
@pytest.mark.parametrize("top", [1, 16, 255])
def test_pixels_alone_are_not_mistaken_for_labels(read, saved, width, top):
    pixels = np.random.default_rng(0).integers(0, top + 1, (100, width))
    dataset, reading = read(saved.table(pixels))
    assert (dataset.width, dataset.classes, reading.label_column) == (width, (), None)
    assert (dataset.train.labels == UNLABELLED).all()


def test_class_numbers_beside_measurements(read, saved):
    random = np.random.default_rng(0)
    rows = np.column_stack([random.normal(3, 2, (60, 4)), np.arange(60) % 3])
    dataset, _ = read(saved.table(rows))
    assert (dataset.width, dataset.classes, dataset.real_valued) == (4, (0, 1, 2), True)


def test_a_labels_file_in_any_form(read, saved, sample):
    column = saved.table(sample.labels[:, None])
    forms = [
        column,
        "label\n" + column,
        "Id,Label\n" + saved.table(enumerate(sample.labels, 1)),
        saved.table([sample.labels], " "),
        saved.table([WORDS[label]] for label in sample.labels),
        saved.table(sample.one_hot),
        saved.npy(sample.labels),
        saved.npy(sample.labels.astype("S")),
        saved.npy(sample.one_hot.T),
        saved.mat(anything=sample.labels),
        saved.idx(sample.labels),
        str(sample.labels.tolist()),
        str([WORDS[label] for label in sample.labels]).replace("'", '"'),
        "label,remarks\n" + column.replace("\n", ",checked\n"),
    ]
    for form in forms:
        sample.check(read(saved.npy(sample.pixels), labels=form)[0])


def test_labels_must_match_the_cases(read, saved, sample):
    with pytest.raises(InvalidInputError, match="30 cases but 29 labels"):
        read(saved.npy(sample.pixels), labels=saved.npy(sample.labels[1:]))
    with pytest.raises(InvalidInputError, match="not one-hot"):
        read(saved.npz(x=sample.pixels, y=np.ones((30, 3))))


def test_a_test_file_shares_the_classes_and_may_lack_labels(read, saved, sample, labelled):
    dataset, _ = read(labelled("b", "c"), test=labelled("c", "a"))
    assert (dataset.classes, dataset.test.labels[:2].tolist()) == (("a", "b", "c"), [2, 0])
    dataset, _ = read(labelled("b", "c"), test=saved.table(sample.pixels), label_column="first")
    assert (dataset.test.labels == UNLABELLED).all()


def test_classes_are_limited(read, saved, sample):
    with pytest.raises(LimitError, match="RBM_MAX_CLASSES"):
        read(saved.table(sample.rows), limits={"max_classes": 9})
