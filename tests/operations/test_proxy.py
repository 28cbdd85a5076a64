"""The service behind a real nginx whose only directive is `proxy_pass`."""

import re
import shutil

import httpx
import pytest

from tests.support.calls import QUICK, ok, refused
from tests.support.processes import Process, Service, eventually, free_port, require, running

pytestmark = pytest.mark.slow

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; location {location} {{ proxy_pass {target}; }} }}
}}
"""


@pytest.fixture(
    scope="module",
    params=[("", ""), ("/tools/rbm", "/"), ("/tools/rbm", "")],
    ids=["plain", "prefix taken off", "prefix left on"],
)
def proxied(request, tmp_path_factory):
    """A client whose base URL ends in the prefix."""
    nginx = require(shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    (prefix, ending), folder, port = request.param, tmp_path_factory.mktemp("proxy"), free_port()
    service = Service(folder, workers=0, root_path=prefix)
    text = CONFIGURATION.format(port=port, location=f"{prefix}/", target=service.url + ending)
    (folder / "nginx.conf").write_text(text)
    proxy = Process(folder, [nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    with running(service), running(proxy), httpx.Client(base_url=f"http://127.0.0.1:{port}{prefix}/") as api:
        eventually(lambda: api.get("health/ready").is_success)
        yield api


def test_the_page_may_call_and_other_sites_may_not(proxied):
    own = {"Origin": str(proxied.base_url.copy_with(path="")), "Sec-Fetch-Site": "same-origin"}
    other = {"Origin": "https://other.example", "Sec-Fetch-Site": "cross-site"}
    ok(proxied.post("v1/models/default/predict", json={"images": [0] * 256}, headers=own))
    refused(proxied.post("v1/models/default/predict", json={"images": [0] * 256}, headers=other), 403)


def test_locations_and_redirects_keep_the_prefix(proxied):
    queued = proxied.post("v1/jobs", json=QUICK)
    assert queued.url.join(queued.headers["location"]) == proxied.base_url.join(
        f"v1/jobs/{queued.json()['id']}"
    )
    followed = proxied.get("v1/models/?limit=1", follow_redirects=True)
    assert (followed.status_code, followed.url) == (200, proxied.base_url.join("v1/models?limit=1"))


def test_the_pages_and_swagger_keep_the_prefix(proxied):
    for page in (proxied.get(""), proxied.get("docs")):
        links = re.findall(r'(?:src|href)="([^"#]+)"', page.text)
        assert links
        assert all(proxied.get(page.url.join(link)).is_success for link in links)
    (server,) = ok(proxied.get("openapi.json")).get("servers", [{"url": ""}])
    ok(proxied.get(proxied.base_url.join(f"{server['url']}/v1/models")))
