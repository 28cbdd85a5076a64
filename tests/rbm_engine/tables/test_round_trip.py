"""A random table comes back the same from every format that pandas and Polars write."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from rbm_engine import RBM, Dataset, Model, read_rows

WORDS = ["oak", "elm, old", 'the "big" one', "São Paulo", "a;b", "<=50K", "#1", "two words"]
COLUMNS = {
    "fractions": ("real", lambda random, count: random.normal(0, 50, count).round(2) + 0.0625),
    "amounts": ("real", lambda random, count: random.integers(-500, 90_000, count)),
    "flags": ("binary", lambda random, count: np.arange(count) % 2),
    "truths": ("binary", lambda random, count: np.arange(count) % 3 == 0),
    "words": ("categorical", lambda random, count: np.resize(random.permutation(WORDS)[:4], count)),
    "codes": ("categorical", lambda random, count: np.resize(["02139", "94110", "00901"], count)),
}


def by_pandas(method, **options):
    def write(columns):
        frame = pd.DataFrame(columns)
        frame.index = 3 * frame.index + 7  # as after a filter
        getattr(frame, method)(file := io.BytesIO(), **options)
        return file.getvalue()

    return write


def by_polars(method, **options):
    def write(columns):
        getattr(pl.DataFrame(columns), method)(file := io.BytesIO(), **options)
        return file.getvalue()

    return write


WRITERS = {
    "pandas csv": by_pandas("to_csv"),
    "pandas csv, European": by_pandas("to_csv", index=False, sep=";", decimal=",", encoding="cp1252"),
    "pandas tsv, UTF-16": by_pandas("to_csv", index=False, sep="\t", encoding="utf-16", na_rep="NA"),
    "pandas parquet": by_pandas("to_parquet"),
    "pandas xlsx": by_pandas("to_excel", engine="openpyxl"),
    "pandas json lines": by_pandas("to_json", orient="records", lines=True),
    **{
        f"pandas json, {orient}": by_pandas("to_json", orient=orient)
        for orient in ("columns", "index", "records", "split", "table")
    },
    "polars csv": by_polars("write_csv"),
    "polars csv, quoted": by_polars("write_csv", quote_style="always", separator="|"),
    "polars parquet": by_polars("write_parquet"),
    "polars json": by_polars("write_json"),
    "polars json lines": by_polars("write_ndjson"),
    "polars xlsx": by_polars("write_excel"),
}


@st.composite
def tables(draw):
    """The cells of each column, with a few gaps in any row, the first too; and each column's kind."""
    random, count = np.random.default_rng(draw(st.integers(0, 2**16))), draw(st.integers(14, 30))
    columns, kinds = {}, []
    for place, name in enumerate(["fractions", *draw(st.lists(st.sampled_from(list(COLUMNS)), max_size=5))]):
        kind, make = COLUMNS[name]
        gaps = draw(st.sets(st.integers(0, count - 1), max_size=2 * bool(place)))
        cells = make(random, count).tolist()
        columns[f"{name} {place}"] = [None if row in gaps else cell for row, cell in enumerate(cells)]
        kinds.append(kind)
    return columns, kinds


def assert_same(table, cases, columns, kinds):
    assert (table.names, [column.kind for column in table.columns]) == (list(columns), kinds)
    for name, cells in columns.items():
        found = [row[name] for row in table.rows(cases)]
        if name.startswith("truths"):  # a workbook or a column with gaps may hold them as 0 and 1
            found = [cell if cell is None else str(cell).lower() in ("true", "1") for cell in found]
        assert found == [pytest.approx(cell, rel=1e-6) if type(cell) is float else cell for cell in cells]


@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=6, derandomize=True, phases=[Phase.generate])
@given(tables())
def test_a_table_comes_back_with_its_rows_and_kinds(read, on_disk, writer, table):
    file = WRITERS[writer](table[0])
    dataset, _ = read(file, label_column="none")
    assert_same(dataset.description, dataset.train.inputs, *table)
    weights = np.zeros((1, dataset.description.units("binary").size))
    asked = read_rows(on_disk(file), Model((RBM.from_weights(weights),), dataset.description))
    assert_same(dataset.description, asked.cases, *table)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, dict])
@settings(max_examples=6, derandomize=True, phases=[Phase.generate])
@given(tables())
def test_a_data_frame_is_read_as_its_file_is(read, form, table):
    dataset = Dataset.from_arrays(form(table[0]))
    assert_same(dataset.description, dataset.train.inputs, *table)
    from_file = read(WRITERS["polars csv"](table[0]), label_column="none")[0].description
    assert_same(from_file, from_file.cases(form(table[0])), *table)
