"""Files, in a folder or an S3 bucket. A write is all or nothing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import structlog
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from service.errors import UnavailableError
from service.settings import Settings

log = structlog.get_logger()

ABANDONED_AFTER_SECONDS = 600


class FileStore:
    def __init__(self, settings: Settings) -> None:
        self._store = _connect(settings.storage_url or settings.data_dir.resolve().as_uri())

    def write(self, key: str, data: bytes) -> None:
        with _explained(f"write {key}"):
            self._store.put(key, data)

    def find(self, key: str) -> bytes | None:
        with _explained(f"read {key}"):
            try:
                return bytes(self._store.get(key).bytes())
            except FileNotFoundError:
                return None

    def read(self, key: str) -> bytes:
        data = self.find(key)
        if data is None:
            raise UnavailableError(f"The file {key} is missing from storage. Restore it from a backup.")
        return data

    def delete(self, key: str) -> None:
        with _explained(f"delete {key}"):
            try:
                self._store.delete(key)
            except FileNotFoundError:
                return

    def remove_abandoned_writes(self) -> None:
        """A process killed while writing to a folder leaves a hidden `name#1` behind."""
        if isinstance(self._store, LocalStore) and self._store.prefix:
            for folder in ("models", "datasets", "jobs"):
                for path in self._store.prefix.glob(f"{folder}/*.npz#*"):
                    if path.stat().st_mtime < time.time() - ABANDONED_AFTER_SECONDS:
                        path.unlink()


def _connect(url: str) -> ObjectStore:
    if url.startswith("file:"):
        return from_url(url, mkdir=True)
    # The default is to retry for three minutes, far longer than a caller would wait.
    return from_url(url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)})


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        log.error("storage failed", action=action, cause=str(error))
        full = "No space left" in str(error)
        cause = (
            "the disk is full. Free some space" if full else "storage is out of reach. See the service's log"
        )
        raise UnavailableError(f"Could not {action}: {cause}, then try again.") from error
