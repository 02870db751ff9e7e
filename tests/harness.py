"""A real server on loopback, and a keep-alive client that costs next to nothing."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import psutil

ESTIMAND = Path(sys.executable).with_name("estimand")


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    body: bytes

    def json(self):
        return json.loads(self.body)


def encode(method, path, body=b"", headers=None):
    """A request as bytes. A body that is not bytes is sent as JSON."""
    if not isinstance(body, bytes):
        body = json.dumps(body, separators=(",", ":")).encode()
    fields = {"Host": "localhost", "Content-Type": "application/json", "Content-Length": len(body)}
    lines = [f"{name}: {value}\r\n" for name, value in (fields | (headers or {})).items()]
    return f"{method} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + body


class Client:
    """One connection. To time a request, `encode` it once and `send` it many times."""

    def __init__(self, port, timeout=120):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._incoming = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._incoming.close()
        self.socket.close()

    def get(self, path, headers=None):
        return self.send(encode("GET", path, headers=headers))

    def post(self, path, body, headers=None):
        return self.send(encode("POST", path, body, headers))

    def send(self, request):
        self.socket.sendall(request)
        return self.read()

    def read(self):
        status_line = self._incoming.readline()
        if not status_line:
            raise ConnectionError("the server closed the connection")
        headers = {}
        while line := self._incoming.readline().rstrip():
            name, _, value = line.decode("latin-1").partition(": ")
            headers[name.lower()] = value
        body = self._incoming.read(int(headers["content-length"]))
        return Response(int(status_line.split()[1]), headers, body)


@dataclass(frozen=True)
class Server:
    process: psutil.Popen
    port: int
    log: Path
    seconds_to_ready: float

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def client(self, timeout=120):
        return Client(self.port, timeout)

    def resident_megabytes(self):
        """Of each process, the one that listens first."""
        sizes = []
        for process in [self.process, *self.process.children()]:
            with suppress(psutil.NoSuchProcess):
                sizes.append(process.memory_info().rss / 1e6)
        return sizes


@contextmanager
def watching_memory(server):
    """A list that fills with `resident_megabytes()`, every 20 ms, until the block ends."""
    samples, done = [], threading.Event()

    def watch():
        samples.append(server.resident_megabytes())
        while not done.wait(0.02):
            samples.append(server.resident_megabytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


@contextmanager
def repeating(port, request, connections):
    """A count of each status, or kind of error, as connections repeat `request` in the background.

    A list of requests is dealt out among them. Those in progress at the end are waited for.
    """
    outcomes, lock, done = Counter(), threading.Lock(), threading.Event()

    def count(outcome):
        with lock:
            outcomes[outcome] += 1

    def repeat(request):
        while not done.is_set():
            try:
                with Client(port) as client:
                    while not done.is_set():
                        response = client.send(request)
                        count(response.status)
                        if response.headers.get("connection") == "close":
                            break
            except OSError as error:
                count(type(error).__name__)

    dealt = islice(cycle(request if isinstance(request, list) else [request]), connections)
    threads = [threading.Thread(target=repeat, args=[each]) for each in dealt]
    for thread in threads:
        thread.start()
    try:
        yield outcomes
    finally:
        done.set()
        for thread in threads:
            thread.join()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serve(*flags, core=None, port=None, env=None):
    """`estimand serve` with these flags, ready for requests; pinned to `core` if one is given."""
    port = port or free_port()
    command = [ESTIMAND, "serve", "--port", port, *flags]
    with run_server(command, port, core=core, env=env, probe="/readyz") as server:
        yield server


@contextmanager
def run_server(command, port, core=None, env=None, probe="/"):
    """Any command that listens on `port`, from its first answer to `probe` until the block ends."""
    pinning = [] if core is None else ["taskset", "--cpu-list", core]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("ESTIMAND_")}
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        began = time.perf_counter()
        process = psutil.Popen(
            [str(word) for word in (*pinning, *command)],
            env=inherited | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            while not _answers(port, probe):
                if process.poll() is not None or time.perf_counter() - began > 60:
                    raise RuntimeError(f"the server did not start:\n{Path(log.name).read_text()}")
                time.sleep(0.01)
            yield Server(process, port, Path(log.name), time.perf_counter() - began)
        finally:
            _stop(process)


def _answers(port, probe):
    try:
        with Client(port) as client:
            client.get(probe)
    except OSError:
        return False
    return True


def _stop(process):
    with suppress(psutil.NoSuchProcess):
        process.terminate()
        try:
            process.wait(20)
        except psutil.TimeoutExpired:
            for stuck in [*process.children(), process]:
                stuck.kill()
            raise
