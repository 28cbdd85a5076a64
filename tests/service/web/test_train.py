import io
import re
import zipfile

import pytest
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect

from tests.support.calls import ENDLESS, QUICK, answer, digits, npz, ok, result_of, start, upload

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("free_the_worker")]


def set_options(page, options):
    for title in ("Change any option", "Pretrain", "Classifier"):
        page.locator("summary").get_by_text(title, exact=True).click()
    for name, text in options.items():
        page.locator(f'[name="train.{name}"]').fill(text)


def start_button(page):
    return page.get_by_role("button", name="Start training")


def press_start(page):
    """The request that the button sends."""
    page.evaluate(
        """() => {
            const send = window.fetch;
            window.sent = new Promise((resolve) => {
                window.fetch = (path, options) => {
                    if (path === "v1/jobs" && options.body) resolve(JSON.parse(options.body));
                    return send(path, options);
                };
            });
        }"""
    )
    start_button(page).click()
    return page.evaluate("window.sent")


def small_file():
    images, labels = digits(60)
    return npz(X=images, y=labels)


def test_training_runs_to_the_end_with_only_what_was_set(visit, api, browser):
    page = visit("/#train")
    expect(page.get_by_alt_text("Cases from mnist-5k")).to_be_visible()
    name = f"from-{browser.browser_type.name}"
    page.locator('[name="train.name"]').fill(name)
    set_options(page, {"hidden_units": "24, 12", "pretrain.epochs": "2", "classifier.epochs": "3"})
    page.locator('[name="train.augment"]').select_option("no")
    page.reload()
    assert press_start(page) == {
        "dataset": "mnist-5k",
        "name": name,
        "hidden_units": [24, 12],
        "augment": False,
        "pretrain": {"epochs": 2},
        "classifier": {"epochs": 3},
    }
    monitor = page.locator(".monitor", has_text=f"{name} on mnist-5k")
    expect(monitor.locator(".badge")).to_have_text("succeeded")
    model = ok(api.get(f"/v1/models/{name}"))
    expect(monitor.locator(".scores")).to_contain_text(f"{model['metrics']['test']['error_rate']:.2%}")
    expect(monitor.locator(".line")).to_have_count(6)
    expect(monitor.locator(".weights img")).to_be_visible()
    monitor.get_by_role("link", name="Try it").click()
    expect(page.get_by_label("Model", exact=True)).to_have_value(model["id"])


def test_a_run_is_live_outlasts_a_reload_and_can_be_cancelled(visit, api):
    page = visit("/#train")
    set_options(page, {"hidden_units": "16", "pretrain.epochs": "100000"})
    page.get_by_label("No classifier").check()
    assert press_start(page)["classifier"] is None
    page.wait_for_url(re.compile("#train/"))
    job = page.url.rpartition("/")[2]
    for _ in range(2):
        expect(page.locator(".monitor .badge")).to_have_text("running")
        weights = page.locator(".monitor .weights img")
        expect(weights).not_to_have_attribute("src", weights.get_attribute("src"))
        expect(page.locator(".monitor .line")).to_have_count(1)
        page.reload()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".monitor")).to_contain_text("No model was stored")
    assert ok(api.get(f"/v1/jobs/{job}"))["status"] == "cancelled"


def test_a_density_model_shows_its_likelihood_and_log_z(visit, api):
    dataset = upload(api, npz(X=digits(100)[0][:, 100:110].round()))["id"]
    job = start(
        api, {"dataset": dataset, "preset": "density", "hidden_units": [4], "pretrain": {"epochs": 20}}
    )
    result = result_of(api, job)
    likelihood, log_z = result["metrics"]["validation"]["log_likelihood"], result["metrics"]["log_z"]["log_z"]
    page = visit(f"/#train/{job}")
    chart = page.locator(".chart", has_text="Log-likelihood")
    expect(chart.locator(".legend li")).to_contain_text(["train", "validation"])
    assert float(chart.locator(".y-axis span").last.text_content().replace("−", "-")) < likelihood
    for view in ("train", "models"):
        expect(page.locator(f".{view} .scores")).to_contain_text(f"−{-round(likelihood, 2):g}")
        expect(page.locator(f".{view} .scores")).to_contain_text(f"log Z{round(log_z, 2):g} exact")
        page.goto(f"/#models/{result['model']}")
    expect(page.locator(".model-table [aria-current]")).to_contain_text(f"−{-round(likelihood, 2):g}")


