import io
import re

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from tests.support.calls import train

pytestmark = pytest.mark.slow

SEVEN = [(0.27, 0.22), (0.72, 0.2), (0.45, 0.83)]
NO_DIGIT_YET = "422"
"""What the service says of a stroke that has only begun."""


def stroke(page, points):
    box = page.locator(".pad").bounding_box()
    places = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in points]
    page.mouse.move(*places[0])
    page.mouse.down()
    for place in places[1:]:
        page.mouse.move(*place, steps=4)
    page.mouse.up()


def photo_of(points):
    photo, file = Image.new("RGB", (300, 300), (205, 198, 185)), io.BytesIO()
    ImageDraw.Draw(photo).line([(300 * x, 300 * y) for x, y in points], fill=(30, 30, 70), width=14)
    photo.save(file, "JPEG")
    return file.getvalue()


def expect_answer(page, label):
    expect(page.locator('.bench[aria-busy="false"] output')).to_have_text(label)


def grid(page, name, cells="rect"):
    found = page.get_by_role("img", name=name).locator(cells)
    return np.array(found.evaluate_all("cells => cells.map((cell) => +cell.getAttribute('fill-opacity'))"))


def test_a_drawn_seven_is_a_seven_and_outlasts_a_reload(visit, api):
    page = visit(failures=NO_DIGIT_YET)
    expect_answer(page, "3")
    stroke(page, SEVEN)
    expect_answer(page, "7")
    seen = grid(page, "What it saw")
    body = {"images": [seen.tolist()]}
    features = api.post("/v1/models/default/encode?layer=1", json=body).json()["features"][0]
    rebuilt = api.post("/v1/models/default/reconstruct", json=body).json()["images"][0]
    np.testing.assert_allclose(grid(page, "Hidden layer 1"), features, atol=1e-4)
    np.testing.assert_allclose(grid(page, "Reconstruction"), rebuilt, atol=1e-4)

    page.reload()
    expect_answer(page, "7")
    np.testing.assert_array_equal(grid(page, "What it saw"), seen)
    page.get_by_role("button", name="Undo").click()
    expect_answer(page, "?")


def test_erased_pixels_are_filled_in_and_the_rest_are_kept(visit):
    page = visit()
    expect_answer(page, "3")
    before = grid(page, "What it saw")
    page.get_by_label("Erase and fill in").check()
    stroke(page, [(0.2, 0.9), (0.8, 0.9)])
    expect_answer(page, "3")
    erased = grid(page, "Erased pixels", ":scope > rect")[:256] == 1
    after = grid(page, "What it saw")
    assert 20 < erased.sum() < 80
    np.testing.assert_allclose(after[~erased], before[~erased], atol=1e-6)
    assert not np.allclose(after[erased], before[erased], atol=1e-3)
    assert np.corrcoef(after[erased], before[erased])[0, 1] > 0.5

    page.reload()
    expect_answer(page, "3")
    assert len(grid(page, "What it saw", ".marked")) == erased.sum()


def test_the_keyboard_alone_writes_draws_and_clears(visit):
    page = visit(failures=NO_DIGIT_YET)
    expect_answer(page, "3")
    page.get_by_label("Digit", exact=True).focus()
    page.keyboard.press("Tab")
    expect(page.locator("#pad-keys")).to_be_visible()
    for digit in "0123456789":
        page.keyboard.press(digit)
        expect_answer(page, digit)
    page.keyboard.press("Delete")
    expect_answer(page, "?")
    for key in [
        "Space",
        *["ArrowRight"] * 6,
        *["ArrowDown", "ArrowDown", "ArrowDown", "ArrowLeft"] * 3,
        "Space",
    ]:
        page.keyboard.press(key)
    expect_answer(page, "7")


