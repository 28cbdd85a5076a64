"""Posts the end of each job to RBM_WEBHOOK_URL, as in the Standard Webhooks specification."""

import base64
import hmac
import threading
import time
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import NamedTuple

import structlog

from service.settings import Settings
from service.store import Store

log = structlog.get_logger()

TIMEOUT_SECONDS = 15
RETRY_DELAYS = (1, 5, 30, 120, 600, 1800, 3600, 3 * 3600, 8 * 3600, 16 * 3600)


def signature(key: bytes, message_id: str, timestamp: str, body: str) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


class _Failure(NamedTuple):
    cause: str
    retry_after: float = 0


_gone = threading.Event()
"""Set once the receiver has answered 410, which asks for no more posts. A restart clears it."""


def send_webhook(store: Store, job_id: str, body: str, attempt: int) -> None:
    """Make one attempt, and queue the next if it fails."""
    if _gone.is_set() or (failure := _post(store.settings, job_id, body)) is None:
        return
    is_last = attempt == len(RETRY_DELAYS) or _gone.is_set()
    log.warning("webhook given up" if is_last else "webhook failed", job_id=job_id, cause=failure.cause)
    if not is_last:
        delay = min(max(RETRY_DELAYS[attempt], failure.retry_after), RETRY_DELAYS[-1])
        with store.database.transaction() as connection:
            store.queue.put_webhook(connection, job_id, body, attempt + 1, delay)


def _post(settings: Settings, job_id: str, body: str) -> _Failure | None:
    import httpx  # slow to import

    if settings.webhook_url is None:
        return _Failure("this worker has no RBM_WEBHOOK_URL")
    timestamp = str(int(time.time()))
    headers = {
        "content-type": "application/json",
        "webhook-id": job_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": signature(settings.webhook_key, job_id, timestamp, body),
    }
    url = settings.webhook_url.get_secret_value()
    try:
        # The reply's body is never read, so its size does not matter.
        with httpx.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS) as reply:
            if reply.status_code == HTTPStatus.GONE:
                _gone.set()
            retry_after = _seconds(reply.headers.get("retry-after", ""))
            return None if reply.is_success else _Failure(f"status {reply.status_code}", retry_after)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return _Failure(f"{type(error).__name__}: {error}")


def _seconds(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    try:
        if retry_after.isdecimal():
            return int(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
