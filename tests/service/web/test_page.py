import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_the_key_is_asked_for_once_and_then_sent_for_pictures_too(visit, launch):
    key = "a-key-for-the-page-tests"
    page = visit(at=launch(api_key=key, workers=0), failures="401")
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Try again").click()
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That key was refused")).to_be_visible()
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    expect(page.locator("output")).to_have_text("3")
    page.reload()
    page.get_by_role("link", name="Train").click()
    expect(page.get_by_alt_text("Cases from mnist-5k")).to_be_visible()
    expect(page.get_by_text("Nothing trained yet")).to_be_visible()
    page.get_by_role("link", name="API docs").click()
    expect(page.get_by_role("button", name="Authorize")).to_be_visible()


def test_an_unreachable_service_is_reported_and_can_be_tried_again(visit):
    page = visit(failures="ERR_FAILED")
    expect(page.locator(".confidence")).to_be_visible()
    page.route("**/v1/**", lambda route: route.abort())
    page.get_by_role("button", name="Write a 5").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute("**/v1/**")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("output")).to_have_text("5")


def test_no_view_is_wider_than_a_small_phone(visit, small_model):
    page = visit(viewport={"width": 320, "height": 640})
    for view in ("try", "train", "models", "log-z"):
        page.goto(f"/#{view}/{small_model}" if view == "models" else f"/#{view}")
        expect(page.locator(f".view.{view}")).to_be_visible()
        page.locator("details").evaluate_all("all => all.forEach((details) => (details.open = true))")
        expect(page.locator(".loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, view


def test_the_docs_work_offline(visit):
    page = visit("/docs")
    page.locator('[data-path="/v1/datasets"]').last.click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("mnist-5k")
