"""One log line for each event: JSON, or coloured text on a terminal. Secrets are blanked out."""

import logging
import os
import sys
from contextlib import suppress
from contextvars import ContextVar
from functools import reduce
from typing import Any
from urllib.parse import unquote, urlsplit

import structlog
from pydantic import SecretStr
from structlog.stdlib import ProcessorFormatter
from structlog.typing import EventDict, Processor

from service.settings import Settings

SECRET_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "PGPASSWORD")

request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")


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


class _StandardError(logging.Handler):
    """Looks the stream up each time, since a test runner replaces and closes it."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            sys.stderr.write(f"{self.format(record)}\n")


def configure_logging(settings: Settings, *, own_process: bool = True) -> None:
    """Send the service's logs to standard error, and in a process of its own those of its libraries too."""
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    handler = _StandardError()
    steps = [ProcessorFormatter.remove_processors_meta, _redactor(_secrets(settings)), renderer]
    handler.setFormatter(ProcessorFormatter(processors=steps, foreign_pre_chain=_ANNOTATORS))
    if own_process:
        logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("service").setLevel(settings.log_level.upper())
    for name in ("service", "dbos"):  # DBOS adds a handler of its own unless it finds one
        logging.getLogger(name).handlers = [handler]
        logging.getLogger(name).propagate = False
    structlog.configure(
        processors=[*_ANNOTATORS, ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        cache_logger_on_first_use=True,
    )


def _redactor(secrets: set[str]) -> Processor:
    """Runs before the renderer, whose escaping would hide a secret from the search."""
    # An exception's message may already hold the secret's `repr`.
    spellings = sorted(secrets | {repr(secret)[1:-1] for secret in secrets}, key=len, reverse=True)

    def redact(value: Any) -> Any:
        match value:
            case None | int() | float():
                return value
            case dict():
                return {key: redact(item) for key, item in value.items()}
            case list() | tuple():
                return [redact(item) for item in value]
        return reduce(lambda text, secret: text.replace(secret, "***"), spellings, str(value))

    return lambda _logger, _level, event: redact(event)


def _secrets(settings: Settings) -> set[str]:
    keys = [value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)]
    urls = [settings.database_url and settings.database_url.get_secret_value(), settings.dataset_mirror]
    passwords = [urlsplit(url).password or "" for url in urls if url]
    inherited = [os.environ.get(name, "") for name in SECRET_VARIABLES]
    return {*keys, *passwords, *map(unquote, passwords), *inherited} - {""}
