"""A table, from its upload to its model's answers."""

import csv
import gzip
import io
import json

import numpy as np
import polars as pl
import pytest

from tests.support.calls import NPY, answer, finish, npy, npz, ok, refused, result_of, start, upload

CSV = {"Accept": "text/csv"}
COLOURS = {"oak": "red", "=elm": "@blue"}
OAK, ELM = {"height": 20.5, "colour": "red", "wet": 1}, {"height": 41, "colour": "@blue", "wet": 0}


def trees(count):
    """Colour and height each decide the kind. Every tenth height is a gap."""
    random = np.random.default_rng(0)
    lines = ["TreeId,height,colour,wet,kind"]
    for number in range(count):
        kind = list(COLOURS)[number % 2]
        height = "" if number % 10 == 9 else f"{random.normal(20 + 20 * (number % 2), 2):.1f}"
        colour = "green" if number % 15 == 0 else COLOURS[kind]
        lines.append(f"{number:04},{height},{colour},{random.integers(2)},{kind}")
    return "\n".join(lines) + "\n"


def trained(api, content, **options):
    dataset = upload(api, content, **options)
    result = result_of(api, start(api, {"dataset": dataset["id"], "hidden_units": [12]}))
    return f"/v1/models/{result['model']}", dataset


@pytest.fixture(scope="module")
def tree_model(api):
    return trained(api, trees(200).encode(), label_column="kind")


@pytest.fixture
def model(tree_model):
    return tree_model[0]


def table(reply):
    assert (reply.status_code, reply.headers["content-type"]) == (200, "text/csv; charset=utf-8"), reply.text
    return list(csv.DictReader(io.StringIO(reply.text)))


def test_summaries_show_the_columns_and_count_the_gaps(api, tree_model):
    model, dataset = tree_model
    assert [(column["name"], column["kind"], column["values"]) for column in dataset["columns"]] == [
        ("height", "real", []),
        ("colour", "categorical", ["@blue", "green", "red"]),
        ("wet", "binary", [0, 1]),
    ]
    assert [(column["name"], column["kind"], column["gaps"]) for column in dataset["reading"]["columns"]] == [
        ("TreeId", "left_out", 0),
        ("height", "real", 20),
        ("colour", "categorical", 0),
        ("wet", "binary", 0),
        ("kind", "label", 0),
    ]
    assert dataset["gaps"] == {"height": 20}
    assert "These columns only name the rows, and were left out: 'TreeId'." in dataset["reading"]["notes"]
    assert api.get(f"/v1/datasets/{dataset['id']}/preview.png").status_code == 200
    summary = ok(api.get(model))
    assert (summary["columns"], summary["metrics"]["gaps"]) == (dataset["columns"], dataset["gaps"])


@pytest.mark.parametrize("route", ["predict", "encode", "reconstruct", "score", "inpaint"])
def test_every_form_of_the_rows_gets_the_same_answer(api, model, route):
    rows = [OAK, ELM | {"height": None}]
    text = "wet;extra;Colour;height\n1;a;RED;20,5\n0;b;@blue;#DIV/0!\n"
    parquet = io.BytesIO()
    pl.DataFrame(rows).write_parquet(parquet)
    forms = [
        {"json": {"rows": rows}},
        {"json": {"images": [list(row.values()) for row in rows]}},
        {"files": {"file": text.encode("utf-16")}},
        {"content": gzip.compress(text.encode())},
        {"content": "20.5,red,1\n,@blue,0\n", "headers": {"Content-Type": "text/csv"}},
        {"files": {"file": parquet.getvalue()}},
        {"content": json.dumps(rows)},
    ]
    field = {"predict": "probabilities", "encode": "features", "score": "log_likelihood"}.get(route, "rows")
    first, *others = (answer(api, api.post(f"{model}/{route}", **form))[field] for form in forms)
    assert len(first) == 2
    if route == "inpaint":  # whose rows have the columns and the spelling that were sent
        first, *others = ([row["height"] for row in rows] for rows in (first, *others))
    assert others == [first] * len(others)


def test_a_test_file_comes_back_as_csv_with_its_ids(api, model):
    file = b'TreeId,name,wet,colour,height\n007,"Ash, old",1,red,19\n=1+1,x,0,@blue,\n'
    reply = api.post(f"{model}/predict", files={"file": file}, headers=CSV)
    first, second = table(reply)
    assert list(first) == ["TreeId", "label", "confidence", "unfamiliar", "p_=elm", "p_oak"]
    assert (first["TreeId"], first["label"], first["unfamiliar"]) == ("007", "oak", "false")
    assert (second["TreeId"], second["label"]) == ("'=1+1", "'=elm")
    assert "The model does not use these columns: 'name'." in json.loads(reply.headers["RBM-Notes"])
    as_json = ok(api.post(f"{model}/predict", files={"file": file}))
    assert (as_json["id_column"], as_json["ids"], as_json["labels"]) == (
        "TreeId",
        ["007", "=1+1"],
        ["oak", "=elm"],
    )


