"""Keys, CORS, body limits, error shapes, logs and metrics, on a real server."""

import gzip
import json
import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import encode, serve
from tests.runtime.jobs import assert_problem, eventually

KEY = {"Authorization": "Bearer second-key"}
ORIGIN = "https://app.example"
LIMIT = 300_000
COIN = {"family": "bernoulli", "observations": [1, 0, 0, 0]}


@pytest.fixture(scope="module")
def guarded():
    env = {"ESTIMAND_API_KEYS": "first-key, second-key", "ESTIMAND_CORS_ORIGINS": ORIGIN}
    flags = ["--workers", 2, "--max-body-bytes", LIMIT, "--max-draws", 10]
    with serve(*flags, env=env | {"OPENBLAS_NUM_THREADS": "8"}) as running:
        yield running


@pytest.fixture
def client(guarded):
    with guarded.client() as connection:
        yield connection


def padded(size):
    return json.dumps(COIN).encode().ljust(size)


@pytest.mark.parametrize("offered", ["", "Bearer", "Bearer second", "Basic first-key", "first-key"])
def test_a_wrong_key_is_refused(client, offered):
    response = client.post("/v1/mle", COIN, {"Authorization": offered})
    assert_problem(response, 401, "unauthorized")
    assert response.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("offered", ["Bearer first-key", "bearer second-key"])
def test_each_key_is_accepted(client, offered):
    response = client.post("/v1/mle", COIN, {"Authorization": offered})
    assert response.json()["parameters"]["p"]["estimate"] == pytest.approx(0.25)


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/", "/docs", "/openapi.json"])
def test_probes_and_pages_stay_open(client, path):
    assert client.get(path).status == 200


@pytest.mark.parametrize("path", ["/metrics", "/v1/families", "/%761/families"])
def test_the_rest_needs_a_key(client, path):
    assert_problem(client.get(path), 401, "unauthorized")
    assert client.get(path, KEY).status == 200


def test_cors_is_off_by_default(server):
    response = httpx.post(f"{server}/v1/mle", json=COIN, headers={"Origin": ORIGIN})
    assert response.status_code == 200
    assert "access-control-allow-origin" not in response.headers


def test_cors_admits_the_listed_origins_only(client):
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, content-type",
    }
    preflight = client.send(encode("OPTIONS", "/v1/mle", headers=asking | {"Origin": ORIGIN}))
    assert (preflight.status, preflight.headers["access-control-allow-origin"]) == (200, ORIGIN)
    listed = client.post("/v1/mle", COIN, KEY | {"Origin": ORIGIN})
    assert listed.headers["access-control-allow-origin"] == ORIGIN
    other = client.post("/v1/mle", COIN, KEY | {"Origin": "https://other.example"})
    assert "access-control-allow-origin" not in other.headers


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(LIMIT, 200), (LIMIT + 1, 413), (50 * LIMIT, 413)])
def test_the_body_limit_is_exact(guarded, chunked, size, status):
    body = padded(size)
    content = (body[i : i + 9_999] for i in range(0, size, 9_999)) if chunked else body
    response = httpx.post(f"{guarded.url}/v1/mle", content=content, headers=KEY)
    assert response.status_code == status
    assert ("ESTIMAND_MAX_BODY_BYTES" in response.text) == (status == 413)


def test_a_declared_length_is_refused_before_the_body_is_sent(client):
    headers = KEY | {"Content-Length": 10**12, "Expect": "100-continue"}
    assert_problem(client.post("/v1/mle", b"", headers), 413, "too_large")


def test_a_client_that_reads_only_after_sending_still_gets_its_refusal(client):
    response = client.post("/v1/mle", padded(30_000_000), KEY | {"Connection": "close"})
    assert_problem(response, 413, "too_large")


def test_a_limit_that_is_set_reaches_the_workers(client):
    assert client.post("/v1/bayes", COIN | {"draws": 10}, KEY).status == 200
    assert_problem(client.post("/v1/bayes", COIN | {"draws": 11}, KEY), 413, "too_large")


