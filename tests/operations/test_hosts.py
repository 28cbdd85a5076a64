"""What hosting platforms do to a service: poolers, failovers and read-only file systems."""

import shlex
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.calls import QUICK, digits, npz, ok, refused, result_of, start, train, under_way, upload
from tests.support.processes import RBM, Process, Service, environment, eventually, require
from tests.support.servers import pgbouncer, postgres

pytestmark = pytest.mark.slow


@pytest.fixture
def database():
    with postgres() as server:
        yield server


def test_pgbouncer_in_transaction_mode(database, tmp_path):
    with pgbouncer(database) as url, ExitStack() as stack:
        service = Service(tmp_path, database_url=url, api_processes=2)
        processes = [service, Process(tmp_path, database_url=url)]
        for process in processes:
            stack.callback(process.start().kill)
        api = stack.enter_context(service.api)
        service.wait_until_ready()
        for job_id in [start(api, QUICK | {"name": "pooled"}) for _ in range(8)]:
            result_of(api, job_id)
        assert len(ok(api.post("/v1/aliases/pooled/rollback"))["history"]) == 9
    for process in processes:
        assert '"error"' not in process.log.read_text().replace('"error": null', "")


def test_a_spell_of_read_only_postgres_loses_nothing(database, launch):
    def set_read_only(value):
        for statement in (
            f"ALTER SYSTEM SET default_transaction_read_only = {value}",
            "SELECT pg_reload_conf()",
        ):
            database.run("psql", "--quiet", f"--command={statement}", database.url())

    service = launch(database_url=database.url())
    api = service.api
    running, queued = start(api, QUICK | {"pretrain": {"epochs": 100}}), start(api, QUICK)
    under_way(api, running)
    set_read_only("on")
    eventually(lambda: "read-only" in service.log.read_text())
    time.sleep(5)
    refused(api.post("/v1/jobs", json=QUICK), 503, "read-only")
    ok(api.post("/v1/models/default/predict", json={"images": [0] * 256}))
    set_read_only("off")
    for job_id in (running, queued):
        result_of(api, job_id)
    train(api)
    assert "crashed" not in service.log.read_text()


def test_a_backup_moves_between_sqlite_and_postgres(database, launch, tmp_path):
    first = launch()
    model = train(first.api, name="moved", tags=["kept"])["model"]
    on_postgres = {"database_url": database.url(), "data_dir": tmp_path / "files"}
    subprocess.run([RBM, "restore", first.data_dir], env=environment(**on_postgres), check=True)
    train(launch(**on_postgres).api, name="moved")
    subprocess.run([RBM, "backup", tmp_path / "backup"], env=environment(**on_postgres), check=True)
    api = launch(data_dir=tmp_path / "backup").api
    assert ok(api.post("/v1/aliases/moved/rollback"))["model"] == model
    assert [found["id"] for found in ok(api.get("/v1/models?tag=kept"))["items"]] == [model]
    assert api.get("/v1/models/moved/weights.png").is_success


def test_a_read_only_file_system_with_only_the_data_folder_writable(launch, tmp_path):
    can_unshare = subprocess.run(["unshare", "--mount", "true"], check=False).returncode == 0
    require(can_unshare, "the right to make a mount namespace")
    data = tmp_path / "data"
    data.mkdir()
    # Each of these is a mount of the new namespace alone.
    sealed = {"/tmp", "/var/tmp", "/dev/shm", Path.home(), Path(__file__).parents[2]}
    script = [f"mount --rbind {path} {path} && mount -o remount,bind,ro {path}" for path in sealed]
    script = [
        f"mount --bind {shlex.quote(str(data))} {shlex.quote(str(data))}",
        *script,
        "! touch /tmp/writable",
    ]
    command = ["unshare", "--mount", "sh", "-ec", " && ".join([*script, f"cd / && exec {RBM} serve"])]
    service = launch(command=command, TMPDIR="", NUMBA_CACHE_DIR="")
    images, labels = digits(1000)
    upload(service.api, npz(x=images.astype(float), y=labels), name="large")
    model = train(service.api, dataset="large", augment=True)["model"]
    assert ok(service.api.post(f"/v1/models/{model}/log-z"))["method"] == "exact"
    assert service.api.get(f"/v1/models/{model}/curves.png").is_success
    assert "crashed" not in service.log.read_text()
