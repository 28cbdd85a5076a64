import resource
import socket
import subprocess
from contextlib import ExitStack

import pytest

from service.settings import Settings
from tests.support.calls import upload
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
@pytest.mark.slow
def test_a_bad_setting_is_named_and_not_quoted(tmp_path, name, value):
    message = refusal(tmp_path, **{name: value})
    assert f"RBM_{name.upper()}" in message
    assert "hunter2" not in message


def test_the_port_that_kubernetes_sets_is_ignored(monkeypatch):
    monkeypatch.setenv("RBM_PORT", "tcp://192.0.2.1:80")
    assert Settings().port == 8000


def test_a_webhook_is_never_sent_unsigned(tmp_path):
    assert "RBM_WEBHOOK_SECRET" in refusal(tmp_path, webhook_url="http://127.0.0.1/hook")


@pytest.mark.slow
def test_uploads_work_with_over_a_thousand_connections_open(launch):
    command = ("sh", "-c", f"ulimit -Sn 1024 && exec '{RBM}' serve")
    service = launch(command=command, workers=0, client_timeout_seconds=300)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with ExitStack() as idle:
        for _ in range(1100):
            idle.enter_context(socket.create_connection(("127.0.0.1", service.settings["port"])))
        assert upload(service.api, b"x,y,label\n" + b"1,2.5,a\n3,1.5,b\n" * 10)["counts"]["train"] == 20
