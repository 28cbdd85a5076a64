import json

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.calls import QUICK, ok, start, train
from tests.support.processes import eventually


def metric(api, name, **labels):
    families = text_string_to_metric_families(api.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(
        sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
    )


def test_health_reports_each_part(api, small_model):
    health = ok(api.get("/health"))
    assert health == {
        "status": "ok",
        "version": health["version"],
        "database": "ok",
        "storage": "ok",
        "workers": 1,
    }


def test_job_outcomes_are_counted(api):
    before = metric(api, "rbm_jobs_finished_total", kind="training", status="succeeded")
    train(api)
    assert metric(api, "rbm_jobs_finished_total", kind="training", status="succeeded") == before + 1


def test_metrics_add_up_across_api_processes_and_none_outlives_its_parent(launch):
    service = launch(workers=0, api_processes=2)
    answered_by = []

    def predict_on_a_new_connection():
        reply = httpx.post(
            f"{service.url}/v1/models/default/predict", json={"images": [[0] * 256] * 3}, verify=False
        )
        answered_by.append(reply.raise_for_status().headers["x-request-id"].split("-")[0])
        return len(set(answered_by)) == 2

    eventually(predict_on_a_new_connection)
    start(service.api, QUICK)
    eventually(lambda: metric(service.api, "rbm_request_seconds_count", route="predict") == len(answered_by))
    assert metric(service.api, "rbm_batch_images_sum") == 3 * len(answered_by)
    assert metric(service.api, "rbm_jobs_queued") == 1
    assert ok(service.api.get("/health"))["status"] == "degraded", "there is no worker"
    family = service.family()
    service.process.kill()
    service.process.wait()
    eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))


def test_log_lines_are_json_with_request_and_job_ids(service):
    api = service.api
    reply = api.post("/v1/jobs", json=QUICK, headers={"X-Request-ID": "from-the-caller"})
    assert reply.headers["x-request-id"] == "from-the-caller"
    assert (
        api.get("/health", headers={"X-Request-ID": "not <valid>"}).headers["x-request-id"] != "not <valid>"
    )

    def lines_about_the_job():
        lines = map(json.loads, service.log.read_text().splitlines())
        return {line["event"]: line for line in lines if line.get("job_id") == reply.json()["id"]}

    eventually(lambda: "job succeeded" in lines_about_the_job())
    assert lines_about_the_job()["job queued"]["request_id"] == "from-the-caller"
