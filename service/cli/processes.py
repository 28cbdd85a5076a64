"""The commands that run the service or reach its store. They import it late, so that `--help` stays quick."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from service import ONE_BLAS_THREAD

DataDir = Annotated[
    Path | None, Parameter(help="Folder of the embedded database and files; ./data by default.")
]


def serve(
    *,
    host: str | None = None,
    port: int | None = None,
    data_dir: DataDir = None,
    workers: int | None = None,
    api_processes: int | None = None,
) -> None:
    """Start the API and its workers. Every option is also an RBM_* variable.

    Parameters
    ----------
    host
        Address to listen on; 127.0.0.1 by default. Any other needs RBM_API_KEY.
    port
        Port to listen on; 8000 by default.
    workers
        Worker processes; 1 by default, and 0 for the API alone.
    api_processes
        API processes; 1 by default.
    """
    with _configured(host=host, port=port, data_dir=data_dir, workers=workers, api_processes=api_processes):
        from service import server
        from service.settings import Settings

        server.serve(Settings())


def worker(*, data_dir: DataDir = None) -> None:
    """Start a worker alone, for an API that has the same database and storage."""
    # With no other process beside it, it has all of RBM_MAX_MEMORY_BYTES.
    with _configured(data_dir=data_dir, api_processes=1, workers=0):
        from service.schema import new_id
        from service.settings import Settings
        from service.worker.process import work

        work(Settings(), new_id("worker"), threading.Event())


def backup(folder: Path, /, *, data_dir: DataDir = None) -> None:
    """Copy the service's models, data sets and jobs into FOLDER, a new data folder. It can keep running.

    RBM_DATABASE_URL and RBM_STORAGE_URL apply, as they do to the service.
    """
    with _configured(data_dir=data_dir):
        from service.settings import Settings
        from service.store.backup import copy_store, in_folder

        copy_store(Settings(), in_folder(folder))
    print(f"Backed up to {folder}.")


def restore(folder: Path, /, *, data_dir: DataDir = None) -> None:
    """Copy the backup in FOLDER into an empty data folder or database, before the service starts there.

    RBM_DATABASE_URL and RBM_STORAGE_URL apply, as they do to the service.
    """
    with _configured(data_dir=data_dir):
        from service.settings import Settings
        from service.store.backup import copy_store, in_folder

        copy_store(in_folder(folder), Settings())
    print(f"Restored {folder}.")


@contextmanager
def _configured(**options: object) -> Iterator[None]:
    """Put the options in the environment, where child processes find them too."""
    os.environ.update(
        {f"RBM_{name.upper()}": str(value) for name, value in options.items() if value is not None}
    )
    os.environ.update(ONE_BLAS_THREAD | dict(os.environ))
    from pydantic import ValidationError

    from service.errors import ServiceError

    try:
        yield
    except ValidationError as error:
        faults = (f"RBM_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise SystemExit("\n".join(faults)) from None
    except ServiceError as error:
        raise SystemExit(str(error)) from None