def test_a_density_run_with_no_validation_cases_gets_its_likelihood_too(visit, api, fruit):
    asked = {"preset": "density", "hidden_units": [4], "validation_fraction": 0, "pretrain": {"epochs": 2}}
    job = start(api, asked | {"dataset": upload(api, fruit)["id"]})
    model = result_of(api, job)["model"]
    log_z = answer(api, api.post(f"/v1/models/{model}/log-z"))["log_z"]
    page = visit(f"/#train/{job}")
    expect(page.locator(".scores").last).to_contain_text(f"log Z{round(log_z, 2):g}".replace("-", "−"))
    expect(page.locator(".scores").last).to_contain_text("Train log-likelihood")


def test_a_broken_stream_resumes_after_the_last_epoch(visit, api):
    job = start(api, QUICK)
    result_of(api, job)
    two_epochs = "".join(f"{event}\n\n" for event in api.get(f"/v1/jobs/{job}/events").text.split("\n\n")[:2])
    page = visit()
    page.route("**/events", lambda route: route.fulfill(body=two_epochs), times=1)
    with page.expect_request(lambda sent: sent.headers.get("last-event-id") == "2"):
        page.goto(f"/#train/{job}")
    expect(page.locator(".monitor .scores")).to_be_visible()
    expect(page.locator(".monitor .line").last).to_have_attribute("d", re.compile("^M[^L]+L[^L]+L[^L]+$"))


def test_the_form_offers_every_preset_and_option_of_the_schema(visit, api):
    schemas = ok(api.get("/openapi.json"))["components"]["schemas"]
    page = visit("/#train")
    presets = schemas["TrainingRequest"]["properties"]["preset"]["enum"]
    expect(page.get_by_role("radiogroup", name="Preset").locator("label")).to_have_text(presets)
    names = set(page.locator("[name]").evaluate_all("fields => fields.map((field) => field.name)"))
    for path, schema, elsewhere in [
        ("train", "TrainingRequest", {"dataset", "preset", "pretrain", "classifier", "distortion", "reader"}),
        ("train.pretrain", "PretrainOptions", set()),
        ("train.classifier", "ClassifierOptions", set()),
        ("upload", "DatasetUpload", {"file"}),
    ]:
        assert {f"{path}.{name}" for name in schemas[schema]["properties"].keys() - elsewhere} <= names


def test_a_mistyped_option_gets_a_sentence_and_can_be_reset(visit):
    page = visit("/#train", failures="404|422")
    set_options(page, {"hidden_units": "5oo", "classifier.learning_rate": "0,5", "pretrain.epochs": "-1"})
    alert = page.locator("#recipe").get_by_role("alert")
    start_button(page).click()
    expect(alert).to_contain_text("“Pretrain › Epochs” takes a whole number from 0 up to 100,000.")
    expect(alert).to_contain_text(re.compile("“Hidden units” takes a list[^.]*whole number[^.]*or auto"))
    expect(alert).to_be_in_viewport()
    expect(page.locator("[aria-invalid]")).to_have_count(3)
    page.get_by_role("button", name="Reset").click()
    page.reload()
    expect(page.locator('[name="train.pretrain.epochs"]')).to_have_value("")
    for name, text, words in [
        ("name", "my model", "“Name” takes 1 to 64 letters"),
        ("start_from", "shiped", "There is no model called “shiped”."),
        ("pretrain.learning_rate", "1, 1, 1", "“Pretrain › Learning rate”"),
    ]:
        field = page.locator(f'[name="train.{name}"]')
        field.fill(text)
        start_button(page).click()
        expect(alert).to_contain_text(words)
        expect(field).to_have_attribute("aria-invalid", "true")
        field.fill("")


def test_every_value_of_a_resolved_request_can_be_typed(visit, api, small_model):
    request = ok(api.get(f"/v1/models/{small_model}"))["request"] | {"sweep": {"seed": [1, 2]}}
    misread = visit("/#log-z").evaluate(
        """async (request) => {
            const { bodySchema, parse, variants } = await import("./static/js/core/schema.js");
            const typed = (value) => (value.constructor === Object ? JSON.stringify(value) : String(value));
            const misread = (values, { properties }) =>
                Object.entries(values).flatMap(([name, value]) => {
                    const [form] = variants(properties[name]);
                    if (value === null || value.length === 0) return [];
                    if (form.properties) return misread(value, form);
                    return typed(parse(typed(value), properties[name]) ?? "") === typed(value) ? [] : name;
                });
            return misread(request, await bodySchema("/v1/jobs", "application/json"));
        }""",
        request,
    )
    assert misread == []


