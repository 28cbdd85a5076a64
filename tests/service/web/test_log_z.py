import math

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.calls import npy

pytestmark = pytest.mark.slow


def test_a_dropped_matrix_gives_its_exact_value_which_outlasts_a_reload(visit, drop):
    page = visit("/#log-z", failures="415|422")
    expect(page.get_by_text("No matrix yet")).to_be_visible()
    drop(page.locator(".drop-zone"), "cut.npy", npy(np.zeros((4, 6)))[:-9])
    expect(page.get_by_role("alert")).to_be_visible()
    drop(page.locator(".drop-zone"), "zeros.npy", npy(np.zeros((4, 6))))
    expect(page.locator("output")).to_have_text(f"{10 * math.log(2):.6f}")
    page.reload()
    expect(page.locator("output")).to_have_text(f"{10 * math.log(2):.6f}")


def test_an_estimate_has_an_interval_that_holds_the_exact_value(visit):
    page = visit("/#log-z")
    page.get_by_role("button", name="Use an example").click()
    exact = float(page.locator("output").text_content())
    page.get_by_text("Method, and how to read the file").click()
    page.get_by_label("Method", exact=True).select_option("ais")
    page.get_by_role("button", name="Work it out again").click()
    expect(page.locator(".interval")).to_be_visible()
    low, high = map(float, page.locator(".interval b").all_text_contents())
    assert low <= exact <= high


def test_a_long_estimate_outlasts_a_reload_and_can_be_cancelled(visit):
    page = visit("/#log-z")
    page.get_by_text("Method, and how to read the file").click()
    page.get_by_label("Method", exact=True).select_option("ais")
    page.get_by_label("Effort").fill("30")
    page.get_by_role("button", name="Use an example").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled", exact=True)).to_be_visible()
