import os
import pty
import signal

import pytest

from service import client
from service.cli import following
from service.cli.connection import InterruptedCommandError, connect
from service.client import ClientError
from tests.support.calls import ENDLESS, QUICK, start, under_way
from tests.support.processes import free_port


def followed_job(process):
    return process.stderr.readline().split()[-1].rstrip(".")


def read_until(stream, phrase):
    assert any(phrase in line for line in stream)


def test_a_jobs_text_may_hold_unicodes_own_line_breaks(rbm, api):
    description = "a\u2028b\x85c"
    job_id = start(api, QUICK | {"description": description})
    *_, job = connect().follow(connect().job(job_id))
    assert job["request"]["description"] == description


def test_ctrl_c_cancels_the_job(spawn, api):
    process = spawn("train", "--request", "endless.json")
    job_id = followed_job(process)
    under_way(api, job_id)
    process.send_signal(signal.SIGINT)
    assert f"Cancelled {job_id}" in process.communicate()[1]
    assert process.returncode == 130
    assert api.get(f"/v1/jobs/{job_id}").json()["status"] == "cancelled"


@pytest.mark.usefixtures("rbm")
def test_ctrl_c_before_the_job_has_an_id_cancels_it_too(api):
    def submit():
        signal.raise_signal(signal.SIGINT)
        return api.post("/v1/jobs", json=ENDLESS).json()

    with pytest.raises(InterruptedCommandError):
        following.run_to_end(connect(), submit)
    assert api.get("/v1/jobs").json()["items"][0]["status"] == "cancelled"


def test_a_detached_job_outlives_whoever_follows_it(rbm, spawn):
    job_id = rbm("train", "--request", "endless.json", "--detach").out.strip()
    process = spawn("jobs", "follow", job_id)
    read_until(process.stderr, "rbm 1")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert job_id in rbm("jobs", "--status", "running").out
    assert rbm("jobs", "cancel", job_id).code == 0
    assert rbm("jobs", "show", job_id, "--json").json()["status"] == "cancelled"
    assert rbm("jobs", "follow", job_id) == (1, "", f"rbm: {job_id} was cancelled.\n")


def test_a_terminal_gets_a_bar_and_its_cursor_back(spawn):
    screen, terminal = pty.openpty()
    process = spawn("train", "--request", "endless.json", stderr=terminal, variables={"TERM": "xterm"})
    shown = b""
    while b" left" not in shown:
        shown += os.read(screen, 4096)
    process.send_signal(signal.SIGINT)
    while b"Cancelled" not in shown:
        shown += os.read(screen, 4096)
    assert process.wait() == 130
    os.close(screen)
    os.close(terminal)
    assert "━".encode() in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")


@pytest.mark.slow
def test_progress_survives_a_restart(spawn, launch):
    service = launch(worker_timeout_seconds=2)
    process = spawn("train", "--request", "endless.json", url=service.url)
    job_id = followed_job(process)
    read_until(process.stderr, "rbm 1")
    service.kill()
    read_until(process.stderr, "waiting for the service")
    service.restart()
    read_until(process.stderr, "rbm 1")
    service.api.post(f"/v1/jobs/{job_id}/cancel")
    read_until(process.stderr, f"{job_id} was cancelled")
    assert process.wait() == 1


def test_patience_runs_out(monkeypatch):
    monkeypatch.setenv("RBM_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0)
    with pytest.raises(ClientError, match="rbm jobs follow job_1"):
        following.follow(
            connect(), {"id": "job_1", "status": "running", "progress": {"stage": "", "fraction": 0}}
        )
