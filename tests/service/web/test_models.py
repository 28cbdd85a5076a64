import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.calls import answer, digits, npz, ok, train, upload

pytestmark = pytest.mark.slow

HOSTILE = ["<img src=x onerror=alert(1)>", "</td><script>alert(2)</script>&amp;"]


def test_a_model_shows_its_pictures_and_its_confusion_matrix(visit, api, small_model):
    body = {"dataset": "mnist-5k", "log_likelihood": False}
    evaluation = answer(api, api.post(f"/v1/models/{small_model}/evaluate", json=body))
    page = visit(f"/#models/{small_model}")
    cells = [str(cases) for row in evaluation["confusion_matrix"] for cases in row]
    expect(page.locator(".confusion tbody td")).to_have_text(cells)
    expect(page.locator(".model-table [aria-current]")).to_contain_text(f"{evaluation['error_rate']:.2%}")
    expect(page.get_by_alt_text("Samples from the model")).to_be_visible()
    page.get_by_alt_text("Weights of layer 1").click()
    expect(page.get_by_role("dialog").get_by_role("img")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)


@pytest.fixture
def exported(api, tmp_path):
    def export(model, name):
        (tmp_path / name).write_bytes(api.get(f"/v1/models/{model}/model.npz").content)
        return tmp_path / name

    return export


def names_of(api, model):
    return ok(api.get(f"/v1/models/{model}"))["names"]


def test_import_name_rename_and_delete(visit, idle, small_model, exported, confirming):
    page = visit("/#models", at=idle)
    expect(page.get_by_label("Test on")).to_have_value("mnist-5k")
    page.get_by_label("Import a model").set_input_files(exported(small_model, "small (1).npz"))
    expect(page.get_by_label("New name")).to_have_value("small")
    imported = page.url.rpartition("/")[2]
    page.get_by_label("Compare on").select_option("mnist-5k")
    expect(page.locator(".error-rate small")).to_have_text(["test", "test"])
    page.get_by_role("button", name="Add name").click()
    expect(page.get_by_label("New name")).to_have_value("")
    for name in ("a/b", "..", "my model"):
        page.get_by_label("New name").fill(name)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("A name is 1 to 64 letters")
    page.get_by_label("New name").fill("")
    for name in ("other", "third"):
        expect(page.get_by_label("New name")).to_have_value("")
        page.get_by_label("New name").fill(name)
        page.keyboard.press("Enter")
    expect(page.locator(".names .name")).to_have_count(3)
    page.get_by_role("button", name="Remove the name small").click()
    expect(page.get_by_role("heading", name="other, third", exact=True)).to_be_visible()
    assert names_of(idle.api, imported) == ["other", "third"]

    expect(page.locator(".loading")).to_have_count(0)
    confirming(page, page.get_by_role("button", name="Delete").click)
    expect(page.locator(".model-table tbody tr")).to_have_count(1)


@pytest.mark.usefixtures("only_chromium")
@pytest.mark.parametrize(("button", "suffix"), [("Download", "npz"), ("ONNX", "onnx")])
def test_a_download_has_the_models_name(visit, api, small_model, button, suffix):
    ok(api.put("/v1/aliases/saved", json={"model": small_model}))
    page = visit(f"/#models/{small_model}")
    with page.expect_download() as caught:
        page.get_by_role("button", name=button).click()
    ok(api.delete("/v1/aliases/saved"), 204)
    assert caught.value.suggested_filename == f"saved.{suffix}"
    assert caught.value.path().read_bytes() == api.get(f"/v1/models/{small_model}/model.{suffix}").content


