"""Stored files, in a folder or an S3 bucket. Each is an .npz, whose checksums show any damage.

A file is written and synced before its row is committed, and deleted after its row. While it has no row,
it is listed in `loose_files`, so that what a crash leaves behind is found and cleared. A file that the
database has never heard of may belong to another one, and is left alone.
"""

import errno
import fcntl
import io
import os
import sys
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import sqlalchemy as sa
import structlog
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import LocalStore, ObjectStore, from_url

from service.errors import DamagedFileError, StorageUnavailableError, UnavailableError
from service.memory import borrowed
from service.settings import Settings
from service.store.database import Database, is_full
from service.store.tables import loose_files

log = structlog.get_logger()

GRACE_SECONDS = 3600
"""Longer than any write takes."""
STALL_SECONDS = 10
PROBE_SECONDS = 2
CLIENT_OPTIONS = (
    "allow_http",
    "allow_invalid_certificates",
    "proxy_url",
    "proxy_ca_certificate",
    "proxy_excludes",
    "read_timeout",
    "timeout",
)


class FileStore:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        url = settings.storage_url or settings.data_dir.resolve().as_uri()
        self._store = _connect(url, STALL_SECONDS, retries=3)
        self._prober = _connect(url, PROBE_SECONDS, retries=0)
        self._folder = self._store.prefix if isinstance(self._store, LocalStore) else None

    def write(self, key: str, data: bytes | Path) -> None:
        """All or nothing, and on the disk once this returns."""
        with _explained(f"write {key}"):
            # Sending a part counts as a stall, so few parts share the link at once.
            self._store.put(key, data, max_concurrency=2)
            if self._folder:
                # obstore syncs neither the file nor the folders that lead to it.
                for path in (self._folder / key, (self._folder / key).parent, self._folder):
                    _sync(path)

    def find(self, key: str) -> bytes | None:
        """The file, unless it is missing or damaged."""
        with suppress(DamagedFileError):
            return self.read(key)
        return None

    def read(self, key: str) -> bytes:
        with _explained(f"read {key}"):
            try:
                found = self._store.get(key)
                with borrowed(2 * found.meta["size"]) as keep:
                    keep(len(data := bytes(found.bytes())))
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                raise DamagedFileError(f"The file {key} is missing. Restore it from a backup.") from error
            except PermissionDeniedError as error:
                # S3 tells only those who may list the bucket that a key does not exist.
                raise DamagedFileError(
                    f"The file {key} is missing, or storage refuses access to it. Check the permissions, "
                    "or restore it from a backup."
                ) from error
        if not _is_whole(data):
            raise DamagedFileError(f"The file {key} is damaged. Restore it from a backup.")
        return data

    def read_or_make(self, key: str, make: Callable[[], bytes]) -> bytes:
        """A file that can be made again whenever it is missing or damaged."""
        data = self.find(key)
        if data is None:
            self.write(key, data := make())
        return data

    def probe(self, key: str) -> None:
        """Raise, within seconds, unless this file can be reached and there is room for more."""
        with _explained(f"reach {key}"):
            self._prober.head(key)
            if self._folder and is_full(self._folder):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    @contextmanager
    def adding(self, files: Mapping[str, bytes | Path]) -> Iterator[sa.Connection]:
        """Write new files, and then open the transaction that gives them their row."""
        if files:
            with self._database.transaction() as connection:
                self.release(connection, files)
        try:
            for key, data in files.items():
                self.write(key, data)
            with self._database.transaction() as connection:
                if files:
                    connection.execute(loose_files.delete().where(loose_files.c.key.in_(files)))
                yield connection
        except UnavailableError:
            raise  # the commit may yet succeed, so the files are left to `sweep`
        except Exception:
            self.discard(files)
            raise

    @contextmanager
    def removing(self, keys: Collection[str]) -> Iterator[sa.Connection]:
        """Open the transaction that deletes a row, and then delete its files."""
        self._database.make_room()
        with self._database.transaction() as connection:
            yield connection
            self.release(connection, keys)
        self.discard(keys)

    def release(self, connection: sa.Connection, keys: Collection[str]) -> None:
        """Note that no row needs these files."""
        insertion = self._database.insert(loose_files).values(since=self._database.clock())
        connection.execute(insertion.on_conflict_do_nothing(), [{"key": key} for key in keys])

    def discard(self, keys: Collection[str]) -> None:
        """Delete those of the files that are loose. They stay listed, in case a late write follows."""
        with suppress(UnavailableError):
            for key in self._loose(loose_files.c.key.in_(keys)):
                self._delete(key)

    def sweep(self) -> None:
        """Delete the files that have been loose for long."""
        for key in self._loose(loose_files.c.since < self._database.clock() - GRACE_SECONDS):
            self._delete(key)
            self._database.write(loose_files.delete().filter_by(key=key))

    def remove_partial_writes(self) -> None:
        """A process killed while writing to a folder leaves `name#1` behind."""
        for path in self._folder.glob("*/*.npz#*") if self._folder else ():
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - GRACE_SECONDS:
                    path.unlink()

    def _loose(self, condition: sa.ColumnElement[bool]) -> Iterable[str]:
        return self._database.read(sa.select(loose_files.c.key).where(condition)).scalars()

    def _delete(self, key: str) -> None:
        with _explained(f"delete {key}"), suppress(FileNotFoundError):
            self._store.delete(key)


def _connect(url: str, stall_seconds: int, retries: int) -> ObjectStore:
    if url.startswith("file:"):
        with _explained("make the folder of files"):
            return from_url(url, mkdir=True)
    # By default a stalled request takes 30 s and is retried for three minutes, and a slow download fails.
    options: Any = {
        "connect_timeout": f"{stall_seconds}s",
        "read_timeout": f"{stall_seconds}s",
        "timeout": "10m",
    }
    # Given any client option, obstore no longer reads the others from the environment.
    options |= {name: value for name in CLIENT_OPTIONS if (value := os.environ.get(f"AWS_{name.upper()}"))}
    retry: Any = {"max_retries": retries, "retry_timeout": timedelta(seconds=stall_seconds)}
    return from_url(url, client_options=options, retry_config=retry)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin":  # where fsync stops at the drive's cache
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        else:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_whole(data: bytes) -> bool:
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            return archive.testzip() is None
    except (BadZipFile, EOFError, RuntimeError, ValueError, OSError, zlib.error):
        return False


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        log.error("storage failed", action=action, cause=str(error))
        if "No space left" in str(error):
            cause = "the disk is full. Free some space"
        elif "NoSuchBucket" in str(error):
            cause = "the bucket does not exist. Create it or correct RBM_STORAGE_URL"
        elif isinstance(error, PermissionDeniedError | UnauthenticatedError):
            cause = "storage refuses access. Check the credentials and their permissions"
        else:
            cause = "storage is out of reach. See the service's log"
        raise StorageUnavailableError(f"Could not {action}: {cause}, then try again.") from error
