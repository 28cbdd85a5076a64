"""The folder here was made by 0.1.0, with `default` never moved, a user's own `shipped`, and two queued jobs.

To keep it small, it lacks the file of that release's shipped model. The user's model stands in for it.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from rbm_engine.shipped import SHIPPED_MODEL
from service.settings import Settings
from service.store import models, open_store
from service.store.database import PageQuery
from service.store.models import ModelQuery
from tests.support.calls import finish, ok, result_of

OLD = "model_e02f5196410df6ae"


@pytest.fixture
def data_dir(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "0.1.0-default-unmoved.zip", tmp_path)
    (users,) = tmp_path.glob("data/models/*")
    shutil.copy(users, users.with_stem(OLD))
    return tmp_path / "data"


@pytest.fixture
def upgrade(data_dir, monkeypatch):
    """Opens the folder as a release with a new shipped model does."""

    def open_as(release):
        shipped = data_dir.parent / "shipped.npz"
        shipped.write_bytes(SHIPPED_MODEL.read_bytes() + release.encode())  # a zip may end in anything
        monkeypatch.setattr(models, "SHIPPED_MODEL", shipped)
        models.shipped_id.cache_clear()
        return open_store(Settings(data_dir=data_dir))

    yield open_as
    models.shipped_id.cache_clear()


def test_default_follows_each_release_and_the_old_models_stay(upgrade, data_dir):
    old_file = (data_dir / "models" / f"{OLD}.npz").read_bytes()
    for release in ("second", "third", "third"):
        with upgrade(release) as store:
            assert store.models.describe(models.shipped_id()).names == ["default", "shipped"]
            assert store.models.read_file(OLD) == old_file
            history = store.aliases.get("default").history
            names = [model.names for model in store.models.page(ModelQuery()).items]
    assert (len(history), history[-1].model) == (3, OLD)
    assert names == [["default", "shipped"], [], ["shipped.before-upgrade"], []]


@pytest.mark.parametrize("move", ["roll back", "pin"])
def test_default_stays_once_the_user_has_moved_it(upgrade, move):
    with upgrade("second") as store:
        aliases = store.aliases
        chosen = (
            aliases.roll_back("default")
            if move == "roll back"
            else aliases.set("default", models.shipped_id())
        )
    with upgrade("third") as store:
        assert store.models.resolve("default") == chosen.model != store.models.resolve("shipped")


@pytest.mark.slow
def test_its_queued_jobs_run(data_dir, embed):
    api = embed()
    cancelled, of_model, of_matrix = (job["id"] for job in ok(api.get("/v1/jobs"))["items"])
    assert result_of(api, of_matrix)["log_z"] == pytest.approx(91 * np.log(2))
    assert np.isfinite(result_of(api, of_model)["log_z"])
    assert finish(api, cancelled)["status"] == "cancelled"


@pytest.mark.parametrize("name", ["shipped", "default"])
def test_a_queued_job_gives_up_a_name_that_its_model_can_no_longer_take(data_dir, upgrade, name):
    with closing(sqlite3.connect(data_dir / "rbm.sqlite")) as database, database:
        request = json.dumps({"name": name, "classifier": None})
        database.execute("UPDATE jobs SET kind = 'training', request = ?", [request])
    with upgrade("second") as store:
        names = [job.request["name"] for job in store.jobs.page(PageQuery(), []).items]
    assert names == [name, f"{name}.before-upgrade", f"{name}.before-upgrade"]
