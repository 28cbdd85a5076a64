import subprocess
import sys
import tempfile

from service.scratch import remove_dead_scratch_folders, scratch_folder
from tests.support.processes import environment

CRASH = """
import os
from service.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "file").touch()
    os._exit(0)
"""


def test_a_dead_upload_is_removed_and_a_live_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    subprocess.run([sys.executable, "-c", CRASH], env=environment(TMPDIR=tmp_path), check=True)
    with scratch_folder() as live:
        (live / "file").touch()
        assert len(list(tmp_path.iterdir())) == 2
        remove_dead_scratch_folders()
        assert list(tmp_path.glob("*/*")) == [live / "file"]