def test_try_follows_the_default_and_there_is_always_a_way_back(visit, idle, small_model, exported):
    shipped = ok(idle.api.get("/v1/models/shipped"))["id"]
    files = {"file": exported(small_model, "small.npz").read_bytes()}
    mine = ok(idle.api.post("/v1/models", files=files, data={"name": "mine"}), 201)["id"]
    page = visit(f"/#models/{mine}", at=idle)
    for action, default in [("Promote to default", mine), ("Make shipped the default again", shipped)]:
        page.get_by_role("link", name="Try it").click()
        expect(page.locator(".confidence, .refusal")).to_be_visible()
        page.goto(f"/#models/{mine}")
        page.reload()
        page.get_by_role("button", name=action).click()
        expect(page.get_by_text("The default model is now")).to_be_visible()
        assert "default" in names_of(idle.api, default)
        page.get_by_role("link", name="Try", exact=True).click()
        expect(page.get_by_label("Model", exact=True)).to_have_value(default)
        page.get_by_role("link", name="Models").click()
        expect(page.get_by_role("rowheader", name="shipped")).to_be_visible()


def test_promoting_a_model_of_other_input_is_asked_about(visit, idle, table_model, exported, confirming):
    page = visit("/#models", at=idle)
    page.get_by_label("Import a model").set_input_files(exported(table_model, "fruit.npz"))
    promote = page.get_by_role("button", name="Promote to default").click
    assert "16 × 16 pictures" in confirming(page, promote, accept=False)
    assert "default" in names_of(idle.api, "shipped")
    confirming(page, promote)
    expect(page.get_by_text("The default model is now")).to_be_visible()
    page.get_by_role("link", name="Try", exact=True).click()
    expect(page.get_by_label("colour")).to_be_visible()


def test_a_tables_samples_are_rows(visit, table_model):
    page = visit(f"/#models/{table_model}")
    expect(page.locator(".rows th")).to_have_text(["colour", "mass", "label"])
    expect(page.locator(".rows td").first).to_have_text(re.compile("red|yellow|green"))


def test_tables_are_compared_on_held_out_rows_and_each_only_where_it_fits(
    visit, api, fruit, table_model, number_model
):
    unrelated = "\n".join(
        ["size,colour,label", *[f"{row}.5,red,{('apple', 'lime')[row % 2]}" for row in range(20)]]
    )
    other = upload(api, unrelated.encode())["id"]
    copy = upload(api, fruit)["id"]
    held_out = ok(api.get(f"/v1/models/{table_model}"))["metrics"]["validation"]["error_rate"]
    page = visit(f"/#models/{table_model}", failures="422")  # for other tests' models, which are listed too
    own, others = (
        page.locator(f'[data-model="{model}"] .error-rate') for model in (table_model, number_model)
    )
    expect(others).to_contain_text("mean errorvalidation")
    expect(page.get_by_text("The model learnt from these cases")).to_be_visible()
    for same in ({"label": "fruit"}, {"value": copy}):
        page.get_by_label("Compare on").select_option(**same)
        expect(others).to_have_text("–")
        expect(own).to_have_text(f"{held_out:.2%}validation")
        page.get_by_label("Compare on").select_option(other)
        expect(own).to_have_text("–")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_list_gains_a_model_whose_run_ends(visit, api):
    page = visit("/#models")
    expect(page.get_by_role("rowheader", name="shipped")).to_be_visible()
    expect(page.get_by_role("rowheader", name=train(api)["model"])).to_be_visible()


def test_hostile_labels_stay_text_and_long_names_stay_in_place(visit, api):
    images, labels = digits(60)
    dataset = upload(api, npz(X=images, y=np.array(HOSTILE)[labels % 2]), name="d" * 64)
    model = train(api, dataset=dataset["name"], name="m" * 64)["model"]
    page = visit(f"/#try/{model}")
    expect(page.locator(".probabilities li > :first-child")).to_have_text(sorted(HOSTILE))
    expect(page.locator('.bench[aria-busy="false"] output')).to_have_text(
        re.compile("|".join([*map(re.escape, HOSTILE), "Not recognised"]))
    )
    page.goto(f"/#models/{model}")
    expect(page.locator(".confusion thead th")).to_have_text(sorted(HOSTILE))
    expect(page.get_by_label("Class", exact=True).locator("option")).to_have_text(["any", *sorted(HOSTILE)])
    assert page.get_by_role("rowheader", name="m" * 64).bounding_box()["width"] > 150
    expect(page.locator("main script, img[src=x]")).to_have_count(0)
