import subprocess
import sys

import pytest

from tests.support.calls import QUICK, ok, start


@pytest.fixture(scope="module")
def operations(api):
    paths = ok(api.get("/openapi.json"))["paths"]
    return [(method, path, operation) for path in paths for method, operation in paths[path].items()]


def examples_of(operation):
    body = operation.get("requestBody", {}).get("content", {}).get("application/json")
    if body is None:
        return []
    named = [example["value"] for example in body.get("examples", {}).values()]
    found = named or body["schema"].get("examples") or [body.get("example")]
    assert None not in found, f"{operation['operationId']} has no example"
    return found


def test_every_route_is_described_and_typed(operations):
    for _, path, operation in operations:
        assert operation["description"], path
        for status, reply in operation["responses"].items():
            if content := reply.get("content", {}).get("application/json"):
                assert content["schema"], (path, status)


def test_every_json_example_works(embed, operations):
    api, tried = embed(workers=0), 0
    for method, path, operation in operations:
        for example in examples_of(operation):
            reply = api.request(
                method, path.format(model="default", version="default", name="x"), json=example
            )
            assert reply.is_success, (path, reply.text)
            tried += 1
    assert tried >= 14


@pytest.mark.slow
def test_generated_requests_find_no_crash_and_no_reply_outside_its_schema(launch, small_model, api, tmp_path):
    # A small model and low limits keep each request quick.
    service = launch(workers=0, max_generated_images=20)
    exported = api.get(f"/v1/models/{small_model}/model.npz").content
    ok(service.api.post("/v1/models", files={"file": exported}, data={"name": "default"}), 201)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{service.url}/openapi.json",
        "--checks",
        checks,
    ]
    command += [
        "--seed",
        "1",  # with 0, Schemathesis itself crashes while it generates a file part
        "--max-examples",
        "20",
        "--request-timeout",
        "60",
        "--generation-database",
        "none",
    ]
    # Asking for `usps` without a mirror rightly answers 503.
    config = '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "3xx", "4xx", "503"]\n'
    job_id = start(service.api, QUICK)
    ok(service.api.post(f"/v1/jobs/{job_id}/cancel"))  # so that its event stream ends
    config += f'[parameters]\n"path.id" = "{job_id}"\n"path.model" = "default"\n"path.version" = "default"\n'
    (tmp_path / "schemathesis.toml").write_text(config)
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "crashed" not in service.log.read_text()
