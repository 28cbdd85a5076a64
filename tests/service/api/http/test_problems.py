import re
from pathlib import Path

import pytest

from rbm_engine.errors import EngineError
from service.api.http.problems import FAULTS
from tests.support.calls import npz

MANUAL = Path(__file__).parents[4] / "docs" / "api.md"


@pytest.mark.parametrize(
    ("method", "path", "body", "code"),
    [
        ("GET", "/v1/nothing", {}, "no-route"),
        ("GET", "/v1/models/nothing", {}, "not-found"),
        ("DELETE", "/v1/aliases/default", {}, "conflict"),
        ("POST", "/v1/jobs", {"json": {}}, "invalid-input"),
        ("POST", "/v1/models/default/predict", {"json": {"images": [0]}}, "invalid-input"),
        ("POST", "/v1/models/default/sample", {"json": {"count": 10**6}}, "over-limit"),
        ("POST", "/v1/models", {"files": {"file": npz(meta=[1])}}, "bad-model-file"),
    ],
)
def test_each_kind_of_fault_has_its_code(api, method, path, body, code):
    assert api.request(method, path, **body).json()["type"] == f"urn:rbm:{code}"


def test_what_was_not_found_is_given_as_data(api):
    problem = api.get("/v1/datasets/nothing").json()
    assert (problem["collection"], problem["reference"]) == ("datasets", "nothing")


def test_every_code_is_documented():
    assert {fault.code for fault in FAULTS.values()} <= set(re.findall(r"`([a-z-]+)`", MANUAL.read_text()))
    assert EngineError in FAULTS, "an engine error with no code of its own still has one"
