"""The manual's `bash` and `python` examples run, and it covers every setting and route."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from service.settings import Settings
from tests.support.calls import digits, npz, ok, train, upload
from tests.support.processes import RBM, Service, environment, require, running

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "models/README.md", *sorted(ROOT.glob("docs/*.md"))]
STRICT_SHELL = 'set -euo pipefail\ncurl() { command curl --fail-with-body "$@"; }\n'


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_examples(page, language, service, folder):
    """A page's examples are one script, run in order."""
    script = re.sub(
        r"(localhost|127\.0\.0\.1):8000",
        service.url.removeprefix("http://"),
        "\n".join(examples(page, language)),
    )
    command = ["bash", "-c", STRICT_SHELL + script] if language == "bash" else [sys.executable, "-c", script]
    variables = environment(url=service.url)
    variables["PATH"] = f"{Path(RBM).parent}:{variables['PATH']}"
    ended = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout[-2000:] + ended.stderr
    return ended.stdout


@pytest.fixture
def folder(tmp_path):
    require(shutil.which("curl"), "curl")
    shutil.copytree(ROOT / "docs/images", tmp_path / "docs/images")
    return tmp_path


@pytest.mark.slow
def test_the_readmes_walk_through(service, folder):
    printed = run_examples(ROOT / "README.md", "bash", service, folder)
    for part in ('"labels":[7]', '"status":"succeeded"', '"features":[[', '"method":"exact"'):
        assert part in printed
    assert (folder / "weights.png").read_bytes().startswith(b"\x89PNG")
    assert "\n[7]\n" in run_examples(ROOT / "README.md", "python", service, folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "language"),
    [
        pytest.param(page, language, id=f"{page.stem}-{language}")
        for page in ROOT.glob("docs/*.md")
        for language in ("bash", "python")
        if examples(page, language) and page.stem != "deployment"
    ],
)
def test_each_pages_examples(service, folder, page, language):
    run_examples(page, language, service, folder)


@pytest.mark.slow
def test_a_backup_of_a_running_service_restores(launch, tmp_path):
    service = launch()
    images, labels = digits(100)
    upload(service.api, npz(x=images, y=labels), name="mine")
    model = train(service.api, dataset="mine", name="mine")["model"]
    run_examples(ROOT / "docs/deployment.md", "bash", service, tmp_path)
    with running(Service(tmp_path, data_dir=tmp_path / "restored")) as restored:
        assert ok(restored.api.post("/v1/models/mine/predict", json={"images": [0] * 256}))["model"] == model
        assert ok(restored.api.get("/v1/jobs")) == ok(service.api.get("/v1/jobs"))
        train(restored.api, dataset="mine")


def test_every_setting_is_documented_as_it_is_declared():
    documented = dict(
        re.findall(
            r"^\| `RBM_(\w+)` \| [^|]+ \| (.*) \|$", (ROOT / "docs/settings.md").read_text(), re.MULTILINE
        )
    )
    assert documented == {name.upper(): field.description for name, field in Settings.model_fields.items()}


def test_every_route_is_documented(api):
    page = (ROOT / "docs/api.md").read_text().replace("…", "/v1/models/{model}")
    paths = [path for path in ok(api.get("/openapi.json"))["paths"] if not path.startswith("/v2")]
    assert [path for path in paths if f"{path}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_settings_that_a_page_names_exist(page):
    text = page.read_text()
    for target in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]+)', text):
        assert (page.parent / target).exists(), target
    named = {name.lower() for name in re.findall(r"\bRBM_([A-Z_]+[A-Z])\b", text)}
    assert named <= {*Settings.model_fields, "url", "test_data", "postgres_password", "worker_memory"}
