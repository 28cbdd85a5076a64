import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from service.client import Client
from tests.support.calls import digits


def test_each_kind_of_file_gets_the_services_answer(rbm, api):
    images, _ = digits(3)
    np.save("three.npy", images)
    Path("bare.json").write_text(json.dumps(images[0].tolist()), encoding="utf-8-sig")
    Path("body.json").write_text(json.dumps({"images": (images[1:2] * 16).tolist(), "pixel_range": [0, 16]}))
    labels = api.post("/v1/models/default/predict", json={"images": images.tolist()}).json()["labels"]
    code, out, _ = rbm("predict", "three.npy", "seven.png", "bare.json", "body.json")
    names = ["three.npy[0]", "three.npy[1]", "three.npy[2]", "seven.png", "bare.json", "body.json"]
    expected = [[name, str(label)] for name, label in zip(names, [*labels, 7, *labels[:2]], strict=True)]
    assert code == 0
    assert [line.split("\t")[:2] for line in out.splitlines()] == expected


def test_bad_files_do_not_hide_the_rest(rbm):
    Path("empty").touch()
    Path("short.json").write_text("[0, 1]")
    files = ["seven.png", "blank.png", "seven.png", "empty", "missing", "short.json", ".", "seven.png"]
    code, out, err = rbm("predict", *files, "--json")
    records = json.loads(out)
    assert code == 1
    assert [record["file"] for record in records] == files
    assert [record.get("label") for record in records] == [7 if f == "seven.png" else None for f in files]
    assert [line.split(":")[0] for line in err.splitlines()] == [
        *(f for f in files if f != "seven.png"),
        "rbm",
    ]
    assert "Picture 1" not in err


def test_pictures_go_in_batches(rbm, monkeypatch):
    sizes, call = [], Client.call

    def counted(self, *arguments, **request):
        sizes.append(len(request.get("files", ())))
        return call(self, *arguments, **request)

    monkeypatch.setattr(Client, "call", counted)
    assert len(rbm("predict", *["seven.png"] * 70).out.splitlines()) == 70
    assert sizes == [0, 64, 6]


@pytest.mark.parametrize(
    ("name", "shown"),
    [("[red]:smile:é", "[red]:smile:é"), ("\x1b[2J\n\t\x9b", r"\x1b[2J\n\t\x9b"), ("\udcff", r"\udcff")],
)
def test_file_names_stay_text(rbm, name, shown):
    shutil.copy("seven.png", name)
    _, out, err = rbm("predict", name, f"{name}!")
    assert out.startswith(f"{shown}\t7\t")
    assert err.startswith(f"{shown}!: No such file")


def test_a_pixel_range_can_start_with_a_minus(rbm):
    images, _ = digits(1)
    np.save("plain.npy", images)
    np.save("signed.npy", images * 2 - 1)
    [plain] = rbm("predict", "plain.npy", "--json").json()
    [signed] = rbm("predict", "signed.npy", "--pixel-range", "-1,1", "--json").json()
    assert signed["probabilities"] == pytest.approx(plain["probabilities"], abs=1e-5)


@pytest.mark.parametrize(
    ("mistake", "exit_code"),
    [(["--model", "nobody"], 1), (["--layer", "9"], 1), (["--pixel-range", "1,1"], 2)],
)
def test_a_mistake_that_is_no_files_fault_is_reported_once(rbm, mistake, exit_code):
    code, out, err = rbm("encode", "seven.png", "seven.png", *mistake)
    assert (code, out, err.count("\n")) == (exit_code, "", 1)


def test_encode(rbm, api, small_model):
    images, _ = digits(2)
    np.save("two.npy", images)
    expected = api.post(f"/v1/models/{small_model}/encode", json={"images": images.tolist()}).json()
    lines = rbm("encode", "two.npy", "-m", small_model).out.splitlines()
    np.testing.assert_allclose(np.loadtxt(lines, usecols=range(1, 17)), expected["features"], atol=1e-6)
    sampled = rbm("encode", "two.npy", "--sample", "--seed", 1, "--json").json()
    assert {state for record in sampled for state in record["features"]} == {0, 1}


def test_read_shows_the_marks_that_it_left_out(rbm):
    page = Image.new("L", (200, 100), 240)
    ImageDraw.Draw(page).text((30, 15), "-45", fill=20, font=ImageFont.load_default(60))
    page.save("debt.png")
    _, text, confidence, written = rbm("read", "debt.png")[1].strip().split("\t")
    assert (text, float(confidence) <= 0.5, written) == ("45", True, "written -45")


def test_read_says_why_a_file_is_unreadable(rbm):
    Path("rows.csv").write_text("a,b\n1,2\n")
    _, status, cause = rbm("read", "rows.csv")[1].strip().split("\t")
    assert (status, "This is a table" in cause) == ("unreadable", True)


def test_read_gives_a_line_for_each_picture(rbm):
    with zipfile.ZipFile("both.zip", "w") as archive:
        archive.write("seven.png")
        archive.write("blank.png")
    code, out, _ = rbm("read", "seven.png", "blank.png", "both.zip")
    expected = [["seven.png", "7"], ["blank.png", "empty"], ["both.zip[0]", "7"], ["both.zip[1]", "empty"]]
    assert (code, [line.split("\t")[:2] for line in out.splitlines()]) == (0, expected)
