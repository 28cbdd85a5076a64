import subprocess

import numpy as np
import pytest

from rbm_engine.shipped import SHIPPED_MODEL
from service.errors import DamagedFileError, ServiceError
from service.store import Store, open_store
from service.store.backup import copy_store, in_folder
from service.store.files import FileStore
from service.store.models import ModelQuery, Notes
from tests.support.calls import QUICK, digits, npz, ok, result_of, start, upload
from tests.support.processes import RBM, environment


def test_a_running_service_is_backed_up_and_restored_with_its_queued_jobs(launch, tmp_path):
    service = launch(workers=0)
    images, labels = digits(100)
    kept = upload(service.api, npz(x=images, y=labels), name="kept")["id"]
    ok(service.api.post("/v1/models", files={"file": SHIPPED_MODEL.read_bytes()}, data={"name": "copy"}), 201)
    training = start(service.api, QUICK | {"dataset": "kept"})
    log_z = ok(service.api.post("/v1/log-z", json={"weights": np.zeros((27, 64)).tolist()}), 202)["id"]
    paths = ["/v1/models/copy", "/v1/datasets", "/v1/aliases/copy"]
    before = [ok(service.api.get(path)) for path in paths]
    for command, data_dir in (("backup", service.data_dir), ("restore", tmp_path / "restored")):
        subprocess.run([RBM, command, tmp_path / "backup"], env=environment(data_dir=data_dir), check=True)
    api = launch(data_dir=tmp_path / "restored").api
    assert [ok(api.get(path)) for path in paths] == before
    assert ok(api.get(f"/v1/models/{result_of(api, training)['model']}"))["datasets"] == [kept]
    assert result_of(api, log_z)["log_z"] == pytest.approx(91 * np.log(2))


def test_a_deletion_during_the_backup_leaves_it_whole(store, tmp_path, monkeypatch):
    doomed, read = store.models.add(SHIPPED_MODEL.read_bytes(), None, Notes()), FileStore.read

    def delete_then_read(files, key):
        if doomed in key:
            store.models.delete(doomed)
        return read(files, key)

    monkeypatch.setattr(FileStore, "read", delete_then_read)
    copy_store(store.settings, in_folder(tmp_path / "backup"))
    with open_store(in_folder(tmp_path / "backup")) as copy:
        assert copy.models.page(ModelQuery()) == store.models.page(ModelQuery())


def test_a_damaged_file_is_reported_and_the_rest_is_copied(store, tmp_path):
    damaged, whole = (store.models.add(SHIPPED_MODEL.read_bytes(), None, Notes()) for _ in range(2))
    (store.settings.data_dir / "models" / f"{damaged}.npz").write_bytes(b"")
    with pytest.raises(DamagedFileError, match=damaged):
        copy_store(store.settings, in_folder(tmp_path / "backup"))
    with open_store(in_folder(tmp_path / "backup")) as copy:
        assert copy.models.load(copy.models.resolve(whole))


def test_nothing_is_overwritten_and_a_wrong_folder_is_not_an_empty_backup(store, tmp_path):
    with pytest.raises(ServiceError, match="already holds"):
        copy_store(store.settings, store.settings)
    with pytest.raises(ServiceError, match="no database"):
        copy_store(in_folder(tmp_path / "mistyped"), in_folder(tmp_path / "backup"))
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


@pytest.mark.parametrize(("revision", "phrase"), [("1", "another release's"), ("99", "later release's")])
def test_rows_never_go_into_another_revisions_schema(tmp_path, revision, phrase):
    with Store(in_folder(tmp_path / "source")) as source, Store(in_folder(tmp_path / "target")) as target:
        source.database.migrate("1")
        with source.database.transaction() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = ?", (revision,))
        if revision == "1":
            target.database.migrate()
    with pytest.raises(ServiceError, match=phrase):
        copy_store(source.settings, target.settings)
