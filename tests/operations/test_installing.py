"""The package, installed as users install it, does the main job from outside the checkout."""

import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.calls import ok, train
from tests.support.processes import environment, require

CHECKOUT = Path(__file__).parents[2]


def as_wheel(folder):
    subprocess.run(
        [sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", folder, CHECKOUT], check=True
    )
    return next(folder.glob("*.whl"))


def from_git(_):
    require((CHECKOUT / ".git").exists(), "a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [as_wheel, from_git])
def test_an_installed_copy_trains_and_serves(launch, tmp_path, source):
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    subprocess.run(
        [sys.executable, "-m", "uv", "pip", "install", "--python", python, "--no-deps", source(tmp_path)],
        check=True,
    )
    # It borrows the dependencies from here. A path added this way does not bring the editable install along.
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = subprocess.check_output(
        [python, "-P", "-c", "import service; print(service.__file__)"], text=True
    )
    assert Path(where).is_relative_to(packages)

    shown = re.findall(
        r"^```py\n(.*?)^```", (CHECKOUT / "docs/client.md").read_text(), re.DOTALL | re.MULTILINE
    )
    (tmp_path / "test_six_calls.py").write_text(shown[0])
    subprocess.run([python, "-P", "-m", "pytest", "-q"], cwd=tmp_path, env=environment(), check=True)

    api = launch(command=[home / "bin" / "rbm", "serve"]).api
    for model in ("default", train(api)["model"]):
        assert len(ok(api.post(f"/v1/models/{model}/predict", json={"images": [0] * 256}))["labels"]) == 1
        assert api.get(f"/v1/models/{model}/weights.png").is_success
    assert api.get("/").is_success


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
def test_every_pinned_library_has_a_wheel_so_no_compiler_is_needed(python):
    resolve = ["pip", "compile", "--quiet", "--only-binary", ":all:", "--python-version", python]
    subprocess.run([sys.executable, "-m", "uv", *resolve, CHECKOUT / "requirements-dev.txt"], check=True)