def test_an_ambiguous_upload_is_settled_by_an_option_and_can_be_deleted(visit, api, drop, confirming):
    rows = [[1 + row % 10, *((row * column) % 7 / 8 for column in range(256))] for row in range(40)]
    page = visit("/#train", failures="422")
    page.get_by_text("Upload your own").click()
    drop(page.locator(".drop-zone"), "ten.csv", "\n".join(",".join(map(str, row)) for row in rows).encode())
    page.locator('[name="upload.name"]').fill("one-to-ten")
    page.get_by_role("button", name="Upload ten.csv").click()
    expect(page.locator("form").get_by_role("alert")).to_contain_text("“Labels 1 to 10”")
    page.get_by_label("Labels 1 to 10").select_option("subtract_one")
    page.get_by_role("button", name="Upload ten.csv").click()
    expect(page.get_by_alt_text("Cases from one-to-ten")).to_be_visible()
    assert ok(api.get("/v1/datasets/one-to-ten"))["classes"] == list(range(10))
    expect(page.get_by_text("Cases are in rows. Pixels are row-major.")).to_be_visible()
    expect(page.get_by_role("button", name="Upload", exact=True)).to_be_disabled()
    confirming(page, page.get_by_role("button", name="Delete this data set").click)
    expect(page.get_by_label("Data set", exact=True)).to_have_value("mnist-5k")
    assert api.get("/v1/datasets/one-to-ten").status_code == 404


def jobs_of(service):
    return ok(service.api.get("/v1/jobs"))["items"]


def uploads_of(service):
    return [dataset for dataset in ok(service.api.get("/v1/datasets"))["items"] if dataset["reading"]]


def test_a_double_click_starts_one_run_and_a_name_moves_only_if_asked(visit, idle, confirming, drop, fruit):
    page = visit("/#train", at=idle)
    page.locator('[name="train.name"]').fill("mine")
    start_button(page).dblclick(delay=100)
    expect(page.locator(".monitor .badge")).to_have_text("queued")
    assert "a run that has not ended" in confirming(page, start_button(page).click, accept=False)
    page.locator('[name="train.name"]').fill("default")
    assert "another model" in confirming(page, start_button(page).click)
    expect(page.locator(".runs li")).to_have_count(2)
    page.get_by_text("Upload your own").click()
    drop(page.locator(".drop-zone"), "fruit.csv", fruit)
    assert "16 × 16 pictures" in confirming(page, start_button(page).click, accept=False)
    expect(start_button(page)).to_be_visible()
    assert [job["request"]["name"] for job in jobs_of(idle)] == ["default", "mine"]


def test_a_start_whose_reply_was_lost_is_not_started_twice(visit, idle):
    page = visit("/#train", at=idle)
    page.locator('[name="train.name"]').fill("once")
    page.evaluate(
        """() => {
            const send = window.fetch;
            window.fetch = async (path, options) => {
                const reply = await send(path, options);
                if (path !== "v1/jobs") return reply;
                window.fetch = send;
                throw new TypeError("lost");
            };
        }"""
    )
    start_button(page).click()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".monitor .badge")).to_have_text("queued")
    assert len(jobs_of(idle)) == 1


def test_start_uses_the_chosen_files_once_and_no_earlier_pool(visit, idle, drop, hold_requests, tmp_path):
    upload(idle.api, small_file(), name="mine.npz")
    page = visit("/#train", at=idle)
    page.get_by_text("Pool with others").click()
    page.get_by_label("mine.npz", exact=True).check()
    page.get_by_text("Pool with others").click()
    expect(start_button(page)).to_contain_text("on mnist-5k + mine.npz")
    page.get_by_text("Upload your own").click()
    drop(page.locator(".drop-zone"), "mine.npz", small_file())
    page.get_by_text("More files, and how to read them").click()
    (tmp_path / "test.npz").write_bytes(small_file())
    page.get_by_label("Test", exact=True).set_input_files(tmp_path / "test.npz")
    expect(page.locator(".chosen-options").first).to_contain_text("test.npz")
    page.reload()
    expect(page.get_by_alt_text("Cases from mnist-5k")).to_be_visible()
    release = hold_requests(page)
    page.get_by_role("button", name="Upload mine.npz").click()
    start_button(page).click()
    release()
    expect(page.locator(".monitor .badge")).to_have_text("queued")
    new, _ = uploads_of(idle)
    assert (new["name"], new["counts"]["test"]) == ("mine.npz-2", 60)
    assert [job["request"]["dataset"] for job in jobs_of(idle)] == [new["id"]]


