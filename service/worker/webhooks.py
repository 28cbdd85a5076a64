"""Posts the end of each job to RBM_WEBHOOK_URL, as in the Standard Webhooks specification."""

import base64
import hmac
import time

import structlog

from service.settings import Settings
from service.store import Store

log = structlog.get_logger()

TIMEOUT_SECONDS = 15
RETRY_DELAYS = (1, 5, 30, 120, 600, 1800, 3600, 3 * 3600, 8 * 3600, 16 * 3600)
GONE = 410


def signature(key: bytes, message_id: str, timestamp: str, body: str) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def send_webhook(store: Store, job_id: str, body: str, attempt: int) -> None:
    """Make one attempt, and queue the next if it fails."""
    failure = _post(store.settings, job_id, body)
    if failure is None:
        return
    is_last = attempt == len(RETRY_DELAYS)
    log.warning("webhook given up" if is_last else "webhook failed", job_id=job_id, cause=failure)
    if not is_last:
        with store.database.transaction() as connection:
            store.queue.put_webhook(connection, job_id, body, attempt + 1, RETRY_DELAYS[attempt])


def _post(settings: Settings, job_id: str, body: str) -> str | None:
    """Why the message must be sent again, if it must."""
    import httpx  # slow to import

    if settings.webhook_url is None:
        return "this worker has no RBM_WEBHOOK_URL"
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
            return None if reply.is_success or reply.status_code == GONE else f"status {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"{type(error).__name__}: {error}"
