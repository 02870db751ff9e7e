"""The queue, the deadline, disconnects, lost workers and shutdown, on a real server."""

import hashlib
import json
import os
import select
import signal
from collections import Counter
from contextlib import ExitStack

import psutil
import pytest

from tests.harness import encode
from tests.runtime.jobs import PATH, assert_problem, eventually, metric, pattern, serve_jobs

MEGABYTE = 2**20


def queueing(order):
    """The order in a body too long for the express lane."""
    return json.dumps(order).encode().ljust(2**16 + 1)


@pytest.fixture(scope="module")
def one_worker():
    sizes = ["--max-body-bytes", 8 * MEGABYTE, "--queue-bytes", 10 * MEGABYTE]
    with serve_jobs("--workers", 1, "--queue-requests", 2, *sizes) as server:
        yield server


@pytest.fixture(scope="module")
def impatient():
    waits = ["--deadline-seconds", 1, "--queue-seconds", 0.3, "--stall-seconds", 0.3]
    with serve_jobs("--workers", 1, "--keep-alive-seconds", 1, *waits) as server:
        yield server


class HeldJob:
    """A request that keeps a worker busy until it is finished."""

    def __init__(self, server, folder):
        announcement, self._gate = folder / "pid", folder / "gate"
        self.client = server.client()
        order = {"announce": str(announcement), "wait_for": str(self._gate)}
        self.client.socket.sendall(encode("POST", PATH, queueing(order)))
        self.pid = int(eventually(lambda: announcement.exists() and announcement.read_text()))

    def finish(self):
        self._gate.touch()
        with self.client:
            return self.client.read()


@pytest.fixture
def held(one_worker, tmp_path):
    job = HeldJob(one_worker, tmp_path)
    yield job
    job.client.close()


def send(server, body):
    client = server.client()
    client.socket.sendall(encode("POST", PATH, body))
    return client


def working_pid(server):
    def attempt():
        with server.client() as client:
            return client.post(PATH, queueing({})).json().get("pid")

    return eventually(attempt)


@pytest.mark.parametrize("size", [2, 2**16, 2**16 + 1, 2**18 + 1, 8 * MEGABYTE])
def test_bodies_and_answers_cross_to_a_worker_intact(one_worker, size):
    body = b"{}".ljust(size)
    with one_worker.client() as client:
        assert client.post(PATH, body).json()["sha"] == hashlib.sha256(body).hexdigest()
        assert client.post(PATH, {"answer_bytes": size}).body == pattern(size)
    eventually(lambda: metric(one_worker, "estimand_held_bytes") == 0)


def test_a_full_queue_refuses_while_probes_and_small_estimates_go_on(one_worker, held):
    with send(one_worker, queueing({})) as first, send(one_worker, queueing({})) as second:
        eventually(lambda: metric(one_worker, "estimand_queued_requests") == 2)
        with one_worker.client() as client:
            refused = client.post(PATH, queueing({}))
            assert client.get("/readyz").status == 200
            assert client.post(PATH, {}).json()["pid"] != held.pid
        assert [held.finish().status, first.read().status, second.read().status] == [200] * 3
    assert_problem(refused, 503, "overloaded")
    assert refused.headers["retry-after"] == "1"


def test_the_queue_is_counted_in_bytes_too(one_worker, held):
    large = b"{}".ljust(6 * MEGABYTE)
    with send(one_worker, large) as first:
        eventually(lambda: metric(one_worker, "estimand_queued_requests") == 1)
        with send(one_worker, large) as second:
            refused = second.read()
        assert [held.finish().status, first.read().status] == [200, 200]
    assert_problem(refused, 503, "overloaded")
    assert "ESTIMAND_QUEUE_BYTES" in refused.json()["detail"]


def test_a_client_that_leaves_the_queue_gives_up_its_place(one_worker, held, tmp_path):
    with send(one_worker, queueing({"announce": str(tmp_path / "ran")})):
        eventually(lambda: metric(one_worker, "estimand_queued_requests") == 1)
    eventually(lambda: metric(one_worker, "estimand_queued_requests") == 0)
    assert held.finish().status == 200
    assert working_pid(one_worker) == held.pid
    assert not (tmp_path / "ran").exists()


