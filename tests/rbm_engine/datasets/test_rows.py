import numpy as np
import pytest

from rbm_engine import RBM, Column, Model, Table, read_rows
from rbm_engine.data.dataset import pool
from rbm_engine.data.inputs import describe
from rbm_engine.errors import InvalidInputError

TABLE = Table((Column("grade", "binary", ("Good", "Total")), Column("size", "real")))


@pytest.fixture
def rows(on_disk):
    def rows(text, table=TABLE, classes=()):
        model = Model((RBM.from_weights(np.zeros((1, table.width))),), table, classes=classes)
        return read_rows(on_disk(text), model)

    return rows


def test_every_row_keeps_its_place(rows):
    found = rows("grade,size\nGood,1.5\n,\nGood,\nTotal,0.2\n,\n,\n")
    np.testing.assert_array_equal(found.cases, [[0, 1.5], [np.nan, np.nan], [0, np.nan], [1, 0.2]])


def test_ids_come_back_as_they_were_written(rows):
    found = rows("size,CustomerID,grade\n1.5,007,good\n2.5,12345678901234567890,Odd\n")
    assert (found.id_column, found.ids) == ("CustomerID", ["007", "12345678901234567890"])
    assert found.cases[:, 0].tolist() == [0, -1]
    assert any("'grade'" in note and "'Odd'" in note and "line 3" in note for note in found.notes)


def test_names_that_are_numbers_are_a_header(rows):
    table = Table((Column("400", "real"), Column("450", "real")))
    assert rows("450,400\n1,2\n", table).cases.tolist() == [[2, 1]]


def test_without_a_header_a_spare_end_is_dropped_only_if_it_holds_classes(rows):
    table = describe(2, None, real_valued=True)
    assert rows("6,1.5,1\n1,2.5,0\n", table, (0, 1)).cases.tolist() == [[6, 1.5], [1, 2.5]]
    with pytest.raises(InvalidInputError, match="ignore_columns"):
        rows("0,1.5,1\n1,2.5,0\n", table, (0, 1))


def test_a_first_row_of_categories_is_no_header(rows):
    table = Table((Column("1", "binary", ("a", "b")), Column("2", "binary", ("c", "d"))))
    assert rows("a,c\nb,d\n", table).cases.tolist() == [[0, 0], [1, 1]]


def test_a_rescaled_table_meets_others_on_its_files_scale(read):
    text = "a,b,class\n2.5,10,x\n0.5,0,y\n"
    rescaled, plain = read(text, pixel_range="0,10")[0], read(text)[0]
    table = rescaled.description
    np.testing.assert_allclose(table.cases([{"a": 2.5, "b": 10}]), [[0.25, 1]])
    np.testing.assert_allclose(plain.with_description(table).train.inputs, rescaled.train.inputs)
    np.testing.assert_allclose(pool([rescaled, plain]).train.inputs, [[2.5, 10], [0.5, 0]] * 2)
    assert pool([rescaled, rescaled]).description == table


def test_a_category_that_is_a_number_is_known_however_it_is_padded(read, rows):
    text = "dose,class\n" + "0.10,x\n0.25,y\n1.50,x\n" * 4
    dataset, _ = read(text, categorical_columns="dose")
    assert rows(text, dataset.description).cases.ravel().tolist() == [0, 1, 2] * 4
    assert dataset.description.cases([[0.1], ["1.500"], ["15"]]).ravel().tolist() == [0, 2, -1]


@pytest.mark.parametrize("clock", ["", " 00:00:00", " 00:00:00.000000", "T00:00:00.000"])
def test_a_day_is_one_category_in_every_format(rows, clock):
    table = Table((Column("day", "binary", ("2020-01-01", "2020-06-01 00:00:00.000")),))
    text = f"day\n2020-01-01{clock}\n2020-06-01{clock}\n2020-06-01 00:00:01\n"
    assert rows(text, table).cases.ravel().tolist() == [0, 1, -1]


def test_a_test_file_of_another_precision_does_not_hide_a_gaps_code(read):
    text = "heat,class\n" + "1.5,x\n2.5,y\n3.25,x\n-99.9,y\n" * 5
    dataset, _ = read(text, test="heat,class\n-99.9,x\nNA,y\n2.5,y\n")
    assert dataset.count_gaps() == {"heat": 7}
