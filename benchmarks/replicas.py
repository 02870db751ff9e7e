"""Two replicas behind nginx: the same bytes from each, and no failure while they restart.

python -m benchmarks.replicas [RESTARTS]
"""

import json
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import traffic
from estimand.api.problems import PROBLEM_JSON, problem
from estimand.core.limits import Limits
from tests.harness import Client, encode, free_port, repeating, run_server, serve

SITE = Path(__file__).parents[1] / "deploy/nginx.conf"
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def nginx(replica_ports):
    """The configuration that the project ships, on free ports."""
    port = free_port()
    site = SITE.read_text()
    for shipped, ours in zip((8000, 8001, 8002), (port, *replica_ports), strict=True):
        site = site.replace(f"127.0.0.1:{shipped}", f"127.0.0.1:{ours}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        paths = "".join(f"{kind}_temp_path {kind};" for kind in TEMPORARY)
        Path(folder, "nginx.conf").write_text(
            "daemon off; pid nginx.pid; events {}"
            f"http {{ access_log off; keepalive_requests 100000000; {paths}\n{site} }}"
        )
        with run_server(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port):
            yield port


def same_answers(ports):
    requests = [
        traffic.conjugate(),
        traffic.posterior(rows=200),
        encode("POST", "/v1/estimate", traffic.logistic(500, 5)),
        encode("POST", "/v1/mle", traffic.lifetimes(50) | {"interval_method": "bootstrap"}),
        encode("POST", "/v1/select", {"observations": traffic.lifetimes(100)["observations"]}),
    ]
    same = 0
    for request in requests:
        answers = set()
        for port in 2 * ports:
            with Client(port) as client:
                response = client.send(request)
            answers.add((response.status, response.body))
        same += len(answers) == 1 and response.status == 200
    print(f"{same} of {len(requests)} requests got one result from both replicas and from nginx")
    return same == len(requests)


def refusals_are_problems(port):
    """What nginx refuses by itself differs from the service's refusal only in its detail."""
    too_many = Limits().max_body_bytes + 1
    chunked = b"POST /v1/mle HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n"
    requests = [
        ("too_large", encode("POST", "/v1/mle", b" " * too_many)),
        ("too_large", chunked % too_many + b" " * too_many),
        ("headers_too_large", encode("GET", "/healthz", headers={"Cookie": "x" * 2**17})),
    ]
    alike = 0
    for code, request in requests:
        with Client(port) as client:
            response = client.send(request)
        ours = json.loads(problem(code, "").body)
        alike += (
            response.headers["content-type"] == PROBLEM_JSON
            and response.status == ours["status"]
            and response.json() | {"detail": ""} == ours
        )
    print(f"{alike} of {len(requests)} oversized requests got a problem document from nginx")
    return alike == len(requests)


def main(restarts):
    with ExitStack() as stack:
        replicas = [stack.enter_context(ExitStack()) for _ in range(2)]
        ports = [replica.enter_context(serve("--workers", 1)).port for replica in replicas]
        front = stack.enter_context(nginx(ports))
        same = same_answers([*ports, front]) & refusals_are_problems(front)
        with (
            repeating(front, traffic.conjugate(), 4) as small,
            repeating(front, traffic.posterior(rows=1_000), 4) as sampled,
        ):
            for turn in range(restarts):
                time.sleep(2)
                replicas[turn % 2].close()
                time.sleep(1)
                replicas[turn % 2].enter_context(serve("--workers", 1, port=ports[turn % 2]))
            time.sleep(2)
    print(f"over {restarts} restarts: conjugate {dict(small)}, sampled {dict(sampled)}")
    sys.exit(0 if same and small.keys() == sampled.keys() == {200} else "a target was missed")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 6)
