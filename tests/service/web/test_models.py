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


def test_import_compare_promote_undo_download_and_delete(visit, launch, api, small_model, tmp_path):
    (tmp_path / "small.npz").write_bytes(api.get(f"/v1/models/{small_model}/model.npz").content)
    own = launch(workers=0)
    shipped = ok(own.api.get("/v1/models/default"))["id"]
    page = visit("/#models", at=own)
    expect(page.get_by_label("Test on")).to_have_value("mnist-5k")
    page.get_by_label("Import a model").set_input_files(tmp_path / "small.npz")
    expect(page.get_by_text("Imported small.npz")).to_be_visible()
    imported = page.url.rpartition("/")[2]
    page.get_by_label("Compare on").select_option("mnist-5k")
    expect(page.locator(".error-rate small")).to_have_text(["test", "test"])

    page.get_by_role("button", name="Promote to default").click()
    expect(page.get_by_text(f"now go to {imported}")).to_be_visible()
    assert ok(own.api.get("/v1/models/default"))["id"] == imported != shipped
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text(f"now go to {shipped}")).to_be_visible()
    assert ok(own.api.get("/v1/models/default"))["id"] == shipped

    page.get_by_role("link", name=imported).click()
    expect(page.get_by_role("heading", name=imported)).to_be_visible()
    with page.expect_download() as caught:
        page.get_by_role("button", name="Download").click()
    assert caught.value.path().read_bytes() == own.api.get(f"/v1/models/{imported}/model.npz").content
    expect(page.locator(".loading")).to_have_count(0)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator(".model-table tbody tr")).to_have_count(1)


def test_hostile_labels_stay_text_and_long_names_stay_in_place(visit, api):
    images, labels = digits(60)
    dataset = upload(api, npz(X=images, y=np.array(HOSTILE)[labels % 2]), name="d" * 64)
    model = train(api, dataset=dataset["name"], name="m" * 64)["model"]
    page = visit(f"/#try/{model}")
    expect(page.locator(".probabilities li > :first-child")).to_have_text(sorted(HOSTILE))
    expect(page.locator(".confidence")).to_be_visible()
    assert page.locator("output").text_content() in HOSTILE
    page.goto(f"/#models/{model}")
    expect(page.locator(".confusion thead th")).to_have_text(sorted(HOSTILE))
    expect(page.get_by_label("Class", exact=True).locator("option")).to_have_text(["any", *sorted(HOSTILE)])
    assert page.get_by_role("rowheader", name="m" * 64).bounding_box()["width"] > 150
    expect(page.locator("main script, img[src=x]")).to_have_count(0)
