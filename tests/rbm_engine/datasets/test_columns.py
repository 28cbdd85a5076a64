"""Gaps, categories, ids and scale."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from rbm_engine.data.columns import Column
from rbm_engine.data.dataset import UNLABELLED, Dataset
from rbm_engine.errors import InvalidInputError


def rows(dataset, split="train"):
    return dataset.description.rows(dataset.splits[split].inputs)


def column(read, cells, **options):
    """One column of a table whose other columns are plain."""
    lines = (f"{n % 3}.5,{cell},{'ab'[n % 2]}\n" for n, cell in enumerate(cells))
    return read("size,it,class\n" + "".join(lines), **options)


@pytest.mark.parametrize(
    "gap", ["", " ", "?", "NA", "n/a", "NaN", "null", "#N/A", "#DIV/0!", "#WERT!", "-", "None"]
)
def test_a_gap_among_numbers(read, gap):
    dataset, _ = column(read, [2.5, gap, 4.5, gap])
    assert [row["it"] for row in rows(dataset)] == [2.5, None, 4.5, None]
    assert dataset.count_gaps() == {"it": 2}


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#NAME?", "#REF!", "Err:502"])
@pytest.mark.parametrize("options", [{}, {"unlabelled": "todo"}])
def test_a_spreadsheet_error_is_never_a_class_or_a_comment(read, error, options):
    dataset, reading = read(f"class,size\noak,1.5\n{error},2.5\nelm,3.5\n{error},{error}\n", **options)
    assert (dataset.classes, dataset.train.labels.tolist()) == (
        ("elm", "oak"),
        [1, UNLABELLED, 0, UNLABELLED],
    )
    assert f"Spreadsheet errors were read as gaps: '{error}'." in reading.notes


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["red", "blue", "none", "?"], "categorical", ("blue", "none", "red")),
        (["y", "n", "y", ""], "binary", ("n", "y")),
        (["Male", "MALE", "Male", "female.", "female", "female"], "binary", ("Male", "female")),
        (["AA", "Aa", "aa", "AA"], "categorical", ("AA", "Aa", "aa")),
        (["2", "4.0", "5more", "4", "5more"], "categorical", ("2", "4", "5more")),
        (["#f00", "#0f0", "#00f"], "categorical", ("#00f", "#0f0", "#f00")),
        (['"a, b"', '"c\nd"', '"e ""f"""'], "categorical", ("a, b", "c d", 'e "f"')),
        (["x", "", "x", ""], "binary", ("(blank)", "x")),
        ([0, 1, 1, ""], "binary", (0, 1)),
        ([0, 1, 2, 1], "real", ()),
        ([0.1, 0.9, 0.5], "real", ()),
    ],
)
def test_a_columns_kind(read, cells, kind, values):
    assert column(read, cells)[0].description.columns[1] == Column("it", kind, values)


def test_numbers_can_be_declared_categories(read):
    dataset, _ = column(read, [30, 10, 20, ""], categorical_columns="it")
    assert dataset.description.columns[1] == Column("it", "categorical", (10, 20, 30))
    assert [row["it"] for row in rows(dataset)] == [30, 10, 20, None]


def test_a_category_that_first_appears_deep_in_a_file(read):
    dataset, _ = column(read, [2, 4] * 10_000 + ["5more"] * 500)
    assert [row["it"] for row in rows(dataset)] == ["2", "4"] * 10_000 + ["5more"] * 500


@pytest.mark.parametrize("cells", [[1.5, "oops", 2.5], [f"{n}.5 mm" for n in range(9)]])
def test_faulty_numbers_do_not_become_categories(read, cells):
    with pytest.raises(InvalidInputError, match=r"Line [23], column 2 \('it'\).*a number is expected"):
        column(read, cells)


@pytest.mark.parametrize("header", ["", "class,roof,door\n"])
@pytest.mark.parametrize("delimiter", ",;\t ")
def test_a_table_of_words_alone(read, header, delimiter):
    text = (header + "hut,y,n\nbarn,n,y\nhut,y,y\nbarn,n,n\n").replace(",", delimiter)
    dataset, _ = read(text, label_column="first")
    assert dataset.classes == ("barn", "hut")
    assert [list(row.values()) for row in rows(dataset)] == [["y", "n"], ["n", "y"], ["y", "y"], ["n", "n"]]


