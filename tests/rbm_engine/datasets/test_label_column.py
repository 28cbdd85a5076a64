import numpy as np
import pytest

from rbm_engine.errors import InvalidInputError

COUNT = 60
CELLS = {
    "size": [n + 0.5 for n in range(COUNT)],
    "price": [1000 + 37 * n for n in range(COUNT)],
    "sex": ["m", "f"] * 30,
    "Churn": ["Yes", "No", "No"] * 20,
    "grade": [3, 4, 5, 6] * 15,
    "name": [f"model {n}" for n in range(COUNT)],
    "day": [f"2024-01-{n // 10 + 1:02}" for n in range(COUNT)],
    "target": [n / 8 for n in range(COUNT)],
    "q1": [0, 1, 1] * 20,
    "q2": [0, 1] * 30,
    "id": list(range(COUNT)),
}


@pytest.fixture
def table(saved):
    return lambda names: saved.table([names.split(), *zip(*map(CELLS.get, names.split()), strict=True)])


@pytest.mark.parametrize(
    ("names", "label"),
    [
        ("sex size Churn", "Churn"),
        ("sex size grade", "grade"),
        ("size Churn id", "Churn"),
        ("Churn size price", "Churn"),
        ("target size Churn", "target"),
        ("q1 q2 Churn", "Churn"),
        ("size q1 q2", None),
        ("sex grade price", None),
        ("size sex price", None),
        ("size price name", None),
        ("day size price", None),
        ("size price day", None),
    ],
)
def test_a_label_is_chosen_only_if_it_looks_like_one(read, table, names, label):
    dataset, reading = read(table(names))
    assert dataset.description.label == label
    assert [column.name for column in reading.columns if column.kind == "label"] == [label] * bool(label)
    assert label == "target" or any("label_column" in note for note in reading.notes)


@pytest.mark.parametrize(
    ("label", "asked", "kind"),
    [
        ("price", None, "number"),
        ("size", None, "number"),
        ("grade", None, "class"),
        ("grade", "number", "number"),
        ("price", "class", "class"),
    ],
)
def test_a_label_is_a_number_or_a_class(read, table, label, asked, kind):
    dataset, reading = read(table("size price grade"), label_column=label, label_kind=asked)
    assert reading.label_kind == dataset.label_kind == kind
    assert dataset.with_numbers().train.labels.tolist() == CELLS[label]


def test_a_number_to_predict_may_be_dressed_or_missing(read, table):
    prices = ['"$1,200.50"', "", "-999", "-999", *(f"${n}" for n in range(30))]
    dataset, _ = read("size,price\n" + "".join(f"1.5,{price}\n" for price in prices), label_column="price")
    np.testing.assert_array_equal(dataset.train.labels, [1200.5, *[np.nan] * 3, *range(30)])
    with pytest.raises(InvalidInputError, match=r"label_kind.*'(No|Yes)'"):
        read(table("size Churn"), label_kind="number")