def test_an_answer_says_how_long_it_took(client):
    response = client.post("/v1/bayes", COIN, KEY)
    assert re.fullmatch(r"total;dur=[\d.]+, queue;dur=[\d.]+", response.headers["server-timing"])


@pytest.mark.parametrize(
    "path",
    ["/nowhere", "/v1/mle/", "/playground/none.js", "/playground/../cli.py", "/playground/%00"],
)
def test_an_unknown_path_is_a_problem(client, path):
    assert_problem(client.get(path, KEY), 404, "not_found")


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [("GET", "/v1/mle", "POST"), ("PUT", "/healthz", "GET, HEAD"), ("POST", "/", "GET, HEAD")],
)
def test_a_wrong_method_is_a_problem(client, method, path, allowed):
    response = client.send(encode(method, path, headers=KEY))
    assert_problem(response, 405, "method_not_allowed")
    assert response.headers["allow"] == allowed


@pytest.mark.parametrize(("size", "status"), [(0, 200), (LIMIT, 200), (LIMIT + 1, 413)])
def test_gzip_is_held_to_the_limit_once_inflated(client, size, status):
    body = gzip.compress(padded(size))
    response = client.post("/v1/mle", body, KEY | {"Content-Encoding": "GZip"})
    assert response.status == status
    assert (b"ESTIMAND_MAX_BODY_BYTES" in response.body) == (status == 413)


@pytest.mark.parametrize("coding", ["br", "deflate", "gzip, gzip"])
def test_any_other_coding_is_refused(client, coding):
    response = client.post("/v1/mle", COIN, KEY | {"Content-Encoding": coding})
    assert_problem(response, 415, "unsupported_encoding")
    assert response.headers["accept-encoding"] == "gzip"


@pytest.mark.parametrize("size", [0, LIMIT])
def test_an_offer_of_http_2_is_declined_and_the_body_is_kept(client, size):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    for _ in range(2):
        response = client.post("/v1/mle", padded(size), KEY | offer)
        assert response.json()["parameters"]["p"]["estimate"] == pytest.approx(0.25)


def test_the_pages_load_nothing_from_elsewhere(client):
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]
    assets = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").body.decode())
    assert len(assets) >= 2
    assert {client.get(asset).status for asset in assets} == {200}


def test_a_request_id_is_kept_only_if_it_is_plain(client):
    def id_for(given):
        return client.get("/healthz", {"X-Request-ID": given}).headers["x-request-id"]

    assert id_for("trace-17") == "trace-17"
    made = {id_for(given) for given in ('a"b', "<b>", "x" * 129, "é", "")}
    assert len(made) == 5
    assert all(re.fullmatch(r"[0-9a-f-]+", one) for one in made)


def test_logs_and_metrics_count_requests_and_hold_no_caller_text(guarded, client):
    def successes():
        text = client.get("/metrics", KEY).body.decode()
        assert "private" not in text
        wanted = {"route": "/v1/mle", "status": "200", "code": ""}
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == "estimand_requests_total" and sample.labels == wanted
        )

    before = successes()
    labels = {"family": "categorical", "observations": ["private", "b"]}
    client.get("/private?private", KEY)
    client.post("/v1/mle", {"family": "private"}, KEY)
    client.post("/v1/mle", padded(LIMIT), KEY)
    client.post("/v1/mle?private", labels, KEY | {"X-Request-ID": "the-last"})
    assert successes() == before + 2
    eventually(lambda: "the-last" in guarded.log.read_text())
    log = guarded.log.read_text()
    line = [json.loads(line) for line in log.splitlines()][-1]
    assert (line["request_id"], line["route"], line["status"]) == ("the-last", "/v1/mle", 200)
    assert "private" not in log
    assert "second-key" not in log


def test_workers_have_one_thread_whatever_the_environment_says(guarded):
    workers = eventually(guarded.process.children)
    assert {worker.num_threads() for worker in workers} == {1}
