"""The app under plain Uvicorn, under a prefix, and mounted in another app."""

import re
import sys
from pathlib import Path

import psutil
import pytest
from fastapi import FastAPI

from estimand.app import create_app
from estimand.runtime.settings import Settings
from tests.harness import free_port, run_server, serve
from tests.runtime.jobs import assert_problem, eventually

COIN = {"family": "bernoulli", "observations": [1, 0, 0, 0]}
KEY = {"Authorization": "Bearer key"}
ROOT = Path(__file__).parents[2]
ENV = {"ESTIMAND_API_KEYS": "key", "ESTIMAND_WORKERS": "1", "PYTHONPATH": f"{ROOT}/service:{ROOT}"}


def host_app():
    host = FastAPI()
    host.mount("/stats", create_app())
    return host


def uvicorn(factory, *flags):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "--factory", factory, "--port", port, *flags]
    return run_server(command, port, env=ENV)


HOSTS = {
    "setting": lambda: serve("--root-path", "/stats/", env=ENV),
    "uvicorn": lambda: uvicorn("estimand.app:create_app", "--root-path", "/stats"),
    "mounted": lambda: uvicorn("tests.runtime.test_hosting:host_app"),
}
# What is left of the prefix when a request arrives: a proxy may strip it.
ARRIVALS = {"setting": ["/stats", ""], "uvicorn": [""], "mounted": ["/stats"]}


@pytest.mark.parametrize("host", HOSTS)
def test_everything_is_served_and_guarded_under_a_prefix(host):
    with HOSTS[host]() as server:
        for prefix in ARRIVALS[host]:
            check_routes(server, prefix)
            check_pages(server, prefix)
        workers = server.process.children()
        assert workers
    eventually(lambda: not any(psutil.pid_exists(worker.pid) for worker in workers))


def test_a_prefix_brings_no_warning(recwarn):
    create_app(Settings(root_path="/stats"))
    assert not [each for each in recwarn if "root_path" in str(each.message)]


def check_routes(server, prefix):
    with server.client() as client:
        fit = client.post(f"{prefix}/v1/mle", COIN, KEY).json()
        assert fit["parameters"]["p"]["estimate"] == pytest.approx(0.25)
        assert client.get(f"{prefix}/readyz").status == 200
        assert b'route="/v1/mle"' in client.get(f"{prefix}/metrics", KEY).body
        assert_problem(client.get(f"{prefix}/nowhere"), 404, "not_found")
        for path in ("/metrics", "/v1/families"):
            assert_problem(client.get(prefix + path), 401, "unauthorized")
        assert_problem(client.post(f"{prefix}/v1/mle", COIN), 401, "unauthorized")


def check_pages(server, prefix):
    with server.client() as client:
        assert client.get(f"{prefix}/").status == 200
        assert client.get(f"{prefix}/playground/main.js").status == 200
        assert client.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/stats"}]
        viewer = client.get(f"{prefix}/docs").body.decode()
        links = re.findall(r"""(?:src="|href="|url: ')([^"']+)""", viewer)
        assert "/stats/openapi.json" in links
        for link in links:
            assert link.startswith("/stats/")
            assert client.get(prefix + link.removeprefix("/stats")).status == 200
        if prefix:
            assert client.get(prefix).headers["location"].endswith("/stats/")
