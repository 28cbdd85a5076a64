"""One log line for each event: JSON, or coloured text on a terminal. Secrets are blanked out."""

import logging
import os
import sys
from contextvars import ContextVar
from urllib.parse import unquote, urlsplit

import structlog
from structlog.typing import EventDict, Processor

from service.settings import Settings

request_id: ContextVar[bytes | None] = ContextVar("request_id", default=None)


class _RedactingFormatter(structlog.stdlib.ProcessorFormatter):
    def __init__(self, secrets: list[str], renderers: list[Processor]) -> None:
        super().__init__(processors=[self.remove_processors_meta, *renderers], foreign_pre_chain=_ANNOTATORS)
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        for secret in self._secrets:
            line = line.replace(secret, "***")
        return line


def _add_request_id(_logger: object, _level: str, event: EventDict) -> EventDict:
    if identifier := request_id.get():
        event["request_id"] = identifier.decode()
    return event


_ANNOTATORS: list[Processor] = [
    _add_request_id,
    structlog.contextvars.merge_contextvars,
    structlog.stdlib.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
    # Plain tracebacks: the richer ones print local variables.
    structlog.processors.format_exc_info,
]


def configure_logging(settings: Settings) -> None:
    """Send this process's logs, and those of its libraries, to standard error."""
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter(_secrets(settings), [renderer]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("service").setLevel(settings.log_level.upper())
    # DBOS adds a handler of its own unless it finds one.
    logging.getLogger("dbos").handlers = [handler]
    logging.getLogger("dbos").propagate = False
    structlog.configure(
        processors=[*_ANNOTATORS, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        cache_logger_on_first_use=True,
    )


def _secrets(settings: Settings) -> list[str]:
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    urls = [
        settings.database_url.get_secret_value() if settings.database_url else "",
        settings.dataset_mirror,
    ]
    passwords = [urlsplit(url).password or "" for url in urls if url]
    candidates = [key, os.environ.get("AWS_SECRET_ACCESS_KEY", ""), *passwords, *map(unquote, passwords)]
    return [secret for secret in candidates if secret]
