import base64
import json
import time

import pytest

from service.worker.webhooks import signature
from tests.support.calls import QUICK, ok, result_of, start
from tests.support.processes import eventually
from tests.support.servers import mock_server

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
KEY = base64.b64decode(SECRET.removeprefix("whsec_"))


def test_the_signature_of_the_specifications_example():
    signed = signature(KEY, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", '{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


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
