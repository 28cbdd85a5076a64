import subprocess
from contextlib import suppress

import pytest

from tests.support.calls import QUICK, ok, refused, result_of, start, train, under_way
from tests.support.processes import eventually, require

pytestmark = pytest.mark.slow


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", disk], check=False)
    require(mount.returncode == 0, "the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_gives_clear_errors_and_passes(small_disk, launch):
    service = launch(data_dir=small_disk, TMPDIR=small_disk)
    api, filler = service.api, small_disk / "filler"
    spare = train(api)["model"]
    exported = api.get(f"/v1/models/{spare}/model.npz").content
    # The first large upload fixes the temporary folder; a full one would be passed over.
    refused(api.post("/v1/models", files={"file": bytes(2**21)}), 422)
    job_id = start(api, QUICK | {"pretrain": {"epochs": 300}})
    under_way(api, job_id)
    models = set(small_disk.glob("models/*"))
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))

    def is_refused(**request):
        with suppress(OSError), filler.open("ab", buffering=0) as file:
            file.write(bytes(2**20))  # takes whatever the service has freed
        return (reply := api.post(**request)).is_error and reply

    refused(is_refused(url="/v1/models", files={"file": bytes(2**21)}), 503, "disk", "full")
    refused(is_refused(url="/v1/models", files={"file": exported}), 503, "disk is full")
    ok(api.post("/v1/models/default/predict", json={"images": [0] * 256}))
    eventually(lambda: "write models/model_" + job_id.removeprefix("job_") in service.log.read_text())
    assert set(small_disk.glob("models/*")) == models
    assert (ok(api.get("/health"))["status"], ok(api.get("/health"))["storage"]) == (
        "degraded",
        "unavailable",
    )
    ok(api.delete(f"/v1/models/{spare}"), 204)
    filler.unlink()
    assert api.get(f"/v1/models/{result_of(api, job_id)['model']}/weights.png").is_success
    train(api)
    assert "crashed" not in service.log.read_text()
