import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from PIL import Image, ImageDraw

from service.cli import main
from tests.support.calls import ENDLESS, QUICK, train
from tests.support.processes import RBM, environment


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session")
def api(service):
    """These tests reach the service over its socket."""
    return service.api


@pytest.fixture(scope="session")
def small_model(api):
    return train(api)["model"]


@pytest.fixture
def rbm(service, tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in a folder of its own, against the real service."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RBM_URL", service.url)
    monkeypatch.delenv("RBM_API_KEY", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rbm", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def _ctrl_c_interrupts():
    """A shell starts a background job with SIGINT ignored, which commands here and spawned ones inherit."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture
def spawn(service, tmp_path):
    """Starts a command as a process of its own, for tests of signals and pipes."""
    with ExitStack() as stack:

        def start(*arguments, url=service.url, variables=None, **streams):
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
            env = environment(url=url) | (variables or {})
            process = subprocess.Popen([RBM, *arguments], env=env, cwd=tmp_path, text=True, **streams)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture(autouse=True)
def _files(tmp_path):
    (tmp_path / "quick.json").write_text(json.dumps(QUICK))
    (tmp_path / "endless.json").write_text(json.dumps(ENDLESS))
    page = Image.new("L", (100, 100), 255)
    page.save(tmp_path / "blank.png")
    ImageDraw.Draw(page).line([(28, 22), (72, 22), (44, 84)], fill=0, width=8)
    page.save(tmp_path / "seven.png")
