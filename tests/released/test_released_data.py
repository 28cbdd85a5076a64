"""Each `<version>.zip` is a data folder as that release left it. Never change one; add one for each format.

A folder has a model of each kind of classifier, uploaded data, a job that was stopped after a checkpoint
and others still queued. A small model stands in for the shipped one.
`expected.json` holds what that release answered.
"""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest

from rbm_engine import model_file
from service.errors import ServiceError
from service.store import Store, open_store
from service.store.backup import copy_store, in_folder
from tests.support.calls import ok, result_of, train


def assert_still_holds(now, then):
    """Later releases may add fields, and may round differently."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_still_holds(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_still_holds(*pair)
    else:
        assert now == (pytest.approx(then, abs=1e-4) if isinstance(then, float) else then)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def revision(folder):
    with Store(in_folder(folder)) as store:
        return store.database.revision()


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*[0-9].zip")), ids=lambda path: path.stem)
def released(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path / "data"


def test_a_backup_before_upgrading_changes_nothing_and_keeps_the_old_schema(released, tmp_path):
    before, backup = contents(released), tmp_path / "backup"
    copy_store(in_folder(released), in_folder(backup))
    with (
        open_store(in_folder(tmp_path / "newer")) as newer,
        pytest.raises(ServiceError, match="holds models"),
    ):
        copy_store(newer.settings, in_folder(released))
    assert contents(released) == before
    assert contents(backup) == before | {Path("rbm.sqlite"): ANY}
    assert revision(backup) == revision(released)


@pytest.mark.slow
@pytest.mark.parametrize("is_restored", [False, True], ids=["in place", "from a backup"])
def test_a_released_data_folder_opens_whole(released, is_restored, tmp_path, embed):
    if is_restored:
        copy_store(in_folder(released), in_folder(tmp_path / "backup"))
        shutil.rmtree(released)
        copy_store(in_folder(tmp_path / "backup"), in_folder(released))
    expected = json.loads((tmp_path / "expected.json").read_text())
    for file in tmp_path.glob("data/models/*.npz"):
        model = model_file.load(file)
        assert np.isfinite(model.encode(np.zeros((1, model.width)))).all()
    api = embed()
    for call in expected["calls"]:
        assert_still_holds(ok(api.request(call["method"], call["path"], json=call["body"])), call["reply"])
    digits = ok(api.get("/v1/datasets/digits"))["id"]
    assert ok(api.get("/v1/models/default"))["datasets"] == [digits]
    for job_id in expected["unfinished_jobs"]:
        result = result_of(api, job_id)
        assert result["metrics"]["train"]["error_rate"] < 0.5
        assert ok(api.get(f"/v1/models/{result['model']}"))["datasets"] == [digits]
    for job_id, (field, length) in expected.get("result_lengths", {}).items():
        assert len(result_of(api, job_id)[field]) == length
        assert api.get(f"/v1/jobs/{job_id}/result.csv").text.count("\n") == length + 1
    train(api, dataset="digits", start_from="default")
