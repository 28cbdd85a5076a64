"""Every format and encoding of a table gives the same data set."""

import datetime
import gzip
import io
import json

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.formats import looks_like_table
from rbm_engine.tables.columns import Column

NAMES = ["größe", "town", "class"]
CELLS = [[1.5, "São Paulo", "oak"], [None, "a, b", "elm"], [3.0, None, "oak"], [4.25, "€", "elm"]]
TEXT = 'größe,town,class\r\n1.5,São Paulo,oak\r\n,"a, b",elm\r\n3,,oak\r\n4.25,€,elm\r\n'
ARFF = "% A remark, on trees\n" * 400 + (
    "@RELATION trees\n@attribute größe numeric\n@attribute 'town' string\n@attribute class {oak, elm}\n"
    "@data\n1.5,'São Paulo',oak\n?, 'a, b', elm\n% a remark\n{0 3, 1 ?, 2 oak}\n4.25,€,elm\n"
)


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


FORMS = {
    "utf-8": lambda _: TEXT,
    "utf-16": lambda _: TEXT.encode("utf-16"),
    "utf-16, big-endian": lambda _: ("\ufeff" + TEXT).encode("utf-16-be"),
    "windows-1252": lambda _: TEXT.encode("cp1252"),
    "windows-1252, gzip": lambda _: gzip.compress(TEXT.encode("cp1252")),
    "xlsx": lambda save: save.xlsx(data=[NAMES, *CELLS]),
    "xlsx with a title and a margin": lambda save: save.xlsx(
        notes=[["Read me"]], data=[[], [None, "Trees"], [], *([None, *row] for row in (NAMES, *CELLS))]
    ),
    "parquet": lambda _: parquet(pl.DataFrame(CELLS, NAMES, orient="row")),
    "arff": lambda _: ARFF,
    "arff with CR": lambda _: ARFF.replace("\n", "\r"),
    "json records": lambda _: json.dumps([dict(zip(NAMES, row, strict=True)) for row in CELLS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, saved, form):
    dataset, _ = read(FORMS[form](saved))
    assert dataset.description.rows(dataset.train.inputs) == [
        dict(zip(NAMES[:2], row[:2], strict=True)) for row in CELLS
    ]
    assert (dataset.classes, dataset.train.labels.tolist()) == (("elm", "oak"), [1, 0, 1, 0])


@given(
    st.text("abéüß€µ°½", min_size=1, max_size=8), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
)
def test_any_western_text_is_decoded_as_it_was_encoded(read, word, encoding):
    assert read(f"size,class\n1.5,<{word}>\n".encode(encoding))[0].classes == (f"<{word}>",)


def test_an_accent_deep_in_a_file_decides_its_encoding(read):
    assert read(("size,class\n" + "1.5,oak\n" * 150_000 + "2.5,é\n").encode("cp1252"))[0].classes == (
        "oak",
        "é",
    )


def test_a_workbooks_errors_dates_and_sheets(read, saved):
    day = datetime.date(2024, 1, 31)
    book = saved.xlsx(
        small=[["a"], [1.5]], large=[["a", "day", "class"], [1.5, day, "#DIV/0!"], ["#N/A", day, 2]]
    )
    dataset, reading = read(book)
    assert (dataset.classes, dataset.count_gaps(), dataset.description.columns[1].values) == (
        (2,),
        {"a": 1},
        ("2024-01-31",),
    )
    assert "'small'" in reading.notes[0]
    assert read(book, sheet="small")[0].width == 1
    with pytest.raises(InvalidInputError, match="'small', 'large'"):
        read(book, sheet="other")


def test_a_workbooks_dates_are_those_of_a_csv_and_another_spelling_is_noted(read, saved):
    rows = [[day * 1.5, datetime.date(2024, 1, day % 3 + 1), day % 2] for day in range(12)]
    rows.insert(0, ["size", "day", "class"])
    book, text = read(saved.xlsx(data=rows))[0], read(saved.table(rows))[0]
    assert book.description == text.description
    assert book.train.inputs.tolist() == text.train.inputs.tolist()
    _, reading = read(saved.xlsx(data=rows), test="size,day,class\n1.5,02/01/24,0\n")
    note = "In column 2 ('day'), these are new, and count as gaps: '02/01/24'. The first is on line 2."
    assert note in reading.notes


def test_a_merged_cell_belongs_to_each_of_its_rows(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("C3", ["size", 1.5, 2.5, 3.5, 4.5])
        sheet.write_column("D3", ["class", None, None, None, "elm"])
        sheet.merge_range("D4:D5", "oak")
    assert read(file.getvalue())[0].train.labels.tolist() == [1, 1, -1, 0]


def test_categories_that_a_format_declares_stay_categories(read):
    arff = "@relation r\n@attribute a {1,2,3}\n@attribute b real\n@attribute k {4,5}\n"
    arff += "@data\n1,2,4\n3,5,5\n2,9,4\n"
    dataset, _ = read(arff)
    assert (dataset.description.columns[0], dataset.classes) == (
        Column("a", "categorical", (1, 2, 3)),
        (4, 5),
    )


def test_what_cannot_be_a_table_is_refused(read, saved):
    for file, message in [
        (parquet(pl.DataFrame({"a": [[1]]})), "hold lists"),
        (parquet(pl.DataFrame({"a": [1]}))[:-9], "damaged"),
        (ARFF + "1,a,oak,extra\n", "Line 411"),
        ('[{"a": [1]}]', "hold lists"),
        ('[{"a": 1, "b": 2}, {"a": 1, "b": 2, "a": 3}]', "'a' is repeated"),
        ('// exported\n{"a": 1, "b": 2}\n{"a": 3, "b": 4}', "not valid JSON"),
        (saved.xlsx(empty=[]), "no rows"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            read(file)


def test_a_small_file_cannot_ask_for_a_vast_table(read, saved):
    far_apart = saved.xlsx(data=[[1], *[[]] * 100_000, [*[None] * 10_000, 1]])
    repeated = parquet(pl.select(pl.repeat(0, 2_000_000)))
    for file in (far_apart, repeated):
        with pytest.raises(LimitError, match="RBM_MAX"):
            read(file, limits={"max_array_values": 1_000_000})


def test_another_encoding_is_noted_and_can_be_named(read):
    file = "вес,label\n1.5,да\n2.5,нет\n"
    assert "Windows-1252" in read(file.encode("cp1251"))[1].notes[0]
    assert read(file.encode("cp1251"), encoding="cp1251")[0].classes == ("да", "нет")
    assert not any("encoding" in note for note in read(file.encode("utf-8-sig"))[1].notes)
    with pytest.raises(InvalidInputError, match="set encoding"):
        read("重さ,label\n1.5,合格\n".encode("cp932"))
    with pytest.raises(ValueError, match="text encoding"):
        read(file, encoding="zlib")


def test_no_type_of_column_makes_a_parquet_file_damaged(read):
    columns = {
        "when": pd.date_range("2024-01-01", periods=12, tz="+05:30"),
        "month": pd.period_range("2024", periods=12, freq="M"),
        "tags": [[1, 2]] * 12,
        "blob": [b"\xff\xfe"] * 12,
        "wait": pd.to_timedelta(range(3, 15), "min"),
        "word": [b"oak", b"elm"] * 6,
        "essay": ["a\n" * 250, "b"] * 6,
        "grade": pd.Categorical([10, 20, 30] * 4),
    }
    dataset, reading = read(pd.DataFrame(columns, index=range(50, 2, -4)).to_parquet(index=True))
    assert [c.name for c in reading.columns if c.kind == "left_out"] == ["when", "month", "tags", "blob", "9"]
    first = dataset.description.rows(dataset.train.inputs)[0]
    assert (first["wait"], first["word"], dataset.classes) == (180, "oak", (10, 20, 30))


def test_json_by_columns_and_by_rows_without_names(read):
    for file in ('{"size": [1.5, null], "class": ["a", "b"]}', '[[1.5, "a"], [null, "b"]]'):
        dataset, _ = read(file)
        assert (dataset.train.inputs[0].tolist(), dataset.classes) == ([1.5], ("a", "b"))
    with pytest.raises(InvalidInputError, match="null"):
        read('[{"size": NaN}]')


def test_arff_as_weka_specifies_it(read):
    dataset, _ = read(
        "@relation t\n@attribute\tsize\tinteger [1,10]\n@attribute 'the day' date \"yyyy-MM-dd HH:mm\"\n"
        "@attribute class{a, 'it\\'s'}\n@data\n1.5\t'2024-01-31 10:00'\t'it\\'s' % why\n2,?,a, {3}\n{1 ?}\n"
    )
    assert dataset.train.inputs[:, 0].tolist() == [1.5, 2, 0]
    assert (dataset.classes, dataset.train.labels.tolist()) == (("a", "it's"), [1, 0, 0])


def test_formulas_that_were_never_computed_are_gaps(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["size", 1.5, 2.5, 0])
        sheet.write_column("B1", ["twice", 3, "=2*A3", 0])
        sheet.write_blank("XFD1000000", None, workbook.add_format({"bold": True}))
    dataset, reading = read(file.getvalue())
    assert dataset.count_gaps() == {"twice": 1}
    assert "formulas" in reading.notes[0]


@pytest.mark.parametrize("file", [b"P5 2 2 255\n1,\n2", b"P5\n# made by hand\n2 2\n255\n,,\n,"])
def test_a_netpbm_picture_is_never_a_table(read, file):
    assert not looks_like_table(file)
    with pytest.raises(InvalidInputError, match="picture"):
        read(file)
