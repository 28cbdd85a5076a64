import re

import pytest

from service.web.routes import FOLDER


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_pages_have_a_strict_policy_and_all_their_files(api, path):
    reply = api.get(path)
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    links = re.findall(r'(?:src|href)="([^"#]+)"', reply.text)
    assert links
    for link in links:
        assert "//" not in link
        assert api.get(link).status_code == 200, link


def test_modules_are_revalidated_and_served_as_javascript(api):
    for module in (FOLDER / "static").rglob("*.js"):
        path = module.relative_to(FOLDER).as_posix()
        headers = api.get(path).headers
        assert headers["content-type"].startswith("text/javascript")
        assert headers["cache-control"] == "no-cache"
        assert api.get(path, headers={"If-None-Match": headers["etag"]}).status_code == 304


@pytest.mark.parametrize("path", ["/static/none.js", "/static/", "/static/%2e%2e/routes.py", "/static/%00"])
def test_only_assets_are_served(api, path):
    assert api.get(path).status_code == 404
