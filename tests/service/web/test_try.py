import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

SEVEN = [(0.27, 0.22), (0.72, 0.2), (0.45, 0.83)]


def stroke(page, points):
    box = page.locator(".pad").bounding_box()
    places = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in points]
    page.mouse.move(*places[0])
    page.mouse.down()
    for place in places[1:]:
        page.mouse.move(*place, steps=4)
    page.mouse.up()


def expect_answer(page, label):
    expect(page.locator('.bench[aria-busy="false"] output')).to_have_text(label)


def grid(page, name, cells="rect"):
    found = page.get_by_role("img", name=name).locator(cells)
    return np.array(found.evaluate_all("cells => cells.map((cell) => +cell.getAttribute('fill-opacity'))"))


def test_a_drawn_seven_is_a_seven_and_outlasts_a_reload(visit, api):
    page = visit()
    expect_answer(page, "3")
    stroke(page, SEVEN)
    expect_answer(page, "7")
    expect(page.locator(".verdict .badge")).to_have_text("Familiar")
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
    page = visit()
    expect_answer(page, "3")
    page.get_by_label("Draw", exact=True).focus()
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


def test_a_finger_draws_on_a_phone(visit):
    page = visit(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    expect_answer(page, "3")
    box = page.locator(".pad").bounding_box()
    touches = [[{"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}] for x, y in SEVEN]
    screen = page.context.new_cdp_session(page)
    for kind, points in zip(["Start", "Move", "Move", "End"], [*touches, []], strict=True):
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect_answer(page, "7")
    expect(page.locator("output")).to_be_in_viewport()


def test_a_dropped_photo_is_read_and_a_bad_one_is_explained(visit, drop):
    photo, file = Image.new("RGB", (300, 300), (205, 198, 185)), io.BytesIO()
    ImageDraw.Draw(photo).line([(300 * x, 300 * y) for x, y in SEVEN], fill=(30, 30, 70), width=14)
    photo.save(file, "JPEG")
    page = visit(failures="415|422")
    expect_answer(page, "3")
    drop(page.locator(".pad"), "notes.txt", b"not a picture")
    expect(page.get_by_role("alert")).to_contain_text("notes.txt")
    expect_answer(page, "?")
    drop(page.locator(".pad"), "seven.jpg", file.getvalue())
    expect_answer(page, "7")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.reload()
    expect_answer(page, "7")
    expect(page.get_by_alt_text("Your photo")).to_be_visible()


def test_a_scribble_is_unfamiliar(visit):
    page = visit()
    expect_answer(page, "3")
    for place in (0.15, 0.5, 0.85):
        stroke(page, [(place, 0.1), (place, 0.9)])
        stroke(page, [(0.1, place), (0.9, place)])
    expect(page.locator('.bench[aria-busy="false"] .badge')).to_have_text("Unfamiliar")