@pytest.mark.usefixtures("only_chromium")
def test_a_finger_draws_on_a_phone_and_can_then_tap_clear(visit):
    page = visit(
        failures=NO_DIGIT_YET, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True
    )
    expect_answer(page, "3")
    box = page.locator(".pad").bounding_box()
    touches = [[{"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}] for x, y in SEVEN]
    # A move that the page leaves to the browser may start a fling, which swallows the next tap.
    page.evaluate("moves = []; addEventListener('touchmove', (event) => moves.push(event.defaultPrevented))")
    screen = page.context.new_cdp_session(page)
    for kind, points in zip(["Start", "Move", "Move", "End"], [*touches, []], strict=True):
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect_answer(page, "7")
    expect(page.locator("output")).to_be_in_viewport()
    assert page.evaluate("moves") == [True, True]
    page.get_by_role("button", name="Clear").tap()
    expect_answer(page, "?")


def test_a_dropped_photo_is_read_and_a_bad_one_is_explained(visit, drop):
    page = visit(failures="415|422")
    expect_answer(page, "3")
    drop(page.locator(".pad"), "notes.txt", b"not a picture")
    expect(page.get_by_role("alert")).to_contain_text("picture")
    expect_answer(page, "?")
    drop(page.locator(".pad"), "seven.jpg", photo_of(SEVEN))
    expect_answer(page, "7")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.reload()
    expect_answer(page, "7")
    expect(page.get_by_alt_text("Your photo")).to_be_visible()
    page.get_by_label("Number").check()
    drop(page.locator(".pad"), "notes.txt", b"not a picture")
    expect(page.locator(".verdict")).to_contain_text(re.compile("Not a number.*picture"))


def test_a_scribble_a_letter_and_a_digit_rubbed_out_get_no_digit(visit):
    page = visit(failures=NO_DIGIT_YET)
    expect_answer(page, "3")
    for place in (0.15, 0.5, 0.85):
        stroke(page, [(place, 0.1), (place, 0.9)])
        stroke(page, [(0.1, place), (0.9, place)])
    expect_answer(page, re.compile("Not a digit|\\?"))
    page.get_by_role("button", name="Clear").click()
    stroke(page, [(0.15, 0.2), (0.32, 0.8), (0.5, 0.35), (0.68, 0.8), (0.85, 0.2)])
    expect_answer(page, "Not a digit")
    expect(page.locator(".confidence, .probabilities .chosen")).to_have_count(0)
    page.get_by_role("button", name="Write 1", exact=True).click()
    page.get_by_label("Erase and fill in").check()
    for place in (0.42, 0.58):
        stroke(page, [(place, 0.02), (place, 0.98)])
    expect_answer(page, "Not a digit")
    page.get_by_role("button", name="Undo").click()
    expect_answer(page, "1")


def test_a_first_bar_and_a_blank_photo_are_no_errors(visit, drop):
    page = visit(failures=NO_DIGIT_YET)
    expect_answer(page, "3")
    stroke(page, SEVEN[:2])
    expect_answer(page, re.compile("Not a digit|\\?"))
    expect(page.get_by_role("alert")).to_have_count(0)
    stroke(page, SEVEN[1:])
    expect_answer(page, "7")
    drop(page.locator(".pad"), "blank.jpg", photo_of([]))
    expect_answer(page, "No digit")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_old_answer_goes_while_a_photo_or_a_stroke_is_on_its_way(visit, drop, hold_requests):
    page = visit(failures=NO_DIGIT_YET)
    expect_answer(page, "3")
    release = hold_requests(page)
    drop(page.locator(".pad"), "seven.jpg", photo_of(SEVEN))
    expect(page.locator(".verdict")).to_have_text("Reading")
    assert not grid(page, "What it saw").any()
    release()
    expect_answer(page, "7")
    stroke(page, [(0.54, 0.15), (0.47, 0.85)])
    expect_answer(page, "1")
    release = hold_requests(page)
    stroke(page, [(0.2, 0.15), (0.54, 0.15)])
    expect(page.locator(".verdict")).to_have_text("Reading")
    release()
    expect_answer(page, "7")


def test_undo_brings_back_what_clearing_or_a_click_took(visit, drop):
    page = visit(failures=NO_DIGIT_YET)
    expect_answer(page, "3")
    stroke(page, SEVEN)
    page.get_by_role("button", name="Clear").click()
    expect_answer(page, "?")
    page.get_by_role("button", name="Undo").click()
    expect_answer(page, "7")
    drop(page.locator(".pad"), "one.jpg", photo_of([(0.54, 0.15), (0.47, 0.85)]))
    expect_answer(page, "1")
    page.locator(".pad").click()
    expect(page.get_by_alt_text("Your photo")).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_alt_text("Your photo")).to_be_visible()
    expect_answer(page, "1")
    page.get_by_role("button", name="Undo").click()
    expect_answer(page, "7")


def test_a_whole_number_is_read_and_each_digit_is_boxed(visit):
    page = visit()
    page.get_by_label("Number").check()
    expect_answer(page, "365")
    for number in ("42", "1986", "7025"):
        page.get_by_role("button", name=f"Write {number}").click()
        expect_answer(page, number)
    expect(page.locator(".boxes rect")).to_have_count(4)
    for box, ink in zip(page.locator(".boxes rect").all(), page.locator(".ink path").all(), strict=True):
        box, ink = box.bounding_box(), ink.bounding_box()
        assert abs(box["x"] + box["width"] / 2 - ink["x"] - ink["width"] / 2) < 10
        assert abs(box["y"] + box["height"] / 2 - ink["y"] - ink["height"] / 2) < 10
    page.get_by_role("button", name="Clear").click()
    for left in (0.15, 0.55):
        stroke(page, [(left + 0.6 * (x - 0.27), 0.2 + 0.6 * y) for x, y in SEVEN])
    expect_answer(page, "77")
    stroke(page, [(0.03, 0.5), (0.1, 0.5)])
    expect_answer(page, "-77")
    page.get_by_role("button", name="Clear").click()
    for left in (0.32, 0.64):
        stroke(page, [(left + 0.4 * (x - 0.27), 0.3 + 0.4 * y) for x, y in SEVEN])
    expect_answer(page, "77")
    stroke(page, [(0.12, 0.5), (0.24, 0.5)])
    stroke(page, [(0.55, 0.62), (0.552, 0.63)])
    expect_answer(page, "-7.7")


def test_a_tables_model_takes_a_row_and_suggests_what_is_left_out(visit, api, table_model):
    def filled(row):
        return api.post(f"/v1/models/{table_model}/inpaint", json={"rows": [row]}).json()["rows"][0]

    page = visit(f"/#try/{table_model}")
    expect_answer(page, "?")
    page.get_by_label("colour").select_option(label="red")
    guess = filled({"colour": "red", "mass": None})["mass"]
    expect(page.get_by_label("mass")).to_have_attribute("placeholder", f"about {guess:.4g}")
    page.reload()
    expect(page.get_by_label("colour").locator(":checked")).to_have_text("red")
    page.get_by_label("mass").fill("152.5")
    expect_answer(page, "apple")
    expect(page.locator(".verdict .hint")).to_have_text("label")
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("mass").fill("52.5")
    guess = filled({"colour": None, "mass": 52.5})["colour"]
    expect(page.get_by_label("colour").locator("option").first).to_have_text(
        re.compile(rf"{guess}\? \(\d+%\)")
    )
    page.get_by_label("colour").select_option(label="green")
    expect_answer(page, "lime")
    page.get_by_role("button", name="Clear").click()
    page.get_by_role("button", name="Imagine a row").click()
    expect(page.get_by_label("colour")).not_to_have_value("")
    expect_answer(page, re.compile("apple|banana|lime"))


def test_a_number_is_predicted_with_its_interval_from_a_table_with_no_header(visit, api, number_model):
    page = visit(f"/#try/{number_model}")
    page.get_by_label("2", exact=True).fill("5.5")
    reply = api.post(f"/v1/models/{number_model}/predict", json={"images": [[None, 5.5]]}).json()
    (value,), ((low, high),) = reply["values"], reply["intervals"]
    expect_answer(page, f"{value:.4g}")
    expect(page.locator(".confidence")).to_contain_text(f"{low:.4g} to {high:.4g}")
    expect(page.get_by_label("1", exact=True)).to_have_attribute("placeholder", re.compile("about 200[1-5]$"))
    page.get_by_role("button", name="Imagine a row").click()
    expect(page.get_by_label("1", exact=True)).to_have_value(re.compile(r"^200\d"))
    page.goto(f"/#models/{number_model}")
    expect(page.locator(".rows tbody td").first).to_have_text(re.compile(r"^200\d"))
    expect(page.locator(".scores")).to_contain_text("Validation mean error")


def test_a_file_of_rows_gives_answers_and_a_filled_table_to_download(visit, api, browser, table_model, drop):
    content = b"id,mass,colour\na,152.5,red\nb,52.5,\n"

    def ask(task, **headers):
        return api.post(f"/v1/models/{table_model}/{task}", files={"file": content}, headers=headers)

    reply = ask("inpaint").json()
    colour = reply["rows"][1]["colour"]
    filled = ["a152.5red", f"b52.5{colour} {reply['probabilities'][1]['colour'][colour]:.0%}"]
    page = visit(f"/#try/{table_model}")
    drop(page.locator(".drop-zone"), "new.csv", content)
    for task, rows in [("predict", [re.compile("aapple.*%"), re.compile("blime.*%")]), ("inpaint", filled)]:
        page.locator(f"[value={task}]").check()
        expect(page.locator(".rows tbody tr")).to_have_text(rows)
        if browser.browser_type.name == "chromium":  # Playwright cannot see an ordinary Firefox's downloads
            with page.expect_download() as caught:
                page.get_by_role("button", name="Download new-").click()
            assert caught.value.path().read_bytes() == ask(task, Accept="text/csv").content


def test_an_autoencoder_shows_its_code_and_what_it_rebuilds(visit, api):
    result = train(api, preset="autoencoder", hidden_units=[16, 4], classifier={"epochs": 2})
    page = visit(f"/#try/{result['model']}")
    expect(page.locator(".steps")).to_contain_text("4 numbers")
    assert grid(page, "Reconstruction").any()
    expect(page.locator(".answer")).to_be_hidden()
    page.goto(f"/#models/{result['model']}")
    expect(page.locator(".scores")).to_contain_text(
        f"{result['metrics']['test']['reconstruction_squared']:.3g}"
    )
    expect(page.locator(".chart", has_text="Autoencoder")).to_be_visible()


def test_a_link_to_a_deleted_model_opens_no_other(visit):
    page = visit("/#try/model_0123456789abcdef", failures="404")
    expect(page.get_by_role("alert")).to_have_text("That model has been deleted.")
    expect(page.locator(".pad")).to_have_count(0)
    page.get_by_label("Model", exact=True).select_option(label="default, shipped")
    expect_answer(page, "3")


def test_a_phone_shows_the_pad_its_answer_and_clear_at_once_either_way_up(visit):
    page = visit()
    expect_answer(page, "3")
    for width, height in [(390, 720), (844, 340), (640, 320)]:
        page.set_viewport_size({"width": width, "height": height})
        for part in (page.locator(".pad"), page.locator(".answer"), page.get_by_role("button", name="Clear")):
            expect(part).to_be_in_viewport(ratio=1)
        assert page.locator(".pad").bounding_box()["width"] > 240
