import math
import os
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.calls import npy, ok

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("free_the_worker")]

ZEROS = f"{10 * math.log(2):.6f}"


def test_a_dropped_matrix_gives_its_exact_value_which_outlasts_a_reload(visit, idle, drop):
    page = visit("/#log-z", at=idle, failures="415|422")
    expect(page.get_by_text("No matrix yet")).to_be_visible()
    drop(page.locator(".drop-zone"), "cut.npy", npy(np.zeros((4, 6)))[:-9])
    expect(page.get_by_role("alert")).to_be_visible()
    drop(page.locator(".drop-zone"), "zeros.npy", npy(np.zeros((4, 6))))
    expect(page.locator("output")).to_have_text(ZEROS)
    page.reload()
    expect(page.locator("output")).to_have_text(ZEROS)


def test_an_estimate_has_an_interval_that_holds_the_exact_value(visit):
    page = visit("/#log-z")
    page.get_by_role("button", name="Use an example").click()
    expect(page.get_by_role("heading", name="example-12x256.csv")).to_be_visible()
    exact = float(page.locator("output").text_content())
    page.get_by_label("Method", exact=True).select_option("ais")
    page.get_by_role("button", name="Work it out again").click()
    expect(page.locator(".interval")).to_be_visible()
    low, high = map(float, page.locator(".interval b").all_text_contents())
    assert low <= exact <= high


def test_a_long_estimate_outlasts_its_tab_and_can_be_cancelled(visit):
    page = visit("/#log-z")
    page.get_by_label("Method", exact=True).select_option("ais")
    page.get_by_label("Effort").fill("300")
    page.get_by_role("button", name="Use an example").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="example-12x256.csv")).to_be_visible()
    page.close()
    page = visit("/#log-z")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled", exact=True)).to_be_visible()


def test_a_long_estimate_shows_among_the_runs_and_the_next_one_cancels_it(visit, api, drop):
    page = visit("/#log-z")
    page.get_by_label("Method", exact=True).select_option("ais")
    page.get_by_label("Effort").fill("300")
    page.get_by_role("button", name="Use an example").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    first = ok(api.get("/v1/jobs?kind=log_z"))["items"][0]["id"]
    page.get_by_role("link", name="Train").click()
    expect(page.locator(".runs li").first).to_contain_text("log Z")
    page.get_by_role("link", name="log Z").click()
    page.get_by_label("Method", exact=True).select_option("exact")
    drop(page.locator(".drop-zone"), "zeros.npy", npy(np.zeros((4, 6))))
    expect(page.locator("output")).to_have_text(ZEROS)
    assert ok(api.get(f"/v1/jobs/{first}"))["status"] == "cancelled"


def test_an_option_applies_to_the_file_chosen_after_it_and_to_no_later_one(visit, drop):
    page = visit("/#log-z")
    page.get_by_text("How to read this file").click()
    page.get_by_label("Header", exact=True).select_option("yes")
    drop(page.locator(".drop-zone"), "headed.csv", b"1,2,3,4,5,6\n" + b"0.0,0.0,0.0,0.0,0.0,0.0\n" * 3)
    expect(page.locator(".facts")).to_contain_text("3 × 6")
    drop(page.locator(".drop-zone"), "plain.csv", b"0.0,0.0,0.0,0.0,0.0,0.0\n" * 4)
    expect(page.locator(".facts")).to_contain_text("4 × 6")
    expect(page.locator("output")).to_have_text(ZEROS)
    expect(page.get_by_text("Cleared what was set for headed.csv: “Header”.")).to_be_visible()
    page.get_by_label("Header", exact=True).select_option("yes")
    drop(page.locator(".drop-zone"), "third.csv", b"1,2,3,4,5,6\n" + b"0.0,0.0,0.0,0.0,0.0,0.0\n" * 2)
    expect(page.locator(".facts")).to_contain_text("2 × 6")


def test_a_file_that_was_mended_on_disk_is_read_or_asked_for_again(visit, tmp_path):
    file = tmp_path / "weights.csv"
    file.write_text("0.0,0.0\n0.0,\n")
    page = visit("/#log-z", failures="422|ERR_UPLOAD_FILE_CHANGED")
    page.get_by_label("Choose a matrix").set_input_files(file)
    expect(page.get_by_role("alert")).to_be_visible()
    file.write_text("0.0,0.0,0.0,0.0,0.0,0.0\n" * 4)
    os.utime(file, (0, file.stat().st_mtime + 60))
    page.get_by_role("button", name="Work it out again").click()
    expect(page.get_by_text(re.compile(f"{ZEROS}|weights.csv has changed.*Choose it again"))).to_be_visible()
    page.get_by_label("Choose a matrix").set_input_files(file)
    expect(page.locator("output")).to_have_text(ZEROS)


def test_each_tab_keeps_its_own_file(visit, drop):
    first = visit("/#log-z")
    second = first.context.new_page()
    second.goto(first.url)
    for page, hidden in [(first, 4), (second, 5)]:
        drop(page.locator(".drop-zone"), f"{hidden}.npy", npy(np.zeros((hidden, 6))))
        expect(page.get_by_role("heading", name=f"{hidden}.npy")).to_be_visible()
    first.reload()
    with first.expect_response("**/log-z") as caught:
        first.get_by_role("button", name="Work it out again").click()
    assert caught.value.ok
    expect(first.get_by_role("heading", name="4.npy")).to_be_visible()
    expect(first.locator("output")).to_have_text(ZEROS)
