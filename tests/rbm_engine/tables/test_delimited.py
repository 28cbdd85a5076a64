import bz2
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbm_engine.errors import InvalidInputError

HEADER = "label," + ",".join(f"p{index}" for index in range(256)) + "\n"
NUMBERED = ",".join(map(str, range(257))) + "\n"


def each_line(text, change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


SPELLINGS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": lambda text: text.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": lambda text: text.replace(",", " ").replace(".", ","),
    "quoted decimal commas": lambda text: each_line(
        text, lambda _, line: '"' + line.replace(",", '","').replace(".", ",") + '"'
    ),
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "aligned with spaces": lambda text: each_line(text, lambda _, line: f"  {line.replace(',', '   ')} "),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": lambda text: text.rstrip(),
    "header": lambda text: HEADER + text,
    "header in a comment": lambda text: "# " + HEADER + text,
    "numbered header": lambda text: NUMBERED + text,
    "title": lambda text: "Digits, scanned in 2024\n" + text,
    "title and header": lambda text: "My digits\n\n" + HEADER + text,
    "padded title": lambda text: "My digits" + "," * 256 + "\n" + HEADER + text,
    "title over spaces": lambda text: "Digits 2024\n" + text.replace(",", " "),
    "comments": lambda text: "# 30 257\n" * 100 + text + "# end\n",
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n \n"),
    "empty rows": lambda text: text + ("," * 256 + "\n") * 3,
    "closing delimiters": lambda text: text.replace("\n", ",\n"),
    "closing delimiters, not in the header": lambda text: HEADER + text.replace("\n", ",\n"),
    "pandas index": lambda text: "," + HEADER + each_line(text, lambda n, line: f"{n},{line}"),
    "R row names": lambda text: (HEADER + each_line(text, lambda n, line: f'"{n + 1}",{line}')).replace(
        ",", " "
    ),
    "id column": lambda text: "id," + HEADER + each_line(text, lambda n, line: f"{n * 3},{line}"),
    "remarks": lambda text: HEADER.replace("\n", ",remarks\n") + text.replace("\n", ',"faint, thin"\n'),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
}


@pytest.fixture
def clean(saved, sample):
    return saved.table([label, *row] for label, row in zip(sample.labels, sample.pixels / 255, strict=True))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_data_set(read, sample, clean, spelling):
    dataset, _ = read(SPELLINGS[spelling](clean))
    sample.check(dataset)
    assert dataset.train.inputs.dtype == np.float32


def test_a_zip_of_one_table_is_that_table(read, saved, sample, clean):
    dataset, reading = read(saved.zip({"data/train.csv": clean, "__MACOSX/._train.csv": "x"}))
    sample.check(dataset)
    assert (reading.format, reading.compression, reading.label_column) == ("table", "zip", "column 1")


@pytest.mark.parametrize("row", [0, 1, 29])
@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (5, "", "column 6 is empty"),
        (1, "", "column 2 is empty"),
        (256, "", "column 257 is empty"),
        (5, "NaN", "column 6 is 'NaN'"),
        (5, "1e999", "column 6 is '(inf|1e999)'"),
        (5, "1e39", "column 6 is '(inf|1e39)'"),
        (256, "oops", "column 257 is 'oops'"),
        (5, "oops", "column 6 is 'oops'"),
        (5, None, "column 257 is missing"),
        (5, "1,2", "column 258 is extra"),
        (5, '"1', "unclosed quote"),
    ],
)
def test_a_fault_is_reported_by_line_and_column(read, saved, sample, row, column, cell, message):
    rows = sample.rows.tolist()
    rows[row][column : column + 1] = [] if cell is None else [cell]
    with pytest.raises(InvalidInputError, match=rf"Line {row + 3}\b.*{message}"):
        read("A title\n\n" + saved.table(rows))


def test_a_fault_deep_in_a_file_has_its_own_line_number(read, saved, sample):
    with pytest.raises(InvalidInputError, match="Line 3001 has a length of 3"):
        read(saved.table(sample.rows) * 100 + "1,2,3\n")


def test_a_comma_that_could_separate_thousands_needs_the_option(read):
    text = "1,250;3\n2,500;4\n7,125;90\n"
    with pytest.raises(InvalidInputError, match=r"Line 1.*'1,250'.*decimal"):
        read(text)
    dataset, _ = read(text, decimal="comma", label_column="none")
    assert dataset.train.inputs[:, 0].tolist() == [1.25, 2.5, 7.125]


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("1,234.5", 1234.5),
        ("1 234", 1234),
        ("12%", 0.12),
        ("(3.5)", -3.5),
        ("-$4", -4),
        ("−2", -2),
        ("2.5-", -2.5),
        ("４２", 42),
        ("'7", 7),
    ],
)
@pytest.mark.parametrize("marks", [",.", ".,"])
def test_dressed_up_numbers_are_numbers(read, cell, number, marks):
    text = f"a;b;c\n1.5;2.5;{cell}\n2.5;3.5;9.5\n".translate(str.maketrans(",.", marks))
    np.testing.assert_allclose(read(text)[0].train.inputs[:, 2], [number, 9.5], rtol=1e-6)


