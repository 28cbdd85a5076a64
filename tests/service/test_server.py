import subprocess

import pytest

from service.settings import Settings
from tests.support.processes import RBM, environment


def refusal(tmp_path, **settings):
    ended = subprocess.run(
        [RBM, "serve"],
        env=environment(data_dir=tmp_path, **settings),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert ended.returncode == 1
    assert "Traceback" not in ended.stderr
    return ended.stderr


def test_with_no_key_it_will_not_listen_beyond_loopback(tmp_path):
    message = refusal(tmp_path, host="0.0.0.0", api_key="")
    assert "RBM_API_KEY" in message
    assert "RBM_ALLOW_UNAUTHENTICATED" in message


def test_a_busy_port_is_refused_before_anything_is_stored(tmp_path, service):
    assert "--port" in refusal(tmp_path, port=service.settings["port"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_body_bytes", "lots"),
        ("database_url", "mysql://me:hunter2@db/rbm"),
        ("storage_url", "/a/folder"),
        ("webhook_secret", "hunter2!"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(tmp_path, name, value):
    message = refusal(tmp_path, **{name: value})
    assert f"RBM_{name.upper()}" in message
    assert "hunter2" not in message


def test_the_port_that_kubernetes_sets_is_ignored(monkeypatch):
    monkeypatch.setenv("RBM_PORT", "tcp://192.0.2.1:80")
    assert Settings().port == 8000


def test_a_webhook_is_never_sent_unsigned(tmp_path):
    assert "RBM_WEBHOOK_SECRET" in refusal(tmp_path, webhook_url="http://127.0.0.1/hook")
