import base64
import json
import threading
import time
from email.utils import formatdate
from unittest.mock import MagicMock

import pytest

from service.settings import Settings
from service.worker import webhooks
from service.worker.webhooks import signature
from tests.support.calls import QUICK, ok, result_of, start
from tests.support.processes import eventually
from tests.support.servers import mock_server

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
KEY = base64.b64decode(SECRET.removeprefix("whsec_"))


def test_the_signature_of_the_specifications_example():
    signed = signature(KEY, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", '{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


@pytest.fixture
def deliver(monkeypatch):
    """Sends two jobs' ends to a receiver that answers so. Gives the posts it got, and the retries' delays."""
    monkeypatch.setattr(webhooks, "_gone", threading.Event())

    def to_receiver(status, *headers):
        posts = []
        with mock_server(lambda _, body: posts.append(body) or (status, b"", *headers)) as url:
            store = MagicMock(settings=Settings(webhook_url=url, webhook_secret=SECRET))
            for job_id in ("job_1", "job_2"):
                webhooks.send_webhook(store, job_id, "{}", attempt=0)
        return len(posts), [call.args[-1] for call in store.queue.put_webhook.call_args_list]

    return to_receiver


def test_the_receiver_may_say_when_to_try_again(deliver):
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)
    for header, delay in [("90", 90), (in_an_hour, 3600), ("soon", 1), ("9" * 400, 16 * 3600)]:
        assert deliver(429, ("Retry-After", header)) == (2, pytest.approx([delay] * 2, rel=0.1))


def test_410_ends_all_posts(deliver):
    assert deliver(410) == (1, [])


def test_a_secret_has_at_least_24_bytes():
    with pytest.raises(ValueError, match="24"):
        Settings(webhook_secret=f"whsec_{base64.b64encode(bytes(23)).decode()}")


@pytest.mark.slow
def test_a_jobs_end_is_posted_signed_and_retried_even_after_a_crash(launch):
    posts = []

    def refuse_the_first(request, body):
        posts.append((request.headers, body.decode()))
        return 500 if len(posts) == 1 else 200, b""

    with mock_server(refuse_the_first) as url:
        settings = {"webhook_url": f"{url}/hook?token=hunter2", "webhook_secret": SECRET}
        crashed = launch(workers=0, **settings)
        cancelled = start(crashed.api, QUICK)
        ok(crashed.api.post(f"/v1/jobs/{cancelled}/cancel"))
        crashed.kill()
        service = launch(**settings)
        eventually(lambda: len(posts) == 2)
        trained = start(service.api, QUICK | {"description": "é"})
        result_of(service.api, trained)
        eventually(lambda: len(posts) == 3)
    for (headers, body), job_id in zip(posts, [cancelled, cancelled, trained], strict=True):
        job, event = ok(service.api.get(f"/v1/jobs/{job_id}")), json.loads(body)
        assert event == {"type": f"job.{job['status']}", "timestamp": job["finished_at"], "data": job}
        assert headers["webhook-signature"] == signature(KEY, job_id, headers["webhook-timestamp"], body)
        assert headers["webhook-id"] == job_id
        assert int(headers["webhook-timestamp"]) == pytest.approx(time.time(), abs=300)
    assert "hunter2" not in service.log.read_text()
    assert "Traceback" not in service.log.read_text()