def test_a_disconnect_ends_the_work(one_worker, held):
    held.client.close()
    eventually(lambda: not psutil.pid_exists(held.pid))
    assert working_pid(one_worker) != held.pid


def test_no_request_waits_for_the_collector_to_be_freed(one_worker, held):
    with one_worker.client() as client:
        assert client.post(PATH, {}).status == 200
        assert client.get("/nowhere").status == 404
    with one_worker.client() as client:
        client.socket.sendall(encode("POST", PATH, queueing({}))[:-1])
    held.client.close()

    def none_is_left():
        one_worker.process.send_signal(signal.SIGUSR1)
        return '{"exchanges": 0}' in one_worker.log.read_text()

    eventually(none_is_left, seconds=5)


def test_a_worker_killed_at_work_fails_its_own_request_only(one_worker, held):
    with send(one_worker, queueing({})) as queued:
        os.kill(held.pid, signal.SIGKILL)
        assert_problem(held.finish(), 500, "internal_error")
        assert queued.read().status == 200


def test_a_worker_obeys_sigterm_and_its_job_goes_to_another(one_worker, held):
    os.kill(held.pid, signal.SIGTERM)
    eventually(lambda: not psutil.pid_exists(held.pid))
    assert held.finish().json()["pid"] != held.pid


@pytest.mark.parametrize("slow", [{"spin": 0.02}, {"hash_rounds": 500_000}, {"linger": 0.3}])
def test_a_small_request_that_proves_slow_leaves_the_express_lane(one_worker, held, slow):
    with send(one_worker, slow) as moved:
        eventually(lambda: metric(one_worker, "estimand_queued_requests") == 1)
        with one_worker.client() as client:
            assert client.post(PATH, {}).json()["pid"] != held.pid
        assert held.finish().status == 200
        assert moved.read().json()["pid"] == held.pid


def test_a_flood_of_small_slow_requests_is_shed(one_worker, held):
    with ExitStack() as stack:
        orders = [{"spin": 0.02, "number": n} for n in range(30)]
        flood = [stack.enter_context(send(one_worker, order)) for order in orders]
        eventually(lambda: len(select.select([c.socket for c in flood], [], [], 0)[0]) == 28)
        assert held.finish().status == 200
        assert Counter(client.read().status for client in flood) == {200: 2, 503: 28}


def test_a_quick_request_passes_a_flood_of_another_shape(one_worker, held, tmp_path):
    """Each job leaves a file as it begins, so the files' times give the order."""
    with ExitStack() as stack:
        for n in range(60):
            order = {"announce": str(tmp_path / f"slow{n}"), "spin": 0.02}
            stack.enter_context(send(one_worker, order))
        with one_worker.client() as client:
            assert client.post(PATH, {"announce": str(tmp_path / "quick")}).status == 200
        answered = (tmp_path / "quick").stat().st_mtime_ns
        assert sum(file.stat().st_mtime_ns < answered for file in tmp_path.glob("slow*")) < 20
    assert held.finish().status == 200


@pytest.mark.parametrize("slow", [b'{"spin": 0.021}', b'{"hash_rounds": 500001}'])
def test_each_request_of_an_express_batch_gets_its_own_answer(one_worker, held, slow):
    bodies = [slow if n == 9 else b'{"linger": 0.002, "number": %d}' % n for n in range(20)]
    with ExitStack() as stack:
        clients = [stack.enter_context(send(one_worker, body)) for body in bodies]
        eventually(lambda: metric(one_worker, "estimand_queued_requests") >= 1)
        held.finish()
        answers = [client.read().json()["sha"] for client in clients]
    assert answers == [hashlib.sha256(body).hexdigest() for body in bodies]


