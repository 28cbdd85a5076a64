import shutil
import sys

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.calls import ENDLESS, ok, start
from tests.support.processes import Process, Service, eventually, free_port, require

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
    page.get_by_role("button", name="Write 5").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute("**/v1/**")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("output")).to_have_text("5")


def test_no_view_is_wider_than_a_small_phone(visit, small_model, table_model):
    page = visit(viewport={"width": 320, "height": 640})
    for view in ("try", "train", f"models/{small_model}", f"try/{table_model}", "log-z"):
        page.goto(f"/#{view}")
        expect(page.locator(f".view.{view.partition('/')[0]}")).to_be_visible()
        page.locator("details").evaluate_all("all => all.forEach((details) => (details.open = true))")
        expect(page.locator(".loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, view


def test_a_monitor_carries_on_when_the_key_is_changed(visit, launch):
    service = launch(api_key="the-first-key-of-the-test")
    page = visit(f"/#train/{start(service.api, ENDLESS)}", at=service, failures="401|ERR_")
    page.get_by_label("API key").fill("the-first-key-of-the-test")
    page.keyboard.press("Enter")
    expect(page.locator(".monitor .line")).to_have_count(1)
    for key, hesitates in [("the-second-key-of-the-test", False), ("the-third-key-of-the-test", True)]:
        service.stop()
        service.settings["api_key"] = key
        service.restart()
        expect(page.get_by_label("API key")).to_be_visible()
        if hesitates:
            page.keyboard.press("Escape")
            page.locator(".monitor").get_by_role("button", name="Try again").click()
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator(".job-progress")).to_contain_text("RBM 1")
        epoch = page.locator(".monitor .x-axis")
        expect(epoch).not_to_have_text(epoch.text_content())


def test_it_works_under_a_proxys_prefix(visit, launch, tmp_path):
    nginx, port = require(shutil.which("nginx"), "nginx"), free_port()
    service = launch(root_path="/tools/rbm", workers=0)
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/nginx.pid; events {{}} http {{ access_log off; "
        f"server {{ listen 127.0.0.1:{port}; location /tools/rbm/ {{ proxy_pass {service.url}/; }} }} }}"
    )
    proxy = launch(Process, command=[nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf"])
    proxy.url = f"http://127.0.0.1:{port}"
    eventually(lambda: httpx.get(f"{proxy.url}/tools/rbm/").is_success)
    page = visit("/tools/rbm/", at=proxy)
    expect(page.locator("output")).to_have_text("3")
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_alt_text("Weights of layer 1")).to_be_visible()
    page.get_by_role("link", name="API docs").click()
    page.locator('[data-path="/v1/datasets"]').last.click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("mnist-5k")


HOST = """
import fastapi, os, uvicorn
from service.app import create_app
host = fastapi.FastAPI()
host.mount("/tools/rbm", create_app())
uvicorn.run(host, port=int(os.environ["RBM_PORT"]))
"""


class Mounted(Service):
    def __init__(self, folder):
        super().__init__(folder, (sys.executable, "-c", HOST), workers=0)
        self.api.base_url = f"{self.url}/tools/rbm"


def test_it_works_when_mounted_in_another_app(visit, launch):
    page = visit("/tools/rbm", at=launch(Mounted))
    expect(page.locator("output")).to_have_text("3")
    page.get_by_role("link", name="Train").click()
    page.get_by_role("button", name="Start training").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".monitor")).to_contain_text("No model was stored")


def test_work_that_outlasts_the_wait_is_followed_as_a_job(visit, api, small_model):
    body = {"count": 3, "steps": 40_000, "seed": 1}
    table = visit("/#log-z").evaluate(
        """async ([path, body]) => {
            const send = window.fetch;
            window.fetch = (to, options) => {
                delete options.headers?.Prefer;
                return send(to, options);
            };
            const { work } = await import("./static/js/core/jobs.js");
            return (await work(path, body, new AbortController().signal, "text/csv")).text();
        }""",
        [f"v1/models/{small_model}/sample", body],
    )
    job = ok(api.get("/v1/jobs?kind=sample"))["items"][0]
    assert table == api.get(f"/v1/jobs/{job['id']}/result.csv").text
    assert len(table.splitlines()) == 4


def test_a_message_names_no_route(visit):
    page = visit("/#train/job_0123456789abcdef", failures="404")
    expect(page.get_by_role("alert")).to_have_text("That job has been deleted.")
    words = page.evaluate(
        "text => import('./static/js/core/problems.js').then((module) => module.forPeople(text))",
        "There is no alias 'x'; GET /v1/models shows them. Lower count. PUT /v1/aliases/default moves it.",
    )
    assert words == "There is no alias 'x'. Lower count."


def test_the_docs_work_offline(visit):
    page = visit("/docs")
    page.locator('[data-path="/v1/datasets"]').last.click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("mnist-5k")