def test_inpaint_fills_gaps_and_leaves_the_rest_as_it_was(api, model):
    rows = [
        OAK | {"height": None, "id": 5},
        ELM | {"colour": None, "id": 6},
        OAK | {"colour": "mauve", "id": 7},
    ]
    reply = ok(api.post(f"{model}/inpaint", json={"rows": rows}))
    assert reply["ids"] == [5, 6, 7]
    filled = [OAK | {"height": pytest.approx(20, abs=5)}, ELM, OAK | {"colour": "mauve"}]
    assert reply["rows"] == [row | {"id": number} for number, row in enumerate(filled, 5)]
    assert reply["images"] == [[row[name] for name in OAK] for row in reply["rows"]]
    assert [list(each) for each in reply["probabilities"]] == [[], ["colour"], []]
    shares = reply["probabilities"][1]["colour"]
    assert (max(shares, key=shares.get), sum(shares.values())) == ("@blue", pytest.approx(1))


def test_inpaint_returns_the_whole_table_with_its_labels_filled(api, model):
    file = "note,wet,TreeId,kind,Colour,height\r\nold,1,007,,RED,1234567.89\r\n,,008,oak,,\r\n"
    reply = api.post(f"{model}/inpaint", files={"file": file.replace("1234567.89", "20.25")}, headers=CSV)
    first, second = table(reply)
    assert list(first.items()) == [
        *(("note", "old"), ("wet", "1"), ("TreeId", "007")),
        *(("kind", "oak"), ("Colour", "RED"), ("height", "20.25")),
    ]
    assert (second["note"], second["kind"]) == ("", "oak")
    assert float(second["height"]) == pytest.approx(20, abs=5)  # which only the label could tell
    reply = ok(api.post(f"{model}/inpaint", files={"file": file}))
    assert reply["rows"][0]["height"] == 1234567.89
    assert list(reply["probabilities"][0]["kind"]) == ["=elm", "oak"]


def test_a_csv_reply_can_be_sent_again(api, model):
    filled = api.post(f"{model}/inpaint", json={"rows": [ELM | {"colour": None}]}, headers=CSV)
    assert filled.text == "height,colour,wet\r\n41,'@blue,0\r\n"
    assert ok(api.post(f"{model}/inpaint", content=filled.content))["rows"] == [ELM | {"colour": "'@blue"}]


def test_samples_and_decoded_features_are_cells(api, model):
    samples = answer(api, api.post(f"{model}/sample", json={"count": 20, "steps": 50, "seed": 0}))
    features = ok(api.post(f"{model}/encode", json={"rows": OAK}))["features"]
    decoded = ok(api.post(f"{model}/decode", json={"features": features}))
    for row in samples["rows"] + decoded["rows"]:
        assert (row["colour"] in ("red", "green", "@blue"), row["wet"] in (0, 1), 0 < row["height"] < 60) == (
            True,
        ) * 3
    assert list(table(api.post(f"{model}/sample", json={"steps": 5}, headers=CSV))[0]) == [*OAK, "kind"]
    assert np.mean([(row["height"] < 30) == (row["kind"] == "oak") for row in samples["rows"]]) >= 0.8
    assert samples["labels"] == [row["kind"] for row in samples["rows"]]
    as_array = api.post(f"{model}/sample", json={"steps": 5}, headers={"Accept": "application/x-npy"})
    assert np.load(io.BytesIO(as_array.content))[0, 1] in (0, 1, 2)


def test_a_new_category_is_flagged_and_named(api, model):
    for route in ("predict", "score"):
        reply = answer(api, api.post(f"{model}/{route}", json={"rows": [OAK, OAK | {"colour": "mauve"}]}))
        assert reply["unfamiliar"] == [False, True]
        assert "'mauve'" in reply["notes"][0]


def test_arrays_and_v2_give_a_category_by_its_position(api, model):
    expected = ok(api.post(f"{model}/predict", json={"rows": [OAK, ELM | {"height": None}]}))["probabilities"]
    cases = np.array([[20.5, 2, 1], [np.nan, 0, 0]])
    for form in ({"content": npy(cases), "headers": NPY}, {"files": {"file": npz(x_test=cases)}}):
        np.testing.assert_allclose(
            ok(api.post(f"{model}/predict", **form))["probabilities"], expected, atol=1e-5
        )
    tensor = {"name": "images", "shape": [1, 3], "datatype": "FP32", "data": [20.5, 2, 1]}
    outputs = ok(api.post(f"{model.replace('v1', 'v2')}/infer", json={"inputs": [tensor]}))["outputs"]
    assert outputs[0]["data"] == ["oak"]


