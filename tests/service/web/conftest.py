"""Real browsers. Every test also fails on a console error, a policy violation or a foreign request."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.calls import ok, train, upload
from tests.support.processes import Service, eventually, require, running

QUIET_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
LAUNCHES = {
    "chromium": {"args": QUIET_NETWORK},
    # This channel drives an ordinary Firefox, where the default needs Playwright's own build.
    "firefox": {"channel": "moz-firefox", "firefox_user_prefs": {"ui.prefersReducedMotion": 1}},
}
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def api(service):
    """These tests reach the service over its socket."""
    return service.api


@pytest.fixture(scope="session")
def small_model(api):
    return train(api)["model"]


# Not for the session: Playwright's event loop would be in the way of later tests.
@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    name = request.param
    path = require(shutil.which(name) or shutil.which(f"{name}-esr"), f"`{name}` on the PATH")
    with sync_playwright() as playwright:
        browser = getattr(playwright, name).launch(executable_path=path, **LAUNCHES[name])
        yield browser
        browser.close()


@pytest.fixture
def only_chromium(browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("Playwright cannot send touches to an ordinary Firefox, or see its downloads")


@pytest.fixture
def free_the_worker(api):
    """A test that fails must not leave an endless job in the way of the rest."""
    yield
    for job in ok(api.get("/v1/jobs"))["items"]:
        if not job["finished_at"]:
            api.post(f"/v1/jobs/{job['id']}/cancel")


@pytest.fixture
def visit(browser, request, launch):
    """Opens a page in a new profile. Chromium logs each failed request: `failures` matches those expected.

    Asking for `launch` makes its services outlive the pages that call them.
    """
    contexts, faults = [], []

    def open_page(path="/", at=None, failures=None, **options):
        at = at or request.getfixturevalue("service")
        contexts.append(browser.new_context(base_url=at.url, reduced_motion="reduce", **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)

        def on_console(message):
            foreseen = failures and re.match(f"Failed to load resource.*({failures})", message.text)
            if message.type == "error" and not foreseen:
                faults.append(message.text)

        def on_request(sent):
            address = urlsplit(sent.url)
            if address.scheme not in ("blob", "data") and address.netloc != urlsplit(at.url).netloc:
                faults.append(f"foreign request: {sent.url}")

        page.on("console", on_console)
        page.on("request", on_request)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.add_init_script(
            "addEventListener('securitypolicyviolation', (event) => console.error(event.violatedDirective))"
        )
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def confirming():
    """Runs `action`, answers the one question that the page asks, and gives its words."""

    def confirm(page, action, accept=True):
        asked = []

        def reply(dialog):
            asked.append(dialog.message)
            dialog.accept() if accept else dialog.dismiss()

        page.once("dialog", reply)
        action()
        eventually(lambda: page.wait_for_timeout(20) or asked)
        return asked[0]

    return confirm


@pytest.fixture(scope="session")
def fruit():
    """A table in which the colour decides the class, and the mass follows it."""
    fruits = [("red", 150, "apple"), ("yellow", 100, "banana"), ("green", 50, "lime")]
    rows = [f"{colour},{mass + row % 7}.5,{name}" for row in range(60) for colour, mass, name in fruits]
    return "\n".join(["colour,mass,label", *rows]).encode()


@pytest.fixture(scope="session")
def table_model(api, fruit):
    dataset = upload(api, fruit, name="fruit")
    return train(api, dataset=dataset["id"], pretrain={"epochs": 60}, classifier={"epochs": 60})["model"]


@pytest.fixture(scope="session")
def number_model(api):
    """Its table has no header. The columns are a year, an age and the price to predict."""
    rows = [f"{2001 + row % 5},{row % 11 + 0.5},{1000 + 100 * (row % 11) + row / 8}" for row in range(120)]
    dataset = upload(api, "\n".join(rows).encode(), label_column="last", label_kind="number", name="prices")
    return train(api, dataset=dataset["id"], pretrain={"epochs": 20}, classifier={"epochs": 60})["model"]


@pytest.fixture(scope="session")
def idle_service(tmp_path_factory):
    with running(Service(tmp_path_factory.mktemp("idle"), workers=0)) as service:
        yield service


@pytest.fixture
def idle(idle_service):
    """A service whose jobs stay queued, with nothing left in it from an earlier test."""
    api = idle_service.api
    for job in ok(api.get("/v1/jobs"))["items"]:
        api.post(f"/v1/jobs/{job['id']}/cancel")
        ok(api.delete(f"/v1/jobs/{job['id']}"), 204)
    for dataset in ok(api.get("/v1/datasets"))["items"]:
        if dataset["reading"]:
            ok(api.delete(f"/v1/datasets/{dataset['id']}"), 204)
    ok(api.put("/v1/aliases/default", json={"model": "shipped"}))
    for model in ok(api.get("/v1/models"))["items"]:
        if "shipped" not in model["names"]:
            ok(api.delete(f"/v1/models/{model['id']}?names=true"), 204)
    return idle_service


@pytest.fixture
def hold_requests():
    """Holds back the page's requests, as a slow connection would, until what it returns is called."""

    def hold(page):
        page.evaluate(
            """() => {
                const [send, arrival] = [window.fetch, new Promise((resolve) => (window.arrive = resolve))];
                window.fetch = (...request) => arrival.then(() => send(...request));
            }"""
        )
        return lambda: page.evaluate("window.arrive()")

    return hold


@pytest.fixture
def drop():
    """Drops a file on an element, as from a file manager."""

    def drop_file(target, name, content):
        transfer = target.page.evaluate_handle(
            """([name, bytes]) => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([new Uint8Array(bytes)], name));
                return transfer;
            }""",
            [name, list(content)],
        )
        target.dispatch_event("drop", {"dataTransfer": transfer})

    return drop_file
