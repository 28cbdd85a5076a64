import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from service import client
from tests.support.processes import free_port


def test_no_service_gets_a_plain_message_without_the_password(rbm, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("RBM_URL", f"http://me:secret@{address}")
    code, out, err = rbm("predict", "seven.png")
    assert (code, out, err.count("\n")) == (3, "", 1)
    assert f"No service answers at http://{address}" in err
    assert "rbm serve" in err
    assert "secret" not in err


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8000",
        "ftp://localhost",
        "http://",
        "http://localhost:x",
        "http://[::1",
        "http://localhost:99999",
        "http://..",
        "http://localhost:0",
    ],
)
def test_a_malformed_url_is_named(rbm, monkeypatch, url):
    monkeypatch.setenv("RBM_URL", url)
    code, _, err = rbm("models")
    assert code == 2
    assert "RBM_URL is malformed" in err


def test_another_kind_of_server_is_noticed(rbm, monkeypatch, tmp_path):
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1" / "models").write_text("<html>")
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("RBM_URL", f"http://127.0.0.1:{server.server_port}")
        runs = [rbm("models"), rbm("jobs")]
        server.shutdown()
    for code, _, err in runs:
        assert code == 3
        assert "Is RBM_URL the service's address?" in err


def test_loopback_is_not_sent_to_a_proxy(rbm, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    assert rbm("models").code == 0


@pytest.mark.slow
def test_the_key_is_sent_and_never_shown(rbm, launch, monkeypatch):
    monkeypatch.setenv("RBM_URL", launch(api_key="sesame", workers=0).url)
    for key, expected in [("", 1), ("sésame", 1), ("sesame\nx", 2), ("sesame\n", 0)]:
        monkeypatch.setenv("RBM_API_KEY", key)
        code, _, err = rbm("models")
        assert code == expected
        assert ("RBM_API_KEY" in err) == bool(code)
        assert "same" not in err


def test_every_page_is_fetched(rbm, api, monkeypatch):
    monkeypatch.setattr(client, "LARGEST_PAGE", 1)
    for name in ("a.csv", "b.csv"):
        api.post(
            "/v1/datasets", files={"file": (name, b"label,x,y\na,0,1\nb,1,0\na,0,0.5\nb,0.5,0\n")}
        ).raise_for_status()
    everything = api.get("/v1/datasets", params={"limit": 500}).json()["items"]
    assert rbm("datasets", "--json").json() == everything
    assert rbm("datasets", "--json", "--limit", 2).json() == everything[:2]


@pytest.mark.parametrize("name", ["", "..", "default/history", "default?x", "default#x", "\udcff"])
def test_a_name_cannot_change_the_route(rbm, name):
    code, out, err = rbm("models", "show", name)
    assert code in (1, 2)
    assert out == ""
    assert err.startswith("rbm: ")
