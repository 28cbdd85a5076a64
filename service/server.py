"""`rbm serve`: the API under uvicorn, with its workers beside it."""

import gc
import multiprocessing
import os
import resource
import signal
import socket
import tempfile
import threading
from contextlib import ExitStack, suppress
from functools import partial
from types import FrameType
from typing import Any

import structlog
import uvicorn
from starlette.types import ASGIApp

from service.api.http.protocol import Protocol
from service.errors import ServiceError
from service.logs import configure_logging
from service.memory import PROCESS_BYTES, SMALLEST_SHARE, return_freed_memory
from service.scratch import choose_temporary_folder
from service.settings import Settings, is_loopback
from service.worker.supervisor import supervised_worker

log = structlog.get_logger()


def serve(settings: Settings) -> None:
    """Run until Ctrl-C or SIGTERM. API processes read the same settings from the environment."""
    _refuse_unauthenticated(settings)
    _refuse_busy_port(settings)
    choose_temporary_folder(settings.data_dir)
    configure_logging(settings)
    _warn_of_little_memory(settings)
    _allow_many_connections()
    # uvicorn raises the signal again once it has stopped, and the workers still need stopping then.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as running:
        for _ in range(settings.workers):
            running.enter_context(supervised_worker(settings))
        if settings.api_processes > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = running.enter_context(tempfile.TemporaryDirectory())
        uvicorn.run(
            "service.server:start_api_process",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.api_processes,
            timeout_graceful_shutdown=settings.shutdown_seconds,
            lifespan="on",
            http=Protocol,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
        )


def start_api_process() -> ASGIApp:
    """uvicorn calls this in each API process, after it has set its signal handlers."""
    return_freed_memory()
    # At the default of 700, the imports, and later each batch's requests, would start several collections.
    gc.set_threshold(10_000)
    from service.app import App  # only now, so that the workers start up meanwhile

    settings = Settings()
    app = App(settings, workers=0)
    Protocol.client_timeout_seconds = settings.client_timeout_seconds
    configure_logging(settings)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, partial(_note_then_handle, app.stopping, signal.getsignal(number)))
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_after, args=[parent], daemon=True).start()
    log.info("starting", url=f"http://{settings.host}:{settings.port}")
    # Otherwise each full collection walks every imported object, and stalls requests meanwhile.
    gc.freeze()
    return app


def _note_then_handle(stopping: threading.Event, handler: Any, number: int, frame: FrameType | None) -> None:
    stopping.set()
    handler(number, frame)


def _stop_after(parent: multiprocessing.process.BaseProcess) -> None:
    """An orphan would keep the port from the next start."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _refuse_unauthenticated(settings: Settings) -> None:
    has_key = settings.api_key or settings.inference_key
    if not (has_key or settings.allow_unauthenticated or is_loopback(settings.host)):
        raise ServiceError(
            f"Anyone who can reach {settings.host} could use the service and delete its models. "
            "Set RBM_API_KEY, or set RBM_ALLOW_UNAUTHENTICATED=true if the network is yours alone."
        )


def _allow_many_connections() -> None:
    """Each takes a file descriptor, and the usual soft limit of 1,024 would leave none for uploads."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS has a lower ceiling than it reports
        resource.setrlimit(resource.RLIMIT_NOFILE, (65536 if hard == resource.RLIM_INFINITY else hard, hard))


def _warn_of_little_memory(settings: Settings) -> None:
    least = (settings.api_processes + settings.workers) * (PROCESS_BYTES + SMALLEST_SHARE)
    if settings.max_memory_bytes < least:
        log.warning(
            "heavy work may pass RBM_MAX_MEMORY_BYTES; give it more, or start fewer processes",
            limit=settings.max_memory_bytes,
            least_that_is_kept=least,
        )


def _refuse_busy_port(settings: Settings) -> None:
    """uvicorn finds this out only after everything else has started."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise ServiceError(f"Cannot listen: {error.strerror}. Choose another --port or --host.") from error