def test_a_worker_that_passes_its_memory_cap_gives_a_named_refusal():
    with serve_jobs("--workers", 1, "--worker-bytes", 150 * MEGABYTE) as server:
        with server.client() as client:
            response = client.post(PATH, queueing({"ballast": 160 * MEGABYTE, "linger": 5}))
        assert_problem(response, 413, "too_large")
        assert "ESTIMAND_WORKER_BYTES" in response.json()["detail"]
        assert working_pid(server)


def test_slow_readers_of_large_answers_leave_room_for_others():
    large = {"answer_bytes": 40 * MEGABYTE}
    sizes = ["--max-body-bytes", 8 * MEGABYTE, "--queue-bytes", 100 * MEGABYTE]
    with serve_jobs("--workers", 1, *sizes) as server, send(server, large) as slow:
        eventually(lambda: metric(server, "estimand_held_bytes") == 40 * MEGABYTE)
        with server.client() as client:
            assert_problem(client.post(PATH, large), 503, "overloaded")
            assert_problem(client.post(PATH, {"answer_bytes": 101 * MEGABYTE}), 413, "too_large")
            smaller = json.dumps({"answer_bytes": 20 * MEGABYTE}).encode().ljust(8 * MEGABYTE)
            assert client.post(PATH, smaller).body == pattern(20 * MEGABYTE)
        assert slow.read().body == pattern(40 * MEGABYTE)
        eventually(lambda: metric(server, "estimand_held_bytes") == 0)


def test_a_killed_listener_takes_its_workers_with_it(tmp_path):
    with serve_jobs("--workers", 1) as server, HeldJob(server, tmp_path).client:
        workers = server.process.children()
        server.process.kill()
        assert len(workers) == 2
        eventually(lambda: not any(map(is_alive, workers)), seconds=5)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_idle_connections_leave_the_files_that_a_new_worker_needs():
    with serve_jobs("--workers", 1) as server, ExitStack() as stack:
        client = stack.enter_context(server.client())
        victim = client.post(PATH, queueing({})).json()["pid"]
        _, hard = server.process.rlimit(psutil.RLIMIT_NOFILE)
        server.process.rlimit(psutil.RLIMIT_NOFILE, (40, hard))
        for _ in range(3):
            for _ in range(40):
                stack.enter_context(server.client())
            eventually(lambda: server.process.num_fds() >= 40)
            os.kill(victim, signal.SIGKILL)
            successor = client.post(PATH, queueing({})).json()["pid"]
            assert successor != victim
            victim = successor


def test_an_idle_worker_that_is_killed_is_replaced_and_holds_no_connection(one_worker):
    with one_worker.client() as client:
        victim = client.post(PATH, queueing({})).json()["pid"]
        os.kill(victim, signal.SIGKILL)
        eventually(lambda: not psutil.pid_exists(victim))
        successor = psutil.Process(client.post(PATH, queueing({})).json()["pid"])
        assert successor.net_connections("tcp") == []


def test_a_job_that_a_dying_worker_never_took_goes_to_another(one_worker):
    victim = psutil.Process(working_pid(one_worker))
    victim.suspend()
    eventually(lambda: victim.status() == psutil.STATUS_STOPPED)
    with send(one_worker, queueing({})) as client:
        eventually(lambda: metric(one_worker, "estimand_busy_workers") == 1)
        victim.kill()
        assert client.read().json()["pid"] != victim.pid


def test_a_worker_collects_the_garbage_of_each_job(one_worker):
    with one_worker.client() as client:
        for _ in range(30):
            pid = client.post(PATH, {"ballast": 8 * MEGABYTE}).json()["pid"]
    assert psutil.Process(pid).memory_info().rss < 200 * MEGABYTE


@pytest.mark.parametrize("ending", ["stall", "disconnect", "deadline"])
def test_the_listener_keeps_nothing_of_a_request_that_ends_badly(impatient, tmp_path, ending):
    working_pid(impatient)
    before = impatient.resident_megabytes()[0]
    order = json.dumps({"wait_for": str(tmp_path / "never")}).encode()
    request = encode("POST", PATH, order.ljust(50 * MEGABYTE))
    with impatient.client() as client:
        client.socket.sendall(request[:-1] if ending == "stall" else request)
        if ending == "disconnect":
            eventually(lambda: metric(impatient, "estimand_busy_workers") == 1)
        else:
            assert client.read().status == {"stall": 408, "deadline": 504}[ending]
    eventually(lambda: impatient.resident_megabytes()[0] < before + 25, seconds=5)