@pytest.mark.parametrize(
    ("form", "phrase"),
    [
        ({"json": {"rows": [{"height": 1, "color": "red", "wet": 0}]}}, "'colour'"),
        ({"json": {"rows": [OAK, OAK | {"height": "tall"}]}}, "Row 2, column 1 ('height') is 'tall'"),
        ({"json": {"rows": [OAK | {"height": 1e300}]}}, "'height'"),
        ({"json": {"rows": [OAK | {"colour": ["red"]}]}}, "('colour')"),
        ({"json": {"rows": [OAK | {"wet": "very"}]}}, "'wet'"),
        ({"json": {"rows": []}}, "one or more rows"),
        ({"json": {"rows": [OAK], "pixel_range": [0, 255]}}, "own scale"),
        ({"json": {"rows": [OAK], "colour": 1}}, "colour"),
        ({"json": {"images": [[1, "red"]]}}, "2 columns, but the model takes 3"),
        ({"content": '{"rows": [{"height": NaN}]}'}, "null"),
        ({"content": '{"rows": [{"height": 1, "colour": "red", "wet": 0, "wet": 1}]}'}, "'wet' is repeated"),
        ({"content": '[{"height": 1, "colour": "red", "wet": 0, "wet": 1}]'}, "'wet' is repeated"),
        ({"content": '{"rows": [[1, "red", 0]], "rows": [[2, "red", 0]]}'}, "'rows' is repeated"),
        ({"content": "height,wet\n1.5,0\n"}, "lack these columns of the training data: 'colour'"),
        (
            {"content": "height,colour,wet\n1,red,0\n2,red,0\noops,red,1\n"},
            "Line 4, column 1 ('height') is 'oops'",
        ),
        ({"content": "1.5,red,0,4,5\n2.5,red,1,4,5\n"}, "5 columns, but the model takes 3"),
        ({"files": [("file", b"1"), ("file", b"2")]}, "one file at a time"),
    ],
)
def test_bad_rows_are_refused_by_name(api, model, form, phrase):
    refused(api.post(f"{model}/predict", **form), 422, phrase)


def test_a_column_that_v2_repeats_is_refused(api, model):
    cells = [*OAK.items(), ("wet", 0)]
    inputs = [{"name": name, "shape": [1], "datatype": "BYTES", "data": [cell]} for name, cell in cells]
    reply = api.post(f"{model.replace('v1', 'v2')}/infer", json={"inputs": inputs})
    assert (reply.status_code, "'wet' is repeated" in reply.json()["error"]) == (400, True)


def test_a_chain_starts_from_one_row_as_from_a_list_of_one(api, model):
    one, listed = (ok(api.post(f"{model}/sample", json={"rows": rows, "seed": 0})) for rows in (OAK, [OAK]))
    assert one == listed


def test_a_large_file_is_a_job_with_a_result_to_download(api, model):
    file = "id,height,colour,wet\n" + "".join(
        f"{n},{20 + n % 2 * 20},{[*COLOURS.values()][n % 2]},1\n" for n in range(60_000)
    )
    refused(api.post(f"{model}/reconstruct?layer=9", files={"file": file.encode()}), 422, "layer 9")
    job = ok(api.post(f"{model}/predict", files={"file": file.encode()}, headers=CSV), 202)
    assert finish(api, job["id"])["result"]["labels"] == ["oak", "=elm"] * 30_000
    rows = table(api.get(f"/v1/jobs/{job['id']}/result.csv"))
    assert [(row["id"], row["label"]) for row in rows[-2:]] == [("59998", "oak"), ("59999", "'=elm")]
    assert table(api.get(f"/v1/jobs/{job['id']}/result", headers=CSV)) == rows
    assert len(ok(api.get(f"/v1/jobs/{job['id']}/result"))["ids"]) == 60_000


def test_many_rows_with_gaps_are_a_job_too(api, model):
    job = ok(api.post(f"{model}/predict", json={"rows": [OAK | {"height": None}] * 150_000}), 202)
    ok(api.post(f"/v1/jobs/{job['id']}/cancel"))
    refused(api.get(f"/v1/jobs/{job['id']}/result"), 409, "cancelled")


def test_evaluate_matches_columns_and_categories_by_name(api, model):
    other = "kind,colour,more,wet,height\n" + "oak,red,1.5,1,20.5\n=elm,@blue,2.5,0,40.5\n" * 3
    dataset = upload(api, other.encode(), label_column="kind")
    assert answer(api, api.post(f"{model}/evaluate", json={"dataset": dataset["id"]}))["error_rate"] == 0


