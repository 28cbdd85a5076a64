from dataclasses import replace

import numpy as np
import pytest

from rbm_engine.data.dataset import UNLABELLED, Dataset, Split, guess_label_kind, pool
from rbm_engine.datasets import dataset_file
from rbm_engine.errors import EngineError


def data(classes, labels, width=4, **fields):
    return Dataset(Split(np.zeros((len(labels), width)), np.array(labels)), classes=classes, **fields)


def test_pooling_joins_splits_and_keeps_each_cases_class():
    first = data((7, 2), [0, 1, UNLABELLED], image_shape=(2, 2))
    second = data((5, 7), [1, 0])
    pooled = pool([first, replace(second, test=second.train), data((), [UNLABELLED])])
    assert (pooled.classes, pooled.image_shape, pooled.validation) == ((2, 5, 7), (2, 2), None)
    assert pooled.train.labels.tolist() == [2, 0, UNLABELLED, 2, 1, UNLABELLED]
    assert pooled.test.labels.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (data((1,), [0], width=5), "widths"),
        (data((1,), [0], image_shape=(1, 4)), "picture shapes"),
        (data((1,), [0], real_valued=True), "scales"),
        (data(("one",), [0]), "kinds of label"),
    ],
)
def test_pooling_refuses_a_mismatch(other, cause):
    with pytest.raises(EngineError, match=cause):
        pool([data((1,), [0], image_shape=(2, 2)), other])


def test_pooling_nothing_is_refused():
    with pytest.raises(EngineError, match="at least one"):
        pool([])


def test_relabelling_names_a_class_that_has_no_place():
    with pytest.raises(EngineError, match="class 9"):
        data((1, 9), [0]).with_classes((1, 2))


def test_categories_are_matched_whatever_their_case():
    first, second = (
        Dataset.from_arrays({"colour": names}) for names in (["Red", "Blue", "Green"], ["green", "red"])
    )
    assert second.with_description(first.description).train.inputs.ravel().tolist() == [1, 2]
    assert len(pool([first, second]).description.columns[0].values) == 3


@pytest.mark.parametrize(
    "rows", [[[1, 2, 3, 4, 5]], [[1, 2, 3]], None, 5, {"1": [1], "2": [1, 2]}, [[1, [2], 3, 4]]]
)
def test_rows_of_another_shape_are_refused(rows):
    with pytest.raises(EngineError, match=r"rows|column"):
        data((), [0], real_valued=True).description.cases(rows)


def test_rescaled_pictures_are_not_taken_for_a_table_of_raw_values():
    with pytest.raises(EngineError, match="image_shape"):
        data((), [0], image_shape=(2, 2)).with_description(data((), [0], real_valued=True).description)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        ([3, 4, 5, 8, np.nan], "class"),
        ([0.5, 1, 1.5], "number"),
        (list(range(26)) * 4, "class"),
        (list(range(26)), "number"),
        (list(range(18, 66)) * 4, "number"),
        (np.random.default_rng(0).poisson(12, 4000), "number"),
    ],
)
def test_labels_are_classes_or_a_quantity_by_their_values(labels, kind):
    assert guess_label_kind(np.array(labels, float)) == kind


def test_labels_that_are_numbers_are_stored_and_pooled_with_their_values():
    numbers = Dataset.from_arrays([[1], [2], [3]], [-1, None, 2.5])
    stored = dataset_file.loads(dataset_file.dumps(numbers))
    assert (stored.label_kind, stored.classes) == ("number", ())
    assert stored.train.labelled().labels.tolist() == [-1, 2.5]
    pooled = pool([stored, Dataset.from_arrays([[4], [5], [6]], [7, None, 3])])
    np.testing.assert_array_equal(pooled.train.labels, [-1, np.nan, 2.5, 7, np.nan, 3])


def test_numbers_can_be_matched_to_a_models_classes():
    numbers = Dataset.from_arrays([[1], [2], [3]], [30, None, 10], label_kind="number")
    assert numbers.with_classes((10, 20, 30)).train.labels.tolist() == [2, UNLABELLED, 0]
    with pytest.raises(EngineError, match="30"):
        numbers.with_classes((10, 20))