def test_a_worker_gives_its_memory_back_once_idle(one_worker):
    with one_worker.client() as client:
        swollen = client.post(PATH, {"ballast": 200 * MEGABYTE}).json()["pid"]
    eventually(lambda: not psutil.pid_exists(swollen))
    assert working_pid(one_worker) != swollen
    assert max(one_worker.resident_megabytes()) < 150


@pytest.mark.parametrize(
    ("kind", "status", "code"), [("value", 500, "internal_error"), ("memory", 413, "too_large")]
)
def test_a_fault_is_logged_with_its_place_and_without_its_data(one_worker, kind, status, code):
    with one_worker.client() as client:
        response = client.post(PATH, {"raise": kind, "secret": "patient 4711"})
    assert_problem(response, status, code)
    assert b"4711" not in response.body
    assert b"jobs.py" not in response.body
    tag = f'"{response.headers["x-request-id"]}"'
    lines = eventually(lambda: [x for x in one_worker.log.read_text().splitlines() if tag in x])
    assert f"{kind.title()}Error" in lines[0]
    assert "jobs.py" in lines[0]
    assert "patient" not in one_worker.log.read_text()


def test_the_deadline_ends_the_work_and_a_long_wait_is_refused(impatient, tmp_path):
    held = HeldJob(impatient, tmp_path)
    with send(impatient, queueing({})) as waiting:
        assert_problem(waiting.read(), 503, "overloaded")
    with held.client:
        assert_problem(held.client.read(), 504, "deadline_exceeded")
    eventually(lambda: not psutil.pid_exists(held.pid))
    assert working_pid(impatient) != held.pid


def test_a_stalled_upload_times_out(impatient):
    with impatient.client() as client:
        client.socket.sendall(encode("POST", PATH, b" " * MEGABYTE)[:-1])
        assert_problem(client.read(), 408, "request_timeout")
        assert client.socket.recv(1) == b""
    assert metric(impatient, "estimand_held_bytes") == 0


def test_an_answer_that_nobody_reads_is_dropped(impatient):
    working_pid(impatient)
    abandoned = 'estimand_requests_total{code="",route="/v1/select",status="499"}'
    before = metric(impatient, abandoned)
    with send(impatient, {"answer_bytes": 32 * MEGABYTE}):
        eventually(lambda: metric(impatient, abandoned) > before)
        assert metric(impatient, "estimand_held_bytes") == 0


def test_headers_that_never_end_lose_their_connection(impatient):
    with impatient.client(20) as silent, impatient.client(20) as reused:
        assert reused.get("/healthz").status == 200
        reused.socket.sendall(b"POST /v1/mle HTTP/1.1\r\nHost:")
        assert (silent.socket.recv(1), reused.socket.recv(1)) == (b"", b"")


def test_sigterm_drains_and_then_finishes_what_was_accepted(tmp_path):
    def status_of(path):
        try:
            with server.client() as client:
                return client.get(path).status
        except ConnectionError:
            return None

    with ExitStack() as stack:
        server = stack.enter_context(serve_jobs("--workers", 1, "--drain-seconds", 1))
        held = HeldJob(server, tmp_path)
        queued = stack.enter_context(send(server, queueing({})))
        eventually(lambda: metric(server, "estimand_queued_requests") == 1)
        for pid in (server.process.pid, held.pid):
            os.kill(pid, signal.SIGTERM)
        eventually(lambda: status_of("/readyz") == 503)
        eventually(lambda: status_of("/healthz") is None)
        assert [held.finish().status, queued.read().status] == [200, 200]
        assert server.process.wait(20) == 0
    assert not psutil.pid_exists(held.pid)