def test_several_columns_of_words_need_the_labels_named(read):
    with pytest.raises(InvalidInputError, match=r"'roof', 'kind'.*label_column"):
        read("roof,size,kind\ny,1.5,hut\nn,2.5,barn\n")


def test_a_passenger_list(read):
    lines = (
        f'{n + 1},{n % 2},"Name{n}, Mr. A",{["male", "female"][n % 3 % 2]},{"" if n % 5 else n + 0.5},'
        f"{'PC ' * (n % 4 == 0)}{17000 + n},2024-01-{n % 28 + 1:02},\n"
        for n in range(50)
    )
    text = "PassengerId,Survived,Name,Sex,Age,Ticket,Date,Cabin\n" + "".join(lines)
    dataset, reading = read(text, label_column="Survived")
    assert dataset.description.names == ["Sex", "Age"]
    assert reading.notes[1:] == [
        "These columns only name the rows, and were left out: 'PassengerId'.",
        "These columns are empty, and were left out: 'Cabin'.",
        "These columns hold dates, not numbers such as a month or an age, and were left out: 'Date'.",
        "These columns hold free text, not categories, and were left out: 'Name', 'Ticket'.",
    ]


@pytest.mark.parametrize("form", ["{}.02.2024", "2/{}/24 9:30 AM", "2024-02-{} 09:30:00", "{}-Feb-24"])
def test_dates_are_left_out_as_dates(read, form):
    _, reading = read(
        "size,day\n" + "".join(f"{n}.5,{form.format(n)}\n" for n in range(10, 29)), label_column="none"
    )
    assert "hold dates" in reading.notes[-1]


