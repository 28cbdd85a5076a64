"""Gaps, categories, ids and scale."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from rbm_engine.data.dataset import UNLABELLED, Dataset
from rbm_engine.datasets import dataset_file
from rbm_engine.errors import InvalidInputError
from rbm_engine.tables.columns import Column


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
    assert any(error in note and "gaps" in note for note in reading.notes)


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


@pytest.mark.parametrize("header", ["", "class,roof,door\n"])
@pytest.mark.parametrize("delimiter", ",;\t ")
def test_a_table_of_words_alone(read, header, delimiter):
    text = (header + "hut,y,n\nbarn,n,y\nhut,y,y\nbarn,n,n\n").replace(",", delimiter)
    dataset, _ = read(text, label_column="first")
    assert dataset.classes == ("barn", "hut")
    assert [list(row.values()) for row in rows(dataset)] == [["y", "n"], ["n", "y"], ["y", "y"], ["n", "n"]]


def test_a_passenger_list(read):
    lines = (
        f'{n + 1},{n % 2},"Name{n}, Mr. A",{["male", "female"][n % 3 % 2]},{"" if n % 5 else n + 0.5},'
        f"{'PC ' * (n % 4 == 0)}{17000 + n},2024-01-{n % 28 + 1:02},\n"
        for n in range(50)
    )
    text = "PassengerId,Survived,Name,Sex,Age,Ticket,Date,Cabin\n" + "".join(lines)
    dataset, reading = read(text, label_column="Survived")
    assert dataset.description.names == ["Sex", "Age"]
    assert [(c.name, c.kind, c.gaps) for c in reading.columns if c.kind != "left_out"] == [
        ("Survived", "label", 0),
        ("Sex", "binary", 0),
        ("Age", "real", 40),
    ]
    remarks = {c.name: c.remark for c in reading.columns}
    for name, reason in {
        "PassengerId": "name the rows",
        "Cabin": "empty",
        "Date": "dates",
        "Name": "text",
        "Ticket": "codes",
    }.items():
        assert reason in remarks[name]
        assert any(name in note and reason in note for note in reading.notes)
    assert reading.columns[3].examples == ["male", "female"]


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
    assert (dataset.width, reading.columns[0].kind) == (2, "left_out")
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
    assert sum(lines.count for lines in reading.lines_left_out) == footer.count("\n")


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


@pytest.mark.parametrize("header", ["a,b,class\n", '"a","b","class"\n'])
def test_joined_files_repeat_their_header(read, header):
    dataset, _ = read(header + "1,2,x\n3,4,y\n" + header + "5,6,x\n")
    assert (dataset.classes, dataset.train.inputs.tolist()) == (("x", "y"), [[1, 2], [3, 4], [5, 6]])


def test_remarks_are_not_the_label(read):
    dataset, _ = read("size,kind,Remarks\n1.5,oak,checked\n2.5,elm,redo\n3.5,oak,checked\n")
    assert (dataset.description.names, dataset.classes) == (["size", "Remarks"], ("elm", "oak"))


TEMPERATURES = [round(15 + n * 0.37, 2) for n in range(40)]


@pytest.mark.parametrize(
    ("cells", "options", "gaps"),
    [
        ([-999, -999, *TEMPERATURES], {}, 2),
        ([9999, 9999, *TEMPERATURES], {}, 2),
        ([-200, -200, *TEMPERATURES], {}, 2),
        ([99, 99, 1, 2, 3, 4, 5], {}, 2),
        ([-999, -999, 30_000, 52_000, 81_000], {}, 2),
        ([-999, -999, *TEMPERATURES], {"missing_values": "none"}, 0),
        ([-1, 7.1, *TEMPERATURES], {"missing_values": [-1, 7.1]}, 2),
        (["n.d."] * 50 + TEMPERATURES, {}, 50),
        (["oops", *TEMPERATURES], {}, 1),
        (["inf", "**", *TEMPERATURES], {}, 2),
        ([0, 0, *(1000 + n for n in TEMPERATURES)], {}, 0),
        ([99, 99, 60, 75, 88], {}, 0),
    ],
)
def test_codes_and_rare_words_among_numbers_are_gaps(read, cells, options, gaps):
    dataset, reading = column(read, cells, **options)
    assert (reading.columns[1].kind, reading.columns[1].gaps) == ("real", gaps)
    assert bool(options or not gaps) != any(str(cells[0]) in note for note in reading.notes)
    table = dataset_file.loads(dataset_file.dumps(dataset)).description
    assert np.isnan(table.cases([{"size": 1, "it": cells[0]}])[0, 1]) == bool(gaps)


def test_a_model_takes_its_codes_for_gaps_in_arrays_too(read):
    table = column(read, [-999, -999, *TEMPERATURES])[0].description
    np.testing.assert_array_equal(table.cases(np.array([-999.0, -999.0])), [[-999, np.nan]])


def test_a_declared_word_is_no_category(read):
    table = column(read, ["red", "Refused", "blue", "green"], missing_values="refused")[0].description
    assert table.columns[1].values == ("blue", "green", "red")


def test_digits_with_leading_zeros_are_codes(read):
    table = column(read, ["94110", "02139", "00901"] * 3)[0].description
    assert table.columns[1].values == ("00901", "02139", "94110")
    assert table.cases([[1, 2139], [1, "02139"]])[:, 1].tolist() == [1, 1]


def test_a_unit_is_dropped_only_if_it_never_varies(read):
    dataset, _ = column(read, [f"{n}.5 mm" for n in range(9)])
    assert dataset.train.inputs[:, 1].tolist() == [n + 0.5 for n in range(9)]
    assert dataset.description.cases([[1, "3 mm"], [1, 4]])[:, 1].tolist() == [3, 4]
    with pytest.raises(InvalidInputError, match="'3 cm'"):
        dataset.description.cases([[1, "3 cm"]])
    assert column(read, [f"{n}.5 {'mc'[n % 2]}m" for n in range(9)])[1].columns[1].kind == "left_out"


def test_an_id_is_known_by_its_values_as_well_as_its_name(read, saved):
    lines = [[n % 7, n / 8, 7142446358463207 + 9876543211 * n, 3 * n, "ab"[n % 2]] for n in range(20)]
    dataset, _ = read(saved.table([["age", "index", "card", "row_id", "class"], *lines]))
    assert dataset.description.names == ["age", "index"]


def test_off_is_one_category_however_it_is_written(read):
    assert column(read, ["off", "Off", "OFF", "off", "on", "ON", "on"])[0].description.columns[1].values == (
        "off",
        "on",
    )


def test_a_data_frame_warns_of_what_it_leaves_out():
    with pytest.warns(UserWarning, match="'name'"):
        dataset = Dataset.from_arrays({"name": [f"car {n}" for n in range(40)], "heat": TEMPERATURES})
    assert dataset.description.names == ["heat"]
