import numpy as np
import pandas as pd
import pytest

from rbm_engine import Dataset, TrainingOptions, inpaint, model_file, sample, train
from rbm_engine.datasets import dataset_file
from rbm_engine.tables.columns import OneHot

RANDOM = np.random.default_rng(0)
CHOICES = RANDOM.integers(4, size=(300, 2))
# All of the first category's columns, then all but one of the second's, then a column of its own.
BITS = np.hstack([np.eye(4)[CHOICES[:, 0]], np.eye(4)[CHOICES[:, 1], :3], RANDOM.random((300, 1)) < 0.5])
RUNS = (OneHot((0, 1, 2, 3), may_be_empty=False), OneHot((4, 5, 6), may_be_empty=True))


@pytest.fixture(scope="module")
def model():
    options = TrainingOptions(hidden_units=[4], pretrain={"epochs": 1})
    return model_file.loads(model_file.dumps(train(Dataset.from_arrays(BITS), options)))


def test_runs_are_found_in_files_arrays_and_dummies(read, saved):
    dataset = read(saved.table(BITS.astype(int)), label_column="none")[0]
    assert dataset_file.loads(dataset_file.dumps(dataset)).description.one_hot == RUNS
    np.testing.assert_array_equal(dataset.description.decode(dataset.description.encode(BITS)), BITS)
    dummies = pd.get_dummies(pd.DataFrame({"colour": CHOICES[:, 0].astype(str)}))
    assert Dataset.from_arrays(dummies).description.one_hot == RUNS[:1]
    assert read(dummies.to_csv(index=False))[0].description.one_hot == RUNS[:1]


def test_rare_bits_that_never_meet_by_chance_are_no_category():
    assert not Dataset.from_arrays(RANDOM.random((500, 60)) < 0.01).description.one_hot


def test_a_test_split_that_breaks_a_run_undoes_it(read, saved):
    dataset, _ = read(saved.npz(x_train=BITS, x_test=[[1, 0, 0, 0, 1, 1, 1, 0]] * 2), label_column="none")
    assert dataset.description.one_hot == RUNS[:1]


def test_a_sample_never_has_two_on(model):
    cases = sample(model, 200, steps=3)
    assert set(cases[:, :4].sum(axis=1)) == {1}
    assert set(cases[:, 4:7].sum(axis=1)) == {0, 1}


def test_a_fill_agrees_with_the_known_cells(model):
    gap = np.nan
    rows = [np.roll([gap, gap, 0, 0], shift).tolist() + [gap, 1, gap, 0] for shift in range(4)]  # noqa: RUF005
    filled = inpaint(model, np.array(rows))
    assert filled[:, :4].sum(axis=1).tolist() == [1] * 4
    assert filled[:, 4:].tolist() == [[0, 1, 0, 0]] * 4


def test_two_on_at_once_is_a_new_category(model):
    rows = np.array([[1, 1, 0, 0, 0, 0, 0, 0], [0] * 8, [1, 0, 0, 0, 0, 0, 0, 0]], float)
    assert model.description.unknown(rows).any(axis=1).tolist() == [True, True, False]