def test_a_table_keeps_its_own_scale_with_or_without_a_header(api):
    values = np.random.default_rng(0).uniform(-1, 1, (120, 2)).round(2)
    values[:2] = [[-1, 1], [1, -1]]
    text = "".join(f"{tilt},{drift},{'high' if tilt > 0 else 'low'}\n" for tilt, drift in values)
    model, dataset = trained(api, text.encode())
    assert dataset["reading"]["pixel_range"] is None
    assert ok(api.post(f"{model}/predict", json={"images": [[0.3, 0.5], [-0.5, 0]]}))["labels"] == [
        "high",
        "low",
    ]
    for file in ("tilt,drift\n0.3,0.5\n-0.5,0\n", "0.3,0.5,low\n-0.5,0,low\n"):
        assert ok(api.post(f"{model}/predict", files={"file": file.encode()}))["labels"] == ["high", "low"]


def test_a_rescaled_table_is_asked_and_answered_on_its_files_scale(api):
    values = np.random.default_rng(0).uniform(-1, 1, (200, 2)).round(2)
    text = "tilt,drift,class\n" + "".join(f"{a},{b},{'high' if a > 0 else 'low'}\n" for a, b in values)
    model, _ = trained(api, text.encode(), pixel_range="-1,1")
    file, rows = b"tilt,drift\n0.4,0.2\n", [{"tilt": 0.4, "drift": 0.2}]
    expected = ok(api.post(f"{model}/predict", json={"images": [[0.7, 0.6]]}))["probabilities"]
    for form in [
        {"json": {"rows": rows}},
        {"json": {"rows": rows, "pixel_range": [-1, 1]}},
        {"json": {"rows": [{"tilt": 7, "drift": 6}], "pixel_range": [0, 10]}},
        {"json": {"images": [[0.4, 0.2]], "pixel_range": [-1, 1]}},
        {"json": {"images": [[0.7, 0.6]], "pixel_range": None}},
        {"files": {"file": file}},
        {"files": {"file": file}, "data": {"pixel_range": "-1,1"}},
    ]:
        found = ok(api.post(f"{model}/predict", **form))["probabilities"]
        np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=str(form))
    inputs = [{"name": n, "shape": [1], "datatype": "FP32", "data": [cell]} for n, cell in rows[0].items()]
    for parameters in ({}, {"pixel_range": "-1,1"}):
        body = {"inputs": inputs, "parameters": parameters, "outputs": [{"name": "probabilities"}]}
        (output,) = ok(api.post(f"{model.replace('v1', 'v2')}/infer", json=body))["outputs"]
        np.testing.assert_allclose([output["data"]], expected, atol=1e-5)
    for declared in (None, [-1, 1]):
        body = {"rows": [{"tilt": -0.3, "drift": None}], "pixel_range": declared}
        assert ok(api.post(f"{model}/inpaint", json=body))["rows"][0]["tilt"] == -0.3
    refused(api.post(f"{model}/predict", json={"rows": [{"tilt": 3, "drift": 0}]}), 422, "'tilt'", "-1 to 1")
    rescaled, plain = (upload(api, text.encode(), **given)["id"] for given in ({"pixel_range": "-1,1"}, {}))
    first, second = (
        answer(api, api.post(f"{model}/evaluate", json={"dataset": d})) for d in (rescaled, plain)
    )
    assert second["loss"] == pytest.approx(first["loss"], abs=1e-4)


def test_pictures_can_be_answered_as_csv_too(api):
    (row,) = table(api.post("/v1/models/default/predict", json={"images": [[0] * 256]}, headers=CSV))
    assert list(row)[:4] == ["label", "confidence", "unfamiliar", "p_0"]


def test_a_new_count_is_a_gap_and_leaves_the_other_rows_alone(api, model):
    file = {"file": b"height,colour,wet\n20.5,red,1\n20.5,red,3\n20.5,red,\n"}
    reply = ok(api.post(f"{model}/predict", files=file))
    assert (reply["labels"], reply["unfamiliar"]) == (["oak"] * 3, [False, True, False])
    assert reply["probabilities"][1] == pytest.approx(reply["probabilities"][2])
    assert "('wet'), these are new, and count as gaps: '3'. The first is on line 3." in reply["notes"][-1]
    assert answer(api, api.post(f"{model}/score", files=file))["unfamiliar"] == [False, True, False]
    filled = answer(api, api.post(f"{model}/inpaint", json={"rows": [OAK | {"wet": 3, "colour": None}]}))
    assert filled["rows"] == [OAK | {"wet": 3}]
    assert "('wet'), these are new, and count as gaps: '3'" in filled["notes"][0]
