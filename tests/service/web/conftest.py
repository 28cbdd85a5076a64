"""A real Chromium. Every test also fails on a console error, a policy violation or a foreign request."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import require

QUIET_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


# Not for the session: Playwright's event loop would be in the way of later tests.
@pytest.fixture(scope="module")
def browser():
    chromium = require(shutil.which("chromium"), "`chromium` on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_NETWORK)
        yield browser
        browser.close()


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
