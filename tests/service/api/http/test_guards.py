import httpx
import pytest

from tests.support.calls import QUICK, answer, ok, refused, start, train, under_way

KEY = "correct-horse-battery"
JOB_ROUTES = ("", "/events", "/result", "/result.csv")


@pytest.mark.slow
def test_with_a_key_only_health_docs_and_the_page_are_open(launch):
    service = launch(workers=0, api_key=KEY, log_level="debug")
    with httpx.Client(base_url=service.url) as stranger:
        opened = {
            path
            for path, operations in ok(stranger.get("/openapi.json"))["paths"].items()
            for method in operations
            if stranger.request(method, path).status_code != 401
        }
        assert opened == {"/health", "/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"}
        assert stranger.get("/").status_code == stranger.get("/docs").status_code == 200
        for wrong in ("Bearer wrong", f"Basic {KEY}", KEY, b"Bearer \xff"):
            reply = stranger.get("/v1/models", headers={"Authorization": wrong})
            refused(reply, 401, "Authorization: Bearer")
            assert reply.headers["www-authenticate"] == "Bearer"
        stranger.get(f"/v1/models/{KEY}")
    ok(service.api.get("/v1/models", headers={"Host": "rbm.example"}))
    assert "/v1/models/***" in service.log.read_text()
    assert KEY not in service.log.read_text()


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9", "127.0.0.1:8000", "[::1]:8000"])
def test_local_host_names_are_accepted(api, host):
    ok(api.get("/v1/models", headers={"Host": host}))


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", "["])
def test_foreign_host_names_are_refused(api, host):
    refused(api.get("/v1/models", headers={"Host": host}), 403, "RBM_ALLOWED_HOSTS")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Origin": "http://localhost:1", "Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_cannot_use_a_visitors_browser(api, headers):
    refused(api.post("/v1/jobs", json=QUICK, headers=headers), 403, "RBM_CORS_ORIGINS")
    assert api.get("/", headers=headers).status_code == 200, "links to the page work"


def test_the_services_own_page_may_call(api):
    ok(api.get("/v1/models", headers={"Origin": str(api.base_url), "Sec-Fetch-Site": "same-origin"}))


def test_settings_admit_other_hosts_and_origins(embed):
    api = embed(workers=0, allowed_hosts="rbm, other", cors_origins="https://app.example")
    ok(api.get("/v1/models", headers={"Host": "rbm:8000"}))
    ok(api.get("/v1/models", headers={"Origin": "http://other:8080"}))
    origin = {"Origin": "https://app.example"}
    for reply in (
        api.options("/v1/jobs", headers=origin | {"Access-Control-Request-Method": "POST"}),
        api.get("/v1/models", headers=origin),
    ):
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (
            200,
            "https://app.example",
        )
    refused(api.get("/v1/models", headers={"Origin": "https://evil.example"}), 403)


FRONT_END = {"Authorization": "Bearer front-end"}
SAMPLE = "/v1/models/default/sample"


def test_the_inference_key_only_uses_models(embed):
    api = embed(workers=0, api_key=KEY, inference_key="front-end")
    operations = {
        f"{method.upper()} {path.replace('/v1/models/{model}', '…')}": (
            api.request(method, path, headers=FRONT_END).status_code != 403,
            {"inferenceKey": []} in operation["security"],
        )
        for path, methods in ok(api.get("/openapi.json"))["paths"].items()
        for method, operation in methods.items()
        if "security" in operation
    }
    assert all(is_open == is_said_to_be for is_open, is_said_to_be in operations.values())
    assert {name for name, (is_open, _) in operations.items() if is_open and " /v2" not in name} == {
        *(f"POST …/{use}" for use in ("predict", "read", "encode", "decode", "reconstruct")),
        *(f"POST …/{use}" for use in ("sample", "inpaint", "score")),
        *(f"GET {path}" for path in ("…", "…/samples.png")),
        *(f"GET /v1/jobs/{{id}}{end}" for end in JOB_ROUTES),
        "POST /v1/jobs/{id}/cancel",
    }
    ok(api.post("/v1/models/default/predict", json={"images": [0] * 256}, headers=FRONT_END))
    own = ok(api.post(SAMPLE, json={"steps": 10**6}, headers=FRONT_END), 202)["id"]
    ok(api.get(f"/v1/jobs/{own}", headers=FRONT_END))
    assert ok(api.post(f"/v1/jobs/{own}/cancel", headers=FRONT_END))["status"] == "cancelled"
    for owners in (start(api, QUICK), ok(api.post(SAMPLE, json={"steps": 10**6}), 202)["id"]):
        refused(api.post(f"/v1/jobs/{owners}/cancel", headers=FRONT_END), 403, "RBM_API_KEY")
        for end in JOB_ROUTES:
            refused(api.get(f"/v1/jobs/{owners}{end}", headers=FRONT_END), 403, "RBM_API_KEY")


def test_the_inference_key_cannot_fill_the_owners_queue(embed):
    api = embed(workers=0, api_key=KEY, inference_key="front-end", max_queued_jobs=11)
    replies = [api.post(SAMPLE, json={"steps": 10**6}, headers=FRONT_END) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [202, 202, 429]
    for _ in range(11):
        ok(api.post(SAMPLE, json={"steps": 10**6}), 202)
    refused(api.post(SAMPLE, json={"steps": 10**7}, headers=FRONT_END), 413, "RBM_MAX_JOB_COST")


@pytest.mark.slow
def test_the_inference_keys_long_job_holds_up_none_of_the_owners(embed):
    api = embed(api_key=KEY, inference_key="front-end")
    long = ok(api.post(SAMPLE, json={"steps": 4 * 10**6}, headers=FRONT_END), 202)["id"]
    under_way(api, long)
    train(api)
    assert answer(api, api.post(SAMPLE, json={"steps": 20_000}))["images"]
    assert ok(api.get(f"/v1/jobs/{long}"))["status"] == "running"


def test_the_inference_key_alone_leaves_nothing_open(embed):
    api = embed(workers=0, inference_key="front-end")
    for authorization in ("", "Bearer", "Bearer x"):
        refused(api.get("/v1/models/default", headers={"Authorization": authorization}), 401)
