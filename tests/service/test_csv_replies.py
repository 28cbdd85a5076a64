import csv
import io

import pytest

from service.csv_replies import to_csv
from service.errors import ConflictError


@pytest.mark.parametrize(
    ("text", "written"),
    [
        *((text, "'" + text) for text in ("=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "＝1", "-1+1")),
        ("a;=1", "a;'=1"),
        ("a\n=1", "a\n'=1"),
        *((text, text) for text in ("-1", "+2.5", 'a "b", c', "a=1", "007")),
    ],
)
def test_no_cell_or_heading_can_run_as_a_formula(text, written):
    table = to_csv({"rows": [{text: text}]}) + to_csv({"id_column": text, "ids": [text]})
    assert list(csv.reader(io.StringIO(table.decode()))) == [[written]] * 4


def test_a_result_with_no_cases_has_no_csv():
    with pytest.raises(ConflictError, match="no CSV"):
        to_csv({"log_z": 1.5})