def test_mixed_decimal_marks_are_refused(read):
    with pytest.raises(InvalidInputError, match=r"Line 2, column 2.*decimal mark"):
        read("0,5;0,25;0,5\n0,5;0.25;0,5\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "no rows"),
        (HEADER, "no rows"),
        (bytes(range(256)), "neither text"),
        ("<!DOCTYPE html><p>Not found", "web page"),
        (b"\x89PNG\r\n\x1a\n", "zip of pictures"),
        (gzip.compress(gzip.compress(b"1,2")), "twice"),
        (gzip.compress(b"1,2\n" * 99)[:-9], "truncated"),
    ],
)
def test_what_is_not_a_table_is_named(read, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content)


def test_the_header_option_overrules_the_guess(read):
    counting = "0,1,2,3,4,5,6,7\n" + "0.5,1.5,2.5,3.5,4.5,5.5,6.5,7.5\n" * 2
    assert len(read(counting)[0].train) == 2
    assert len(read(counting, header="false")[0].train) == 3
    assert len(read("400,500,600\n" + "0.1,0.2,0.3\n" * 2, header="true")[0].train) == 2


@pytest.mark.parametrize("above", ["Trees,,,\n,,,\n", ",Trees,,\n", ",,,\n"])
@pytest.mark.parametrize("header", ["", "a,b,c,kind\n"])
def test_padded_titles_are_not_taken_for_a_header(read, above, header):
    dataset, _ = read(above + header + "1.5,2,3,oak\n4.5,5,6,elm\n")
    assert dataset.train.inputs.tolist() == [[1.5, 2, 3], [4.5, 5, 6]]


def test_a_short_count_is_a_header_only_over_decimals(read):
    assert len(read("0,1,2\n0.5,1.5,2.5\n")[0].train) == 1
    assert len(read("cat,1,2,3\ndog,4,5,6\n")[0].train) == 2


def test_measurements_load_as_real_valued(read):
    dataset, reading = read("length;mass;species\n5,1;-1400;oak, red\n4,9;20,5;elm 2.0\n6;3;elm 2.0\n")
    np.testing.assert_allclose(dataset.train.inputs, [[5.1, -1400], [4.9, 20.5], [6, 3]], rtol=1e-6)
    assert dataset.classes == ("elm 2.0", "oak, red")
    assert (dataset.real_valued, dataset.image_shape, reading.pixel_range) == (True, None, None)


def test_a_test_table_is_matched_by_column_name(read):
    dataset, _ = read("a,b,label\n1.5,20,x\n2.5,30,y\n", test="label,b,a\ny,40,3.5\n")
    assert dataset.test.inputs.tolist() == [[3.5, 40]]
    assert dataset.test.labels.tolist() == [1]


def test_a_table_can_have_its_cases_in_columns(read, saved, sample):
    sample.check(read(saved.table(sample.rows.T), orientation="columns")[0])
    sample.check(read(saved.table(sample.pixels.T), labels=saved.table([sample.labels]))[0])


@given(
    shape=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    delimiter=st.sampled_from(",;\t |"),
    style=st.sampled_from(["{:.4f}", "{:.6e}", "{:+.2f}", '"{:.2f}"']),
    header=st.booleans(),
)
def test_any_matrix_survives_being_written_as_text(read, saved, shape, delimiter, style, header):
    values = np.random.default_rng(shape).normal(0, 50, shape).round(2)
    names = [[f"c{index}" for index in range(shape[1])]] * header
    text = saved.table([*names, *(map(style.format, row) for row in values)], delimiter)
    dataset, _ = read(text, label_column="none", real_valued=True)
    np.testing.assert_allclose(dataset.train.inputs, values, rtol=1e-6)


@pytest.mark.parametrize("row", ["5.1,3.5,1.4,0.2,{}", "{},5.1,3.5,1.4,0.2", "kind{},5.1,3.5,1.4,0.2"])
def test_the_numbered_header_of_pandas_is_not_a_case(read, row):
    dataset, _ = read("0,1,2,3,4\n" + "".join(row.format(n % 2) + "\n" for n in range(6)))
    assert (len(dataset.train), len(dataset.classes)) == (6, 2)


def test_a_test_table_with_other_column_names_is_refused(read):
    train = "a,b,label\n1.5,20,x\n2.5,30,y\n"
    with pytest.raises(InvalidInputError, match="lack these columns of the training data: 'a'"):
        read(train, test="b,c,label\n40,3.5,y\n")
    for test in ("B,A,label\n40,3.5,y\n", "3.5,40,y\n"):
        assert read(train, test=test)[0].test.inputs.tolist() == [[3.5, 40]]


def test_one_column_of_phrases_is_not_split_at_its_spaces(read):
    dataset, _ = read("a,b\n" + "1.5,2\n2.5,7\n" * 3, labels="label\n" + "red oak\nwych elm\n" * 3)
    assert dataset.classes == ("red oak", "wych elm")
