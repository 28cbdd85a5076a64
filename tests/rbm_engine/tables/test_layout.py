"""Headers, titles and footers. No row is lost, and every line that is left out is reported."""

import numpy as np
import pytest

from rbm_engine import RBM, Model, read_rows

TOWNS = "".join(f"T{n}x,{200 + n},{50.5 + n},{'yes' if n % 2 else 'no'}\n" for n in range(20))
HEADER = "town,jobs,share,label\n"


def left_out(reading):
    return {lines.reason: lines.lines for lines in reading.lines_left_out}


@pytest.mark.parametrize("mark", ["**", "n.d.", "suppressed", ""])
def test_first_rows_without_numbers_are_rows(read, on_disk, mark):
    dataset, reading = read(f"{HEADER}Aby,{mark},{mark},no\nBury,{mark},{mark},yes\n{TOWNS}")
    assert (len(dataset.train), dataset.count_gaps(), left_out(reading)) == (22, {"jobs": 2, "share": 2}, {})
    model = Model((RBM.from_weights(np.zeros((1, 2))),), dataset.description)
    asked = f"town,jobs,share\nAby,{mark},{mark}\nCove,200,50\nSan Jose,{mark},{mark}\n"
    np.testing.assert_array_equal(read_rows(on_disk(asked), model).cases[:, 0], [np.nan, 200, np.nan])


def test_every_line_is_a_row_or_is_reported(read):
    text = (
        f"Survey\nExported by,Jo,Lee,\n{HEADER},count,%,\n# checked\n{TOWNS},,,\n{HEADER}{TOWNS}Total,1,2,\n"
    )
    dataset, reading = read(text)
    assert (len(dataset.train), dataset.description.names[-2:]) == (40, ["jobs", "share"])
    assert left_out(reading) == {
        "titles": [1, 2],
        "more headings": [4],
        "comments": [5],
        "empty rows": [26],
        "repeats of the header": [27],
        "totals or remarks": [48],
    }


def test_a_second_header_over_categories(read):
    rows = "".join(
        f"{3200000000 + 37 * n},{['no', 'yes'][n % 2]},{['no', 'yes'][n // 10]}\n" for n in range(20)
    )
    dataset, reading = read("RespondentID,Cycle?,Swim?\n,Response,Response\n" + rows)
    assert (len(dataset.train), left_out(reading)) == (20, {"more headings": [2]})


def test_a_year_heads_a_column_unless_the_column_holds_years(read):
    assert len(read("district,2022\n" + "".join(f"K{n},-{n}.5\n" for n in range(9)))[0].train) == 9
    assert len(read("oak,2022\n" + "".join(f"elm,{2001 + 2 * n}\n" for n in range(9)))[0].train) == 10


@pytest.mark.parametrize("header", ["", "term,height,label\n"])
def test_spaces_in_cells_do_not_split_them(read, header):
    dataset, _ = read(header + "36 months,1.5,no\n60 months,2.5,yes\n" * 3)
    assert (dataset.train.inputs[:2].tolist(), dataset.classes) == ([[36, 1.5], [60, 2.5]], ("no", "yes"))


def test_a_cell_may_have_any_number_of_lines(read):
    dataset, _ = read('size,text,label\n1.5,"' + "a\n\n" * 250 + '",no\n2.5,b,yes\n')
    assert dataset.train.inputs[:, 0].tolist() == [1.5, 2.5]


def test_a_blank_line_in_a_query_of_one_column_is_a_gap(read, on_disk):
    table = read("size\n1.5\n2.5\n")[0].description
    rows = read_rows(on_disk("size\n\n1.5\n\n2.5\n"), Model((RBM.from_weights(np.zeros((1, 1))),), table))
    np.testing.assert_array_equal(rows.cases.ravel(), [np.nan, 1.5, np.nan, 2.5])


def test_wavelengths_head_their_columns(read):
    rows = "".join(f"0.{n}1,0.{n}7,0.{n}3,{n}.5\n" for n in range(9))
    assert read("400,410.5,420,fat\n" + rows)[0].description.names == ["400", "410.5", "420", "fat"]


def test_row_names_that_are_words_may_have_no_heading(read):
    dataset, reading = read(f"jobs,share,label\n{TOWNS}")
    assert (dataset.description.names, dataset.classes) == (["jobs", "share"], ("no", "yes"))
    assert left_out(reading) == {}


@pytest.mark.parametrize("rule", ["---|---:|:---|---", "-----+-----+-----+-----"])
def test_a_rule_under_the_header_is_no_row(read, rule):
    dataset, reading = read(f"{HEADER}{rule}\n{TOWNS}".replace(",", "|"))
    assert (len(dataset.train), dataset.classes) == (20, ("no", "yes"))
    assert left_out(reading) == {"more headings": [2]}


def test_every_line_may_start_with_a_hash(read):
    dataset, _ = read("#,share,label\n" + "".join(f"#{n},{n}.5,{'ab'[n % 2]}\n" for n in range(20)))
    assert (len(dataset.train), dataset.description.names) == (20, ["share"])


def test_a_first_heading_that_starts_with_a_hash_can_be_asked_for(read):
    dataset, _ = read(
        "# of jobs,share,label\n" + "".join(f"{n % 7},{n}.5,{'ab'[n % 2]}\n" for n in range(20))
    )
    assert dataset.description.cases([{"# of jobs": 3, "share": 1.5}]).tolist() == [[3, 1.5]]
