import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from rbm_engine.shipped import SHIPPED_MODEL
from service.errors import DamagedFileError, UnavailableError
from service.settings import Settings
from service.store import Store, files
from service.store.models import ModelQuery, Notes
from tests.support.calls import npz
from tests.support.processes import environment
from tests.support.servers import mock_server

DATA = npz(numbers=range(1000))


def test_a_file_and_its_folders_are_synced_before_its_row_is_committed(store, monkeypatch):
    synced, folder = {}, store.settings.data_dir

    def note(descriptor):
        synced[os.fstat(descriptor).st_ino] = len(store.models.page(ModelQuery()).items)

    monkeypatch.setattr(os, "fsync", note)
    model_id = store.models.add(SHIPPED_MODEL.read_bytes(), None, Notes())
    paths = [folder / "models" / f"{model_id}.npz", folder / "models", folder]
    assert synced == {path.stat().st_ino: 1 for path in paths}


@pytest.mark.parametrize("remains", [b"", DATA[:-30], bytes(len(DATA)), DATA[:999] + b"\xff" + DATA[1000:]])
def test_what_a_power_cut_leaves_is_never_read_as_the_file(store, remains):
    store.files.write("models/a.npz", remains)
    with pytest.raises(DamagedFileError, match=r"models/a\.npz is damaged"):
        store.files.read("models/a.npz")
    assert store.files.read_or_make("models/a.npz", lambda: DATA) == store.files.read("models/a.npz") == DATA


@pytest.mark.slow
def test_a_crash_between_file_and_row_is_cleared_and_a_strangers_file_is_not(store, monkeypatch):
    crash = (
        "import os; from service.settings import Settings; from service.store import Store\n"
        "with Store(Settings()).files.adding({'models/orphan.npz': b''}): os._exit(0)"
    )
    subprocess.run(
        [sys.executable, "-c", crash], env=environment(data_dir=store.settings.data_dir), check=True
    )
    with store.files.adding({"models/listed.npz": DATA}):
        store.files.write("models/of-another-database.npz", DATA)
    folder = store.settings.data_dir / "models"
    (folder / "partial.npz#1").touch()
    before = set(folder.iterdir())

    def cleared():
        store.files.sweep()
        store.files.remove_partial_writes()
        return {path.name for path in before - set(folder.iterdir())}

    assert not cleared(), "they may still be being written"
    monkeypatch.setattr(files, "GRACE_SECONDS", -1)
    assert cleared() == {"orphan.npz", "partial.npz#1"}


def test_a_refused_row_takes_its_file_along_and_a_refused_deletion_keeps_it(store):
    bad_row = sa.text("INSERT INTO aliases VALUES ('name', 'no such model')")
    with pytest.raises(sa.exc.IntegrityError), store.files.adding({"models/a.npz": DATA}) as connection:
        connection.execute(bad_row)
    assert store.files.find("models/a.npz") is None
    store.files.write("models/b.npz", DATA)
    with pytest.raises(sa.exc.IntegrityError), store.files.removing(["models/b.npz"]) as connection:
        connection.execute(bad_row)
    store.files.discard(["models/b.npz"])
    assert store.files.read("models/b.npz") == DATA


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """A bucket whose user may not list it. `fault` answers every request while it is set."""
    mock, objects, ended = SimpleNamespace(fault=None), {}, threading.Event()

    def refusal(status, code):
        return status, f"<Error><Code>{code}</Code></Error>".encode()

    def answer(request, body):
        if mock.fault == "stall":
            ended.wait()
        elif mock.fault:
            return refusal(*mock.fault)
        if request.command == "PUT":
            objects[request.path] = body
            return 200, b""
        return (200, objects[request.path]) if request.path in objects else refusal(403, "AccessDenied")

    with mock_server(answer) as url:
        for name, value in {"ENDPOINT_URL": url, "ALLOW_HTTP": "true"}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
            monkeypatch.setenv(f"AWS_{name}", "test")
        monkeypatch.setattr(files, "STALL_SECONDS", 2)
        with Store(Settings(data_dir=tmp_path, storage_url="s3://bucket/rbm")) as store:
            mock.files = store.files
            yield mock
        ended.set()


def test_403_for_a_missing_key_counts_as_missing(s3):
    assert s3.files.find("jobs/checkpoint.npz") is None
    assert s3.files.read_or_make("datasets/a.npz", lambda: DATA) == s3.files.read("datasets/a.npz")
    s3.files.probe("datasets/a.npz")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [((404, "NoSuchBucket"), "bucket does not exist"), ((403, "Denied"), "refuses access")],
)
def test_a_missing_bucket_and_wrong_keys_are_named(s3, fault, cause):
    s3.fault = fault
    for act in (s3.files.read, lambda key: s3.files.write(key, DATA)):
        with pytest.raises(UnavailableError, match=cause):
            act("models/a.npz")
    with pytest.raises(UnavailableError):
        s3.files.probe("models/a.npz")


@pytest.mark.slow
def test_a_stalled_store_is_given_up(s3):
    """Without the limit on a stall, each of these would wait for the ten minutes that a transfer may take."""
    s3.fault = "stall"
    for act in (s3.files.find, s3.files.probe, lambda key: s3.files.write(key, DATA)):
        with pytest.raises(UnavailableError, match="out of reach"):
            act("models/a.npz")