def test_a_table_shows_how_it_was_read_and_its_label_can_be_corrected(visit, idle, drop):
    masses = ["", *(row * 7 % 40 + 0.5 for row in range(1, 40))]
    rows = [f"{row},{'red' if row % 3 else 'blue'},{mass},{'ny'[row % 2]}" for row, mass in enumerate(masses)]
    content = "\n".join(["Our survey", "id,colour,mass,label", *rows]).encode()
    page = visit("/#train", at=idle)
    page.get_by_text("Upload your own").click()
    drop(page.locator(".drop-zone"), "Données 1.csv", content)
    page.get_by_role("button", name="Upload Données 1.csv").click()
    label = page.get_by_label("Label", exact=True)
    expect(label.locator(":checked")).to_have_text("label")
    expect(page.locator(".notes")).to_contain_text("Our survey")
    expect(page.locator(".columns-read tbody tr b")).to_have_text(["label", "id", "colour", "mass"])
    expect(page.locator(".columns-read tr", has_text="mass").locator("td")).to_have_text(
        ["mass7.5 · 14.5 · 21.5", "number", "1"]
    )
    page.reload()
    label.select_option(label="mass")
    expect(page.get_by_label("It holds")).to_have_value("number")
    label.select_option(label="colour")
    start_button(page).click()
    expect(page.locator(".monitor .badge")).to_have_text("queued")
    (dataset,) = uploads_of(idle)
    assert (dataset["name"], dataset["classes"]) == ("Donnees-1.csv", ["blue", "red"])
    assert jobs_of(idle)[0]["request"]["dataset"] == dataset["id"]

    drop(page.locator(".drop-zone"), "next.csv", content)
    expect(page.get_by_text("Cleared what was set")).to_contain_text("Label column")
    expect(label).to_have_count(0)
    page.get_by_role("button", name="Upload next.csv").click()
    expect(label.locator(":checked")).to_have_text("label")


def keyed_fields(texts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("labels.csv", "file,text\n" + "".join(f"{text}.png,{text}\n" for text in texts))
        for text in texts:
            picture = Image.new("L", (200, 100), 240)
            ImageDraw.Draw(picture).text((30, 15), text, fill=20, font=ImageFont.load_default(60))
            with archive.open(f"{text}.png", "w") as member:
                picture.save(member, "PNG")
    return file.getvalue()


def test_keyed_fields_train_a_reader_whatever_preset_was_chosen(visit, drop):
    page = visit("/#train")
    page.get_by_label("accurate").check()
    page.get_by_text("Upload your own").click()
    drop(page.locator(".drop-zone"), "forms.zip", keyed_fields(["12", "365", "78"]))
    page.get_by_role("button", name="Upload forms.zip").click()
    expect(page.get_by_alt_text("Cases from forms.zip")).to_be_visible()
    expect(page.get_by_role("radiogroup", name="Preset")).to_be_hidden()
    for title in ("Change any option", "Reader"):
        page.locator("summary").get_by_text(title, exact=True).click()
    page.locator('[name="train.reader.epochs"]').fill("1")
    start_button(page).click()
    monitor = page.locator(".monitor", has_text="reader on forms.zip")
    expect(monitor.locator(".facts")).to_contain_text("0.0% before")
    monitor.get_by_role("link", name="Try it").click()
    expect(page.get_by_label("Number")).to_be_checked()
    page.get_by_role("button", name="Write 42").click()
    expect(page.locator("output")).to_have_text("42")


def test_the_running_job_is_listed_however_many_wait_behind_it(visit, api):
    running, *queued = (start(api, ENDLESS) for _ in range(10))
    page = visit("/#train")
    expect(page.locator(".runs .badge.queued")).to_have_count(len(queued))
    expect(page.locator(".runs li", has_text="running").get_by_role("link")).to_have_attribute(
        "href", f"#train/{running}"
    )
    expect(page.locator(".monitor .badge")).to_have_text("running")
    ok(api.post(f"/v1/jobs/{queued[-1]}/cancel"))
    expect(page.locator(".runs .badge.queued")).to_have_count(len(queued) - 1)
