"""Temporary folders for uploads, which even a killed process does not leave behind for good."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from service.errors import ServiceError

PREFIX = "rbm-scratch-"
"""Not the first release's, whose folders are unlocked even while in use."""


def choose_temporary_folder(data_dir: Path) -> None:
    """Settle where this process and its children put temporary files, even on a read-only file system."""
    usual = [Path(folder) for folder in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp") if folder]
    for folder in (*usual, data_dir.resolve() / "tmp", Path("/dev/shm")):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                tempfile.tempdir = os.environ["TMPDIR"] = str(folder)
                return
    raise ServiceError("No folder for temporary files is writable. Set TMPDIR to one that is.")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=PREFIX) as folder, _locked(Path(folder), fcntl.LOCK_SH):
        yield Path(folder)


def remove_dead_scratch_folders() -> None:
    """A folder is locked before anything is put in it, and the lock ends with its process."""
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            if any(folder.iterdir()):
                shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, operation: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
