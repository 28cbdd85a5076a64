import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.cli import app
from service.cli.output import printable

MANUAL = Path(__file__).parents[3] / "docs" / "command-line.md"
HEAVY = {"numpy", "scipy", "httpx", "pydantic", "fastapi", "sqlalchemy", "markdown_it", "rbm_engine"}


def commands(parent=app, path=()):
    for name in parent:
        if not name.startswith("-"):
            yield (*path, name)
            yield from commands(parent[name], (*path, name))


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    script = (
        "import atexit, sys, service.cli; atexit.register(lambda: print(*sys.modules)); service.cli.main()"
    )
    shown = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert shown.startswith("Usage: rbm")
    assert HEAVY.isdisjoint(shown.splitlines()[-1].split())


@pytest.mark.parametrize("command", list(commands()), ids=" ".join)
def test_every_command_has_help_json_and_a_place_in_the_manual(rbm, command):
    shown = rbm(*command, "--help")
    assert shown.code == 0
    assert ("--json" in shown.out) == (command[0] not in ("serve", "worker", "backup", "restore"))
    assert f"rbm {' '.join(command)}" in MANUAL.read_text()


@pytest.mark.parametrize("arguments", [["predict"], ["[red]\x1b[2J"], ["jobs", "--limit", "0"], ["train"]])
def test_misuse_exits_with_2(rbm, arguments):
    code, out, err = rbm(*arguments)
    assert (code, out) == (2, "")
    assert err.startswith("rbm: ")
    assert "\x1b" not in err


@pytest.mark.parametrize("arguments", [["datasets"], ["datasets", "--json"], ["encode", "seven.png"]])
def test_a_closed_pipe_is_silent(spawn, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn(*arguments, stdout=writer, variables={"PYTHONUNBUFFERED": ""})
    os.close(writer)
    assert process.communicate()[1] == ""
    assert process.returncode == 141


@given(st.text(st.characters()))
def test_printed_text_has_no_control_characters(text):
    assert printable(text).isprintable()
    assert printable(text) == text or not text.isprintable()


@pytest.mark.slow
def test_the_manuals_examples_run(launch, tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    variables = {"RBM_URL": launch().url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    ran = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "log Z = " in ran.stdout
