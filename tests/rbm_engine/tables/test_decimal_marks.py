"""Text such as 2.500 follows the training file, or is refused."""

import io
import json

import numpy as np
import polars as pl
import pytest

from rbm_engine import RBM, Column, Dataset, Model, ReadOptions, Table, model_file, read_dataset, read_rows
from rbm_engine.data.dataset import pool
from rbm_engine.datasets import dataset_file
from rbm_engine.datasets.options import DatasetFiles
from rbm_engine.datasets.rows import rows_from_json
from rbm_engine.errors import InvalidInputError
from rbm_engine.tables.options import TableOptions
from service.csv_replies import to_csv

COLUMNS = (Column("sum", "real"), Column("count", "real"))
COMMAS = "sum;count\n1.911,25;5\n810,09;8\n"
UNLABELLED = ReadOptions(label_column="none")


def model_of(table):
    return Model((RBM.from_weights(np.zeros((1, table.width))),), table)


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="file"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return saved


@pytest.fixture
def sums(saved):
    def sums(content, trained, **options):
        model = model_of(Table(COLUMNS, decimal=trained))
        return read_rows(saved(content), model, TableOptions(**options)).cases[:, 0].tolist()

    return sums


@pytest.mark.parametrize(
    ("content", "by_comma", "by_point", "by_neither"),
    [
        ("sum\tcount\n2.500\t3\n", 2500, 2.5, None),
        ("sum\tcount\n2,500\t3\n", 2.5, 2500, None),
        ("sum;count\n2.500;3\n", 2500, None, None),
        ("sum;count\n2,500;3\n", 2.5, None, None),
        ("sum,count\n2.500,3\n", None, 2.5, 2.5),
        ('sum,count\n"2,500",3\n', None, 2500, None),
        ("sum\tcount\n2.500\t3\n0.750\t3\n", 2.5, 2.5, 2.5),
        ("sum\tcount\n2.500\t3\n0,75\t3\n", 2500, 2500, 2500),
        ("sum\tcount\tversion\n2.500\t3\t1.2\n", None, 2.5, 2.5),
        ("sum,count\n2.500,0.5\n", 2.5, 2.5, 2.5),
        ('[{"sum": "2.500", "count": 3}]', 2500, 2.5, None),
        ('[{"sum": "2.500,00", "count": 3}]', 2500, 2500, 2500),
        ('[{"sum": 2.125, "count": "3,5"}]', 2.125, 2.125, 2.125),
        pytest.param(parquet(sum=["2.500", None], count=[3, 4]), 2500, 2.5, None, id="parquet"),
    ],
)
def test_a_file_is_read_by_its_own_evidence_or_the_training_files(
    sums, content, by_comma, by_point, by_neither
):
    for trained, expected in [("comma", by_comma), ("point", by_point), (None, by_neither)]:
        if expected:
            assert sums(content, trained)[0] == expected
        else:
            with pytest.raises(InvalidInputError, match=r"'2.500'.*Set decimal"):
                sums(content, trained)


@pytest.mark.parametrize("content", ["sum,count\n2.500,3\n", '[{"sum": "2.500", "count": 3}]'])
def test_the_option_overrules_the_training_file(sums, content):
    assert sums(content, "point", decimal="comma") + sums(content, "comma", decimal="point") == [2500, 2.5]


def test_a_mark_far_down_a_file_counts(sums, saved):
    content = "sum;count\n" + "900;3\n" * 500 + "1.453;2\n"
    assert sums(content, "comma")[-1] == 1453
    with pytest.raises(InvalidInputError, match="Line 502"):
        read_dataset(saved(content), UNLABELLED)
    assert read_dataset(saved(content + "2,5;1\n"), UNLABELLED)[0].train.inputs[-2:, 0].tolist() == [
        1453,
        2.5,
    ]


@pytest.mark.parametrize("read", [Table.cases, lambda table, rows: rows_from_json(rows, table).cases])
def test_text_in_rows_follows_the_training_file(read):
    def sums(trained, *cells):
        return read(Table(COLUMNS, decimal=trained), [{"sum": cell, "count": 3} for cell in cells])[
            :, 0
        ].tolist()

    assert sums("comma", "2.500", "2.500,00", 2.125) == [2500, 2500, 2.125]
    assert sums("comma", "2.500") + sums("point", "2.500") + sums("point", "2,500") == [2500, 2.5, 2500]
    assert sums("comma", "2.500", "0.750") == [2.5, 0.75]
    with pytest.raises(InvalidInputError, match=r"Row 2.*'2.500'"):
        sums(None, 1, "2.500")


@pytest.mark.parametrize("names", [["sum"], ["sum", "count"]])
def test_a_csv_reply_can_be_sent_back(saved, names):
    reply = to_csv({"rows": [dict(zip(names, [-2.125, 3.0], strict=False))]})
    model = model_of(Table(COLUMNS[: len(names)], decimal="comma"))
    assert read_rows(saved(reply), model).cases[0, 0] == -2.125


@pytest.mark.parametrize(
    ("content", "options", "mark"),
    [
        (COMMAS, {}, "comma"),
        ("sum;count\n1.453;2\n914;1\n", {"decimal": "comma"}, "comma"),
        (json.dumps([{"sum": "1.911,25", "count": 5}, {"sum": "810,09", "count": 8}]), {}, "comma"),
        ("sum\tcount\n1.453\t2\n914\t1\n", {}, "point"),
        ("sum;count\n1453;2\n914;1\n", {}, None),
    ],
)
def test_the_mark_is_stored_with_the_data_and_the_model(saved, content, options, mark):
    dataset, _ = read_dataset(saved(content), ReadOptions(label_column="none", **options))
    table = pool([dataset_file.loads(dataset_file.dumps(dataset))] * 2).description
    assert model_file.loads(model_file.dumps(model_of(table))).description.decimal == mark


def test_the_test_file_follows_the_training_file(saved):
    files = DatasetFiles(saved(COMMAS), test=saved("sum\tcount\n2.500\t3\n", "test"))
    assert read_dataset(files, UNLABELLED)[0].test.inputs.tolist() == [[2500, 3]]


def test_text_in_a_data_frame_has_points():
    dataset = Dataset.from_arrays({"sum": ["2.500", "1.250"]})
    assert dataset.train.inputs[:, 0].tolist() == [2.5, 1.25]


def test_ids_and_categories_keep_their_marks(saved):
    table = Table((Column("sum", "real"), Column("size", "binary", ("1.5", "large"))), decimal="comma")
    rows = read_rows(saved("id;sum;size\n1.001;2.500;1,5\n"), model_of(table))
    assert (rows.ids, rows.cases.tolist()) == (["1.001"], [[2500, 0]])
    assert table.cases([["2.500", "1,5"]]).tolist() == [[2500, 0]]
