"""Heads, pipelining and idle connections, on a real server."""

import json
import resource
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.harness import encode
from tests.runtime.jobs import PATH, assert_problem, eventually, pattern, serve_jobs

HEAD_LIMIT = 2**16
BODY_LIMIT = 50 * 2**20
CHUNKED = b"POST %b HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n" % PATH.encode()


@pytest.fixture(scope="module")
def server():
    flags = ["--keep-alive-seconds", 2, "--max-body-bytes", BODY_LIMIT]
    with serve_jobs("--workers", 1, *flags) as running:
        yield running


def head_of(size):
    return b"GET /healthz HTTP/1.1\r\nHost: a\r\nCookie: ".ljust(size - 4, b"x") + b"\r\n\r\n"


@pytest.mark.parametrize("piece", [9_000, 10**8])
@pytest.mark.parametrize(
    ("size", "status"), [(HEAD_LIMIT, 200), (HEAD_LIMIT + 1, 431), (20 * HEAD_LIMIT, 431)]
)
def test_the_limit_on_headers_is_exact_however_they_arrive(server, piece, size, status):
    head = head_of(size)
    with server.client() as client:
        for start in range(0, size, piece):
            client.socket.sendall(head[start : start + piece])
            time.sleep(0.001)
        assert client.read().status == status


def test_long_headers_behind_another_request_are_refused_in_their_turn(server):
    with server.client() as client:
        assert client.send(encode("POST", PATH, {}) + head_of(HEAD_LIMIT + 1)).status == 200
        assert_problem(client.read(), 431, "headers_too_large")


@pytest.mark.parametrize(
    "opening",
    [
        b"hello\r\n\r\n",
        b"\x16\x03\x01\x02\x00\x01",
        b"GET / HTTP/1.1\nHost: a\n\n",
        b"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
    ],
)
def test_what_is_not_http_is_a_problem(server, opening):
    with server.client(10) as client:
        assert_problem(client.send(opening), 400, "malformed")


def test_pipelined_requests_are_answered_in_order(server):
    sizes = [3, 600_000, 1, 70_000, 2]
    requests = (encode("POST", PATH, (b'{"answer_bytes": %d}' % n).ljust(n)) for n in sizes)
    with server.client() as client:
        client.socket.sendall(b"\r\n".join(requests))
        assert [client.read().body for _ in sizes] == list(map(pattern, sizes))


@pytest.mark.parametrize("together", [True, False])
def test_a_client_that_pipelines_and_leaves_ends_its_work(server, tmp_path, together):
    announcement = tmp_path / "pid"
    order = json.dumps({"announce": str(announcement), "wait_for": str(tmp_path / "never")})
    # Too long for the express lane, whose worker outlives its jobs.
    first = encode("POST", PATH, order.encode().ljust(100_000))
    second = encode("POST", PATH, {"announce": str(tmp_path / "second")})
    with server.client() as client:
        client.socket.sendall(first + second if together else first)
        pid = int(eventually(lambda: announcement.exists() and announcement.read_text()))
        client.socket.sendall(second)
    eventually(lambda: not psutil.pid_exists(pid))
    assert not (tmp_path / "second").exists()


def test_a_client_that_pipelines_and_never_reads_loses_its_connection(server):
    def is_connected():
        port = client.socket.getsockname()[1]
        return any(
            each.raddr and each.raddr.port == port for each in server.process.net_connections()
        )

    with server.client() as client:
        client.socket.sendall(encode("POST", PATH, {"answer_bytes": 200_000}) * 200)
        eventually(is_connected)
        eventually(lambda: not is_connected())


def test_a_chunked_request_is_the_last_of_its_connection(server):
    with server.client() as client:
        response = client.send(CHUNKED + b"1\r\n{\r\n1\r\n}\r\n0\r\n\r\n")
        assert (response.status, response.headers["connection"]) == (200, "close")


def test_a_refused_body_is_let_go_while_its_client_is_still_sending(server):
    before = server.resident_megabytes()[0]
    with server.client() as client:
        response = client.send(CHUNKED + b"%x\r\n" % (2 * BODY_LIMIT) + b" " * (BODY_LIMIT + 1))
        assert_problem(response, 413, "too_large")
        assert server.resident_megabytes()[0] < before + 25


def test_idle_connections_give_way_when_files_run_short():
    with serve_jobs("--workers", 1) as server, ExitStack() as stack:
        _, hard = server.process.rlimit(resource.RLIMIT_NOFILE)
        server.process.rlimit(resource.RLIMIT_NOFILE, (160, hard))
        idle = []
        for _ in range(300):
            idle.append(stack.enter_context(server.client(10)))
            assert idle[-1].get("/healthz").status == 200
        assert idle[0].socket.recv(1) == b""
        assert idle[-1].post(PATH, {}).status == 200
