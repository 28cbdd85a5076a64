import subprocess
import sys

import numpy as np
import pytest

import rbm_engine
from rbm_engine import RBM, Dataset, EngineError, TrainingOptions, log_partition, score, train
from tests.toy_data import bars, quick


def test_every_name_is_there_and_none_is_loaded_early():
    assert all(getattr(rbm_engine, name) is not None for name in rbm_engine.__all__)
    subprocess.run(
        [sys.executable, "-c", "import sys, rbm_engine; assert 'numpy' not in sys.modules"], check=True
    )


def test_lists_do_as_well_as_arrays():
    data = bars()
    images, names = data.train.inputs.reshape(-1, 4, 4).tolist(), [data.classes[i] for i in data.train.labels]
    model = train(Dataset.from_arrays(images, names), quick())
    assert model.image_shape == (4, 4)
    assert model.classes[model.predict(images[0]).indices[0]] == "top"
    assert model.decode(model.encode(images[:2]).tolist()).shape == (2, 16)
    assert np.isfinite(score(model, images, log_partition(model.rbms[0]).log_z).log_likelihood).all()
    assert log_partition(RBM.from_weights([[0, 0, 0]], hidden_bias=[0])).log_z == pytest.approx(np.log(16))


def test_reprs_are_short():
    data = bars()
    model = train(data, quick())
    assert (
        repr(model)
        == "Model(Pictures(shape=(4, 4), real_valued=False), hidden_units=[12, 10], Network of 3 classes)"
    )
    assert repr(TrainingOptions(seed=3)) == "TrainingOptions(seed=3)"
    assert max(len(repr(each)) for each in (data, data.train, model.rbms, model.classifier)) < 200


def test_from_arrays_describes_a_table_and_its_labels():
    rows = [
        {"size": 2.5, "colour": "red", "ripe": 1},
        {"size": None, "colour": "green", "ripe": 0},
        {"size": 4, "colour": "blue"},
    ]
    data = Dataset.from_arrays(rows, [7.0, None, 3], test=([[1, "pink", 0]], [9]))
    assert [column.kind for column in data.description.columns] == ["real", "categorical", "binary"]
    np.testing.assert_array_equal(data.train.inputs, [[2.5, 2, 1], [np.nan, 1, 0], [4, 0, np.nan]])
    assert (data.classes, data.train.labels.tolist(), data.test.labels.tolist()) == (
        (3, 7, 9),
        [1, -1, 0],
        [2],
    )


@pytest.mark.parametrize(
    ("inputs", "labels", "cause"),
    [
        ([[1, 2], [3]], None, "Row 2"),
        ([], None, "one or more rows"),
        ([[1], [2]], [0.5, "one"], "not a class"),
        ([[1], [2]], [1, "one"], "kinds of label"),
        ([[1], [2]], [[1, 0], [0, 1]], "one label for each"),
    ],
)
def test_from_arrays_names_what_it_cannot_take(inputs, labels, cause):
    with pytest.raises(EngineError, match=cause):
        Dataset.from_arrays(inputs, labels)


def test_from_arrays_reads_cells_as_the_file_readers_do():
    rows = [["1.5", "Red"], ["?", "red "], ["1,200", "Red"], ["NA", "blue"]]
    data = Dataset.from_arrays(rows)
    assert data.description.rows(data.train.inputs) == [
        {"1": number, "2": colour}
        for number, colour in [(1.5, "Red"), (None, "Red"), (1200, "Red"), (None, "blue")]
    ]
    assert Dataset.from_arrays([[number] for number in [*range(50), "oops"]]).count_gaps() == {"1": 1}