def test_record_numbers_are_left_out_but_amounts_are_not(read, saved):
    records = np.random.default_rng(0).integers(10**6, 2 * 10**6, 20)
    rest = [[n % 7, n % 5, "ab"[n % 2]] for n in range(20)]
    file = saved.table([first, *row] for first, row in zip(records, rest, strict=True))
    dataset, reading = read(file)
    assert (dataset.width, reading.notes[1]) == (2, "These columns only name the rows, and were left out: 1.")
    assert read(file, ignore_columns="none")[0].width == 3
    assert (
        read(saved.table([first // 100 * 100, *row] for first, row in zip(records, rest, strict=True)))[
            0
        ].width
        == 3
    )


@pytest.mark.parametrize(
    "footer", ["Total,4,9\n", "Source: our own survey\n", "Sum,4,9\n,,\nMade in 2024,,\n"]
)
def test_totals_and_remarks_below_the_table_are_no_cases(read, footer):
    dataset, reading = read("class,a,b\noak,1.5,4\nelm,2.5,5\n" + footer)
    assert (dataset.classes, len(dataset.train)) == (("elm", "oak"), 2)
    assert "total or a remark" in reading.notes[1]


@pytest.mark.parametrize("header", ["kind,2019,2020", "class,400.5,410.5"])
def test_a_header_of_numbers(read, header):
    assert read(f"{header}\noak,1.5,4\nelm,2.5,5\n")[0].description.names == header.split(",")[1:]


def test_a_first_row_of_mostly_gaps_is_a_case(read):
    assert len(read("oak,,,\nelm,1.5,2,3\noak,2.5,3,4\n")[0].train) == 3


def test_quoted_labels_lose_their_quotes(read):
    assert read("0.5,2.5,'-1'\n1.5,3.5,'1'\n")[0].classes == (-1, 1)


def test_a_test_file_has_the_training_files_categories_and_classes(read):
    train = "colour,size,class\nred,1.5,low\nblue,2.5,high\ngreen,0.5,low\n"
    dataset, reading = read(train, test="id,size,colour,class\n1,3.5,green,high.\n2,4.5,mauve,low.\n")
    assert rows(dataset, "test") == [{"colour": "green", "size": 3.5}, {"colour": None, "size": 4.5}]
    assert (len(dataset.classes), dataset.test.labels.tolist()) == (2, [0, 1])
    assert any("'mauve'" in note for note in reading.notes)


RANDOM = np.random.default_rng(0)
TABLES = {
    "survey": RANDOM.random((300, 100)) < RANDOM.random((300, 1)),
    "survey in ten parts": RANDOM.random((300, 100)) < RANDOM.random((300, 10)).repeat(10, axis=1),
    "genotypes": RANDOM.binomial(2, 0.3, (20, 100)),
    "time series": np.tanh(RANDOM.normal(size=(300, 64)).cumsum(axis=1)),
    "bytes": RANDOM.integers(256, size=(300, 256)),
    "two columns in −1..1": np.array([[-1, 0.5], [0.25, 1]]),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_not_taken_for_pictures_or_scaled(read, saved, name):
    dataset, reading = read(saved.npy(TABLES[name]), label_column="none")
    assert (dataset.image_shape, reading.pixel_range) == (None, None)
    np.testing.assert_allclose(dataset.train.inputs, TABLES[name], rtol=1e-6)


@pytest.mark.parametrize("shape", [(8, 8), (10, 10), (20, 16), (12, 18)])
@pytest.mark.parametrize("count", [3, 300])
def test_flat_rows_whose_neighbours_correlate_are_pictures(read, saved, shape, count):
    blobs = gaussian_filter(np.random.default_rng(0).normal(size=(count, *shape)), (0, 1, 1)) > 0
    flat = blobs.reshape(count, -1)
    assert read(saved.npy(flat * 255), label_column="none")[0].image_shape == shape
    assert Dataset.from_arrays(flat).image_shape == shape


@pytest.mark.parametrize(
    ("name", "label", "cases", "width", "gaps"),
    [
        ("credit.csv", "default", 1000, 20, 0),
        ("house-votes-84.data", "first", 435, 16, 392),
        ("ionosphere.csv", "last", 351, 34, 0),
        ("mushrooms.csv", "first", 8124, 22, 2480),
        ("penguins.csv", "first", 344, 6, 19),
        ("pima.csv", "last", 768, 8, 0),
    ],
)
def test_public_tables_need_only_their_labels_column(read, shared_data, name, label, cases, width, gaps):
    dataset, _ = read((shared_data / "tables" / name).read_bytes(), label_column=label)
    assert (len(dataset.train), dataset.width, sum(dataset.count_gaps().values())) == (cases, width, gaps)


def test_a_blank_tick_box_is_a_no(read):
    assert [row["it"] for row in rows(column(read, ["yes", "", "yes", "?"])[0])] == [
        "yes",
        "(blank)",
        "yes",
        None,
    ]


def test_na_among_words_is_a_gap_unless_the_column_is_declared(read):
    cells = ["NA", "EU", "APAC", "NA"]
    assert "NA is a gap" in column(read, cells)[1].notes[1]
    assert [row["it"] for row in rows(column(read, cells, categorical_columns="it")[0])] == cells


def test_dates_written_as_numbers_stay_apart(read):
    days = list(range(20240101, 20240129))
    assert [row["it"] for row in rows(column(read, days)[0])] == days


def test_a_headed_column_of_large_amounts_is_an_input(read):
    lines = "".join(f"{123457 + 7919 * n},{'ab'[n % 2]}\n" for n in range(30))
    assert read("income,class\n" + lines)[0].description.names == ["income"]


@pytest.mark.parametrize("row", ["{age},{sex},{outcome}", "{sex},{age},{outcome}", "{outcome},{sex},{age}"])
def test_a_lone_column_of_words_is_not_taken_for_the_label_beside_an_outcome(read, row):
    lines = [row.format(age=20.5 + n, sex="mf"[n % 2], outcome=n // 5) for n in range(10)]
    with pytest.raises(InvalidInputError, match="label_column"):
        read("\n".join(lines))


@pytest.mark.parametrize("header", ["a,b,class\n", '"a","b","class"\n'])
def test_joined_files_repeat_their_header(read, header):
    dataset, _ = read(header + "1,2,x\n3,4,y\n" + header + "5,6,x\n")
    assert (dataset.classes, dataset.train.inputs.tolist()) == (("x", "y"), [[1, 2], [3, 4], [5, 6]])


def test_remarks_are_neither_inputs_nor_labels(read):
    dataset, _ = read("size,kind,Remarks\n1.5,oak,checked\n2.5,elm,redo\n3.5,oak,checked\n")
    assert (dataset.description.names, dataset.classes) == (["size"], ("elm", "oak"))
